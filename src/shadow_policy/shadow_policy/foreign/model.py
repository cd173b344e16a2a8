"""What both projects' checkpoints come to, and the renaming of the layers that they have in common."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shadow_policy.checkpoint import CheckpointError

Arrays = dict[str, np.ndarray]
_POSE_SIZES = range(7, 12)  # a position, any spelling of a rotation, and an opening
_SPACES = {2: "a position in a plane", 3: "a position alone", 6: "joint angles, or a pose without a gripper"}


@dataclass(frozen=True, eq=False)
class Foreign:
    """All that the file says. The rest comes from its `Description`."""

    project: str
    inputs: dict[str, int | None]  # in the order of their features: how many numbers, or None for a camera
    size: tuple[int, int]  # of the pictures: width and height
    action_size: int
    network: dict[str, Any]  # fields of `NetworkConfig`
    weights: Callable[[], Arrays]  # reads them, under our names

    @property
    def cameras(self) -> list[str]:
        return [key for key, numbers in self.inputs.items() if numbers is None]


def unsupported(path: Path, what: str) -> CheckpointError:
    return CheckpointError(f"{path} has {what}, which Shadow cannot run. docs/training.md lists what it imports.")


def require_pose_actions(path: Path, size: int) -> None:
    if size not in _POSE_SIZES:
        space = "two arms" if size >= 12 else _SPACES.get(size, "not a tool pose with a gripper")
        raise unsupported(path, f"actions of {size} numbers ({space})")


def one_picture_size(path: Path, shapes: list[list[int]]) -> tuple[int, int]:
    if not shapes:
        raise unsupported(path, "a policy without a camera")
    if shapes[0][0] != 3 or any(shape != shapes[0] for shape in shapes):
        raise unsupported(path, f"pictures of the shapes {shapes}, not RGB of one size")
    return shapes[0][2], shapes[0][1]


def width_first(shape: list[int] | None) -> list[int] | None:
    return None if shape is None else shape[::-1]


def normaliser(name: str, parts: list[Arrays]) -> Arrays:
    """Of several vectors, one after the other."""
    fields = ("scale", "offset", "low", "high", "mean")
    return {f"{name}.{f}": np.concatenate([np.zeros(0), *(part[f].ravel() for part in parts)]) for f in fields}


def _renamed(weights: Mapping[str, np.ndarray], rules: Mapping[str, Any]) -> Arrays:
    renamed = {}
    for name, value in weights.items():
        for pattern, replacement in rules.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    return renamed


def unet_weights(theirs: Arrays, levels: int) -> Arrays:
    first = {"down": 0, "mid": 2 * levels, "up": 2 * levels + 2}
    rules = {
        r"^(down|up)_modules\.(\d+)\.2\.(conv\.)?": r"denoiser.\1.\2.",
        r"^(down|mid|up)_modules\.(?:(\d+)\.)?([01])\.(?=[a-z])": lambda m: (
            f"denoiser.blocks.{first[m[1]] + 2 * int(m[2] or 0) + int(m[3])}."
        ),
        r"\.(blocks\.0|conv1)\.block\.": ".first.block.",
        r"\.(blocks\.1|conv2)\.block\.": ".second.block.",
        r"^final_conv\.0\.": "denoiser.final.",
        r"^final_conv\.1\.": "denoiser.out.",
        r"\.block\.0\.": ".conv.",
        r"\.block\.1\.": ".norm.inner.",
        r"\.residual_conv\.": ".skip.",
        r"^diffusion_step_encoder\.([13])\.": lambda m: f"conditioning.time.{int(m[1]) - 1}.",
    }
    ours = _renamed(theirs, rules)
    for kind in ("weight", "bias"):
        films = [ours.pop(f"denoiser.blocks.{block}.cond_encoder.1.{kind}") for block in range(4 * levels)]
        ours[f"conditioning.film.{kind}"] = np.concatenate(films)
    return ours


def encoder_weights(index: int, resnet: Arrays, head: Arrays, scale: Any, offset: Any) -> Arrays:
    """`resnet` is torchvision's, by its names or its children's numbers. It sees `pixel / 255 * scale + offset`."""
    rules = {
        r"^conv1\.": "0.",
        r"^(bn1|1)\.": "1.inner.",
        r"^([4-7])\.": lambda m: f"{int(m[1]) - 1}.",
        r"^layer([1-4])\.": lambda m: f"{int(m[1]) + 2}.",
        r"\.bn([12])\.": r".norm\1.inner.",
        r"\.downsample\.1\.": ".downsample.1.inner.",
    }
    ours = {f"backbone.{name}": value for name, value in _renamed(resnet, rules).items()}
    ours |= {"scale": np.ravel(scale) * np.ones(3) / 255, "offset": np.ravel(offset) * np.ones(3)}
    if head:
        ours |= {"head.0.scores.weight": head["scores"][:, :, 0, 0], "head.1.weight": head["weight"]}
        ours["head.1.bias"] = head["bias"]
    return {f"encoders.{index}.{name}": value for name, value in ours.items()}
