"""Looks for a better place for a target's base: upright, at the same height, and clear of the work and the cameras."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from shadow_calibration.placement import Assessment, Masks, Stand, Surveyor, skeleton
from shadow_calibration.placement_work import Work
from shadow_core.poses import Pose

BASE_CLEARANCE = 0.25  # metres from the base's axis to any place of the tool, and to a camera or its stand
CAMERA_CLEARANCE = 0.2  # metres from the arm's axis
WORTHWHILE = 0.03  # of the work area, for which a lab would move a base
_STEP = 0.05
_BEARINGS = 24
_CAUTION = 2.5  # a policy strays from the demonstrations, and a base is never bolted exactly
_PER_METRE = 0.03  # of the work area that is worth moving a metre for: the table ends somewhere
_GLANCES, _FINALISTS = 16, 4
_FLAWLESS = (1.0, 0)


def propose(surveyor: Surveyor, present: Assessment, others: Sequence[Stand] = ()) -> Assessment | None:
    """None where no place is clearly better. `others` are the further targets, which are painted too."""
    painted, crowded = surveyor.painted(others), bool(crowding(surveyor.work, present.stand))

    def hides(found: Assessment) -> float:
        return surveyor.share(surveyor.masks(found.stand) & ~painted)

    if _merit(present) == _FLAWLESS and not crowded and hides(present) < WORTHWHILE:
        return None
    finalists = []
    for stand in _shortlist(surveyor, present.stand, painted[:_GLANCES]):
        finalists.append(surveyor.assess(stand))
        if _merit(finalists[-1]) == _FLAWLESS:
            break
    best = max(finalists, key=_merit, default=None)
    if best is None or _merit(best) < _merit(present):
        return None
    return best if _merit(best) > _merit(present) or crowded or hides(present) - hides(best) >= WORTHWHILE else None


def _merit(found: Assessment) -> tuple[float, int]:
    return found.usable, -found.jumps


def crowding(work: Work, stand: Stand) -> str:
    """What stands in the way of a base in this place, if anything."""
    base, cameras = stand.source_from_base.translation, np.array([camera.translation for camera in work.cameras])
    if np.linalg.norm(work.positions[:, :2] - base[:2], axis=1).min() < BASE_CLEARANCE:
        return f"its base is within {BASE_CLEARANCE * 100:.0f} cm of the tool's path"
    if np.linalg.norm(cameras[:, :2] - base[:2], axis=1).min() < BASE_CLEARANCE:
        return f"its base is within {BASE_CLEARANCE * 100:.0f} cm of a camera"
    arm = np.concatenate([skeleton(stand, stand.posed(moment)[0]) for moment in work.testing])
    # A camera that the tool itself comes near to is no fault of the placement.
    apart = np.linalg.norm(work.positions[:, None] - cameras, axis=2).min(axis=0)
    if (np.linalg.norm(arm[:, None] - cameras, axis=2).min(axis=0) < np.minimum(CAMERA_CLEARANCE, apart / 2)).any():
        return f"its arm comes within {CAMERA_CLEARANCE * 100:.0f} cm of a camera"
    return ""


def _shortlist(surveyor: Surveyor, present: Stand, painted: Masks) -> list[Stand]:
    """The most promising, by the few poses that are hardest to reach and a few typical pictures."""
    work, ranked, fewest = surveyor.work, [], (len(surveyor.work.testing) - 1, math.inf)
    for stand in _places(work, present):
        misses = tight = 0
        for moment in work.testing:
            state, reached = stand.posed(moment)
            misses += not reached or bool(stand.obstacle(state))
            # Far from the rest posture, the IK may take another branch at any step.
            strained = np.abs(state.joints - stand.robot.rest).max() > stand.limits.max_homing
            tight += bool(not reached or strained or stand.obstacle(state, _CAUTION))
            if (misses, tight) > fewest:
                break
        if (misses, tight) > fewest or crowding(work, stand):
            continue
        fewest = misses, tight
        hidden = surveyor.share(surveyor.masks(stand, len(painted)) & ~painted)
        moved = math.dist(stand.source_from_base.translation, present.source_from_base.translation)
        ranked.append(((misses, tight, hidden + _PER_METRE * moved), stand))
    return [stand for _, stand in sorted(ranked, key=lambda entry: entry[0])[:_FINALISTS]]


def _places(work: Work, present: Stand) -> Iterator[Stand]:
    """On rings about the work, each turned so that the arm's rest posture faces it. The likeliest rings come first."""
    robot, centre = present.robot, (work.positions.min(axis=0) + work.positions.max(axis=0)) / 2
    x, y, _ = robot.tool_pose(robot.rest).translation
    now = present.source_from_base
    height = (
        now.translation[2] if now.rotation[2, 2] > 0.95 else 0.0
    )  # from a wall, it comes down to the source's plane
    length = np.linalg.norm(np.diff(skeleton(present, robot.rest_state), axis=0), axis=1).sum()
    radii = sorted(
        np.arange(BASE_CLEARANCE, min(length, 2.0), _STEP), key=lambda radius: abs(radius - math.hypot(x, y))
    )
    for radius in radii:
        for bearing in np.linspace(0, 2 * math.pi, _BEARINGS, endpoint=False):
            place = centre[:2] - radius * np.array([math.cos(bearing), math.sin(bearing)])
            translation = np.round([*place, height], 2)
            yaw = math.radians(5 * round(math.degrees(bearing - math.atan2(y, x)) / 5))
            yield replace(present, source_from_base=Pose.from_rotvec(translation, (0, 0, yaw)), workspace=None)
