"""Which pixels of a frame show something that stands in front of the robots, going by a depth camera.

A wrong "in front" would show the real robot, so every doubt gives "not in front", and with that the plain mask.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Depth, Intrinsics, Pixels
from shadow_core.encodings import millimetres
from shadow_core.framing import MARGIN_PER_ROW
from shadow_core.jit import compiled, inlined
from shadow_core.silhouettes import Posed, Renderer

Colour = tuple[float, float, float]
Span = tuple[int, int]
_COARSE_ROWS = 100  # of the robots' depth, which is only read to within the tolerance
_SAME_COLOUR = 24  # grey levels in each channel


def in_front(
    rgb: Pixels, depth_mm: Depth, pinhole: Intrinsics, renderer: Renderer, posed: Sequence[Posed], tolerance: float
) -> Pixels:
    """255 where the undistorted frame shows a thing `tolerance` metres nearer than all of the robots around it."""
    nearer = cv2.compare(depth_mm, _limit_mm(pinhole, renderer, posed, tolerance), cv2.CMP_LT)
    read = cv2.bitwise_and(nearer, cv2.compare(depth_mm, np.zeros_like(depth_mm), cv2.CMP_GT))
    # A depth camera leaves pinholes, makes up specks and smears an outline. Along those, the colours decide.
    solid = np.asarray(cv2.bitwise_or(read, cv2.medianBlur(read, 3)), np.uint8)
    rim = max(2, math.ceil(MARGIN_PER_ROW * pinhole.height))
    sure = np.asarray(cv2.bitwise_and(read, cv2.erode(solid, np.ones((2 * rim + 1,) * 2, np.uint8))), np.uint8)
    kept = sure.copy()
    _keep_likes(kept, np.flatnonzero(solid > sure), sure, solid, np.ascontiguousarray(rgb), 2 * rim)
    return kept


def _limit_mm(pinhole: Intrinsics, renderer: Renderer, posed: Sequence[Posed], tolerance: float) -> Depth:
    """The depth that a thing must stay under; 0 far from the robots.

    A calibration that is off by the tolerance moves a near link over a far one, so the nearest around a pixel counts.
    """
    step = math.ceil(pinhole.height / _COARSE_ROWS)
    coarse = pinhole.resized(-(-pinhole.width // step), -(-pinhole.height // step))
    depth = renderer.depth(coarse, posed)
    reach = min(math.ceil(tolerance * coarse.fx / depth.min()) + 1, coarse.height)
    nearest = cv2.erode(depth, np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))
    limit = millimetres(nearest - tolerance)
    return np.asarray(cv2.resize(limit, pinhole.size, interpolation=cv2.INTER_NEAREST), np.uint16)


@compiled
def _keep_likes(kept: Pixels, doubtful: NDArray[np.intp], sure: Pixels, solid: Pixels, rgb: Pixels, reach: int) -> None:
    """Marks each doubtful pixel that looks like a part of the thing, going by the sure pixels within reach."""
    for index in doubtful:
        row, column = divmod(index, sure.shape[1])
        rows = max(row - reach, 0), min(row + reach + 1, sure.shape[0])
        columns = max(column - reach, 0), min(column + reach + 1, sure.shape[1])
        if _belongs(_colour(rgb, row, column), rows, columns, sure, solid, rgb):
            kept[row, column] = 255


@inlined
def _belongs(own: Colour, rows: Span, columns: Span, sure: Pixels, solid: Pixels, rgb: Pixels) -> bool:
    above = below = 0  # a bit for each channel in which a sure pixel is brighter, or darker
    for v in range(rows[0], rows[1]):
        for u in range(columns[0], columns[1]):
            if sure[v, u]:
                other = _colour(rgb, v, u)
                if _alike(own, other):
                    return True
                for i in range(3):
                    above |= (other[i] + _SAME_COLOUR >= own[i]) << i
                    below |= (other[i] - _SAME_COLOUR <= own[i]) << i
    if above & below != 0b111:
        return False
    # The thing has a busy pattern, whose range holds this colour. It belongs unless what is behind has it too.
    for v in range(rows[0], rows[1]):
        for u in range(columns[0], columns[1]):
            if not solid[v, u] and _distance(own, _colour(rgb, v, u), 1.0) <= _SAME_COLOUR / 2:
                return False
    return True


@inlined
def _alike(own: Colour, other: Colour) -> bool:
    """The more vivid a colour is, the more its shade may differ, as on another side of the thing."""
    most = 1 + (max(other) - min(other)) / max(max(other), 128.0)
    shade = (own[0] + own[1] + own[2]) / max(other[0] + other[1] + other[2], 1.0)
    return _distance(own, other, min(max(shade, 1 / most), most)) <= _SAME_COLOUR


@inlined
def _distance(own: Colour, other: Colour, shade: float) -> float:
    return max(abs(own[0] - shade * other[0]), abs(own[1] - shade * other[1]), abs(own[2] - shade * other[2]))


@inlined
def _colour(rgb: Pixels, row: int, column: int) -> Colour:
    return float(rgb[row, column, 0]), float(rgb[row, column, 1]), float(rgb[row, column, 2])
