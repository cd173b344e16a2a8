"""A row for each placement: what the camera would see painted, and the cell from above."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from shadow_calibration.placement import UNREACHABLE, Assessment, Surveyor, skeleton
from shadow_calibration.placement_work import Work
from shadow_core.cameras import Pixels
from shadow_core.outlines import VIRTUAL_RGB
from shadow_core.poses import Floats

ROWS, _CAPTION = 400, 28
AREA_RGB, GOOD_RGB, CRAMPED_RGB, MISSED_RGB = (255, 220, 0), (0, 190, 80), (255, 140, 0), (235, 30, 30)
_GREY, _FONT = (110, 110, 110), cv2.FONT_HERSHEY_SIMPLEX
_GRID = 0.1  # metres


def draw_placements(work: Work, captioned: Sequence[tuple[str, Assessment]]) -> Pixels:
    surveyor, rows = Surveyor(work, ROWS), []
    bases = [found.stand.source_from_base.translation for _, found in captioned]
    landmarks = np.vstack([work.positions, np.zeros(3), *bases, *(camera.translation for camera in work.cameras)])
    for caption, found in captioned:
        row = np.hstack([_seen(surveyor, found), _from_above(work, found, landmarks[:, :2])])
        strip = np.zeros((_CAPTION, row.shape[1], 3), np.uint8)
        cv2.putText(strip, caption, (8, 19), _FONT, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
        rows += [strip, row]
    return np.vstack(rows)


def _seen(surveyor: Surveyor, found: Assessment) -> Pixels:
    """The more often a pixel is painted, the darker for the source and the more magenta for the target alone."""
    picture = cv2.resize(surveyor.work.picture, surveyor.view.size).astype(float)
    source, added = surveyor.source.mean(axis=0), (surveyor.masks(found.stand) & ~surveyor.source).mean(axis=0)
    seen = np.ascontiguousarray(picture * (1 - source - added)[..., None] + added[..., None] * VIRTUAL_RGB, np.uint8)
    contours, _ = cv2.findContours(surveyor.area.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(seen, contours, -1, AREA_RGB, 2, cv2.LINE_AA)
    return seen


def _from_above(work: Work, found: Assessment, landmarks: Floats) -> Pixels:
    """With the source's x to the right and its y up."""
    plan = np.full((ROWS, ROWS, 3), 250, np.uint8)
    low, high = landmarks.min(axis=0), landmarks.max(axis=0)
    scale = ROWS / ((high - low).max() + 0.4)

    def pixels(points: Any) -> Any:
        return np.rint((np.asarray(points)[..., :2] - (low + high) / 2) * (scale, -scale) + ROWS / 2).astype(np.int32)

    def mark(
        place: Floats, towards: Floats, radius: float, colour: tuple[int, int, int], label: str, side: int
    ) -> None:
        (x, y), size = pixels(place).tolist(), round(radius * scale)
        cv2.circle(plan, (x, y), size, colour, 2, cv2.LINE_AA)
        cv2.arrowedLine(plan, (x, y), pixels(place + 0.13 * towards).tolist(), colour, 2, cv2.LINE_AA, tipLength=0.25)
        cv2.putText(plan, label, (x - 24, y + 4 + side * (size + 11)), _FONT, 0.45, colour, 1, cv2.LINE_AA)

    for line in np.arange(-100, 101) * _GRID:
        cv2.polylines(plan, list(pixels([[(line, -10), (line, 10)], [(-10, line), (10, line)]])), False, (228,) * 3)
    stand = found.stand
    arms = [pixels(skeleton(stand, stand.posed(moment)[0])) for moment in work.typical]
    cv2.polylines(plan, arms, False, (255, 205, 245), 1, cv2.LINE_AA)
    colours = {"": GOOD_RGB, UNREACHABLE: MISSED_RGB}
    for fault, place in sorted(
        zip(found.faults, pixels(work.positions).tolist(), strict=True), key=lambda p: bool(p[0])
    ):
        cv2.circle(plan, place, 1, colours.get(fault, CRAMPED_RGB), -1)
    cv2.polylines(plan, [cv2.convexHull(pixels(work.handled))], True, AREA_RGB, 2, cv2.LINE_AA)
    for camera in work.cameras:
        mark(camera.translation, camera.rotation[:, 2], 0.03, (40, 90, 220), "camera", -1)
    mark(np.zeros(3), np.eye(3)[0], 0.08, _GREY, "source", 1)
    mark(stand.source_from_base.translation, stand.source_from_base.rotation[:, 0], 0.08, VIRTUAL_RGB, "target", -1)
    cv2.putText(plan, "From above: x right, y up, 10 cm squares", (6, ROWS - 8), _FONT, 0.42, _GREY, 1, cv2.LINE_AA)
    return plan
