"""Edges, by direction alone: neither the light nor which side is the darker changes them.

A direction is a complex number of twice its angle, so that opposite directions are equal, crossing ones cancel, and
clutter averages to nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Pixels
from shadow_core.poses import Floats

Complexes = NDArray[np.complexfloating[Any, Any]]
MOST_POINTS = 700
_BLUR = 0.8  # pixels
_NOISE = 12.0  # in Sobel's units: a step of about 3 levels of 255 counts for half
_CANNY = (24, 48)
_LEAST_RESPONSE = 0.35
_STEPS = np.arange(-4, 5)  # pixels along a normal


@dataclass(frozen=True, eq=False)
class Outline:
    """Points on edges, as x + iy in pixels."""

    points: Complexes
    normals: Complexes
    spacing: float  # pixels of edge that each point stands for

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> Outline:
        return Outline(self.points[rows], self.normals[rows], self.spacing)


class Edges:
    """Of a picture or a silhouette. `field` has a length near 1 on the crest of any clear edge, however faint."""

    def __init__(self, picture: Pixels) -> None:
        self._smooth = smooth = cv2.GaussianBlur(picture.astype(np.float32), (5, 5), _BLUR)
        dx, dy = cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
        xx, yy, xy = (cv2.multiply(*pair) for pair in ((dx, dx), (dy, dy), (dx, dy)))
        if picture.ndim == 3:
            xx, yy, xy = (cv2.transform(product, np.full((1, 3), 1 / 3)) for product in (xx, yy, xy))
        strength = np.sqrt(xx + yy) + np.float32(1e-3)
        scale = 1 / (strength * (cv2.dilate(strength, np.ones((5, 5), np.uint8)) + np.float32(_NOISE)))
        self.field = cv2.merge([(xx - yy) * scale, 2 * xy * scale])

    def outline(self, hidden: Pixels) -> Outline:
        """The strong edges, but for those beside a hidden pixel or the picture's border."""
        crests = cv2.Canny(self._smooth.astype(np.uint8), *_CANNY, L2gradient=True)
        rows, columns = np.nonzero((crests > 0) & clear_of(hidden))
        spacing = max(1.0, len(rows) / MOST_POINTS)
        chosen = np.random.default_rng(0).permutation(len(rows))[:MOST_POINTS]  # a stride would favour some rows
        points = columns[chosen] + 1j * rows[chosen]
        normals = np.exp(0.5j * np.angle(self.at(points)))
        offsets = self.offsets(points, normals)
        return Outline(points + offsets.clip(-1, 1) * normals, normals, spacing)[np.abs(offsets) < 1]

    def at(self, points: Complexes) -> Complexes:
        if not points.size:
            return points
        where = np.atleast_2d(points).astype(np.complex64)
        found = cv2.remap(self.field, where[..., None].view(np.float32), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
        return found.view(np.complex64).reshape(points.shape)

    def offsets(self, points: Complexes, normals: Complexes) -> Floats:
        """Pixels along each normal to a near edge that faces the same way. Infinite where there is none."""
        response = (self.at(points + np.outer(_STEPS, normals)) * np.conj(normals**2)).real
        before, here, after = response[:-2], response[1:-1], response[2:]
        crest = (here >= before) & (here > after) & (here > _LEAST_RESPONSE)
        best = (np.where(crest, here, 0) / (1 + 0.1 * _STEPS[1:-1, None] ** 2)).argmax(axis=0), np.arange(len(points))
        bend = np.minimum(before[best] - 2 * here[best] + after[best], -1e-6)
        return np.where(crest[best], _STEPS[1:-1][best[0]] + (before[best] - after[best]) / (2 * bend), np.inf)


def clear_of(hidden: Pixels) -> NDArray[np.bool_]:
    """The pixels whose edges owe nothing to a hidden pixel, or to the picture's border."""
    return np.asarray(cv2.dilate(hidden, np.ones((5, 5), np.uint8), borderValue=255)) == 0
