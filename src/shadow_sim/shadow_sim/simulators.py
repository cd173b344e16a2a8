"""What recording and evaluation need of a simulator, and where to find one."""

import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from shadow_bridge.drivers import Devices
from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.errors import ConfigError, unknown
from shadow_core.poses import Pose, ToolTarget
from shadow_core.rig import Rig
from shadow_core.robot import RobotState
from shadow_core.specs import RobotSpec

SIMULATORS = {"pybullet": "shadow_sim.builtin:Builtin", "robosuite": "shadow_sim.robosuite.simulator:Robosuite"}


@dataclass(frozen=True, eq=False)
class Sight:
    """What a real rig would report of one moment, and no more."""

    stamp: int
    robot: RobotState
    frames: Mapping[str, Pixels]
    depths: Mapping[str, NDArray[np.uint16]] = field(default_factory=dict)  # millimetres, where a camera has depth


class Scene(Protocol):
    """One robot at one task. It moves only through its `devices`, and only while their clock sleeps."""

    @property
    def devices(self) -> Devices: ...

    @property
    def solved(self) -> bool:
        """Whether the task has been done at any time since the reset."""
        ...

    def reset(self, seed: int) -> None:
        """Places the objects by the seed alone, and the tool at the rig's start."""
        ...

    def look(self) -> Sight: ...

    def demonstrate(self) -> Iterable[ToolTarget]:
        """The expert's goals, in the rig's base frame. Each is reached before the next is asked for."""
        ...


class Simulator(Protocol):
    def require_installed(self) -> None:
        """Refuses an environment in which `open` cannot work."""
        ...

    def robot(self, name: str) -> RobotSpec:
        """This simulator's model of `ARM+GRIPPER`."""
        ...

    def rig(self, robot: RobotSpec, task: str, source_from_base: Pose, intrinsics: Intrinsics) -> Rig:
        """With one scene camera, which keeps its place wherever the base stands. Refuses an unknown task."""
        ...

    def open(self, rig: Rig, task: str) -> Scene: ...


def find_simulator(name: str) -> Simulator:
    if name not in SIMULATORS:
        raise ConfigError(unknown("simulator", name, SIMULATORS))
    return pkgutil.resolve_name(SIMULATORS[name])()
