"""Fits a fixed camera's pose to the robot's silhouette, with no marker. docs/calibration.md describes the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shadow_calibration.alignment import Alignment, Belief, Timeline, align
from shadow_calibration.evidence import Level, pyramid
from shadow_calibration.outline import Model, model_of
from shadow_calibration.search import candidates
from shadow_calibration.shots import CalibrationError, Shot, most_varied, require_size
from shadow_calibration.verdict import FEWEST_POINTS, LEAST_AGREEMENT, Verdict, judge
from shadow_core.cameras import Extrinsics, Intrinsics
from shadow_core.rig_camera import MAX_DELAY
from shadow_core.robot import Robot

MOST_SHOTS = 16  # without masks, each is compared with every other
DELAYS = np.linspace(-0.1, 0.4, 6)  # seconds, from each of which a fit starts
MOST_METRES = 0.015  # of uncertainty, in a confident result
# What a pixel may span on the robot. Contrast moves an edge by part of a pixel, alike in every frame.
MOST_PIXEL_METRES = 0.006
MOST_SECONDS = 0.015  # of uncertainty, in a delay that is reported
_TIMES_CHANCE = 3.0
_CANDIDATES = 4


@dataclass(frozen=True)
class Refinement:
    extrinsics: Extrinsics  # the best fit, whatever the doubts
    verdict: Verdict
    delay: float | None  # seconds by which frames are stamped late, where the arm moved enough to tell
    shots: tuple[Shot, ...]  # with the joints of that delay

    @property
    def confident(self) -> bool:
        return not self.doubt

    @property
    def doubt(self) -> str:
        """Why the result must not be used, and the remedy; empty if it may be."""
        verdict = self.verdict
        if verdict.pixel_metres > MOST_PIXEL_METRES:
            return (
                f"The frames are too coarse: a pixel spans {verdict.pixel_metres * 1000:.1f} mm on the robot, and the"
                f" limit is {MOST_PIXEL_METRES * 1000:g}. Give the camera's own frames, as a bag has them, or take"
                " larger ones. If they are large, check the distance in the guess."
            )
        least = max(LEAST_AGREEMENT, _TIMES_CHANCE * verdict.chance)
        wrong = [frame for frame in verdict.frames if frame.disagrees]
        found = any(frame.agreement >= least and frame.points >= FEWEST_POINTS for frame in verdict.frames)
        if wrong and (found or all(frame.degrees for frame in wrong)):
            listed = ", ".join(f.name + (f" (by about {f.degrees:.0f} degrees)" if f.degrees else "") for f in wrong)
            return (
                f"{len(wrong)} of {len(verdict.frames)} frames disagree with their joints: {listed}. No one camera pose"
                " puts the robot where they show it. Most often the arm still moved, and the joints were read at"
                " another moment than the frame; a moved camera or a hidden arm looks the same. Take the frames again"
                " with the arm at rest, or leave a stored one out with --skip NAME."
            )
        if verdict.agreement < least:
            return (
                f"The robot was not found: {verdict.agreement:.0%} of its best outline lies on an edge, and"
                f" {least:.0%} must. Check the robot, the intrinsics and the guess, which may be some 30 degrees and"
                " 15 cm off. Without masks, give five or more poses in a scene where little else moves."
            )
        if verdict.metres > MOST_METRES:
            return (
                f"The frames hold the camera only to within {verdict.metres * 1000:.0f} mm at the tool, and the limit"
                f" is {MOST_METRES * 1000:.0f}. Add poses that are far apart, near to the camera and far from it."
            )
        if abs(self.delay or 0.0) > MAX_DELAY:
            return (
                f"The frames are stamped {self.delay:.2f} s late, and the limit is {MAX_DELAY:g} s. Do the camera and"
                " the arm use one clock?"
            )
        return ""


def refine(
    shots: Sequence[Shot], robot: Robot, intrinsics: Intrinsics, guess: Extrinsics, timeline: Timeline | None = None
) -> Refinement:
    """Uses masks if every shot has one, and otherwise how the shots differ in colour and in any depth.

    With a `timeline`, the shots were taken in motion, and their delay is fitted too.
    """
    if not robot.is_fixed(guess.parent_frame):
        raise CalibrationError(
            f"A camera that moves with {guess.parent_frame} sees too little of the arm to be fitted to its silhouette."
            " Calibrate it with a board: `shadow calibrate`."
        )
    require_size(shots, intrinsics)
    _require_evidence(shots, robot)
    model, levels, timed = model_of(robot), pyramid(shots, intrinsics), timeline is not None
    states = [shot.state for shot in shots]
    timeline = timeline or (lambda _: states)
    base_from_parent = robot.link_pose(robot.rest_state, guess.parent_frame)
    start = (base_from_parent @ guess.pose).inverse()

    coarse, next_finer = levels[0], levels[min(1, len(levels) - 1)]
    beliefs = [Belief(pose) for pose in (start, *candidates(model, coarse, states, start, _CANDIDATES))]
    beliefs = [align(model, [coarse] * 2, timeline, belief, timed=False) for belief in beliefs]
    belief = _best(model, next_finer, timeline, beliefs)
    if timed:
        beliefs = [align(model, [coarse], timeline, replace(belief, delay=delay), timed=True) for delay in DELAYS]
        belief = align(model, [coarse, next_finer], timeline, _best(model, next_finer, timeline, beliefs), timed=True)
    belief = align(model, levels[:-1], timeline, belief, timed=timed)
    belief = align(model, levels[-1:] * 2, timeline, belief, timed=timed, swell=True)

    verdict = judge(model, levels, [shot.name for shot in shots], timeline, belief, timed=timed)
    parent_from_camera = (belief.camera_from_base @ base_from_parent).inverse()
    delay = belief.delay if abs(belief.delay) > verdict.seconds else 0.0
    return Refinement(
        Extrinsics.from_pose(parent_from_camera, guess.parent_frame, guess.child_frame),
        verdict,
        delay if verdict.seconds <= MOST_SECONDS else None,
        tuple(replace(shot, state=state) for shot, state in zip(shots, timeline(belief.delay), strict=True)),
    )


def _best(model: Model, level: Level, timeline: Timeline, beliefs: Sequence[Belief]) -> Belief:
    def support(belief: Belief) -> float:
        return sum(found.support for found in Alignment(model, level, timeline(belief.delay), belief).match(belief))

    return max(beliefs, key=support)


def _require_evidence(shots: Sequence[Shot], robot: Robot) -> None:
    if not shots:
        raise CalibrationError("There is no frame to fit the camera to.")
    if all(shot.mask is not None for shot in shots):
        if empty := [shot.name for shot in shots if shot.mask is not None and shot.mask.min() == shot.mask.max()]:
            raise CalibrationError(f"The mask of frame {empty[0]} is of one colour. It should be white on the robot.")
    elif len(shots) > MOST_SHOTS:
        raise CalibrationError(f"Without masks, at most {MOST_SHOTS} frames are compared, not {len(shots)}.")
    elif len(most_varied(robot, [shot.state for shot in shots], 2, least=0.05)) < 2:
        raise CalibrationError(
            "Without masks the robot is found by how it moves, but it stands in one pose throughout. Give five or more"
            " poses that are far apart."
        )
