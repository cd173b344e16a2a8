"""The whole edit (IK, two robots, margin, paint) of a frame that is already at its size, on one thread."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from shadow_core.cameras import Camera, Extrinsics
from shadow_core.edit import Editor
from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.misbelief import Misbelief
from shadow_core.poses import Pose
from shadow_core.robot import RobotState, load_robot
from shadow_core.silhouettes import RENDERERS, iou, make_renderer
from shadow_core.silhouettes.meshes import MASK_TOLERANCE
from shadow_core.silhouettes.reference import BulletRenderer
from shadow_sim.rigs import sim_intrinsics
from shadow_sim.tasks import pointing_down

CASES = {"84": (84, 84), "240": (240, 240), "640x480": (640, 480)}
POSES = 20


def run(seed: int) -> list[dict[str, Any]]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    robots = panda, ur5e = load_robot("panda+robotiq_2f85"), load_robot("ur5e+robotiq_2f85")
    tools = [pointing_down(*rng.uniform((0.35, -0.2, 0.03, -0.8), (0.6, 0.2, 0.3, 0.8))) for _ in range(POSES)]
    states = [RobotState(panda.reach(tool), rng.uniform(0, 0.08)) for tool in tools]
    base_from_camera = Pose.looking_at(rng.uniform((1.0, -0.5, 0.45), (1.2, 0.5, 0.7)), (0.42, 0, 0.19))
    extrinsics = Extrinsics.from_pose(base_from_camera, panda.base_frame, "camera")
    kernel, sharp = (make_renderer(name, robots) for name in RENDERERS)
    full, decimated = (BulletRenderer(robots, tolerance, oversample=False) for tolerance in (None, MASK_TOLERANCE))
    aside = Pose.from_rotvec((0.005, 0, 0), (0, 0.01, 0))
    wrong = Misbelief(aside, 1.01, (0.01, 0.0), np.full(7, 0.005), (aside, aside), (0.0, 0.02))
    rows = []
    for case, size in CASES.items():
        intrinsics = sim_intrinsics(*size)
        cameras = {"camera": Camera(intrinsics=intrinsics, extrinsics=extrinsics)}
        editor = Editor.for_source(
            EditSettings(size=size, source=panda.spec, targets=(PlacedRobot(robot=ur5e.spec),), cameras=cameras)
        )
        frames = {"camera": rng.integers(0, 256, (size[1], size[0], 3), np.uint8)}
        times = []
        for editor.renderer, repeats in ((kernel, 20), (full, 1), (decimated, 1)):
            times.append(median_ms(partial(editor.apply, frames), states * repeats))
        editor.renderer = kernel
        disturbed = median_ms(partial(editor.paint, frames, wrong=wrong), states * 20)
        on_ur5e = {"camera": Camera(intrinsics=intrinsics, extrinsics=extrinsics.replace(parent_frame=ur5e.base_frame))}
        mirage = Editor.for_deployment(editor.settings.replace(method="mirage"), ur5e.spec, on_ur5e)
        mirage_ms = median_ms(partial(mirage.apply, frames), [editor.stage.pose(state).states[1] for state in states])
        posed = [[(own, base_from_camera.inverse()) for own in editor.stage.pose(state).states] for state in states]
        masks = [[renderer.render(intrinsics, p) for renderer in (kernel, sharp, full)] for p in posed]
        rows.append({
            "case": case,
            "ms": times[0],
            "baseline": "the same edit on pybullet, with the makers' meshes",
            "baseline_ms": times[1],
            "pybullet_decimated_ms": times[2],
            "with_training_noise_ms": disturbed,
            "mirage_ms": mirage_ms,
            "iou": float(np.mean([iou(ours, theirs) for ours, theirs, _ in masks])),
            "iou_without_oversampling": float(np.mean([iou(ours, theirs) for ours, _, theirs in masks])),
        })  # fmt: skip
    return rows


def median_ms(edit: Callable[[Any], object], cases: Sequence[Any]) -> float:
    times = []
    for case in cases:
        began = time.perf_counter()
        edit(case)
        times.append(time.perf_counter() - began)
    return float(np.median(times)) * 1000
