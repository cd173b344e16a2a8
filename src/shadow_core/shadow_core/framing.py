"""From a camera's frame to a policy's picture: undistort, crop, resize, and cover what a robot may have touched."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Depth, Intrinsics, Pixels
from shadow_core.errors import MismatchError
from shadow_core.jit import compiled

MARGIN_PER_ROW = 3 / 480  # on real photos, 2 to 4 pixels at 640x480 cover 99 % of an arm


class Framing:
    def __init__(self, intrinsics: Intrinsics, size: tuple[int, int], margin: int | None) -> None:
        self._camera, self.size = intrinsics, size
        zoom = min(intrinsics.width / size[0], intrinsics.height / size[1])
        width, height = max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))
        left, top = (intrinsics.width - width) // 2, (intrinsics.height - height) // 2
        self._crop = np.s_[top : top + height, left : left + width]
        self._resizes = (width, height) != size
        self.view = view = intrinsics.window(left, top, width, height)  # the camera that would have taken the crop
        self._maps = intrinsics.undistortion_maps(view) if intrinsics.distorted else None
        self.pinhole = view.resized(*size)  # the camera that would have taken the policy's picture

        margin = math.ceil(MARGIN_PER_ROW * intrinsics.height) if margin is None else margin
        margin += 2 * intrinsics.distorted  # undistorting mixes each pixel with its neighbours, and may stretch them
        # A robot just outside the crop still casts its margin into it.
        self.mask_view = intrinsics.window(left - margin, top - margin, width + 2 * margin, height + 2 * margin)
        self._grow = np.ones((2 * margin + 1, 2 * margin + 1), np.uint8)
        self._inner = np.s_[margin : margin + height, margin : margin + width]
        self._grown, self._bare = (
            (_footprints(height, size[1], by), _footprints(width, size[0], by)) for by in (margin, 0)
        )

    def frame(self, rgb: Pixels) -> Pixels:
        """The unedited picture at the policy's size, as a new array."""
        picture = self.resize(self.crop(rgb))
        return picture if self._resizes or self._maps else picture.copy()

    def crop(self, rgb: Pixels) -> Pixels:
        """The frame as `view` would have taken it. It may share the frame's memory."""
        return self._cut(rgb, "frame", cv2.INTER_LINEAR)

    def crop_depth(self, depth_mm: Depth) -> Depth:
        return self._cut(depth_mm, "depth image", cv2.INTER_NEAREST)

    def resize(self, crop: Pixels) -> Pixels:
        return np.asarray(cv2.resize(crop, self.size, interpolation=cv2.INTER_AREA)) if self._resizes else crop

    def cover(self, silhouette: Pixels, spared: Pixels | None = None) -> Pixels:
        """The picture's pixels whose footprint comes within the margin of a silhouette rendered for `mask_view`.

        `spared` marks the crop's pixels that count as clear even so.
        """
        if self._resizes and spared is None:
            return _any_within(silhouette, *self._grown)
        grown = np.asarray(cv2.dilate(silhouette, self._grow), np.uint8)[self._inner]
        grown = grown if spared is None else grown & ~spared
        return _any_within(grown, *self._bare) if self._resizes else grown

    def _cut(self, image: NDArray[Any], what: str, interpolation: int) -> NDArray[Any]:
        if image.shape[1::-1] != self._camera.size:
            width, height = self._camera.size
            raise MismatchError(
                f"The {what} is {image.shape[1]}x{image.shape[0]}, but its calibration is for {width}x{height}."
            )
        return image[self._crop] if self._maps is None else cv2.remap(image, *self._maps, interpolation)


def _footprints(source: int, output: int, margin: int) -> NDArray[np.int64]:
    """For each output pixel, the range of pixels that it is made from, grown by the margin."""
    index = np.arange(output)
    first, last = index * source // output, -(-(index + 1) * source // output)
    return np.column_stack([first, last + 2 * margin])


@compiled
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
