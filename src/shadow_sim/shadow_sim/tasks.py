"""Tasks: what lies on the table, when it is done, and how an expert does it. The world's frame is the source's base."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from shadow_core.errors import ConfigError, unknown
from shadow_core.poses import Pose, ToolTarget

EVAL_SEED = 1_000_000  # recordings count up from 0, so an evaluation never meets a scene that was demonstrated
OPEN, CLOSED = 0.08, 0.0
STEP_METRES, STEP_RADIANS = 0.025, 0.2  # the expert's longest step


def pointing_down(x: float, y: float, z: float, yaw: float = 0.0) -> Pose:
    cos, sin = math.cos(yaw), math.sin(yaw)
    return Pose.from_rotation((x, y, z), [[cos, sin, 0.0], [sin, -cos, 0.0], [0.0, 0.0, -1.0]])


START = ToolTarget(pointing_down(0.45, 0.0, 0.2), OPEN)


@dataclass(frozen=True)
class Block:
    side: float
    rgba: tuple[float, float, float, float]
    mass: float = 0.06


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


@dataclass(frozen=True)
class Stack:
    """Put the 4 cm red cube on the 5 cm green one, and let go. Both lie anywhere in a square of 18 cm."""

    max_yaw: float = 0.0
    blocks: tuple[Block, ...] = (Block(0.04, (0.9, 0.1, 0.1, 1)), Block(0.05, (0.1, 0.75, 0.15, 1), 0.12))

    def place(self, rng: np.random.Generator) -> list[Pose]:
        while True:
            places = rng.uniform((0.39, -0.09), (0.57, 0.09), (2, 2))
            if math.dist(*places) > 0.09:  # room for an open finger between them
                break
        yaws = rng.uniform(-self.max_yaw, self.max_yaw, 2)
        return [
            Pose.from_rotvec((*place, block.side / 2), (0, 0, yaw))
            for place, block, yaw in zip(places, self.blocks, yaws, strict=True)
        ]

    def succeeded(self, blocks: Sequence[BlockState]) -> bool:
        top, base = blocks
        x, y, z = base.world_from_block.inverse().apply(top.world_from_block.translation)
        resting = abs(z - (self.blocks[0].side + self.blocks[1].side) / 2) < 0.002 and top.speed < 0.01
        return bool(resting and max(abs(x), abs(y)) < self.blocks[1].side / 2 and not top.held)

    def demonstrate(self, blocks: Sequence[BlockState]) -> list[ToolTarget]:
        def over(block: BlockState, height: float, width: float) -> ToolTarget:
            pose = block.world_from_block
            return ToolTarget(pointing_down(pose.translation[0], pose.translation[1], height, pose.rotvec[2]), width)

        top, base = blocks
        grasp = self.blocks[0].side / 2 + 0.002
        release = grasp + self.blocks[1].side + 0.004
        above = over(top, 0.09, OPEN)
        # Turning on the way would let a policy continue its own turn, and never learn to look at the cube's.
        unturned = ToolTarget(pointing_down(*above.base_from_tool.translation), OPEN)
        return in_steps([
            *([unturned] if self.max_yaw else []), above,
            over(top, grasp, OPEN), over(top, grasp, CLOSED), over(top, 0.095, CLOSED),
            over(base, 0.105, CLOSED), over(base, release, CLOSED), over(base, release, OPEN), over(base, 0.12, OPEN),
        ])  # fmt: skip


def in_steps(waypoints: Sequence[ToolTarget]) -> list[ToolTarget]:
    """Straight segments from `START` through the waypoints, cut into equal steps."""
    goals, here = [], START.base_from_tool
    for waypoint in waypoints:
        metres, radians = here.distance_to(waypoint.base_from_tool)
        count = max(1, math.ceil(max(metres / STEP_METRES, radians / STEP_RADIANS)))
        goals += [
            ToolTarget(here.towards(waypoint.base_from_tool, (i + 1) / count), waypoint.width) for i in range(count)
        ]
        here = waypoint.base_from_tool
    return goals


TASKS: dict[str, Task] = {"stack": Stack(), "stack_turned": Stack(max_yaw=math.pi / 4)}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise ConfigError(unknown("task", name, TASKS))
    return TASKS[name]
