"""Compiles the network's CPU kernels ahead of their first use: `python -m shadow_training.warm`."""

import torch

from shadow_policy.config import Input
from shadow_policy.cpu.layers import speed_up_training
from shadow_policy.network import DiffusionPolicy
from shadow_policy.policy import accelerate
from shadow_training.presets import SMALL


def warm() -> None:
    """Those that the small preset needs on one thread. numba keeps them on disk."""
    config, threads = SMALL.network.replace(inputs=[Input(camera="camera")]), torch.get_num_threads()
    network, steps = DiffusionPolicy(config), config.observation_steps
    images, state = torch.zeros(2, steps, *SMALL.size[::-1], 3, dtype=torch.uint8), torch.zeros(2, steps, 0)
    noise = torch.randn(2, config.horizon, config.action_size)
    torch.set_num_threads(1)
    try:
        accelerate(network.eval(), half=False).sample({"camera": images[:1]}, state[:1], noise[:1])
        speed_up_training(network.train())
        network({"camera": images}, state, noise, noise, torch.zeros(2, dtype=torch.int64)).backward()
    finally:
        torch.set_num_threads(threads)


if __name__ == "__main__":
    warm()
