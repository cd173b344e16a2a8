"""Opens what `_upstream` saved, for the benchmarks and the tests that compare with it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks._demonstrations import SOURCE, TARGET, source_rig
from shadow_core.poses import Pose
from shadow_policy.foreign.reading import description_path
from shadow_policy.network import DiffusionPolicy

TERMS = {3: ["position"], 4: ["quat_xyzw"], 2: ["fingers"], 10: ["position", "rotation_6d", "width"]}


def describe(path: Path, shapes: dict[str, Any], **changes: Any) -> None:
    """Writes the YAML beside a checkpoint with these inputs. Its first camera is the simulator's."""
    rig, same = source_rig(), Pose().to_fields()
    camera = rig.calibration()["camera"].model_dump(mode="json")
    keys = [key for key, shape in shapes.items() if len(shape) == 3]
    fields = {
        "action_space": "absolute_pose",
        "action": TERMS[10],
        "state": {key: TERMS[shape[0]] for key, shape in shapes.items() if key not in keys},
        "source_from_world": same,
        "tool_from_effector": same,
        "source": SOURCE,
        "targets": [{"robot": TARGET}],
        "method": "shadow",
        "cameras": {key: {"name": "camera" + "_more" * index, **camera} for index, key in enumerate(keys)},
        "rate": 10,
        "start": rig.model_dump(mode="json")["start"],
        "max_steps": 40,
    }
    description_path(path).write_text(json.dumps(fields | changes))


def workspace_changes(shapes: dict[str, Any], **policy: Any) -> dict[str, Any]:
    inputs = {key: {"shape": shape, "type": "rgb" if len(shape) == 3 else "low_dim"} for key, shape in shapes.items()}
    changes = {f"policy.{key}": value for key, value in policy.items()}
    return {"task.shape_meta": {"obs": inputs, "action": {"shape": [10]}}, **changes}


def error_of(network: DiffusionPolicy, path: Path, shapes: dict[str, Any], state_order: list[str]) -> float:
    """The largest difference from their actions, on their input and with their seed."""
    saved, config = {k: torch.from_numpy(v) for k, v in np.load(f"{path}.npz").items()}, network.config
    keys = [key for key, shape in shapes.items() if len(shape) == 3]
    images = {"camera" + "_more" * index: saved[key] for index, key in enumerate(keys)}
    state = torch.cat([torch.zeros(1, 2, 0), *(saved[key] for key in state_order)], 2)
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(1, config.horizon, 10, generator=generator)
    return (network.sample(images, state, noise, [generator])[:, config.executed] - saved["action"]).abs().max().item()
