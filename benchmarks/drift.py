"""The drift watch: how often it raises a false alarm, and how often it catches a camera that was turned 2 degrees.

In simulation the reference comes from a Panda's demonstrations, and a UR5e in another place then does 100 episodes,
each under other light and with pixel noise. Every frame is judged alone, as before a trial. With SHADOW_TEST_DATA
there are rows for real photos too. The baseline is the edit of the same frame.
"""

import os
import sysconfig
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from shadow_bridge.controller import Controller
from shadow_core.cameras import Camera, Extrinsics, Pixels
from shadow_core.drift.reference import Background, Reference
from shadow_core.drift.sight import Sight
from shadow_core.drift.watch import Reading, Watch
from shadow_core.edit import Editor
from shadow_core.edit_settings import EditSettings
from shadow_core.placement import parse_placement
from shadow_core.poses import Floats, Pose
from shadow_core.robot import RobotState, load_robot
from shadow_core.specs import RobotSpec
from shadow_data.photos import read_photo_set
from shadow_data.reference import SAMPLES
from shadow_sim.builtin import BuiltinScene
from shadow_sim.rigs import sim_intrinsics, sim_rig
from shadow_sim.tasks import EVAL_SEED
from shadow_sim.world import Snapshot

EPISODES, BUMPS, DEGREES = 100, 40, 2.0
FRAMES = {(84, 84): 8, (640, 480): 2}  # judged in each good episode, the first among them
AXES = {"tilt": (1, 0, 0), "pan": (0, 1, 0), "roll": (0, 0, 1), "any axis": None}
XARM7 = "cmeel.prefix/share/example-robot-data/robots/xarm_description/urdf/xarm7.urdf"
PHOTOS = {"xarm7": str(Path(sysconfig.get_path("purelib"), XARM7)), "panda": "panda+franka_hand"}


@dataclass(frozen=True, eq=False)
class Case:
    event: str
    robot: RobotSpec
    believed: Camera
    reference: Reference
    rgb: Pixels
    state: RobotState


def run(seed: int) -> list[dict[str, Any]]:
    rng, rows = np.random.default_rng(seed), []
    source = _played("panda+robotiq_2f85", "0,0,0,0", range(SAMPLES))
    target = _played("ur5e+robotiq_2f85", "0,0.1,0,-15", range(EVAL_SEED + seed, EVAL_SEED + seed + EPISODES))
    for scenery in ("bare table", "furnished"):
        for scene, _ in (source, target) if scenery == "furnished" else ():
            furnish(scene)
        for size in FRAMES:
            rows += _rows("{}x{}, ".format(*size) + scenery, _simulated(source, target, size, rng))
    for name in PHOTOS if (data := os.environ.get("SHADOW_TEST_DATA")) else ():
        rows += _rows(f"photos, {name}", photographed(Path(str(data), "photos", name), PHOTOS[name]))
    return rows


def furnish(scene: BuiltinScene) -> None:
    """Boxes on the table and behind it, clear of the task: the background that any real lab has."""
    bullet, rng = scene.view.bullet, np.random.default_rng(0)
    for x, y in [*product((-0.9, -0.5), (-1.3, -0.9, -0.5, -0.1)), (0.3, -0.45), (0.55, -0.35), (0.3, 0.35)]:
        half = rng.uniform(0.03, 0.06, 3) if x > 0 else rng.uniform((0.08, 0.08, 0.1), (0.15, 0.15, 0.35))
        box = bullet.createVisualShape(bullet.GEOM_BOX, halfExtents=half, rgbaColor=(*rng.uniform(0.2, 0.9, 3), 1))
        bullet.createMultiBody(0, -1, box, (x, y, half[2] - 0.15 * (x < 0)))


def turned(camera: Camera, degrees: Floats | Sequence[float]) -> Camera:
    """About the axes of its own optical frame."""
    old = camera.extrinsics
    pose = old.pose @ Pose.from_rotvec((0, 0, 0), np.radians(degrees))
    return camera.replace(extrinsics=Extrinsics.from_pose(pose, old.parent_frame, old.child_frame))


def reference_from(robot: RobotSpec, camera: Camera, shots: Sequence[tuple[Pixels, RobotState]]) -> Reference:
    sight = Sight(robot, camera)
    pictures, hidden = [sight.picture(rgb) for rgb, _ in shots], [sight.hidden(sight.silhouette(s)) for _, s in shots]
    return Reference(backgrounds={"camera": Background.of(sight.pinhole, pictures, hidden)})


def photographed(folder: Path, name: str) -> Iterator[Case]:
    """Each photo against a reference of the others. A turn about the lens is a homography, whatever the scene."""
    robot = RobotSpec.named(name, need_gripper=False)
    photos = read_photo_set(folder, load_robot(robot))
    camera = Camera(intrinsics=photos.intrinsics, extrinsics=Extrinsics.load(folder / "extrinsics.yaml"))
    shots, k = [(photo.rgb(), photo.state) for photo in photos.photos], photos.intrinsics.matrix
    for number, (rgb, state) in enumerate(shots):
        reference = reference_from(robot, camera, shots[:number] + shots[number + 1 :])
        yield Case("none", robot, camera, reference, rgb, state)
        for (axis, direction), sign in product(list(AXES.items())[:3], (1, -1)):
            turn = sign * DEGREES * np.array(direction)
            warp = k @ cv2.Rodrigues(-np.radians(turn))[0] @ np.linalg.inv(k)
            seen = np.asarray(cv2.warpPerspective(rgb, warp, camera.intrinsics.size, borderMode=cv2.BORDER_REPLICATE))
            yield Case(axis, robot, camera, reference, seen, state)
            yield Case(f"{axis}, recalibrated", robot, turned(camera, turn), reference, seen, state)


Played = tuple[BuiltinScene, list[list[Snapshot]]]


def _played(robot: str, placement: str, seeds: Iterable[int]) -> Played:
    rig = sim_rig(RobotSpec.named(robot), parse_placement(placement))
    scene, episodes = BuiltinScene(rig, "stack"), []
    controller = Controller(rig, scene.devices)
    for seed in seeds:
        scene.reset(seed)
        controller.reset()
        controller.start()
        episodes.append(snapshots := [scene.world.snapshot])
        for goal in scene.demonstrate():
            controller.move(goal)
            snapshots.append(scene.world.snapshot)
    return scene, episodes


def _simulated(source: Played, target: Played, size: tuple[int, int], rng: np.random.Generator) -> Iterator[Case]:
    def camera_of(scene: BuiltinScene) -> Camera:
        return Camera(intrinsics=sim_intrinsics(*size), extrinsics=scene.world.rig.extrinsics("camera"))

    def shot(scene: BuiltinScene, snapshot: Snapshot, camera: Camera, light: Floats) -> tuple[Pixels, RobotState]:
        rgb = scene.view.render(snapshot, camera)
        noisy = rgb * light.astype(np.float32) + 2 * rng.standard_normal(rgb.shape, np.float32)
        return noisy.clip(0, 255).astype(np.uint8), snapshot.robot

    def light() -> Floats:
        return rng.uniform(0.75, 1.05) * rng.uniform(0.95, 1.05, 3)

    scene, episodes = source
    shots = [shot(scene, steps[rng.integers(len(steps))], camera_of(scene), light()) for steps in episodes]
    reference = reference_from(scene.world.rig.robot, camera_of(scene), shots)
    scene, episodes = target
    robot, camera = scene.world.rig.robot, camera_of(scene)
    for steps in episodes:
        lit = light()
        for step in (0, *rng.choice(np.arange(1, len(steps)), FRAMES[size] - 1, replace=False)):
            yield Case("none", robot, camera, reference, *shot(scene, steps[step], camera, lit))
    for (axis, direction), steps in product(AXES.items(), episodes[:BUMPS]):
        turn = rng.choice((-1, 1)) * np.array(direction or rng.standard_normal(3))
        bumped = turned(camera, DEGREES * turn / np.linalg.norm(turn))
        seen = shot(scene, steps[rng.integers(len(steps))], bumped, light())
        yield Case(axis, robot, camera, reference, *seen)
        yield Case(f"{axis}, recalibrated", robot, bumped, reference, *seen)


def _rows(setting: str, cases: Iterable[Case]) -> list[dict[str, Any]]:
    readings: dict[str, list[tuple[Reading, float]]] = defaultdict(list)
    for case in cases:
        watch = Watch("camera", case.robot, case.believed, case.reference)
        began = time.process_time()
        readings[case.event].append((watch.read(case.rgb, case.state), time.process_time() - began))
    editor, times = Editor.for_source(EditSettings(source=case.robot, cameras={"camera": case.believed})), []
    for _ in range(20):
        began = time.process_time()
        editor.apply({"camera": case.rgb}, case.state)
        times.append(time.process_time() - began)
    return [
        {
            "case": setting,
            "bump": event,
            "frames": len(found),
            "alarms": sum(bool(reading.fault) for reading, _ in found),
            "by_mask": sum(reading.mask.state == "off" for reading, _ in found),
            "by_view": sum(bool(reading.view and reading.view.state == "off") for reading, _ in found),
            "mask_unsure": sum(reading.mask.state == "unsure" for reading, _ in found),
            "view_unsure": sum(bool(reading.view and reading.view.state == "unsure") for reading, _ in found),
            "mask_score": round(float(np.median([reading.mask.score for reading, _ in found])), 2),
            "ms": 1000 * float(np.median([seconds for _, seconds in found])),
            "baseline": "the edit of one robot",
            "baseline_ms": 1000 * float(np.median(times)),
        }
        for event, found in readings.items()
    ]
