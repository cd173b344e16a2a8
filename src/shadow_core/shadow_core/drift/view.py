"""Compares a camera's picture with a reference: where it points, and in what light."""

from functools import cached_property

import cv2
import numpy as np

from shadow_core.cameras import Pixels
from shadow_core.drift.alignment import Aligner, moved
from shadow_core.drift.edges import Edges, clear_of
from shadow_core.drift.reference import Background, gains
from shadow_core.drift.verdicts import Verdict, judge_view, way_back
from shadow_core.errors import MismatchError

MOST_GAIN, MOST_TINT = 1.5, 1.25
REFERENCE_RGB, ARROW_RGB = (255, 60, 220), (255, 220, 0)
_FURNITURE = 0.1  # where this share of the edges has stayed behind, the camera was not what moved
_OVERLAY_ROWS = 480


class View:
    """Pictures are those of a `Lens`. They are compared pixel for pixel, as a policy would see them."""

    def __init__(self, background: Background) -> None:
        self._pinhole = background.pinhole
        self._picture, self._unknown = background.pixels()
        self._outline = Edges(self._picture).outline(self._unknown)

    def judge(self, edges: Edges, hidden: Pixels) -> Verdict:
        if hidden.shape != self._unknown.shape:
            raise MismatchError("The camera's picture has not the size of the reference. Use the same camera mode.")
        aligner = Aligner(self._outline, edges, hidden, self._pinhole)
        match = aligner.best()
        verdict = judge_view(match, aligner.score(np.zeros(4)))
        if verdict.state == "off" and aligner.left_behind(match.motion) > _FURNITURE:
            return Verdict("unsure", verdict.score, "Much of the background has moved, but some has not.")
        return verdict

    def light(self, picture: Pixels, hidden: Pixels) -> Verdict:
        """Its score is the background's brightness, as a multiple of the reference's."""
        now, then = picture[::3, ::3], self._picture[::3, ::3]
        usable = ((hidden | self._unknown)[::3, ::3] == 0) & (then.max(axis=2) < 250) & (then.max(axis=2) > 15)
        if usable.mean() < 0.05:
            return Verdict("unsure", 1.0, "Too little of the background shows to judge the light.")
        red, green, blue = gains(now[usable], then[usable])
        level, tint = float(np.cbrt(red * green * blue)), red / blue
        tinted = max(tint, 1 / tint) > MOST_TINT
        colour = f", and {'redder' if tint > 1 else 'bluer'}" if tinted else ""
        message = f"The background is {level:.2f} times as bright as in the reference{colour}."
        return Verdict("off" if tinted or max(level, 1 / level) > MOST_GAIN else "good", level, message)

    def draw(self, picture: Pixels, verdict: Verdict) -> Pixels:
        """The picture under the reference's edges, with an arrow that points the way to turn the camera."""
        overlay = np.asarray(cv2.resize(picture, self._lines.shape[::-1], interpolation=cv2.INTER_LINEAR), np.uint8)
        overlay[self._lines] = REFERENCE_RGB
        words = {"good": "In place", "off": "Moved", "unsure": "Cannot judge"}[verdict.state]
        lines, scale = [words], len(overlay) / self._pinhole.height
        if verdict.motion is not None:
            lines += filter(None, way_back(verdict.motion).split(", "))
            centre = np.array([complex(self._pinhole.cx, self._pinhole.cy)])
            start, end = (scale * (p[0] + 0.5 + 0.5j) for p in (centre, moved(centre, verdict.motion, self._pinhole)))
            ends = (round(start.real), round(start.imag)), (round(end.real), round(end.imag))
            cv2.arrowedLine(overlay, *ends, ARROW_RGB, 2, cv2.LINE_AA, tipLength=0.3)
        font = (cv2.FONT_HERSHEY_SIMPLEX, 0.6)
        for number, line in enumerate(lines):
            (width, _), _ = cv2.getTextSize(line, *font, 1)
            overlay[26 * number : 26 * (number + 1), : width + 16] //= 4
            cv2.putText(overlay, line, (8, 26 * number + 19), *font, ARROW_RGB, 1, cv2.LINE_AA)
        return overlay

    @cached_property
    def _lines(self) -> np.ndarray:
        scale = -(-_OVERLAY_ROWS // self._pinhole.height)
        large = cv2.resize(self._picture.astype(np.float32), None, fx=scale, fy=scale)
        smooth = cv2.GaussianBlur(large, (0, 0), 0.7 * scale)
        dx, dy = (cv2.Sobel(smooth, cv2.CV_32F, x, 1 - x, scale=10 * scale).astype(np.int16) for x in (1, 0))
        known = clear_of(self._unknown).repeat(scale, axis=0).repeat(scale, axis=1)
        return (cv2.Canny(dx, dy, 400, 800, L2gradient=True) > 0) & known
