"""Tasks: what lies on the table, when it is done, and how an expert does it. The world's frame is the source's base."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from shadow_core.errors import ConfigError, ShadowError, unknown
from shadow_core.poses import Pose, ToolTarget

if TYPE_CHECKING:
    from shadow_core.bullet import Bullet

EVAL_SEED = 1_000_000  # recordings count up from 0, so an evaluation never meets a scene that was demonstrated
OPEN, CLOSED = 0.08, 0.0
STEP_METRES, STEP_RADIANS = 0.025, 0.2  # the expert's longest step
MOST_MISSES = 10  # in a row


def pointing_down(x: float, y: float, z: float, yaw: float = 0.0) -> Pose:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return Pose.from_rotation((x, y, z), [[cos, sin, 0.0], [sin, -cos, 0.0], [0.0, 0.0, -1.0]])


START = ToolTarget(pointing_down(0.45, 0.0, 0.2), OPEN)


@dataclass(frozen=True)
class Block:
    size: tuple[float, float, float]
    rgba: tuple[float, float, float, float]
    mass: float = 0.06  # 0 fixes it in its place
    round: bool = False  # an upright cylinder, in place of a box

    @property
    def height(self) -> float:
        return self.size[2]

    def shape(self, bullet: "Bullet", length: str) -> dict[str, Any]:
        """PyBullet's arguments. It has one name for a drawn cylinder's `length`, and another for a colliding one's."""
        if self.round:
            return {"shapeType": bullet.GEOM_CYLINDER, "radius": self.size[0] / 2, length: self.height}
        return {"shapeType": bullet.GEOM_BOX, "halfExtents": [side / 2 for side in self.size]}


@dataclass(frozen=True)
class BlockState:
    world_from_block: Pose
    held: bool = False  # a part of the gripper touches it
    speed: float = 0.0


class Task(Protocol):
    @property
    def blocks(self) -> tuple[Block, ...]: ...

    def place(self, rng: np.random.Generator) -> list[Pose]: ...

    def succeeded(self, blocks: Sequence[BlockState]) -> bool: ...

    def demonstrate(self, blocks: Sequence[BlockState]) -> list[ToolTarget]:
        """The expert's goals, from `START`."""
        ...


RED = Block((0.04, 0.04, 0.04), (0.9, 0.1, 0.1, 1))
GREEN = Block((0.05, 0.05, 0.05), (0.1, 0.75, 0.15, 1), 0.12)
BLUE = Block((0.04, 0.04, 0.04), (0.1, 0.2, 0.9, 1))


def scatter(
    rng: np.random.Generator, blocks: Sequence[Block], max_yaw: float = 0.0, centre: tuple[float, float] = (0.48, 0.0)
) -> list[Pose]:
    """Anywhere in a square of 18 cm, with room for an open finger between them."""
    while True:
        places = rng.uniform(np.subtract(centre, 0.09), np.add(centre, 0.09), (len(blocks), 2))
        if all(math.dist(*pair) > 0.09 for pair in combinations(places, 2)):
            break
    yaws = rng.uniform(-max_yaw, max_yaw, len(blocks))
    return [
        Pose.from_rotvec((*place, block.height / 2), (0, 0, yaw))
        for place, block, yaw in zip(places, blocks, yaws, strict=True)
    ]


def over(pose: Pose, height: float, width: float) -> ToolTarget:
    return ToolTarget(pointing_down(pose.translation[0], pose.translation[1], height, pose.rotvec[2]), width)


@dataclass(frozen=True)
class Lift:
    """Grasp the 4 cm cube, and hold it 4 cm above the table."""

    blocks: tuple[Block, ...] = (RED,)

    def place(self, rng: np.random.Generator) -> list[Pose]:
        return scatter(rng, self.blocks)

    def succeeded(self, blocks: Sequence[BlockState]) -> bool:
        return bool(blocks[0].held and blocks[0].world_from_block.translation[2] > RED.height / 2 + 0.04)

    def demonstrate(self, blocks: Sequence[BlockState]) -> list[ToolTarget]:
        cube, grasp = blocks[0].world_from_block, RED.height / 2 + 0.002
        heights = ((0.09, OPEN), (grasp, OPEN), (grasp, CLOSED), (0.12, CLOSED))
        return in_steps([over(cube, height, width) for height, width in heights])


@dataclass(frozen=True)
class Stack:
    """Put the 4 cm red cube on the 5 cm green one, and any further cube on the last, and let go."""

    max_yaw: float = 0.0
    blocks: tuple[Block, ...] = (RED, GREEN)

    @property
    def _upwards(self) -> list[int]:
        return [1, 0, *range(2, len(self.blocks))]

    def place(self, rng: np.random.Generator) -> list[Pose]:
        return scatter(rng, self.blocks, self.max_yaw)

    def succeeded(self, blocks: Sequence[BlockState]) -> bool:
        def rests(lower: int, upper: int) -> bool:
            x, y, z = blocks[lower].world_from_block.inverse().apply(blocks[upper].world_from_block.translation)
            level = abs(z - (self.blocks[lower].height + self.blocks[upper].height) / 2) < 0.002
            on_top = level and max(abs(x), abs(y)) < self.blocks[lower].size[0] / 2
            return bool(on_top and blocks[upper].speed < 0.01 and not blocks[upper].held)

        return all(rests(*pair) for pair in pairwise(self._upwards))

    def demonstrate(self, blocks: Sequence[BlockState]) -> list[ToolTarget]:
        base, pile, waypoints = blocks[1].world_from_block, self.blocks[1].height, []
        for index in self._upwards[1:]:
            cube, grasp = blocks[index].world_from_block, self.blocks[index].height / 2 + 0.002
            above, release = over(cube, pile + 0.04, OPEN), pile + grasp + 0.004
            if self.max_yaw:
                # Turning on the way would let a policy continue its own turn, and never learn to look at the cube's.
                waypoints.append(ToolTarget(pointing_down(*above.base_from_tool.translation), OPEN))
            waypoints += [
                above, over(cube, grasp, OPEN), over(cube, grasp, CLOSED), over(cube, pile + 0.045, CLOSED),
                over(base, pile + 0.055, CLOSED), over(base, release, CLOSED), over(base, release, OPEN),
                over(base, pile + 0.07, OPEN),
            ]  # fmt: skip
            pile += self.blocks[index].height
        return in_steps(waypoints)


_BIN, _BIN_SIDE, _BIN_HEIGHT, _WALL = Pose.from_quat((0.48, 0.15, 0)), 0.12, 0.04, 0.006
_CAN = Block((0.05, 0.05, 0.08), (0.9, 0.1, 0.1, 1), 0.08, round=True)
_ALONG_X, _ALONG_Y = (
    Block((*footprint, _BIN_HEIGHT), (0.25, 0.4, 0.7, 1), 0.0)
    for footprint in ((_BIN_SIDE + 2 * _WALL, _WALL), (_WALL, _BIN_SIDE))
)


@dataclass(frozen=True)
class Can:
    """Put the can, 5 cm by 8 cm, down inside the bin, whose 12 cm square stays in one place, and let go."""

    blocks: tuple[Block, ...] = (_CAN, _ALONG_X, _ALONG_X, _ALONG_Y, _ALONG_Y)

    def place(self, rng: np.random.Generator) -> list[Pose]:
        reach = (_BIN_SIDE + _WALL) / 2
        walls = [(0, reach), (0, -reach), (reach, 0), (-reach, 0)]
        return scatter(rng, [_CAN], centre=(0.48, -0.08)) + [
            _BIN @ Pose.from_quat((*w, _BIN_HEIGHT / 2)) for w in walls
        ]

    def succeeded(self, blocks: Sequence[BlockState]) -> bool:
        can = blocks[0]
        x, y, z = can.world_from_block.translation - _BIN.translation
        inside = max(abs(x), abs(y)) < _BIN_SIDE / 2 and z < _CAN.height / 2 + 0.002
        return bool(inside and can.speed < 0.01 and not can.held)

    def demonstrate(self, blocks: Sequence[BlockState]) -> list[ToolTarget]:
        can, grasp = blocks[0].world_from_block, _CAN.height - 0.025
        carry = grasp + _BIN_HEIGHT + 0.025
        return in_steps([
            over(can, 0.125, OPEN), over(can, grasp, OPEN), over(can, grasp, CLOSED), over(can, carry, CLOSED),
            over(_BIN, carry, CLOSED), over(_BIN, grasp + 0.004, CLOSED), over(_BIN, grasp + 0.004, OPEN),
            over(_BIN, carry, OPEN),
        ])  # fmt: skip


def in_steps(waypoints: Sequence[ToolTarget], start: Pose = START.base_from_tool) -> list[ToolTarget]:
    """Straight segments from `start` through the waypoints, cut into equal steps."""
    goals, here = [], start
    for waypoint in waypoints:
        metres, radians = here.distance_to(waypoint.base_from_tool)
        count = max(1, math.ceil(max(metres / STEP_METRES, radians / STEP_RADIANS)))
        goals += [
            ToolTarget(here.towards(waypoint.base_from_tool, (i + 1) / count), waypoint.width) for i in range(count)
        ]
        here = waypoint.base_from_tool
    return goals


TASKS: dict[str, Task] = {
    "lift": Lift(),
    "stack": Stack(),
    "stack_turned": Stack(max_yaw=math.pi / 4),
    "can": Can(),
    "stack_three": Stack(blocks=(RED, GREEN, BLUE)),
}


@dataclass
class Misses:
    """Ends a recording whose expert keeps failing."""

    task: str
    robot: str
    in_a_row: int = 0

    def count(self, succeeded: bool, fault: str = "") -> None:
        self.in_a_row = 0 if succeeded else self.in_a_row + 1
        if self.in_a_row == MOST_MISSES:
            failure = f"The expert failed {self.task} {MOST_MISSES} times in a row on {self.robot}."
            raise ShadowError(f"{failure} {fault}".strip())


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise ConfigError(unknown("task", name, TASKS))
    return TASKS[name]
