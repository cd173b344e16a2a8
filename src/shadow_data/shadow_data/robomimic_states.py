"""What a replay needs of a robomimic, MimicGen or robosuite file: each first scene, and the way of the tool."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shadow_core.errors import ConfigError
from shadow_core.poses import Floats, Pose, ToolTarget
from shadow_core.robot import load_robot
from shadow_core.specs import ROBOSUITE
from shadow_data.mjcf import Scene
from shadow_data.robomimic import (
    DEFAULT_RATE,
    demonstration_names,
    environment_of,
    gripper_closed,
    item,
    open_hdf5,
    recorded_robot,
)

GRIP_SECONDS = 0.25  # from a command until robosuite's fingers meet or leave an object, while the arm moves on
LEAST_STEP = (0.005, 0.04)  # metres and radians; a policy that learns a person's pauses stands still


@dataclass(frozen=True, eq=False)
class Run:
    """Names are robosuite's, and poses are in its world."""

    joints: dict[str, Floats]  # at the first moment
    fixtures: dict[str, Pose]
    boxes: dict[str, Floats]
    start: Pose  # of the tool
    goals: list[ToolTarget]


class StatesFile:
    """A context manager. It reads only simulator states and actions, so the file needs no observations."""

    def __init__(self, path: Path, filter_key: str | None = None) -> None:
        self._path, self._filter_key = path, filter_key

    def __enter__(self) -> "StatesFile":
        self._file = open_hdf5(self._path)
        try:
            settings = environment_of(self._file)
            name, _ = recorded_robot(settings, "A replay needs one of Shadow's arms and grippers.")
            self.environment, self._rate = str(settings["env_name"]), settings.get("control_freq", DEFAULT_RATE)
            self.names, self._robot = demonstration_names(self._file, self._filter_key), load_robot(ROBOSUITE + name)
        except ConfigError as error:
            self._file.close()
            raise ConfigError(f"{self._path}: {error}") from None
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def source(self, name: str) -> str:
        """A key that tells this demonstration from those of other files."""
        states = item(item(self._file, f"data/{name}"), "states")
        return hashlib.sha256(name.encode() + states[:1].tobytes()).hexdigest()[:16]

    def run(self, name: str) -> Run:
        demo, robot = item(self._file, f"data/{name}"), self._robot
        if "model_file" not in demo.attrs:
            raise ConfigError(f"{demo.name} has no model_file, which tells what its states mean.")
        scene, (positions, grips) = Scene(demo.attrs["model_file"]), _arrays(demo)
        columns = scene.joint_columns
        arm = [columns.get(f"robot0_{joint}", slice(0)) for joint in robot.joint_names]
        if slice(0) in arm or positions.shape[1] < max(column.stop for column in columns.values()):
            raise ConfigError(f"The states and the model_file of {demo.name} are not those of a {robot.name}.")
        tools = [scene.world_from_base @ robot.tool_pose(row) for row in positions[:, [column.start for column in arm]]]
        late = round(GRIP_SECONDS * self._rate)
        closed = [False] * (late + 1) + gripper_closed(grips).tolist()
        goals = [ToolTarget(tools[0], robot.max_width)]
        for step, is_closed in enumerate(closed):
            goal = ToolTarget(tools[min(step, len(tools) - 1)], 0.0 if is_closed else robot.max_width)
            moved = np.greater_equal(goals[-1].base_from_tool.distance_to(goal.base_from_tool), LEAST_STEP).any()
            if moved or goal.width != goals[-1].width or step == len(closed) - 1:
                goals.append(goal)
        first = {joint: positions[0, column] for joint, column in columns.items()}
        return Run(first, scene.fixtures, scene.boxes, tools[0], goals[1:])


def _arrays(demo: Any) -> tuple[Floats, Floats]:
    """The states without their time, and the gripper's commands."""
    states, actions = (item(demo, key)[:].astype(float) for key in ("states", "actions"))
    if states.ndim != 2 or actions.ndim != 2 or not actions.size or len(states) != len(actions):
        raise ConfigError(f"{demo.name} has states of shape {states.shape} and actions of shape {actions.shape}.")
    if not np.isfinite(states).all():
        raise ConfigError(f"The states of {demo.name} are not finite.")
    return states[:, 1:], actions[:, -1]
