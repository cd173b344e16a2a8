"""The Diffusion Policy network, its checkpoints, the rollout loop and the inference node."""
