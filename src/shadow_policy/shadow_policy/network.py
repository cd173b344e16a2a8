"""Diffusion Policy (Chi et al. 2023): encoders, a denoiser, and the sampling around it."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shadow_policy.config import DiffusionConfig, NetworkConfig
from shadow_policy.encoders import Encoder
from shadow_policy.layout import size_of
from shadow_policy.schedule import corrupt, strides
from shadow_policy.unet import Conditioning, UNet


class Normaliser(nn.Module):
    """The network's numbers are `value * scale + offset`. The rest describes the demonstrations' values."""

    scale: Tensor
    offset: Tensor
    low: Tensor
    high: Tensor
    mean: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        for name, value in {"scale": 1.0, "offset": 0.0, "low": -1.0, "high": 1.0, "mean": 0.0}.items():
            self.register_buffer(name, torch.full((size,), value))

    def forward(self, values: Tensor) -> Tensor:
        return values * self.scale + self.offset

    def restore(self, numbers: Tensor) -> Tensor:
        return (numbers - self.offset) / self.scale


class DiffusionPolicy(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, steps = config, config.observation_steps
        encoders = [Encoder(config.encoder, steps) for _ in config.cameras]
        self.encoders = nn.ModuleList(encoders)
        self.state, self.action = Normaliser(size_of(config.state)), Normaliser(config.action_size)
        features = sum(e.features * steps // e.stacked for e in encoders) + steps * size_of(config.state)
        self.denoiser = UNet(config.action_size, config.denoiser)
        self.conditioning = Conditioning(features, config.denoiser.time_features, sum(self.denoiser.film_sizes))

    def encode(self, images: Mapping[str, Tensor], state: Tensor, shifts: Tensor | None = None) -> Tensor:
        """(batch, features) from each camera's (batch, steps, height, width, 3) and the state (batch, steps, numbers).

        `shifts` is (batch, cameras, steps, 2): see `Encoder`.
        """
        vectors = iter(self.state(state).split([size_of(source.terms) for source in self.config.inputs], 2))
        parts, cameras = [], self.config.cameras
        for source, vector in zip(self.config.inputs, vectors, strict=True):
            if source.camera is None:
                parts.append(vector.flatten(1)[:, None] if self.config.encoder.backbone == "plain" else vector)
            else:
                i = cameras.index(source.camera)
                parts.append(self.encoders[i](images[source.camera], None if shifts is None else shifts[:, i]))
        return torch.cat(parts, 2).flatten(1)

    def forward(
        self,
        images: Mapping[str, Tensor],
        state: Tensor,
        actions: Tensor,
        noise: Tensor,
        timesteps: Tensor,
        shifts: Tensor | None = None,
    ) -> Tensor:
        """The training loss. The caller draws all that is random, so a step does not depend on who computes it."""
        noisy, wanted = corrupt(self.config.diffusion, self.action(actions), noise, timesteps)
        film = self.conditioning(timesteps, self.encode(images, state, shifts))
        return F.mse_loss(self.denoiser(noisy, film).float(), wanted)

    @torch.no_grad()
    @torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    def sample(
        self,
        images: Mapping[str, Tensor],
        state: Tensor,
        noise: Tensor,
        generators: Sequence[torch.Generator] = (),
        diffusion: DiffusionConfig | None = None,
    ) -> Tensor:
        """The whole horizon's actions, (batch, horizon, size), from `noise` of that shape.

        DDPM draws more noise, for each input from its own one of `generators`.
        """
        diffusion = diffusion or self.config.diffusion
        features, way = self.encode(images, state), strides(diffusion)
        timesteps = torch.tensor([stride.timestep for stride in way for _ in range(len(noise))], device=noise.device)
        films = self.conditioning(timesteps, features.repeat(len(way), 1)).unflatten(0, (len(way), -1))
        actions = noise
        for stride, film in zip(way, films, strict=True):
            actions = stride.take(actions, self.denoiser(actions, film), diffusion.clip)
            if stride.spread:
                drawn = torch.stack([torch.randn(noise.shape[1:], generator=own) for own in generators])
                actions.add_(drawn.to(noise.device), alpha=stride.spread)
        return self.action.restore(actions)
