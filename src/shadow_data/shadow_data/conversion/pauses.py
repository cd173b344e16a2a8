"""Where nothing happens. A policy that is shown waiting learns to wait for ever."""

import math
from collections.abc import Iterator

import numpy as np

from shadow_core.poses import Floats
from shadow_data.conversion.steps import Steps
from shadow_data.conversion.timing import SECOND

# Distances are in metres, and a turn of the tool counts as the travel of a point 10 cm from it.
_LEVER = 0.1
STILL = 0.001  # an arm at rest stays within this
TREMOR = 0.007  # a hand that holds still wanders within this
BETWEEN_EPISODES = 0.012
GRIPPER_STILL = 0.0015
_STRAIGHT = 0.6  # progress over path length, above which slow motion has a purpose


def without_pauses(steps: Steps, seconds: float) -> Steps:
    """Of each pause of more than `seconds`, only the step that leaves it."""
    points, idle = _points(steps), np.zeros(len(steps), bool)
    for first, last in _stays(steps, points, STILL, seconds):
        idle[first:last] = True
    for first, last in _stays(steps, points, TREMOR, seconds):
        path = np.linalg.norm(np.diff(points[first : last + 1], axis=0), axis=1).sum()
        if math.dist(points[first], points[last]) < _STRAIGHT * path:
            idle[first:last] = True
    return steps[~idle]


def cut_at_pauses(steps: Steps, seconds: float) -> list[Steps]:
    stays = _stays(steps, _points(steps), BETWEEN_EPISODES, seconds)
    middles = [(first + last + 1) // 2 for first, last in stays if first > 0 and last < len(steps) - 1]
    return [steps[rows] for rows in np.split(np.arange(len(steps)), middles)]


def _points(steps: Steps) -> Floats:
    return np.column_stack([steps.tool[:, :3], _LEVER * steps.tool[:, 3:]])


def _stays(steps: Steps, points: Floats, radius: float, seconds: float) -> Iterator[tuple[int, int]]:
    """The first and last step of each long stretch near where it began, while the gripper is left alone.

    Distances count from the stretch's start, so however slow a motion is, it is thinned out at most and never lost.
    """
    tools, grips = points.tolist(), np.column_stack([steps.width, steps.action[:, 9]]).tolist()
    first = 0
    for step in range(1, len(steps) + 1):
        if (
            step == len(steps)
            or math.dist(tools[first], tools[step]) > radius
            or math.dist(grips[first], grips[step]) > GRIPPER_STILL
        ):
            if steps.stamps[step - 1] - steps.stamps[first] > 1.1 * seconds * SECOND:  # stamps jitter
                yield first, step - 1
            first = step
