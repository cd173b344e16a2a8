"""What a match means, in words. The watch says `unsure` wherever a guess could stop a lab's trials."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shadow_core.drift.alignment import UNITS, Match
from shadow_core.poses import Floats

State = Literal["good", "off", "unsure"]
LIMIT = 1.0  # in the units of a motion: a degree, or 3 % of zoom
_LEAST_LENGTH = 0.7  # of the picture's shorter side, in edges
_LEAST_SPREAD = 0.2  # edges that lie closer together may all be one thing that someone has moved
_RICH_LENGTH = 3.0  # so much background cannot all have been carried away
_LOST = 0.12
_LEAST_SLIP = 0.25  # degrees; the default margin covers as much, whatever turn it stems from
_PERHAPS = 1.3 * LIMIT  # a motion this large is not called good, even where a smaller one might explain it
_MOST_DOUBT = 2.0  # degrees
_WORTH_SAYING = (0.2, 0.2, 0.2, 0.3)
_REMEDIES = (
    ("tilt it {:.1f} degrees up", "tilt it {:.1f} degrees down"),
    ("turn it {:.1f} degrees right", "turn it {:.1f} degrees left"),
    ("roll it {:.1f} degrees clockwise", "roll it {:.1f} degrees anticlockwise"),
    ("move it back by {:.0f} % of its distance", "move it forward by {:.0f} % of its distance"),
)


@dataclass(frozen=True, eq=False)
class Verdict:
    state: State
    score: float  # the share of the outline that lies on the picture's edges as it is, from 0 for chance to 1
    message: str
    motion: Floats | None = None  # of the camera, where one was found

    @property
    def degrees(self) -> float | None:
        return None if self.motion is None else math.hypot(*self.motion[:3])


def judge_mask(match: Match, score: float) -> Verdict:
    """Of the robot's outline, as the calibration draws it."""
    if match.length < _LEAST_LENGTH:
        return Verdict("unsure", score, "Too little of the robot is in view to judge its mask.")
    if not _is_believed(match):
        causes = "too little contrast, something in front of it, late frames, or a calibration that is far off"
        return Verdict("unsure", score, f"The robot's outline is not found in the picture: {causes}.")
    if match.least > LIMIT and match.slip > _LEAST_SLIP:
        return Verdict("off", score, f"The mask sits {_amount(match.motion)} off the robot.", match.motion)
    if match.doubt > _MOST_DOUBT or (np.linalg.norm(match.motion) > _PERHAPS and match.slip > _LEAST_SLIP):
        return Verdict("unsure", score, "Too little of the robot's outline shows to judge its mask.")
    return Verdict("good", score, f"The mask sits on the robot, within {_amount(match.motion)}.", match.motion)


def judge_view(match: Match, score: float) -> Verdict:
    """Of a reference picture's edges."""
    if match.spread < _LEAST_SPREAD:
        return Verdict("unsure", score, "The background has too little texture to judge the view.")
    if match.score < _LOST and match.length >= _RICH_LENGTH:
        causes = "the camera points elsewhere or is covered, or the scene is another"
        return Verdict("off", score, f"The picture does not resemble the reference: {causes}.")
    if not _is_believed(match):
        return Verdict("unsure", score, "Too little of the background is as in the reference to judge the view.")
    if match.least > LIMIT:
        message = (
            f"The view has moved by {_amount(match.motion)}. Standing behind the camera, {way_back(match.motion)}."
        )
        return Verdict("off", score, message, match.motion)
    if match.doubt > _MOST_DOUBT or np.linalg.norm(match.motion) > _PERHAPS:
        return Verdict("unsure", score, "The background has too few edges to judge the view about every axis.")
    return Verdict("good", score, f"The view is the reference's, within {_amount(match.motion)}.", match.motion)


def way_back(motion: Floats) -> str:
    """What undoes a motion, the largest part first. Empty where nothing is worth doing."""
    sizes = np.abs(motion) * (1, 1, 1, 100 * UNITS[3])
    axes = [axis for axis in np.argsort(-np.abs(motion)) if abs(motion[axis]) >= _WORTH_SAYING[axis]]
    return ", ".join(_REMEDIES[axis][int(motion[axis] < 0)].format(sizes[axis]) for axis in axes)


def _is_believed(match: Match) -> bool:
    """In photos of a cluttered lab, an outline that is not there finds a place that scores up to 0.6 / √length."""
    return match.score >= np.clip(0.7 / math.sqrt(match.length), 0.3, 0.9)


def _amount(motion: Floats) -> str:
    zoom = f" and {abs(motion[3]) * UNITS[3]:.0%} in size" if abs(motion[3]) > 0.7 else ""
    return f"{math.hypot(*motion[:3]):.1f} degrees{zoom}".replace("%", " %")
