"""What every calibration starts from: frames of one camera, each with the robot's joints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shadow_core.cameras import Depth, Intrinsics, Pixels
from shadow_core.errors import ShadowError
from shadow_core.poses import Floats
from shadow_core.robot import Robot, RobotState


class CalibrationError(ShadowError):
    """The frames do not give a calibration that can be trusted."""


@dataclass(frozen=True, eq=False)
class Shot:
    """A frame as the camera gave it, lens distortion included."""

    name: str
    state: RobotState
    rgb: Pixels
    depth: Depth | None = None
    mask: Pixels | None = None  # not 0 on the robot


def require_size(shots: Sequence[Shot], intrinsics: Intrinsics) -> None:
    for shot in shots:
        for kind, pixels in (("picture", shot.rgb), ("depth image", shot.depth), ("mask", shot.mask)):
            if pixels is not None and pixels.shape[1::-1] != intrinsics.size:
                raise CalibrationError(
                    f"The {kind} of frame {shot.name} is {pixels.shape[1]}x{pixels.shape[0]}, but the intrinsics are"
                    f" for {intrinsics.width}x{intrinsics.height}. Give those of the mode that took the frames."
                )


def landmarks(robot: Robot, state: RobotState) -> Floats:
    """Points of the robot, (n, 3), that tell postures apart: the links' origins, and one beside the tool."""
    beside = robot.tool_pose(state.joints).apply((0.0, 0.1, 0.0))
    return np.vstack([robot.link_poses(state)[:, :3, 3], beside])


def apart(first: Floats, second: Floats) -> Floats:
    """The metres by which the landmark that moves most does so. Leading axes broadcast."""
    return np.linalg.norm(first - second, axis=-1).max(axis=-1)


def most_varied(robot: Robot, states: Sequence[RobotState], count: int, least: float = 0.02) -> list[int]:
    """The indices, in order, of at most `count` postures that lie far apart, and at least `least` metres."""
    return sorted(farthest_apart(np.array([landmarks(robot, state) for state in states]), count, least))


def farthest_apart(marks: Floats, count: int, least: float = 0.0) -> list[int]:
    """Indices into `marks` (n, points, axes): the outermost, then each time the farthest from those before it."""
    chosen = [int(apart(marks, marks.mean(axis=0)).argmax())]
    gaps = apart(marks, marks[chosen[0]])
    while len(chosen) < count and gaps.max() > least:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, apart(marks, marks[chosen[-1]]))
    return chosen
