"""A robot and a task on their own clock, which runs only while the bridge lets a move go on."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shadow_core.poses import Floats, Pose
from shadow_core.rig import Rig
from shadow_core.robot import RobotState, load_robot
from shadow_sim.motion import Motion
from shadow_sim.physics import STEP_SECONDS, Physics
from shadow_sim.rigs import world_from_base
from shadow_sim.tasks import START, BlockState, Task

_STEP_NS = math.ceil(STEP_SECONDS * 1e9)  # up, so that a sleep of whole steps does not end just short
_SETTLING_STEPS = {"arm": 2, "gripper": 5}
_STROKE_NS = 700_000_000  # after this, pads that still tremble on something have made contact
_FORCE_SECONDS = 0.1  # the time constant of the force reading; a rigid contact's first step is a spike
_BETWEEN_EPISODES_NS = 1_000_000_000


@dataclass(frozen=True)
class Snapshot:
    """All that a camera or a judge needs of one moment."""

    stamp: int
    robot: RobotState
    blocks: tuple[BlockState, ...]


class World:
    """Any thread may call it. It is also the devices' `Clock`."""

    def __init__(self, rig: Rig, task: Task) -> None:
        self.rig, self.task, self.robot = rig, task, load_robot(rig.robot)
        self.world_from_base = world_from_base(rig)
        self._physics = Physics(self.robot, self.world_from_base, task.blocks)
        self.changed = threading.Condition()  # guards everything; notified with each snapshot
        self._stamp = self._stroke_ends = 0
        self.reset(0)

    def reset(self, seed: int) -> None:
        """New places for the blocks, and the arm at its start."""
        start = self.rig.start or self.world_from_base.inverse() @ START.base_from_tool
        state = RobotState(self.robot.reach(start), min(START.width, self.robot.max_width))
        with self.changed:
            self._physics.reset(state, self.task.place(np.random.default_rng(seed)))
            self._stamp += _BETWEEN_EPISODES_NS
            self._set_point, self.state, self.force = state.joints, state, 0.0
            self._motion: Motion | None = None
            self._streaming = self.solved = False
            self._unsettled = dict.fromkeys(_SETTLING_STEPS, 0)
            self._take_snapshot()

    def now(self) -> int:
        return self._stamp

    def moving(self, part: str) -> bool:
        return self._unsettled[part] > 0

    def move_arm(self, plan: Callable[[Floats, float], Motion | None], *, streaming: bool = False) -> None:
        """`plan` gets the present set point and pace. It returns None to stop."""
        with self.changed:
            self._motion = plan(self._set_point, self._motion.pace if self._motion else 0.0)
            self._streaming = streaming
            self._unsettled["arm"] = _SETTLING_STEPS["arm"] if self._motion else 0
            if not self._motion:
                self._take_snapshot()

    def move_gripper(self, width: float, force: float) -> None:
        with self.changed:
            self._physics.drive_pads(width, force)
            self._stroke_ends = self._stamp + _STROKE_NS
            self._unsettled["gripper"] = _SETTLING_STEPS["gripper"]

    def sleep(self, seconds: float) -> None:
        with self.changed:
            steps = max(1, round(seconds / STEP_SECONDS))
            for _ in range(steps):
                if self._motion:
                    self._set_point = self._motion.advance(STEP_SECONDS)
                    self._physics.drive_arm(self._set_point)
                    self._motion = None if self._motion.finished else self._motion
                elif self._unsettled["arm"]:
                    self._unsettled["arm"] -= 1
                self._physics.step()
            self._stamp += steps * _STEP_NS
            before, self.state = self.state, self._physics.robot_state()
            self.force += min(1.0, steps * STEP_SECONDS / _FORCE_SECONDS) * (self._physics.contact_force() - self.force)
            if self._unsettled["gripper"]:
                still = abs(self.state.width - before.width) < 0.005 * steps * STEP_SECONDS
                still = still or self._stamp > self._stroke_ends
                self._unsettled["gripper"] = (
                    max(0, self._unsettled["gripper"] - steps) if still else _SETTLING_STEPS["gripper"]
                )
            if self._streaming or not any(self._unsettled.values()):
                self._take_snapshot()

    def wait_for_snapshot(self, after: int, timeout: float) -> Snapshot | None:
        """The latest snapshot, once it is newer than a stamp."""
        with self.changed:
            return self.snapshot if self.changed.wait_for(lambda: self.snapshot.stamp > after, timeout) else None

    def base_from_world(self) -> Pose:
        return self.world_from_base.inverse()

    def _take_snapshot(self) -> None:
        self.snapshot = Snapshot(self._stamp, self.state, self._physics.block_states())
        self.solved = self.solved or self.task.succeeded(self.snapshot.blocks)  # at any time since the reset
        self.changed.notify_all()
