"""Whether a fitted camera pose can be trusted: how much of the outline it explains, and how firmly that holds it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shadow_calibration.alignment import Alignment, Belief, Matches, Timeline, jacobian_of, weights_of
from shadow_calibration.evidence import Level
from shadow_calibration.outline import Model
from shadow_calibration.shots import landmarks
from shadow_calibration.uncertainty import covariance_of, metres_at
from shadow_core.poses import Floats, Pose

JUDGED_METRES = 0.005  # about what a pixel spans on the robot, at the level that is judged
LEAST_AGREEMENT = 0.25  # of an outline that has found its robot
FEWEST_POINTS = 30  # of outline, for a frame to say anything
# A frame's joints are wrong if others raise its agreement by a quarter, and move a quarter of its outline this far.
_GAIN, _SHIFT_METRES = 1.25, 0.008
_LEAST_SHARE = 0.4  # of the best frames' agreement, below which a frame is wrong whatever the cause


@dataclass(frozen=True)
class FrameFit:
    name: str
    points: int  # of its outline, about which the evidence says something
    agreement: float  # the share of them that lies on an edge
    disagrees: bool = False  # the robot is not where its joints say
    degrees: float | None = None  # the largest change of a joint that explains the frame, where one does


@dataclass(frozen=True)
class Verdict:
    frames: tuple[FrameFit, ...]
    agreement: float
    chance: float  # the agreement of a pose that is plainly wrong
    metres: float  # two standard errors of where the pose puts the tool, in its worst frame
    seconds: float  # two standard errors of the delay
    pixel_metres: float  # what a pixel spans on the robot


def judge(
    model: Model, levels: Sequence[Level], names: Sequence[str], timeline: Timeline, belief: Belief, *, timed: bool
) -> Verdict:
    states, finest = timeline(belief.delay), levels[-1].pinhole
    marks = belief.camera_from_base.apply([landmarks(model.robot, state) for state in states])
    distance = float(np.linalg.norm(marks, axis=2).mean())
    index = int(np.argmin([abs(math.log(distance / level.pinhole.fx / JUDGED_METRES)) for level in levels]))
    level = levels[index]
    scaled = replace(belief, swell=belief.swell * level.pinhole.fx / finest.fx)
    alignment = Alignment(model, level, states, scaled)
    matches = alignment.match(scaled)

    turn = 8 / level.pinhole.fx
    aside = (Pose.from_rotvec((0, 0, 0), (x, y, 0)) for x in (-turn, turn) for y in (-turn, turn))
    chance = [_agreement(alignment.match(replace(scaled, camera_from_base=t @ belief.camera_from_base))) for t in aside]

    freed, plain = list(states), replace(belief, swell=0.0)
    for coarser in (levels[0], *levels[: index + 1]):
        freed = Alignment(model, coarser, freed, plain).fit_joints(plain)
    rivals = Alignment(model, level, freed, scaled).match(scaled)

    telling = [_agreement([found]) for found in matches if len(found.index) >= FEWEST_POINTS]
    best = float(np.quantile(telling or [0.0], 0.8))
    frames = []
    for name, state, other, found, rival, outline in zip(
        names, states, freed, matches, rivals, alignment.outlines, strict=True
    ):
        fit = FrameFit(name, len(found.index), _agreement([found]))
        if fit.points >= FEWEST_POINTS:
            motion = model.motion(outline, state, other)[found.index] @ belief.camera_from_base.rotation.T
            across = np.abs((motion * found.gradients).sum(axis=1)) / np.linalg.norm(found.gradients, axis=1)
            if (
                _agreement([rival]) > max(_GAIN * fit.agreement, LEAST_AGREEMENT)
                and np.quantile(across, 0.75) > _SHIFT_METRES
            ):
                fit = replace(fit, disagrees=True, degrees=math.degrees(np.abs(other.joints - state.joints).max()))
            elif fit.agreement < _LEAST_SHARE * best:
                fit = replace(fit, disagrees=True)
        frames.append(fit)

    sharp = alignment if level is levels[-1] else Alignment(model, levels[-1], states, belief)
    covariance = _covariance(sharp, sharp.speeds(timeline, belief) if timed else None, belief)
    metres, seconds = metres_at(covariance, marks[:, -1]), 2 * math.sqrt(covariance[7, 7])
    return Verdict(tuple(frames), _agreement(matches), float(np.mean(chance)), metres, seconds, distance / finest.fx)


def _agreement(matches: Sequence[Matches]) -> float:
    return sum(found.support for found in matches) / max(1, sum(len(found.index) for found in matches))


def _covariance(alignment: Alignment, speeds: Sequence[Floats] | None, belief: Belief) -> Floats:
    """The points of one link err together: in one frame by its joints, and in all by its colour and its mesh."""
    matches = alignment.match(belief)
    jacobian, weights = jacobian_of(matches, speeds, belief), weights_of(matches)
    misses = np.concatenate([found.misses for found in matches])
    frames = np.repeat(np.arange(len(matches)), [len(found.index) for found in matches])
    links = np.concatenate([own.links[found.index] for own, found in zip(alignment.outlines, matches, strict=True)])
    covariances = (covariance_of(jacobian, misses, weights, parts) for parts in (frames + len(matches) * links, links))
    return max(covariances, key=lambda covariance: float(np.trace(covariance[:3, :3])))
