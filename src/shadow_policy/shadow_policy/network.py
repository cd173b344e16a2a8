"""Diffusion Policy (Chi et al. 2023): encoders, a denoiser, and diffusers' schedulers around it."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from diffusers.schedulers.scheduling_ddpm import DDPMScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from shadow_policy.config import DiffusionConfig, NetworkConfig
from shadow_policy.encoders import Encoder
from shadow_policy.layout import size_of
from shadow_policy.unet import Conditioning, UNet


@cache
def scheduler(config: DiffusionConfig, device: torch.device) -> Any:
    """One for each device, since a scheduler moves its tables to wherever it last added noise."""
    kind: Any = DDIMScheduler if config.sampler == "ddim" else DDPMScheduler
    made = kind(
        num_train_timesteps=config.train_steps,
        beta_start=config.betas[0],
        beta_end=config.betas[1],
        beta_schedule=config.schedule,
        prediction_type=config.prediction,
        clip_sample=config.clip is not None,
        clip_sample_range=config.clip or 1.0,
    )
    made.set_timesteps(config.steps)
    return made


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
        diffusion, clean = self.config.diffusion, self.action(actions)
        noisy = scheduler(diffusion, noise.device).add_noise(clean, noise, timesteps)
        if diffusion.prediction == "v_prediction":
            wanted = scheduler(diffusion, noise.device).get_velocity(clean, noise, timesteps)
        else:
            wanted = noise if diffusion.prediction == "epsilon" else clean
        film = self.conditioning(timesteps, self.encode(images, state, shifts))
        return F.mse_loss(self.denoiser(noisy, film).float(), wanted)

    @torch.no_grad()
    @torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    def sample(
        self,
        images: Mapping[str, Tensor],
        state: Tensor,
        noise: Tensor,
        generator: torch.Generator | list[torch.Generator] | None = None,
        diffusion: DiffusionConfig | None = None,
    ) -> Tensor:
        """The whole horizon's actions, (batch, horizon, size), from `noise` of that shape. DDPM draws more noise."""
        steps = scheduler(diffusion or self.config.diffusion, noise.device)
        features, count = self.encode(images, state), len(steps.timesteps)
        timesteps = steps.timesteps.to(noise.device).repeat_interleave(len(noise))
        films = self.conditioning(timesteps, features.repeat(count, 1)).unflatten(0, (count, -1))
        actions = noise
        for timestep, film in zip(steps.timesteps.tolist(), films, strict=True):
            actions = steps.step(self.denoiser(actions, film), timestep, actions, generator=generator).prev_sample
        return self.action.restore(actions)
