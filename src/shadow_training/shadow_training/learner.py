"""One step of training, and all the state that it changes."""

import copy
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Literal

import torch
from torch import Tensor

from shadow_core.heap import keep_freed_memory
from shadow_policy.checkpoint import prefixed
from shadow_policy.cpu.layers import speed_up_training
from shadow_policy.network import DiffusionPolicy
from shadow_training.loader import Batch
from shadow_training.muon import Muon
from shadow_training.presets import Recipe
from shadow_training.team import Team

Precision = Literal["auto", "fp32", "bf16"]


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    warmup = min(recipe.warmup_steps, steps // 20)
    if step < warmup:
        return recipe.learning_rate * (step + 1) / warmup
    done = (step - warmup) / (steps - warmup)
    return recipe.learning_rate * (1 - done if recipe.decay == "linear" else (1 + math.cos(math.pi * done)) / 2)


def ema_decay(step: int) -> float:
    """Diffusion Policy's warm-up of the average: a power of 3/4."""
    return min(0.9999, 1 - max(1, step) ** -0.75)


class Learner:
    def __init__(self, network: DiffusionPolicy, recipe: Recipe, steps: int, team: Team, precision: Precision) -> None:
        self.network, self.recipe, self.steps, self.team = network.train(), recipe, steps, team
        keep_freed_memory()
        network.encoders.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        on_gpu = team.device.type == "cuda"
        self._half = precision == "bf16" or (precision == "auto" and on_gpu and torch.cuda.is_bf16_supported(False))
        if on_gpu:
            torch.backends.cudnn.benchmark = True
        elif not self._half:
            speed_up_training(network)
        self.result = copy.deepcopy(network).requires_grad_(False) if recipe.ema else network  # what is deployed
        self._shared: Any = team.share(network)
        self._weights = list(network.parameters())
        self._muon = Muon(self._weights if recipe.muon else ())
        self.optimiser = torch.optim.AdamW(
            self._weights, recipe.learning_rate, recipe.betas, weight_decay=recipe.weight_decay, fused=True
        )
        for weight in self._weights:  # now, so that `state` always has the same tensors
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            self.optimiser.state[weight] = {"step": torch.zeros((), device=team.device), **moments}

    def step(self, step: int, parts: Sequence[Batch]) -> Tensor:
        """Learns from this process's share of a batch, which comes in `parts` to save memory. Returns its loss."""
        self.optimiser.param_groups[0]["lr"] = learning_rate(self.recipe, step, self.steps)
        total, samples = torch.zeros((), device=self.team.device), sum(len(part.noise) for part in parts)
        for part in parts:
            with self._shared.no_sync() if self.team.size > 1 and part is not parts[-1] else nullcontext():
                with torch.autocast(self.team.device.type, torch.bfloat16, enabled=self._half):
                    loss = self._shared(**vars(part)) * (len(part.noise) / samples)
                loss.backward()
            total += loss.detach()
        self._muon.step(self.optimiser.param_groups[0]["lr"])
        self.optimiser.step()
        self.optimiser.zero_grad()
        if self.recipe.ema:
            with torch.no_grad():
                torch._foreach_lerp_(list(self.result.parameters()), self._weights, 1 - ema_decay(step))  # type: ignore[arg-type]
        return total

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name. Copying into them restores a run."""
        tensors = prefixed("network.", self.network.state_dict()) | prefixed("muon.", self._muon.momenta)
        for name, weight in self.network.named_parameters():
            tensors |= prefixed(f"optimiser.{name}.", self.optimiser.state[weight])
        return tensors | (prefixed("average.", self.result.state_dict()) if self.recipe.ema else {})
