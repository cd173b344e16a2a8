"""How near each calibration comes to a known answer, over seeded trials. `ms` is the median CPU time of one.

The cases on real photos run where SHADOW_TEST_DATA names them. Their published extrinsics are no ground truth, so
those cases report IoU with the sets' masks.
"""

import math
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks._bags import ForeignBag
from shadow_calibration import hand_eye
from shadow_calibration.board import Board
from shadow_calibration.footage import refine_footage
from shadow_calibration.refine import refine
from shadow_calibration.sources import open_footage
from shadow_core.cameras import Extrinsics
from shadow_core.poses import Pose
from shadow_core.robot import load_robot
from shadow_core.silhouettes import iou, make_renderer, render_through_lens
from shadow_core.specs import RobotSpec
from shadow_data.conversion.options import Options
from shadow_sim.rigs import sim_intrinsics
from tests.calibration import scenes
from tests.core.test_photos import XARM7

FIRST_SEED = 3_000_000
DELAY, SWEEP_SECONDS, FPS = 0.08, 8.0, 10
Trial = Callable[[np.random.Generator], dict[str, float]]


def run(seed: int) -> list[dict[str, Any]]:
    stage = scenes.Stage(intrinsics=sim_intrinsics(336, 336))
    cases: list[tuple[str, int, Trial]] = [
        ("board, fixed camera", 10, partial(_board, wrist=False)),
        ("board, wrist camera", 10, partial(_board, wrist=True)),
        ("board, joints off by 0.05 degrees", 10, partial(_board, wrist=False, joint_degrees=0.05)),
        ("silhouette, no masks", 30, partial(_silhouette, stage)),
        ("delay of 80 ms", 5, partial(_delay, stage)),
    ]
    if data := os.environ.get("SHADOW_TEST_DATA"):
        for name, robot in (
            ("xarm7", str(XARM7)),
            ("panda", "panda+franka_hand"),
            ("panda_lagging", "panda+franka_hand"),
        ):
            for masks in (True, False):
                trial = partial(_photos, Path(data, "photos", name), robot, masks=masks)
                cases.append((f"{name}, {'masks' if masks else 'no masks'}", 10, trial))
    return [_row(*case, FIRST_SEED + seed) for case in cases]


def _row(case: str, count: int, trial: Trial, seed: int) -> dict[str, Any]:
    trials = [trial(np.random.default_rng([seed, number])) for number in range(count)]
    row: dict[str, Any] = {"case": case, "trials": count, "confident": sum(t.pop("confident") for t in trials)}
    for key in trials[0]:
        values = [t[key] for t in trials]
        row[key] = round(float(np.median(values)), 4)
        if key != "ms":
            row[f"worst_{key}"] = round(float(min(values) if key == "iou" else max(values)), 4)
    return row


def _timed(work: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    began = time.process_time()
    result = work()
    return result, {"ms": 1000 * (time.process_time() - began), "confident": not result.doubt}


def _errors(pose: Pose, truth: Pose) -> dict[str, float]:
    metres, radians = pose.distance_to(truth)
    return {"mm": 1000 * metres, "degrees": math.degrees(radians)}


def _board(rng: np.random.Generator, *, wrist: bool, joint_degrees: float = 0.0) -> dict[str, float]:
    (shots, truth), robot, board = scenes.board_shots(rng, wrist=wrist), load_robot(scenes.UR5E), Board()
    errors = rng.normal(0, math.radians(joint_degrees), (len(shots), len(robot.rest)))
    shots = [replace(s, state=replace(s.state, joints=s.state.joints + e)) for s, e in zip(shots, errors, strict=True)]

    def work() -> hand_eye.HandEye:
        sightings = [hand_eye.Sighting(shot, found) for shot in shots if (found := board.find(shot.rgb))]
        parent = robot.flange_frame if wrist else robot.base_frame
        return hand_eye.calibrate(sightings, robot, scenes.LENS, board, parent, "camera")

    result, row = _timed(work)
    return row | _errors(result.extrinsics.pose, truth)


def _silhouette(stage: scenes.Stage, rng: np.random.Generator) -> dict[str, float]:
    shots = [replace(shot, rgb=scenes.spoiled(shot.rgb, rng)) for shot in stage.tour(int(rng.integers(2**31)))]
    truth = stage.camera.extrinsics
    wrong = truth.pose @ Pose.from_rotvec(rng.normal(0, 0.02, 3), rng.normal(0, math.radians(10), 3))
    guess = Extrinsics.from_pose(wrong, truth.parent_frame, truth.child_frame)
    result, row = _timed(lambda: refine(shots, stage.robot, stage.camera.intrinsics, guess))
    return row | _errors(result.extrinsics.pose, truth.pose) | {"task_mm": 1000 * stage.error(result.extrinsics)}


def _delay(stage: scenes.Stage, rng: np.random.Generator) -> dict[str, float]:
    at, phase = stage.sweep(SWEEP_SECONDS), int(rng.integers(100 // FPS))
    with tempfile.TemporaryDirectory() as folder:
        with ForeignBag(path := Path(folder, "bag"), stage.robot, stage.camera) as bag:
            for tick in range(round(100 * (SWEEP_SECONDS + 0.5))):
                bag.joints(now := tick / 100, at(now))
                if tick % (100 // FPS) == phase:
                    bag.frame(now, scenes.spoiled(stage.shot(at(now)).rgb, rng), stamp_error=DELAY, jpeg=True)
        with open_footage(path, Options(robot=stage.robot.spec)) as footage:
            result, row = _timed(lambda: refine_footage(footage, scenes.displaced(stage.camera.extrinsics, rng)))
    missed = {"delay_error_ms": 1000 * abs((result.delay or 0.0) - DELAY)}
    return row | missed | _errors(result.extrinsics.pose, stage.camera.extrinsics.pose)


def _photos(folder: Path, robot: str, rng: np.random.Generator, *, masks: bool) -> dict[str, float]:
    options = Options(robot=RobotSpec.named(robot, need_gripper=False))
    with open_footage(folder, options) as masked, open_footage(folder, options, masks=masks) as footage:
        guess = scenes.displaced(footage.extrinsics, rng)
        result, row = _timed(lambda: refine_footage(footage, guess))
        renderer, pose = make_renderer("numba", [footage.robot]), result.extrinsics.pose.inverse()
        shots = map(masked.load, range(len(masked.names)))
        scores = [iou(render_through_lens(renderer, footage.intrinsics, [(s.state, pose)]), s.mask) for s in shots]
    return row | {"iou": float(np.mean(scores))}
