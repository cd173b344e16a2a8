"""Finds the robot in the frames when the guess does not even overlap it.

Turning a camera shifts and rolls its picture, once that is drawn by angle and not by tangent. So the silhouettes from
the guessed position are correlated with the frames over every shift, for a ladder of rolls and distances.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy import fft

from shadow_calibration.evidence import Level
from shadow_calibration.outline import Model, project
from shadow_calibration.shots import landmarks
from shadow_core.cameras import Intrinsics
from shadow_core.poses import Floats, Pose
from shadow_core.robot import RobotState

ROLLS = np.radians(np.arange(-48, 49, 6))
ZOOMS = (0.8, 1.0, 1.25)
_CELLS = 48  # along the picture's diagonal
_SIDE = 96  # cells of the canvas, which leaves room for a robot that reaches out of the picture
_WIDE = Intrinsics(width=256, height=256, fx=74, fy=74, cx=127.5, cy=127.5)  # 120 degrees


def candidates(model: Model, level: Level, states: Sequence[RobotState], guess: Pose, count: int) -> list[Pose]:
    """The likeliest distinct values of camera_from_base, best first, for a guess of it."""
    pinhole = level.pinhole
    corner = math.hypot(pinhole.width / pinhole.fx, pinhole.height / pinhole.fy) / 2
    cell = 2 * math.atan(corner) / _CELLS
    grid: Floats = np.dstack(np.meshgrid(*[(np.arange(_SIDE, dtype=np.float64) - _SIDE // 2) * cell] * 2))

    centre = guess.apply(np.mean([landmarks(model.robot, state) for state in states], axis=(0, 1)))
    distance = float(np.linalg.norm(centre))
    aside = math.hypot(*centre[:2]) + 1e-12
    aimed = Pose.from_rotvec((0, 0, 0), np.cross(centre, (0, 0, 1)) * math.atan2(aside, centre[2]) / aside) @ guess
    shapes = [_by_angle(model.silhouette(_WIDE, state, aimed) / np.float32(255), _WIDE, grid, cell) for state in states]
    seen = np.array([_by_angle(level.robot_in(i), pinhole, grid, cell, np.nan) for i in range(len(states))])
    spectra = fft.rfft2(np.array([_against_surroundings(image) for image in seen]))

    peaks = []
    for roll, zoom in product(ROLLS, ZOOMS):
        warp = cv2.getRotationMatrix2D((_SIDE // 2, _SIDE // 2), -math.degrees(roll), zoom)
        turned = np.array([cv2.warpAffine(shape, warp, (_SIDE, _SIDE)) for shape in shapes])
        scores = fft.irfft2((spectra * fft.rfft2(turned).conj()).sum(axis=0), (_SIDE, _SIDE))
        for row, column in np.argwhere((scores == cv2.dilate(scores, np.ones((9, 9)))) & (scores > scores.max() / 2)):
            shift = (np.array([column, row]) + _SIDE // 2) % _SIDE - _SIDE // 2
            peaks.append((scores[row, column], roll, zoom, shift * cell))

    found: list[Pose] = []
    for _, roll, zoom, shift in sorted(peaks, key=lambda peak: -peak[0])[:200]:
        nearer = Pose.from_rotvec((0, 0, distance / zoom - distance), (0, 0, roll))
        pose = Pose.from_rotvec((0, 0, 0), (-shift[1], shift[0], 0)) @ nearer @ aimed
        if all(pose.distance_to(other)[1] > math.radians(10) for other in found):
            found.append(pose)
        if len(found) == count:
            break
    return found


def _against_surroundings(image: Any) -> Any:
    """So that a silhouette gains nothing by being large, by lying in a large change, or by leaving the picture."""
    inside = np.isfinite(image).astype(np.float32)
    values, share = (cv2.GaussianBlur(part, (0, 0), _CELLS / 10) for part in (np.nan_to_num(image), inside))
    return np.nan_to_num(image - values / np.maximum(share, 1e-3) - 0.05)


def _by_angle(image: Any, pinhole: Intrinsics, angles: Floats, cell: float, outside: float = 0.0) -> Any:
    """A picture redrawn so that a cell's distance from the middle is its ray's angle to the optical axis."""
    off_axis = np.linalg.norm(angles, axis=2, keepdims=True)
    rays = np.dstack([angles * np.sinc(off_axis / np.pi), np.maximum(np.cos(off_axis), 1e-3)])
    smooth = cv2.GaussianBlur(image, (0, 0), max(0.4 * cell * pinhole.fx, 0.3))
    return cv2.remap(smooth, project(pinhole, rays).astype(np.float32), None, cv2.INTER_LINEAR, borderValue=outside)  # type: ignore[call-overload]
