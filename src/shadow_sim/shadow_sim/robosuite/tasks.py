"""robosuite's and MimicGen's tasks by name: where robot, table and camera stand, and what an expert does."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from shadow_core.errors import ConfigError, unknown
from shadow_core.poses import Floats, Pose, ToolTarget
from shadow_sim.tasks import CLOSED, OPEN, pointing_down

BASE_HEIGHT = 0.912  # of every arm, on robosuite's pedestal
START = ToolTarget(
    pointing_down(0.46, 0.0, 0.08), OPEN
)  # in the source's base frame: about where robosuite's arms start
Places = Mapping[str, Floats]  # the objects' centres by robosuite's names, in the world

_GRASP = 0.005  # metres above a cube's centre
_FINGER_ROOM = 0.06  # metres from a neighbour's centre to the plane in which the fingers open


def _agentview(position: tuple[float, float, float], w: float = 0.653, x: float = 0.271) -> Pose:
    """An optical frame, from MuJoCo's camera with the quaternion (w, x, x, w)."""
    return Pose.from_quat(position, (x, x, w, w)) @ Pose.from_rotvec((0, 0, 0), (math.pi, 0, 0))


def _at(place: Floats, rise: float, width: float, yaw: float = 0.0) -> ToolTarget:
    return ToolTarget(pointing_down(place[0], place[1], place[2] + rise, yaw), width)


def _lift(places: Places) -> list[ToolTarget]:
    return [_at(places["cube"], *step) for step in ((0.07, OPEN), (_GRASP, OPEN), (_GRASP, CLOSED), (0.07, CLOSED))]


def _free_yaw(cube: Floats, others: list[Floats]) -> float:
    """The least turn that keeps the open fingers off the neighbours. The pads themselves turn a cube to fit."""

    def room(yaw: float) -> float:
        across, along = np.array([[math.cos(yaw), math.sin(yaw)], [-math.sin(yaw), math.cos(yaw)]])
        offsets = [(other - cube)[:2] for other in others]
        return min(math.hypot(offset @ across, max(0.0, abs(offset @ along) - 0.05)) for offset in offsets)

    return max(np.linspace(-1.4, 1.4, 141), key=lambda yaw: (min(room(yaw), _FINGER_ROOM), -abs(yaw)))


def _stack(places: Places) -> list[ToolTarget]:
    """The red cube on the green one, and the blue one, if there is one, on top."""
    waypoints: list[ToolTarget] = []
    base, rise = places["cubeB"], 0.045
    waiting = [places[name] for name in ("cubeA", "cubeC") if name in places]
    while waiting:
        cube = waiting.pop(0)
        yaw, release = _free_yaw(cube, [base, *waiting]), rise + _GRASP + 0.005
        waypoints += [
            _at(cube, rise + 0.03, OPEN, yaw), _at(cube, _GRASP, OPEN, yaw), _at(cube, _GRASP, CLOSED, yaw),
            _at(cube, release + 0.025, CLOSED, yaw), _at(base, release + 0.02, CLOSED, yaw),
            _at(base, release, CLOSED, yaw), _at(base, release, OPEN, yaw), _at(base, release + 0.045, OPEN, yaw),
        ]  # fmt: skip
        rise += 0.04
    return waypoints


def _can(places: Places) -> list[ToolTarget]:
    can = places["Can"]
    compartment = np.append(places["VisualCan"][:2] - (0.05, 0.06), can[2])  # its middle is beyond the Panda's reach
    # Beside a long wall of the bin, the fingers open along that wall.
    yaw = float(np.interp(abs(can[1] + 0.25), (0.13, 0.17), (0, math.pi / 2))) * (1 if can[0] < 0.1 else -1)
    return [
        _at(can, 0.14, OPEN, yaw), _at(can, 0.02, OPEN, yaw), _at(can, 0.02, CLOSED, yaw), _at(can, 0.12, CLOSED, yaw),
        _at(compartment, 0.12, CLOSED), _at(compartment, 0.07, CLOSED), _at(compartment, 0.07, OPEN),
        _at(compartment, 0.11, OPEN),
    ]  # fmt: skip


@dataclass(frozen=True)
class Task:
    """Lengths are in robosuite's world. They are written out, so that a rig can be made without building a scene."""

    environment: str
    expert: Callable[[Places], list[ToolTarget]] | None = None  # its waypoints
    mimicgen: bool = False
    base: tuple[float, float] = (-0.56, 0.0)
    table: float = 0.8  # the height of its top
    world_from_camera: Pose = _agentview((0.5, 0.0, 1.35))  # noqa: RUF009 (a Pose is frozen)

    @property
    def world_from_source(self) -> Pose:
        return Pose.from_quat((*self.base, BASE_HEIGHT))


_KITCHEN_VIEW = _agentview((0.5386131746834771, 0.0, 1.4903500240372423), 0.6380177736282349, 0.3048497438430786)
_MUG_VIEW = _agentview((0.753078462147161, 0.0, 1.5194726087166726), 0.6432409286499023, 0.293668270111084)
TASKS = {
    "lift": Task("Lift", _lift),
    "stack": Task("Stack", _stack),
    "can": Task("PickPlaceCan", _can, base=(-0.5, -0.1), table=0.82, world_from_camera=_agentview((1.0, 0.0, 1.75))),
    "stack_three": Task("StackThree_D0", _stack, mimicgen=True),
    "coffee": Task("Coffee_D0", mimicgen=True),
    "kitchen": Task("Kitchen_D0", mimicgen=True, base=(-0.66, 0.0), table=0.9, world_from_camera=_KITCHEN_VIEW),
    "mug_cleanup": Task("MugCleanup_D0", mimicgen=True, world_from_camera=_MUG_VIEW),
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise ConfigError(unknown("robosuite task", name, TASKS))
    return TASKS[name]


def task_of(environment: str) -> str:
    """Our name for the environment that a file names."""
    names = {task.environment: name for name, task in TASKS.items()} | {"Stack_D0": "stack"}  # MimicGen's copy of it
    if environment not in names:
        raise ConfigError(unknown("environment", environment, names))
    return names[environment]
