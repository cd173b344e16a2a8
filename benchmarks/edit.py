"""The whole edit (IK, two robots, margin, paint) of a frame that is already at its size, on one thread.

`limit_ms` is what memory alone takes: reading the mesh tables once, and copying the frame.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from shadow_core.cameras import Camera, Extrinsics, Intrinsics, Pixels
from shadow_core.edit import Editor
from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.misbelief import Misbelief
from shadow_core.poses import Pose
from shadow_core.robot import RobotState, load_robot
from shadow_core.silhouettes import RENDERERS, iou, make_renderer
from shadow_core.silhouettes.meshes import MASK_TOLERANCE, robot_shapes
from shadow_core.silhouettes.reference import BulletRenderer
from shadow_sim.rigs import sim_intrinsics
from shadow_sim.tasks import pointing_down

CASES = {"84": (84, 84), "240": (240, 240), "640x480": (640, 480)}
POSES, REPEATS, TURNS = 20, 20, 5


class Pair:
    """Two robots at seeded tool poses, before a seeded camera."""

    def __init__(self, source: str, target: str, rng: np.random.Generator, poses: int = POSES) -> None:
        cv2.setNumThreads(1)
        self._rng, self.robots = rng, (load_robot(source), load_robot(target))
        tools = [pointing_down(*rng.uniform((0.35, -0.2, 0.03, -0.8), (0.6, 0.2, 0.3, 0.8))) for _ in range(poses)]
        self.states = [RobotState(self.robots[0].solve(tool).joints, rng.uniform(0, 0.08)) for tool in tools]
        self._base_from_camera = Pose.looking_at(rng.uniform((1.0, -0.5, 0.45), (1.2, 0.5, 0.7)), (0.42, 0, 0.19))
        self._kernel, self._sharp = (make_renderer(name, self.robots) for name in RENDERERS)
        self._full, self._decimated = (BulletRenderer(self.robots, t, oversample=False) for t in (None, MASK_TOLERANCE))

    def cameras(self, lens: Intrinsics, robot: int) -> dict[str, Camera]:
        extrinsics = Extrinsics.from_pose(self._base_from_camera, self.robots[robot].base_frame, "camera")
        return {"camera": Camera(intrinsics=lens, extrinsics=extrinsics)}

    def editor(self, lens: Intrinsics) -> Editor:
        source, targets = self.robots[0].spec, (PlacedRobot(robot=self.robots[1].spec),)
        return Editor.for_source(
            EditSettings(size=lens.size, source=source, targets=targets, cameras=self.cameras(lens, 0))
        )

    def frames(self, lens: Intrinsics) -> dict[str, Pixels]:
        return {"camera": self._rng.integers(0, 256, (lens.height, lens.width, 3), np.uint8)}

    def row(self, case: str, lens: Intrinsics) -> dict[str, Any]:
        editor, frames = self.editor(lens), self.frames(lens)
        edit, times = partial(editor.apply, frames), (list[float](), list[float](), list[float]())
        for turn in range(TURNS):  # so that whatever else the machine does falls on all sides alike
            few = self.states[turn::TURNS]
            sides = (self._kernel, self.states * (REPEATS // TURNS)), (self._full, few), (self._decimated, few)
            for (editor.renderer, states), own in zip(sides, times, strict=True):
                own += milliseconds(edit, states)
        ms, full_ms, decimated_ms = (float(np.median(own)) for own in times)
        shapes = [robot_shapes(robot, MASK_TOLERANCE) for robot in self.robots]
        tables = np.ones(sum(t.nbytes for s in shapes for t in (s.vertices, s.planes, s.edge_faces)), np.uint8)
        pinhole, camera_from_base = lens.window(0, 0, *lens.size), self._base_from_camera.inverse()
        posed = [[(own, camera_from_base) for own in editor.stage.pose(state).states] for state in self.states]
        masks = [[renderer.render(pinhole, p) for renderer in (self._kernel, self._sharp, self._full)] for p in posed]
        return {
            "case": case,
            "ms": ms,
            "baseline": "the same edit on pybullet, with the makers' meshes",
            "baseline_ms": full_ms,
            "pybullet_decimated_ms": decimated_ms,
            "limit_ms": median_ms(lambda frame: (frame.copy(), tables.max()), [frames["camera"]] * 200),
            "iou": float(np.mean([iou(ours, theirs) for ours, theirs, _ in masks])),
            "iou_without_oversampling": float(np.mean([iou(ours, theirs) for ours, _, theirs in masks])),
        }


def run(seed: int) -> list[dict[str, Any]]:
    pair, rows = Pair("panda+robotiq_2f85", "ur5e+robotiq_2f85", np.random.default_rng(seed)), []
    aside = Pose.from_rotvec((0.005, 0, 0), (0, 0.01, 0))
    wrong = Misbelief(aside, 1.01, (0.01, 0.0), np.full(7, 0.005), (aside, aside), (0.0, 0.02))
    for case, size in CASES.items():
        row = pair.row(case, lens := sim_intrinsics(*size))
        editor, frames = pair.editor(lens), pair.frames(lens)
        row["with_training_noise_ms"] = median_ms(partial(editor.paint, frames, wrong=wrong), pair.states * REPEATS)
        mirage = Editor.for_deployment(
            editor.settings.replace(method="mirage"), pair.robots[1].spec, pair.cameras(lens, 1)
        )
        row["mirage_ms"] = median_ms(
            partial(mirage.apply, frames), [editor.stage.pose(s).states[1] for s in pair.states]
        )
        rows.append(row)
    return rows


def median_ms(edit: Callable[[Any], object], cases: Sequence[Any]) -> float:
    return float(np.median(milliseconds(edit, cases)))


def milliseconds(edit: Callable[[Any], object], cases: Sequence[Any]) -> list[float]:
    times = []
    for case in cases:
        began = time.perf_counter()
        edit(case)
        times.append(1000 * (time.perf_counter() - began))
    return times
