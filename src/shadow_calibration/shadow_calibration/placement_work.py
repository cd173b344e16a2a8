"""What a dataset's demonstrations ask of a target: the poses to reach, and the part of the picture to keep clear."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_calibration.shots import farthest_apart
from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.drift.sight import Lens, fixed_cameras
from shadow_core.placement import base_from_fixed_camera
from shadow_core.poses import Floats, Pose
from shadow_core.robot import RobotState, load_robot
from shadow_data.dataset import Dataset

RUN_STEPS, MOST_RUNS = 25, 200  # a larger dataset is sampled, in runs so that a jump of posture still shows
TYPICAL, TESTING = 48, 40
_DIRECTIONS = np.array([direction for direction in product((-1, 0, 1), repeat=3) if any(direction)], float)
_OBJECT_METRES = 0.03  # how far what is handled reaches from the fingertips
_LOW_SHARE = 0.2
_TURN_METRES = 0.07  # on a rotation matrix, so that a radian counts as about 10 cm
_GRIPS = 0.01  # metres by which a gripper's command must vary, for the task to count as one of grasping


@dataclass(frozen=True, eq=False)
class Moment:
    state: RobotState  # of the source robot
    tool: Pose  # in its base frame


class Work:
    """Its cost does not grow with the dataset, but for reading the joints and the actions."""

    def __init__(self, dataset: Dataset) -> None:
        self.source, cameras = load_robot(dataset.robot), dataset.episodes[-1].cameras
        self.steps = sum(map(len, dataset.episodes))
        scene = dataset.camera_names[0]
        self.camera_from_source = base_from_fixed_camera(dataset.robot, cameras[scene].extrinsics).inverse()
        self.cameras = [
            base_from_fixed_camera(dataset.robot, camera.extrinsics)
            for camera in fixed_cameras(dataset.robot, cameras).values()
        ]
        lens = Lens(cameras[scene].intrinsics)
        self.pinhole = lens.pinhole
        self.picture = lens.picture(dataset.frame(dataset.episodes[-1].start, scene))

        def moment(step: int) -> Moment:
            return Moment(dataset.state(step), self.source.tool_pose(dataset.joints[step]))

        used = np.concatenate([np.arange(episode.start, episode.stop) for episode in dataset.episodes])
        spans = [
            range(s, min(s + RUN_STEPS, e.stop)) for e in dataset.episodes for s in range(e.start, e.stop, RUN_STEPS)
        ]
        if self.steps > RUN_STEPS * MOST_RUNS:
            spans = [spans[i] for i in np.random.default_rng(0).permutation(len(spans))[:MOST_RUNS]]
        # The outermost poses are the first that an arm misses. The tool is at an action's pose one step later.
        positions, ends = dataset.action[used, :3], {episode.stop for episode in dataset.episodes}
        outermost = {int(used[(positions @ direction).argmax()]) for direction in _DIRECTIONS}
        outermost = {step + (step + 1 not in ends) for step in outermost} - {step for span in spans for step in span}
        self.runs = [list(map(moment, steps)) for steps in (*spans, *([step] for step in sorted(outermost)))]
        self.moments = [each for run in self.runs for each in run]
        self.positions: Floats = np.array([each.tool.translation for each in self.moments])
        self.typical = [self.moments[i] for i in np.random.default_rng(0).permutation(len(self.moments))[:TYPICAL]]
        marks = [[[*each.tool.translation, *_TURN_METRES * each.tool.rotation.ravel()]] for each in self.moments]
        self.testing = [self.moments[i] for i in farthest_apart(np.array(marks), TESTING)]
        self.handled = _handled(dataset, used)

    def view(self, rows: int) -> Intrinsics:
        return self.pinhole.resized(round(rows * self.pinhole.width / self.pinhole.height), rows)

    def area(self, view: Intrinsics) -> NDArray[np.bool_]:
        """The work area in the picture: all between the places where the gripper opens and closes."""
        points = (self.handled[:, None] + _OBJECT_METRES * _DIRECTIONS[np.abs(_DIRECTIONS).all(axis=1)]).reshape(-1, 3)
        seen = self.camera_from_source.apply(points)
        mask: Pixels = np.zeros((view.height, view.width), np.uint8)
        if len(seen := seen[seen[:, 2] > 0.05]):
            cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(view.project(seen)).astype(np.int32)), 255)
        return mask > 0


def _handled(dataset: Dataset, used: NDArray[np.int64]) -> Floats:
    """Where the gripper opens or closes; in a task that only pushes, the tool's lowest places."""
    positions, widths = dataset.action[used, :3], dataset.action[used, 9]
    is_open = widths > (widths.min() + widths.max()) / 2
    begins = np.isin(used, [episode.start for episode in dataset.episodes])
    chosen = (is_open != np.roll(is_open, 1)) & ~begins
    if np.ptp(widths) < _GRIPS or not chosen.any():
        chosen = positions[:, 2] <= np.quantile(positions[:, 2], _LOW_SHARE)
    return positions[chosen][:: 1 + chosen.sum() // 2000]
