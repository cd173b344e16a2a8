"""`shadow check`: whether a target can do the demonstrated work from where it stands, and what it then hides."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shadow_calibration.placement_work import Moment, Work
from shadow_core.cameras import Intrinsics
from shadow_core.edit import IkWatch, Staging
from shadow_core.limits import Box, Limits
from shadow_core.poses import Floats, Pose
from shadow_core.robot import Robot, RobotState
from shadow_core.silhouettes import make_renderer

ROWS = 120  # of the picture in which hiding is measured
UNREACHABLE, FENCED = "out of reach", "outside the rig's limits.workspace"
Masks = NDArray[np.bool_]  # (moments, height, width)


@dataclass(frozen=True, eq=False)
class Stand:
    """A robot in a place."""

    robot: Robot
    source_from_base: Pose
    limits: Limits
    workspace: Box | None = None  # a rig's, which holds only where that rig stands

    def posed(self, moment: Moment) -> tuple[RobotState, bool]:
        """As training draws it, and whether its tool is where the source's was."""
        solution = self.robot.solve(self.source_from_base.inverse() @ moment.tool)
        return RobotState(solution.joints, moment.state.width), solution.reached

    def obstacle(self, state: RobotState, caution: float = 1.0) -> str:
        """Why the guard would refuse a pose that the arm reaches, if its margins were `caution` times as wide."""
        robot, limits, poses = self.robot, self.limits, self.robot.link_poses(state)
        low, high = robot.joint_limits.T
        if np.minimum(state.joints - low, high - state.joints).min() < limits.joint_margin * caution**2:
            return "at a joint's limit"
        if np.linalg.svd(robot.jacobian(state.joints), compute_uv=False)[-1] < limits.min_singular_value * caution:
            return "near a singularity"
        tool = poses[robot.link_index(robot.tool_frame), :3, 3]
        arm = poses[: robot.link_index(robot.flange_frame) + 1, 2, 3]
        if arm.min() < min(limits.table, tool[2], 0) - 1e-3:
            return "with the arm in the table"
        return FENCED if self.workspace and self.workspace.excess(tool) > 1e-3 else ""

    def silhouettes(self, work: Work, view: Intrinsics, moments: Sequence[Moment]) -> Masks:
        states = [self.posed(moment)[0] for moment in moments]
        return silhouettes(self.robot, view, work.camera_from_source @ self.source_from_base, states)


@dataclass(frozen=True, eq=False)
class Assessment:
    stand: Stand
    faults: tuple[str, ...]  # for each of the work's moments; empty where it can be done
    jumps: int  # of the posture, from one step to the next
    hidden: float  # the mean share of the work area under this robot's silhouette
    added: float  # the part of that which the source's does not cover anyway

    @property
    def reached(self) -> float:
        return 1 - self.faults.count(UNREACHABLE) / len(self.faults)

    @property
    def usable(self) -> float:
        """The share that the arm can take. A workspace is a line in a file, and no reason to move a base."""
        return (self.faults.count("") + self.faults.count(FENCED)) / len(self.faults)

    @property
    def obstacles(self) -> dict[str, float]:
        """The share of poses that each one costs."""
        counts = Counter(fault for fault in self.faults if fault not in ("", UNREACHABLE))
        return {fault: count / len(self.faults) for fault, count in counts.most_common()}


class Surveyor:
    def __init__(self, work: Work, rows: int = ROWS) -> None:
        self.work, self.view = work, work.view(rows)
        self.area = work.area(self.view)
        self.source = silhouettes(work.source, self.view, work.camera_from_source, [m.state for m in work.typical])

    def share(self, masks: Masks) -> float:
        """Of the work area, on average."""
        return float(masks[:, self.area].mean()) if self.area.any() else 0.0

    def masks(self, stand: Stand, count: int | None = None) -> Masks:
        return stand.silhouettes(self.work, self.view, self.work.typical[:count])

    def painted(self, stands: Sequence[Stand]) -> Masks:
        """By the source and these together, as in training."""
        return np.logical_or.reduce([self.source, *map(self.masks, stands)])

    def assess(self, stand: Stand) -> Assessment:
        faults, jumps = [], 0
        for run in self.work.runs:
            watch = IkWatch()
            for moment in run:
                state, reached = stand.posed(moment)
                faults.append(stand.obstacle(state) if reached else UNREACHABLE)
                if reached:
                    watch.see(Staging((state,), moment.tool, 0.0, reached))
            jumps += watch.jumps
        masks = self.masks(stand)
        return Assessment(stand, tuple(faults), jumps, self.share(masks), self.share(masks & ~self.source))


def silhouettes(robot: Robot, view: Intrinsics, camera_from_base: Pose, states: Sequence[RobotState]) -> Masks:
    renderer = make_renderer("numba", [robot])
    return np.array([renderer.render(view, [(state, camera_from_base)]) for state in states]) > 0


def skeleton(stand: Stand, state: RobotState) -> Floats:
    """Points along the arm, from its base to its flange, in the source's frame."""
    joints = stand.robot.link_poses(state)[: stand.robot.link_index(stand.robot.flange_frame) + 1, :3, 3]
    return stand.source_from_base.apply(np.linspace(joints[:-1], joints[1:], 5, axis=1).reshape(-1, 3))
