"""Which pixels of a frame show something that stands in front of the robots, going by a depth camera.

A wrong "in front" would show the real robot, so every doubt gives "not in front", and with that the plain mask.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numba import njit

from shadow_core.cameras import Depth, Intrinsics, Pixels
from shadow_core.framing import MARGIN_PER_ROW
from shadow_core.silhouettes import Posed, Renderer

_COARSE_ROWS = 160  # of the robots' depth, which is only read to within the tolerance
_SAME_COLOUR = 24  # grey levels in each channel


def in_front(
    rgb: Pixels, depth_mm: Depth, pinhole: Intrinsics, renderer: Renderer, posed: Sequence[Posed], tolerance: float
) -> Pixels:
    """255 where the undistorted frame shows a thing `tolerance` metres nearer than all of the robots around it."""
    nearer = cv2.compare(depth_mm, _limit_mm(pinhole, renderer, posed, tolerance), cv2.CMP_LT)
    holes = cv2.compare(depth_mm, np.zeros_like(depth_mm), cv2.CMP_EQ)
    read = cv2.subtract(nearer, holes)
    # A depth camera smears an outline over a few pixels, leaves pinholes, and makes up specks.
    rim = math.ceil(MARGIN_PER_ROW * pinhole.height)
    square = np.ones((2 * rim + 1, 2 * rim + 1), np.uint8)
    pinholes = cv2.bitwise_and(holes, cv2.morphologyEx(read, cv2.MORPH_CLOSE, square))
    solid = cv2.bitwise_or(read, pinholes)
    sure = cv2.bitwise_and(read, cv2.erode(solid, square))
    return _with_likes(np.asarray(sure), np.asarray(cv2.subtract(solid, sure)), np.ascontiguousarray(rgb), rim)


def _limit_mm(pinhole: Intrinsics, renderer: Renderer, posed: Sequence[Posed], tolerance: float) -> Depth:
    """The depth that a thing must stay under; 0 far from the robots.

    A calibration that is off by the tolerance moves a near link over a far one, so the nearest around a pixel counts.
    """
    step = max(1, pinhole.height // _COARSE_ROWS)
    coarse = pinhole.resized(-(-pinhole.width // step), -(-pinhole.height // step))
    depth = renderer.depth(coarse, posed)
    reach = min(math.ceil(tolerance * coarse.fx / depth.min()) + 1, coarse.height)
    nearest = cv2.erode(depth, np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))
    limit = np.where(nearest < 60, np.maximum(nearest - tolerance, 0) * 1000, 0).astype(np.uint16)
    return np.asarray(cv2.resize(limit, pinhole.size, interpolation=cv2.INTER_NEAREST), np.uint16)


@njit(cache=True, nogil=True)
def _with_likes(sure: Pixels, doubtful: Pixels, rgb: Pixels, reach: int) -> Pixels:
    """`sure`, and each doubtful pixel that has the colour of a sure one within reach."""
    kept, (height, width) = sure.copy(), sure.shape
    for row in range(height):
        for column in range(width):
            if not doubtful[row, column]:
                continue
            for v in range(max(row - reach, 0), min(row + reach + 1, height)):
                for u in range(max(column - reach, 0), min(column + reach + 1, width)):
                    if sure[v, u] and _alike(rgb, row, column, v, u):
                        kept[row, column] = 255
                if kept[row, column]:
                    break
    return kept


@njit(cache=True, nogil=True, inline="always")
def _alike(rgb: Pixels, row: int, column: int, v: int, u: int) -> bool:
    most = 0
    for channel in range(3):
        most = max(most, abs(np.int64(rgb[row, column, channel]) - np.int64(rgb[v, u, channel])))
    return most <= _SAME_COLOUR
