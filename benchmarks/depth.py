"""Depth-aware masks: how much of an object in front of the robot they keep, what they let through, and their cost."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks._occluded import SOURCE, TARGET, Shot, Studio, as_measured, settings_for
from benchmarks.edit import median_ms
from shadow_core.edit import Editor
from shadow_core.edit_settings import EditSettings
from shadow_core.poses import Pose
from shadow_sim.rigs import sim_intrinsics

CASES = {  # the camera's size, and the policy's
    "84": ((84, 84), (84, 84)),
    "240": ((240, 240), (240, 240)),
    "640x480": ((640, 480), (640, 480)),
    "640x480 to 84": ((640, 480), (84, 84)),
}
SCENES = 12  # on each of the two robots
CONDITIONS = ("exact", "noisy", "noisy_1cm_off", "noisy_grey")  # the last: a picture with no colour to go by
PAINT = (255, 0, 255)


def run(seed: int) -> list[dict[str, Any]]:
    cv2.setNumThreads(1)
    return [{"case": case, **_measure(camera, size, seed)} for case, (camera, size) in CASES.items()]


def _measure(camera: tuple[int, int], size: tuple[int, int], seed: int) -> dict[str, Any]:
    lens, rng = sim_intrinsics(*camera), np.random.default_rng(seed)
    settings = settings_for(lens, size).replace(colour=PAINT)
    counts = np.zeros((len(CONDITIONS), 3))
    for robot in (SOURCE, TARGET):
        studio = Studio(robot, lens)
        exact = [studio.shoot(seed * SCENES + scene) for scene in range(SCENES)]
        noisy = [as_measured(shot, lens, rng) for shot in exact]
        grey = [replace(shot, rgb=np.dstack([cv2.cvtColor(shot.rgb, cv2.COLOR_RGB2GRAY)] * 3)) for shot in noisy]
        for condition, (shots, metres) in enumerate(((exact, 0), (noisy, 0), (noisy, 0.01), (grey, 0))):
            for shot in shots:
                error = rng.normal(size=3)
                editors = _editors(settings, studio, metres * error / np.linalg.norm(error))
                counts[condition] += _count(shot, *editors)
    deep, plain = _editors(settings, studio, np.zeros(3))
    row: dict[str, Any] = {
        "ms": median_ms(lambda shot: _edit(deep, shot), noisy * 5),
        "baseline": "the plain edit",
        "baseline_ms": median_ms(lambda shot: _edit(plain, shot), noisy * 5),
    }
    for name, (hidden, kept, leaked) in zip(CONDITIONS, counts, strict=True):
        row |= {f"kept_{name}": kept / hidden, f"robot_pixels_shown_{name}": int(leaked)}
    return row


def _editors(settings: EditSettings, studio: Studio, error: NDArray[np.float64]) -> tuple[Editor, Editor]:
    """With depth and without, for a camera that is believed to stand `error` from where it does."""
    true = studio.rig.calibration()["camera"]
    moved = true.extrinsics.replace(**(true.extrinsics.pose @ Pose.from_quat(error)).to_fields())
    cameras = {"camera": true.replace(extrinsics=moved)}
    deep, plain = (Editor.for_deployment(s, studio.rig.robot, cameras) for s in (settings, settings.replace(depth=())))
    return deep, plain


def _edit(editor: Editor, shot: Shot) -> NDArray[np.uint8]:
    return editor.apply({"camera": shot.rgb}, shot.state, {"camera": shot.depth_mm}).images["camera"]


def _count(shot: Shot, deep: Editor, plain: Editor) -> tuple[int, int, int]:
    """Of the pixels that the plain edit paints: the object's, those of them that depth keeps, and the robot's kept."""
    framing = deep.framings["camera"]
    hidden, still_hidden = ((_edit(editor, shot) == PAINT).all(axis=2) for editor in (plain, deep))
    thing, robot = (framing.resize(framing.crop(mask.astype(np.float32))) for mask in (shot.thing, shot.robot))
    wholly_thing, spared = hidden & (thing > 0.999), hidden & ~still_hidden
    return wholly_thing.sum(), (wholly_thing & spared).sum(), (spared & (robot > 0.001)).sum()
