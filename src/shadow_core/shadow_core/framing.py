"""From a camera's frame to a policy's picture: undistort, crop, resize, and cover what a robot may have touched."""

import math
from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.errors import MismatchError

MARGIN_PER_ROW = 3 / 480  # on real photos, 2 to 4 pixels at 640x480 cover 99 % of an arm


class Framing:
    def __init__(self, intrinsics: Intrinsics, size: tuple[int, int], margin: int | None) -> None:
        self._camera, self.size = intrinsics, size
        zoom = min(intrinsics.width / size[0], intrinsics.height / size[1])
        width, height = max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))
        left, top = (intrinsics.width - width) // 2, (intrinsics.height - height) // 2
        self._crop = np.s_[top : top + height, left : left + width]
        self._resizes = (width, height) != size
        view = intrinsics.window(left, top, width, height)
        self._maps = intrinsics.undistortion_maps(view) if intrinsics.distorted else None
        self.pinhole = view.resized(*size)  # the camera that would have taken the policy's picture

        margin = math.ceil(MARGIN_PER_ROW * intrinsics.height) if margin is None else margin
        margin += 2 * intrinsics.distorted  # undistorting mixes each pixel with its neighbours, and may stretch them
        # A robot just outside the crop still casts its margin into it.
        self.mask_view = intrinsics.window(left - margin, top - margin, width + 2 * margin, height + 2 * margin)
        self._grow = np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)
        self._inner = np.s_[margin : margin + height, margin : margin + width]
        self._rows, self._columns = _footprints(height, size[1], margin), _footprints(width, size[0], margin)

    def frame(self, rgb: Pixels) -> Pixels:
        """The unedited picture at the policy's size, as a new array."""
        if rgb.shape[1::-1] != self._camera.size:
            width, height = self._camera.size
            raise MismatchError(
                f"The frame is {rgb.shape[1]}x{rgb.shape[0]}, but its calibration is for {width}x{height}."
            )
        view: Any = rgb[self._crop] if self._maps is None else cv2.remap(rgb, *self._maps, cv2.INTER_LINEAR)
        return np.asarray(cv2.resize(view, self.size, interpolation=cv2.INTER_AREA)) if self._resizes else view.copy()

    def cover(self, silhouette: Pixels) -> Pixels:
        """The picture's pixels whose footprint comes within the margin of a silhouette rendered for `mask_view`."""
        if self._resizes:
            return _any_within(silhouette, self._rows, self._columns)
        return np.asarray(cv2.dilate(silhouette, self._grow), np.uint8)[self._inner]


def _footprints(source: int, output: int, margin: int) -> NDArray[np.int64]:
    """For each output pixel, the range of `mask_view` pixels that it is made from, grown by the margin."""
    index = np.arange(output)
    first, last = index * source // output, -(-(index + 1) * source // output)
    return np.column_stack([first, last + 2 * margin])


@njit(cache=True, nogil=True)
def _any_within(mask: Pixels, rows: NDArray[np.int64], columns: NDArray[np.int64]) -> Pixels:
    covered = np.empty((len(rows), len(columns)), np.uint8)
    band, running = np.empty(mask.shape[1], np.uint8), np.zeros(mask.shape[1] + 1, np.int32)
    for row in range(len(rows)):
        band[:] = 0
        for source in range(rows[row, 0], rows[row, 1]):
            line = mask[source]
            for i in range(len(band)):
                band[i] |= line[i]
        for i in range(len(band)):
            running[i + 1] = running[i] + band[i]
        for column in range(len(columns)):
            covered[row, column] = 255 if running[columns[column, 1]] > running[columns[column, 0]] else 0
    return covered
