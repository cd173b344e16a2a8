"""The baseline Mirage: the target is in-painted away, and the source is drawn in its place."""

import math

import cv2
import numpy as np

from shadow_core.cameras import Depth, Intrinsics, Pixels
from shadow_core.framing import MARGIN_PER_ROW
from shadow_core.likeness import Likeness
from shadow_core.silhouettes import Posed, Renderer

INPAINT_RADIUS = 3
_FINE_ROWS = 480
_HIDDEN_MM = 5  # by which a thing must be in front of the source, to hide it


def target_mask(pinhole: Intrinsics, renderer: Renderer, target: Posed, margin: float | None) -> Pixels:
    """What is in-painted. Each pixel too many costs some of the held object, so the margin is not rounded up."""
    times = math.ceil(_FINE_ROWS / pinhole.height)
    reach = round(times * (MARGIN_PER_ROW * pinhole.height if margin is None else margin))
    fine = renderer.render(pinhole.scaled(times), [target])
    return np.ascontiguousarray(cv2.dilate(fine, np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))[::times, ::times])


def cross_paint(
    rgb: Pixels, depth_mm: Depth | None, pinhole: Intrinsics, hole: Pixels, likeness: Likeness, source: Posed
) -> Pixels:
    """An undistorted frame, with `hole` filled and the source drawn. Without depth, it is drawn over everything."""
    picture = np.asarray(cv2.inpaint(np.ascontiguousarray(rgb), hole, INPAINT_RADIUS, cv2.INPAINT_TELEA), np.uint8)
    colours, depth = likeness.render(pinhole, source)
    drawn = np.isfinite(depth)
    if depth_mm is not None:
        drawn &= (hole > 0) | (depth_mm == 0) | (depth_mm > depth * 1000 - _HIDDEN_MM)
    cv2.copyTo(colours, drawn.view(np.uint8), picture)
    return picture
