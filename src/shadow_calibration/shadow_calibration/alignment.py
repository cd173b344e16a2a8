"""Gauss-Newton steps that lay a robot's outline on the edges of the evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_calibration.evidence import Image, Level
from shadow_calibration.outline import Model, Outline, project
from shadow_core.poses import Floats, Pose
from shadow_core.robot import RobotState

Timeline = Callable[[float], Sequence[RobotState]]  # the frames' joints, given the seconds by which frames are late

REACH = 6  # pixels to each side of the outline, within which an edge is sought
_STEP_FILTER = np.array([[0.35, 0.65, 0.0, -0.65, -0.35]], np.float32)
_PLACES = np.arange(-REACH - 2, REACH + 3)
_NEARNESS = np.exp(-0.5 * (np.arange(-REACH, REACH + 1) / (0.7 * REACH)) ** 2)
_WEAKEST = 0.15  # of a full step from robot to background
_ON_EDGE = 2.0  # pixels
_STEPS = 3  # for each rendering of the outline
# The size of step that costs as much as one point that is a pixel off: metres, radians, pixels and seconds.
_CAMERA_STEP = np.array([0.02, 0.02, 0.02, 0.05, 0.05, 0.05, 0.3, 0.05])
_JOINT_STEP = 0.04
_NUDGE = 1e-3


@dataclass(frozen=True)
class Belief:
    camera_from_base: Pose
    # Pixels by which the evidence is fatter than the meshes. Left out, blur or a generous mask would bring the camera
    # nearer.
    swell: float = 0.0
    delay: float = 0.0


@dataclass(frozen=True, eq=False)
class Matches:
    """For each point of one frame's outline about which the evidence says something."""

    index: NDArray[np.int64]  # in the outline
    points: Floats  # (n, 3), in the optical frame
    gradients: Floats  # (n, 3): pixels along the normal, for a metre that the point moves
    misses: Floats  # pixels from the point outwards to the edge
    strengths: Floats  # of the edge, from 0 for none to 1

    def weights(self, scale: float) -> Floats:
        return self.strengths / (1 + (self.misses / scale) ** 2) ** 2

    @property
    def support(self) -> float:
        """About the number of points that lie on an edge."""
        return float(self.weights(_ON_EDGE).sum())


class Alignment:
    """The outlines for one belief, and the evidence as that belief reads it. It serves for nearby beliefs too."""

    def __init__(self, model: Model, level: Level, states: Sequence[RobotState], belief: Belief) -> None:
        self._model, self._pinhole, self._states = model, level.pinhole, states
        pose, hidden = belief.camera_from_base, None
        if None not in level.cues[0]:
            margin = np.ones((3, 3), np.uint8)
            silhouettes = (model.silhouette(level.pinhole, state, pose) for state in states)
            hidden = [np.asarray(cv2.dilate(silhouette, margin), np.uint8) for silhouette in silhouettes]
        self.evidence = [level.robot_in(frame, hidden) for frame in range(len(states))]
        self.outlines = [model.outline(level.pinhole, state, pose) for state in states]

    def match(self, belief: Belief) -> list[Matches]:
        return [self._match(*pair, belief) for pair in zip(self.evidence, self.outlines, strict=True)]

    def speeds(self, timeline: Timeline, belief: Belief) -> list[Floats]:
        """Of each outline's points: the metres that they move for a second more of delay."""
        moves = zip(self.outlines, self._states, timeline(belief.delay + _NUDGE), strict=True)
        return [self._model.motion(*move) / _NUDGE for move in moves]

    def fit_camera(self, belief: Belief, speeds: Sequence[Floats] | None, *, swell: bool) -> Belief:
        """With `speeds` the delay is fitted too."""
        outlines = self.outlines
        for _ in range(_STEPS):
            matches = [self._match(*pair, belief) for pair in zip(self.evidence, outlines, strict=True)]
            jacobian = jacobian_of(matches, speeds, belief)
            jacobian[:, 6] *= swell
            step = _solve(jacobian, matches, _CAMERA_STEP)
            pose = Pose.from_rotvec(step[:3], step[3:6]) @ belief.camera_from_base
            belief = Belief(pose, belief.swell + float(step[6]), belief.delay + float(step[7]))
            if speeds:
                outlines = [replace(o, points=o.points + step[7] * v) for o, v in zip(outlines, speeds, strict=True)]
        return belief

    def fit_joints(self, belief: Belief) -> list[RobotState]:
        """Each frame's joints, moved towards where its picture shows them."""
        fitted = []
        for evidence, outline, state in zip(self.evidence, self.outlines, self._states, strict=True):
            nudged = (replace(state, joints=joints) for joints in state.joints + _NUDGE * np.eye(len(state.joints)))
            speeds = np.array([self._model.motion(outline, state, moved) / _NUDGE for moved in nudged])
            turns = np.zeros(len(speeds))
            for _ in range(_STEPS):
                moved = replace(outline, points=outline.points + np.tensordot(turns, speeds, 1))
                found = self._match(evidence, moved, belief)
                jacobian = np.column_stack([_along(found, speed, belief) for speed in speeds])
                turns += _solve(jacobian, [found], np.full(len(turns), _JOINT_STEP))
            fitted.append(replace(state, joints=state.joints + turns))
        return fitted

    def _match(self, evidence: Image, outline: Outline, belief: Belief) -> Matches:
        points, normals = belief.camera_from_base.apply(outline.points), outline.normals
        lines = (project(self._pinhole, points) + belief.swell * normals)[:, None] + _PLACES[:, None] * normals[:, None]
        steps: Any = np.zeros((0, 2 * REACH + 1))
        if len(points):
            profiles = cv2.remap(evidence, lines.astype(np.float32), None, cv2.INTER_LINEAR, borderValue=np.nan)  # type: ignore[call-overload]
            steps = cv2.filter2D(profiles, -1, _STEP_FILTER)[:, 2:-2]
        index = np.flatnonzero(np.isfinite(steps[:, REACH]))
        steps, points, normals = steps[index], points[index], normals[index]

        before, here, after = steps[:, :-2], steps[:, 1:-1], steps[:, 2:]
        peaks = np.where((here >= before) & (here > after) & (here > _WEAKEST), here, 0)
        best = np.arange(len(steps)), (peaks * _NEARNESS[1:-1]).argmax(axis=1)
        with np.errstate(all="ignore"):
            between = (after[best] - before[best]) / (2 * (2 * here[best] - before[best] - after[best]))
        misses = np.where(peaks[best] > 0, best[1] + 1 - REACH + between, REACH)

        across = normals * (self._pinhole.fx, self._pinhole.fy) / points[:, 2:]
        gradients = np.column_stack([across, -(across * points[:, :2]).sum(axis=1) / points[:, 2]])
        return Matches(index, points, gradients, misses, peaks[best].astype(float))


def align(
    model: Model, levels: Sequence[Level], timeline: Timeline, belief: Belief, *, timed: bool, swell: bool = False
) -> Belief:
    """Improves a belief at each level in turn. With `timed` its delay is fitted too, and with `swell` its swell."""
    for level in levels:
        alignment = Alignment(model, level, timeline(belief.delay), belief)
        belief = alignment.fit_camera(belief, alignment.speeds(timeline, belief) if timed else None, swell=swell)
    return belief


def jacobian_of(matches: Sequence[Matches], speeds: Sequence[Floats] | None, belief: Belief) -> Floats:
    """(points, 8): pixels along the normals, by the camera's translation and rotation, the swell and the delay."""
    gradients, points = np.vstack([m.gradients for m in matches]), np.vstack([m.points for m in matches])
    late = np.zeros(len(points))
    if speeds:
        late = np.concatenate([_along(found, speed, belief) for found, speed in zip(matches, speeds, strict=True)])
    return np.column_stack([gradients, np.cross(points, gradients), np.ones(len(points)), late])


def weights_of(matches: Sequence[Matches]) -> Floats:
    """Small for an edge that lies so far off that it is more likely something else's."""
    misses = np.concatenate([np.abs(found.misses[found.strengths > 0]) for found in matches])
    scale = max(1.0, 4 * float(np.median(misses))) if len(misses) else 1.0
    return np.concatenate([found.weights(scale) for found in matches])


def _along(matches: Matches, motion: Floats, belief: Belief) -> Floats:
    """Pixels along the normals, for a motion of the outline's points in the base frame."""
    return (matches.gradients * (motion[matches.index] @ belief.camera_from_base.rotation.T)).sum(axis=1)


def _solve(jacobian: Floats, matches: Sequence[Matches], usual_step: Floats) -> Floats:
    weighted = jacobian.T * weights_of(matches)
    misses = np.concatenate([found.misses for found in matches])
    return np.asarray(np.linalg.solve(weighted @ jacobian + np.diag(usual_step**-2), weighted @ misses), np.float64)
