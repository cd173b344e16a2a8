"""Finds how a camera has turned, from where an outline should be and the edges that its picture has.

A shift of the camera looks much like a turn, and a step forward like a zoom, so those four numbers say all that one
picture can.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy import fft

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.drift.edges import Complexes, Edges, Outline, clear_of
from shadow_core.poses import Floats

# A motion is a rotation vector that takes expected rays to seen ones, then a zoom. These are its units.
UNITS = np.array([*[math.radians(1)] * 3, 0.03])
SEARCH_DEGREES = 20
_ROLLS = np.arange(-12, 13, 3)
_COARSE_ROWS = 64
_CANDIDATES = 3
_ITERATIONS = 12
_WIDEST = 5.0  # pixels from which an edge pulls at first
_CLEAR_SCORE = 0.65  # no other place can be clearly better
_CORRELATION = 0.06  # of the picture's shorter side: along so much of an edge, errors are one and the same
_LEAST_NOISE = 0.25  # pixels
_CHI_SQUARED = 9.0
_PRIOR = 1 / 10**2  # keeps at nothing what the edges say nothing about


@dataclass(frozen=True, eq=False)
class Match:
    motion: Floats  # in `UNITS`
    score: float  # the share of the outline that then lies on an edge, from 0 for chance to 1
    information: Floats  # the inverse of the motion's covariance
    slip: float  # degrees by which the motion moves the outline, as a root mean square
    length: float  # of the outline that is in view, in the picture's shorter sides
    spread: float  # likewise: the root mean square distance of its points from their centre

    @property
    def least(self) -> float:
        """The size of the smallest motion that explains the picture."""
        weights, axes = np.linalg.eigh(self.information)
        along = axes.T @ self.motion
        shrunk = along * weights / (weights + np.geomspace(1e-4, 1e5, 200)[:, None])
        plausible = ((shrunk - along) ** 2 @ weights) <= _CHI_SQUARED
        return float(np.linalg.norm(shrunk[plausible], axis=1).min(initial=np.linalg.norm(along)))

    @property
    def doubt(self) -> float:
        """Degrees by which the camera might have turned, about its worst axis, and look the same."""
        return math.sqrt(_CHI_SQUARED / np.linalg.eigvalsh(self.information[:3, :3])[0])


def moved(points: Complexes, motion: Floats, pinhole: Intrinsics) -> Complexes:
    *turn, zoom = motion * UNITS
    rays = np.array(
        [(points.real - pinhole.cx) / pinhole.fx, (points.imag - pinhole.cy) / pinhole.fy, 1 + 0 * points.real]
    )
    x, y, z = cv2.Rodrigues(np.array(turn))[0] @ rays
    scale = (1 + zoom) / np.maximum(z, 0.1)
    return pinhole.cx + pinhole.fx * x * scale + 1j * (pinhole.cy + pinhole.fy * y * scale)


class Aligner:
    """Of one outline with one picture. A point that lands on a `hidden` pixel does not count."""

    def __init__(self, outline: Outline, edges: Edges, hidden: Pixels, pinhole: Intrinsics) -> None:
        self._outline, self._edges, self._hidden, self._pinhole = outline, edges, hidden, pinhole
        self._clear, self._side = clear_of(hidden), min(pinhole.size)
        self._near = max(1.0, self._side / 160)  # pixels within which a point lies on an edge

    def score(self, motion: Floats) -> float:
        seen = self._place(motion)
        if not len(seen):
            return 0.0
        aside = np.resize([-5, 7, -9, 5, -7, 9], len(seen)) * self._near * seen.normals
        share, chance = (
            np.mean(np.abs(self._edges.offsets(points, seen.normals)) <= self._near)
            for points in (seen.points, seen.points + aside)
        )
        return max(0.0, float((share - chance) / max(1 - chance, 0.25)))

    def best(self) -> Match:
        """The match near the expected place, unless one elsewhere is clearly better."""
        near = self._refine(np.zeros(4))
        if near.score >= _CLEAR_SCORE or not len(self._outline):
            return near
        far = max(map(self._refine, self._candidates()), key=lambda match: match.score * min(match.length, near.length))
        better = far.score * min(far.length, near.length) > (1.25 * near.score + 0.05) * near.length
        return far if better else near

    def left_behind(self, motion: Floats) -> float:
        """The share of the outline that is still in its place, and that `motion` does not explain."""
        outline = self._outline
        missed = np.abs(self._edges.offsets(moved(outline.points, motion, self._pinhole), outline.normals)) > self._near
        rest = Aligner(outline[missed], self._edges, self._hidden, self._pinhole)
        return rest.score(np.zeros(4)) * len(rest._place(np.zeros(4))) / max(len(self._place(np.zeros(4))), 1)

    def _place(self, motion: Floats) -> Outline:
        outline, (height, width) = self._outline, self._clear.shape
        points = moved(outline.points, motion, self._pinhole)
        rows, columns = np.rint(points.imag).clip(0, height - 1), np.rint(points.real).clip(0, width - 1)
        placed = Outline(points, outline.normals * np.exp(1j * motion[2] * UNITS[2]), outline.spacing)
        return placed[self._clear[rows.astype(int), columns.astype(int)]]

    def _refine(self, motion: Floats) -> Match:
        """Gauss-Newton on the distances to the nearest edges, with Tukey's weights."""
        pinhole, prior = self._pinhole, _PRIOR * np.eye(4)
        window, narrowest = _WIDEST, 1.5 * self._near
        for _ in range(_ITERATIONS):
            seen = self._place(motion)
            offsets = self._edges.offsets(seen.points, seen.normals)
            found, offsets = seen[np.isfinite(offsets)], offsets[np.isfinite(offsets)]
            x, y = (found.points.real - pinhole.cx) / pinhole.fx, (found.points.imag - pinhole.cy) / pinhole.fy
            u, v = found.normals.real * pinhole.fx, found.normals.imag * pinhole.fy
            outward = u * x + v * y
            jacobian = UNITS * np.column_stack([-y * outward - v, x * outward + u, v * x - u * y, outward])
            weights = np.maximum(1 - (offsets / window) ** 2, 0) ** 2
            variance = max(_LEAST_NOISE**2, weights @ offsets**2 / max(weights.sum(), 1e-9))
            weighted = jacobian.T * weights * min(1.0, seen.spacing / (_CORRELATION * self._side)) / variance
            information = weighted @ jacobian + prior
            step = np.linalg.solve(information, weighted @ offsets - prior @ motion)
            motion = motion + step
            settled = np.abs(step).max() < 0.02
            if settled and window == narrowest:
                break
            window = narrowest if settled else max(narrowest, window - 0.5)
        slips = np.abs(moved(self._outline.points, motion, pinhole) - self._outline.points)
        slip = math.degrees(math.sqrt(slips @ slips / max(len(slips), 1)) / pinhole.fx)
        length, spread = len(seen) * seen.spacing, float(seen.points.std()) if len(seen) else 0.0
        return Match(motion, self.score(motion), information, slip, length / self._side, spread / self._side)

    def _candidates(self) -> list[Floats]:
        """The peaks of a coarse correlation, over every shift and a ladder of rolls."""
        pinhole, outline = self._pinhole, self._outline
        shrink = max(1, round(self._side / _COARSE_ROWS))
        field = self._edges.field * self._clear[..., None]
        coarse = cv2.resize(field, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        reach = min(math.ceil(pinhole.fx * math.tan(math.radians(SEARCH_DEGREES)) / shrink), self._side // shrink // 2)
        shape = tuple(cv2.getOptimalDFTSize(side + reach + 1) for side in coarse.shape[:2])
        drawn = np.zeros((len(_ROLLS), *shape), np.complex64)
        for canvas, roll in zip(drawn, _ROLLS, strict=True):
            points = (moved(outline.points, np.array([0, 0, roll, 0.0]), pinhole) + 0.5 + 0.5j) / shrink
            cells = points.imag.astype(int) % shape[0], points.real.astype(int) % shape[1]
            np.add.at(canvas, cells, (outline.normals**2 * np.exp(2j * roll * UNITS[2])).astype(np.complex64))
        spectrum = fft.fft2(coarse.view(np.complex64)[..., 0], shape)
        shifts = np.arange(-reach, reach + 1)
        agreement = fft.ifft2(spectrum * np.conj(fft.fft2(drawn))).real[:, shifts][:, :, shifts]
        centre, motions = np.array([outline.points.mean()]), []
        for _ in range(_CANDIDATES):
            roll, row, column = np.unravel_index(agreement.argmax(), agreement.shape)
            agreement[:, max(0, row - 2) : row + 3, max(0, column - 2) : column + 3] = -np.inf
            motion = np.array([0, 0, _ROLLS[roll], 0.0])
            goal = moved(centre, motion, pinhole) + shrink * (shifts[column] + 1j * shifts[row])
            for _ in range(4):  # the turn that shifts the outline's centre so far
                (miss,) = 0.8 * (goal - moved(centre, motion, pinhole)) / UNITS[0]
                motion[:2] += -miss.imag / pinhole.fy, miss.real / pinhole.fx
            motions.append(motion)
        return motions
