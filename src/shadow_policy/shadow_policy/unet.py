"""The denoiser: a U-Net along time, conditioned through FiLM (Chi et al. 2023, section 3.1)."""

import math
from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shadow_policy.config import DenoiserConfig
from shadow_policy.layers import Join, Norm


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, groups: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2)
        self.norm = Norm(nn.GroupNorm(groups, outputs), "mish")

    def forward(self, x: Tensor, **terms: Tensor) -> Tensor:
        return self.norm(self.conv(x), **terms)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, config: DenoiserConfig) -> None:
        super().__init__()
        self.first = ConvBlock(inputs, outputs, config.kernel, config.groups)
        self.second = ConvBlock(outputs, outputs, config.kernel, config.groups)
        self.skip = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, film: Mapping[str, Tensor]) -> Tensor:
        return self.second(self.first(x, **film), skip=self.skip(x))


class Conditioning(nn.Module):
    """The FiLM terms of all blocks in one product. They do not depend on the noisy actions."""

    def __init__(self, features: int, time_features: int, terms: int) -> None:
        super().__init__()
        self.half_time = time_features // 2
        self.time = nn.Sequential(
            nn.Linear(time_features, 4 * time_features), nn.Mish(), nn.Linear(4 * time_features, time_features)
        )
        self.film = nn.Linear(time_features + features, terms)

    def forward(self, timesteps: Tensor, features: Tensor) -> Tensor:
        index = torch.arange(self.half_time, device=features.device)
        angles = timesteps[:, None] * torch.exp(index * -(math.log(10000) / (self.half_time - 1)))
        time = self.time(torch.cat([angles.sin(), angles.cos()], 1))
        return self.film(F.mish(torch.cat([time, features], 1)))


class UNet(nn.Module):
    def __init__(self, size: int, config: DenoiserConfig) -> None:
        super().__init__()
        channels = config.channels
        widths = [*pairwise((size, *channels)), (channels[-1], channels[-1])]
        widths += [(2 * wide, narrow) for narrow, wide in reversed(list(pairwise(channels)))]
        # Two blocks for each level on the way down, for the middle, and for each level on the way up.
        self.blocks = nn.ModuleList(ResidualBlock(i, o, config) for a, o in widths for i in (a, o))
        self.down = nn.ModuleList(nn.Conv1d(c, c, 3, 2, 1) for c in channels[:-1])
        self.up = nn.ModuleList(nn.ConvTranspose1d(c, c, 4, 2, 1) for c in reversed(channels[:-1]))
        self.final = ConvBlock(channels[0], channels[0], config.kernel, config.final_groups)
        self.out = nn.Conv1d(channels[0], size, 1)
        self.join = Join()
        self.terms = ("scale", "shift") if config.film_scale else ("shift",)
        self.film_sizes = [outputs for _, outputs in widths for _ in 2 * self.terms]

    def forward(self, actions: Tensor, film: Tensor) -> Tensor:
        """`actions` is (batch, horizon, size), as is the result; `film` comes from `Conditioning`."""
        terms, blocks = iter(film.unsqueeze(2).split(self.film_sizes, 1)), iter(self.blocks)

        def level(x: Tensor) -> Tensor:
            for _ in range(2):
                x = next(blocks)(x, {name: next(terms) for name in self.terms})
            return x

        x, skips = level(actions.transpose(1, 2)), []
        for down in self.down:
            x = level(down(x))
            skips.append(x)
        x = level(x)
        for up in self.up:
            x = up(level(self.join(x, skips.pop())))
        return self.out(self.final(x)).transpose(1, 2)
