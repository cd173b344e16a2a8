"""A checkpoint, ready to act."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from shadow_core.edit import Observation
from shadow_core.poses import ToolTarget
from shadow_policy.checkpoint import CheckpointError, CheckpointInfo
from shadow_policy.devices import choose_device
from shadow_policy.layout import decode, encode
from shadow_policy.network import DiffusionPolicy
from shadow_policy.weights import load_checkpoint


class Policy:
    def __init__(self, info: CheckpointInfo, network: DiffusionPolicy) -> None:
        self.info, self.network, self.device = info, network, network.action.scale.device
        self._typical = network.state.mean.cpu().numpy()

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> "Policy":
        """Checked against the checkpoint's own sample, and so already warm."""
        checkpoint = load_checkpoint(path)
        network = checkpoint.network.to(choose_device(device))
        if not torch.allclose(checkpoint.sample.replay(network), checkpoint.sample.actions, atol=1e-3):
            raise CheckpointError(f"{path} does not give the actions here that it gave when it was saved.")
        return cls(checkpoint.info, network)

    @torch.inference_mode()
    def predict(self, history: Sequence[Observation], seed: int) -> list[ToolTarget]:
        """The chunk to execute, in the source robot's base frame, and within the range of the demonstrations.

        `history` is oldest first. Where it is shorter than `observation_steps` its first entry repeats, as in training.
        """
        config, network = self.info.network, self.network
        seen = [history[max(0, len(history) - back)] for back in range(config.observation_steps, 0, -1)]
        images = {name: self._batch([step.images[name] for step in seen]) for name in config.cameras}
        state = encode([step.tool for step in seen], config.state, config.conventions, self._typical)
        generator = torch.Generator().manual_seed(seed % 2**63)
        noise = torch.randn((1, config.horizon, config.action_size), generator=generator).to(self.device)
        actions = network.sample(images, self._batch(list(state)).float(), noise, generator)[0, config.executed]
        if not actions.isfinite().all():
            raise CheckpointError(
                "The policy gave actions that are not numbers. Check the robot's state and the weights."
            )
        actions = actions.clamp(network.action.low, network.action.high)
        return decode(actions.cpu().double().numpy(), config.action, config.conventions)

    def _batch(self, steps: Sequence[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.stack(steps)[None]).to(self.device)
