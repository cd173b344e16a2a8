"""How much noise each diffusion step holds, and the way back from it (DDPM: Ho et al. 2020; DDIM: Song et al. 2021).

The tests hold it to diffusers, whose import alone would take two seconds of a graph's start.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shadow_policy.config import DiffusionConfig


class Stride(NamedTuple):
    """One sampling step. Each pair weighs the noisy actions and the denoiser's output."""

    timestep: int
    estimate: tuple[float, float]  # gives the clean actions
    rest: tuple[float, float]  # gives the result, with `clean` times those
    clean: float
    spread: float  # of the noise that DDPM adds

    def take(self, noisy: Tensor, output: Tensor, clip: float | None) -> Tensor:
        (a, b), (c, d) = self.estimate, self.rest
        if clip is None:
            return noisy.mul(c + self.clean * a).add_(output, alpha=d + self.clean * b)
        clean = noisy.mul(a).add_(output, alpha=b).clamp_(-clip, clip)
        return clean.mul_(self.clean).add_(noisy, alpha=c).add_(output, alpha=d)


@cache
def signal_shares(config: DiffusionConfig, device: torch.device | None = None) -> Tensor:
    """At each timestep, the share of the variance that is still the actions': the papers' alpha bar."""
    count, (first, last) = config.train_steps, config.betas
    if config.schedule == "squaredcos_cap_v2":  # Nichol and Dhariwal 2021
        shares = np.cos((np.arange(count + 1) / count + 0.008) / 1.008 * math.pi / 2) ** 2
        betas = torch.tensor(np.minimum(1 - shares[1:] / shares[:-1], 0.999), dtype=torch.float32)
    else:
        power = 1 if config.schedule == "linear" else 2
        betas = torch.linspace(first ** (1 / power), last ** (1 / power), count) ** power
    return torch.cumprod(1 - betas, 0).to(device)


def corrupt(config: DiffusionConfig, clean: Tensor, noise: Tensor, timesteps: Tensor) -> tuple[Tensor, Tensor]:
    """The noisy actions, and what the denoiser should say of them."""
    share = signal_shares(config, noise.device)[timesteps, None, None]
    signal, rest = share.sqrt(), (1 - share).sqrt()
    wanted = {"epsilon": noise, "sample": clean}.get(config.prediction)
    return signal * clean + rest * noise, signal * noise - rest * clean if wanted is None else wanted


@cache
def strides(config: DiffusionConfig) -> tuple[Stride, ...]:
    """From pure noise to the actions."""
    timesteps = [step * (config.train_steps // config.steps) for step in range(config.steps)]
    shares = [1.0, *signal_shares(config)[timesteps].tolist()]
    return tuple(reversed([_stride(config, t, shares[i + 1], shares[i]) for i, t in enumerate(timesteps)]))


def _stride(config: DiffusionConfig, timestep: int, share: float, after: float) -> Stride:
    signal, rest = math.sqrt(share), math.sqrt(1 - share)
    estimate, noise = {
        "epsilon": ((1 / signal, -rest / signal), (0.0, 1.0)),
        "sample": ((0.0, 1.0), (1 / rest, -signal / rest)),
        "v_prediction": ((signal, -rest), (rest, signal)),
    }[config.prediction]
    if config.sampler == "ddim":
        kept = math.sqrt(1 - after)
        return Stride(timestep, estimate, (kept * noise[0], kept * noise[1]), math.sqrt(after), 0.0)
    beta, kept = 1 - share / after, (1 - after) / (1 - share)
    clean = math.sqrt(after) * beta / (1 - share)
    return Stride(timestep, estimate, (math.sqrt(1 - beta) * kept, 0.0), clean, math.sqrt(beta * kept))
