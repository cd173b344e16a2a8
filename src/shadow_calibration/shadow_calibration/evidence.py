"""Where frames show the robot: by their masks, or by how each differs from those in which the robot is elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_calibration.shots import Shot
from shadow_core.cameras import Intrinsics, Pixels

Image = NDArray[np.float32]
MOST_PIXELS = 450_000  # larger frames are shrunk; a mesh is not true to the real arm beyond this
COARSEST_PIXELS = 5_000
_UNKNOWN = 255  # among levels of 0 to 254
_DARK = 24.0  # added before the logarithm, which would otherwise magnify the noise of dark pixels
_LEAST_CHANGE = 0.06  # of log brightness, that counts for half however clean the frames are
_NOISE_TIMES = 3.0  # the usual difference between two frames, that counts for half
_DEPTH_CHANGE = 0.03  # the share of its distance by which a pixel must come nearer to count in full


@dataclass(frozen=True, eq=False)
class Level:
    """The evidence at one resolution, free of lens distortion."""

    pinhole: Intrinsics
    # For each frame, maps of how much it looks like the robot, 0 to 254, by the frame compared with; None for a mask.
    cues: Sequence[dict[int | None, Pixels]]
    blind: Pixels  # 255 where the lens gives nothing

    def robot_in(self, frame: int, hidden: Sequence[Pixels] | None = None) -> Image:
        """From 0 to 1, or NaN where nothing tells. `hidden` is 255 where each frame may not show the background.

        The least of the differences counts, so that a passer-by or a shadow in another frame leaves no trace.
        """
        least: Any = np.full_like(self.blind, _UNKNOWN)
        for other, cue in self.cues[frame].items():
            least = cv2.min(least, cue if other is None or hidden is None else cv2.max(cue, hidden[other]))
        return np.asarray(cv2.LUT(cv2.max(least, self.blind), _SHARES))


_SHARES = np.append(np.linspace(0, 1, _UNKNOWN), np.nan).astype(np.float32)


def pyramid(shots: Sequence[Shot], intrinsics: Intrinsics) -> list[Level]:
    """From coarse to fine. Masks are used if every shot has one."""
    shrink = min(1.0, (MOST_PIXELS / (intrinsics.width * intrinsics.height)) ** 0.5)
    lens = intrinsics.resized(round(intrinsics.width * shrink), round(intrinsics.height * shrink))
    pinhole = lens.window(0, 0, *lens.size)
    maps = lens.undistortion_maps(pinhole) if lens.distorted else None

    def straighten(pixels: Any, *, blend: bool = True) -> Any:
        small = cv2.resize(pixels, lens.size, interpolation=cv2.INTER_AREA if blend else cv2.INTER_NEAREST_EXACT)
        return small if maps is None else cv2.remap(small, *maps, cv2.INTER_LINEAR if blend else cv2.INTER_NEAREST)

    blind = np.where(straighten(np.full(lens.size[::-1], 255, np.uint8)) < 255, np.uint8(255), np.uint8(0))
    masks = [shot.mask for shot in shots if shot.mask is not None]
    cues: list[dict[int | None, Pixels]]
    if len(masks) == len(shots):
        cues = [{None: straighten((mask > mask.max() // 2) * np.uint8(_UNKNOWN - 1))} for mask in masks]
    else:
        cues = _changes(shots, straighten)
    levels = [Level(pinhole, cues, blind)]
    while levels[0].blind.size >= 3 * COARSEST_PIXELS:
        levels.insert(0, _halved(levels[0]))
    return levels


def _halved(level: Level) -> Level:
    size = level.pinhole.width // 2, level.pinhole.height // 2

    def halve(pixels: Pixels) -> Any:
        return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)

    cues = [{other: halve(cue) for other, cue in own.items()} for own in level.cues]
    return Level(level.pinhole.resized(*size), cues, (halve(level.blind) > 0) * np.uint8(255))


def _changes(shots: Sequence[Shot], straighten: Callable[..., Any]) -> list[dict[int | None, Pixels]]:
    logarithm = np.log(np.arange(256) + _DARK).astype(np.float32)
    colours = _equally_lit([cv2.LUT(cv2.GaussianBlur(straighten(s.rgb), (3, 3), 0.6), logarithm) for s in shots])
    depths = [None if s.depth is None else straighten(s.depth, blend=False).astype(np.float32) for s in shots]
    cues: list[dict[int | None, Pixels]] = [{} for _ in shots]
    for i, j in combinations(range(len(shots)), 2):
        difference = cv2.subtract(colours[i], colours[j])
        squared: Any = cv2.transform(difference * difference, np.full((1, 3), 1 / 3))
        half = max(_LEAST_CHANGE**2, _NOISE_TIMES**2 * float(np.median(squared[::4, ::4])))
        changed = squared / (squared + half)
        for own, other in ((i, j), (j, i)):
            cue, near, far = changed, depths[own], depths[other]
            if near is not None and far is not None:  # depth is blind to shadows, and colour is sharper
                # No reading may mean a background out of range. A mere hole is outvoted by the other frames.
                nearer = np.where(far > 0, np.clip((far - near) / (_DEPTH_CHANGE * np.maximum(far, 1)), 0, 1), 1)
                cue = np.where(near > 0, (changed + nearer) / 2, changed)
            cues[own][other] = np.asarray(cv2.convertScaleAbs(cue, alpha=_UNKNOWN - 1))
    return cues


def _equally_lit(colours: Sequence[Any]) -> list[Any]:
    """Brings each frame's log colours to the median frame's, by a contrast and a gain that varies smoothly."""
    side = 40
    small = np.array([cv2.resize(colour, (side, side), interpolation=cv2.INTER_AREA) for colour in colours])
    usual = np.median(small, axis=0).reshape(-1, 3)
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, side)] * 2))
    smooth = np.column_stack([np.ones_like(x), x, y, x * x, x * y, y * y])
    lit = []
    for colour, own in zip(colours, small.reshape(len(small), -1, 3), strict=True):
        offsets, contrast, gain = own - usual, np.zeros(3), np.empty_like(usual)
        gain[:] = np.median(offsets, axis=0)
        for _ in range(4):  # reweighted, since the robot is no change of light
            misses = np.linalg.norm(offsets - gain - contrast * own, axis=1)
            weights = 1 / (1 + (misses / (2 * np.median(misses) + 0.003)) ** 2)
            for channel in range(3):
                terms = np.column_stack([smooth, own[:, channel]])
                weighted = terms.T * weights**2
                # The prior keeps the contrast of a plain background, which says nothing of it.
                fitted = np.linalg.solve(weighted @ terms + np.diag([1e-6] * 6 + [3]), weighted @ offsets[:, channel])
                gain[:, channel], contrast[channel] = smooth @ fitted[:6], fitted[6]
        contrasted = cv2.transform(colour, np.diag(1 - contrast))
        lit.append(contrasted - cv2.resize(gain.reshape(side, side, 3), colour.shape[1::-1]))
    return lit
