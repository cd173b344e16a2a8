"""A checkpoint, ready to act."""

import copy
import math
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shadow_core.edit import Observation
from shadow_core.errors import MismatchError
from shadow_core.poses import ToolTarget
from shadow_policy.checkpoint import CheckpointError
from shadow_policy.config import NetworkConfig
from shadow_policy.cpu.frozen import PackedLinear, freeze
from shadow_policy.cpu.lanes import reads_halves
from shadow_policy.cuda import Graphed
from shadow_policy.devices import choose_device
from shadow_policy.layout import decode, encode
from shadow_policy.network import DiffusionPolicy
from shadow_policy.rollout import Question
from shadow_policy.weights import Checkpoint, load_checkpoint

TOLERANCE = (1e-3, math.radians(0.5))  # from the actions that a checkpoint's sample had when it was saved
HALF_TOLERANCE = 0.25  # of that, since the sample is only one input
WORTH_HALVING = 4_000_000  # weights; fewer stay in the cache anyway


def accelerate(network: DiffusionPolicy, *, half: bool) -> DiffusionPolicy:
    """The same network for one input at a time, on its device's fast path. `half` stores the denoiser as fp16."""
    fast = copy.deepcopy(network, {id(tensor): tensor for tensor in network.state_dict(keep_vars=True).values()})
    speed_up: Any = Graphed if network.action.scale.is_cuda else freeze
    fast.denoiser = speed_up(fast.denoiser, half)
    if speed_up is freeze:
        fast.conditioning.film = PackedLinear(fast.conditioning.film)  # type: ignore[assignment]
    encoder: Any
    for encoder in fast.encoders:
        encoder.backbone = speed_up(encoder.backbone, False)
    return fast


def deviation(first: Tensor, second: Tensor, config: NetworkConfig) -> tuple[float, float]:
    """The most metres, of position or width, and radians between two arrays of a network's actions."""
    if first.shape != second.shape or not (first.isfinite().all() and second.isfinite().all()):
        return math.inf, math.inf
    targets = [
        decode(side.flatten(0, -2).double().numpy(), config.action, config.conventions) for side in (first, second)
    ]
    gaps = [
        (*a.base_from_tool.distance_to(b.base_from_tool), abs(a.width - b.width)) for a, b in zip(*targets, strict=True)
    ]
    metres, radians, width = np.max(gaps, axis=0).tolist()
    return max(metres, width), radians


class Policy:
    """Get one from `load`."""

    def __init__(
        self, checkpoint: Checkpoint, device: str = "auto", *, exact: bool = False, batched: bool = False
    ) -> None:
        self.info, self.device, sample = checkpoint.info, choose_device(device), checkpoint.sample
        self._typical, self._lock = checkpoint.network.state.mean.cpu().numpy(), threading.Lock()
        plain = checkpoint.network.to(self.device)
        large = sum(weight.numel() for weight in plain.denoiser.parameters()) > WORTH_HALVING
        halves = not (exact or batched) and large and (self.device.type == "cuda" or reads_halves())
        for half in (True, False) if halves else (False,):
            self.network, self.half = plain if batched else accelerate(plain, half=half), half
            with torch.inference_mode():
                metres, radians = deviation(sample.replay(self.network), sample.actions, self.info.network)
            if max(metres / TOLERANCE[0], radians / TOLERANCE[1]) <= (HALF_TOLERANCE if half else 1):
                return
        raise CheckpointError(
            f"The checkpoint fails its own check: on {self.device}, the actions for its sample are"
            f" {metres * 1000:.1f} mm and {math.degrees(radians):.1f} degrees from those that were saved."
            " Copy it again, or try another device."
        )

    @classmethod
    def load(cls, path: str | Path, device: str = "auto", *, exact: bool = False, batched: bool = False) -> "Policy":
        """Checked against the checkpoint's own sample, and so already warm.

        A large denoiser is held as fp16 where the sample shows that to be harmless, unless `exact`.
        With `batched` it takes any number of inputs at once, and forgoes the fast path for a single one.
        """
        return cls(load_checkpoint(path), device, exact=exact, batched=batched)

    def predict(self, history: Sequence[Observation], seed: int) -> list[ToolTarget]:
        """The chunk to execute, in the source robot's base frame, and within the range of the demonstrations.

        `history` is oldest first. Where it is shorter than `observation_steps` its first entry repeats, as in training.
        """
        return self.answer([Question(history, seed)])[0]

    @torch.inference_mode()
    def answer(self, questions: Sequence[Question]) -> list[list[ToolTarget]]:
        """`predict` for several robots at once, if it was loaded as `batched`. Each has the noise of its own seed."""
        config, network = self.info.network, self.network
        backs = range(config.observation_steps, 0, -1)
        seen = [asked.history[max(0, len(asked.history) - back)] for asked in questions for back in backs]
        for picture in (step.images[name] for step in seen for name in config.cameras):
            if picture.shape[1::-1] != self.info.edit.size:
                raise MismatchError(f"The policy takes pictures of {self.info.edit.size}, not {picture.shape[1::-1]}.")
        images = {name: self._batch([step.images[name] for step in seen]) for name in config.cameras}
        state = self._batch(list(encode([step.tool for step in seen], config.state, config.conventions, self._typical)))
        generators = [torch.Generator().manual_seed(asked.seed % 2**63) for asked in questions]
        noise = torch.stack([torch.randn((config.horizon, config.action_size), generator=g) for g in generators])
        with self._lock:  # the fast paths work in buffers of their own
            actions = network.sample(images, state.float(), noise.to(self.device), generators)[:, config.executed]
        if not actions.isfinite().all():
            raise CheckpointError(
                "The policy gave actions that are not numbers. Check the robot's state and the weights."
            )
        chunks = actions.clamp(network.action.low, network.action.high).cpu().double().numpy()
        return [decode(chunk, config.action, config.conventions) for chunk in chunks]

    def _batch(self, steps: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(steps)).unflatten(0, (-1, self.info.observation_steps)).to(self.device)
