"""`shadow convert` against a plain rosbags and OpenCV loop that writes the same dataset.

Bags of 640x480 at 30 frames and 500 joint states a second. The loop decodes only the frames that it keeps, and writes
the same uncompressed chunks. Both sides have their imports and the robot loaded; each time is the best of three.
"""

import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zarr
from rosbags.highlevel import AnyReader

from benchmarks._bags import ForeignBag
from shadow_core.cameras import Camera, Pixels
from shadow_core.poses import ToolTarget
from shadow_core.robot import Robot, RobotState, load_robot
from shadow_core.specs import RobotSpec
from shadow_data.conversion.options import Options
from shadow_data.convert import convert
from shadow_sim.rigs import sim_intrinsics, sim_rig

ROBOT, BAGS, SECONDS = "panda+franka_hand", 4, 10
FORMS = {
    "jpeg": {"jpeg": True, "zstd": False},
    "raw": {"jpeg": False, "zstd": False},
    "raw, zstd": {"jpeg": False, "zstd": True},
}


def write_bags(folder: Path, count: int, seconds: int, seed: int, *, jpeg: bool, zstd: bool) -> list[Path]:
    robot, rng = load_robot(ROBOT), np.random.default_rng(seed)
    camera: Camera = sim_rig(robot.spec, intrinsics=sim_intrinsics(640, 480)).calibration()["camera"]
    scenery = cv2.resize(rng.integers(30, 220, (24, 32, 3), np.uint8), (640, 480), interpolation=cv2.INTER_CUBIC)
    pictures = [(scenery + rng.normal(0, 3, scenery.shape)).clip(0, 255).astype(np.uint8) for _ in range(7)]
    with ForeignBag(folder / "bag_0", robot, camera, zstd=zstd) as bag:
        frame = 0
        for now in np.arange(0, seconds + 0.1, 0.002):
            swing = np.array([np.sin(now), np.cos(now), 0, 0, 0, 0, 0])
            bag.joints(now, RobotState(robot.rest + 0.2 * swing, robot.max_width))
            if frame < 30 * seconds and now >= frame / 30:
                bag.frame(frame / 30, pictures[frame % 7], jpeg=jpeg)
                frame += 1
    return [folder / "bag_0", *(shutil.copytree(folder / "bag_0", folder / f"bag_{i}") for i in range(1, count))]


def plain_loop(bags: list[Path], out: Path, robot: Robot) -> None:
    root = zarr.open_group(out, mode="w", zarr_format=2)
    shape = (480, 640, 3)
    images = root.create_array("data/image", shape=(0, *shape), chunks=(1, *shape), dtype="u1", compressors=None)
    columns: dict[str, list[Any]] = {"joints": [], "width": [], "stamp": [], "action": []}
    ends = []
    for bag in bags:
        frames, stamps, times, positions = [], [], [], []
        with AnyReader([bag]) as reader:
            wanted = [c for c in reader.connections if c.msgtype.endswith(("Image", "JointState"))]
            for connection, _, raw in reader.messages(wanted):
                message: Any = reader.deserialize(raw, connection.msgtype)
                stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
                if connection.msgtype.endswith("JointState"):
                    by_name = dict(zip(message.name, message.position, strict=True))
                    times.append(stamp)
                    positions.append([by_name[name] for name in (*robot.joint_names, robot.gripper_joint)])
                elif not stamps or stamp - stamps[0] > len(stamps) * 1e8 - 1e7:
                    stamps.append(stamp)
                    frames.append(_rgb(message))
        since, ticks = np.subtract(times, stamps[0]), np.subtract([*stamps, stamps[-1] + 10**8], stamps[0])
        states = np.column_stack([np.interp(ticks, since, joint) for joint in np.transpose(positions)])
        widths = [robot.width_at(finger) for finger in states[:, -1]]
        actions = [ToolTarget(robot.tool_pose(s[:-1]), w).to_action() for s, w in zip(states, widths, strict=True)]
        for name, values in zip(
            columns, (states[:-1, :-1], widths[:-1], np.divide(stamps, 1e9), actions[1:]), strict=True
        ):
            columns[name].extend(values)
        images.append(np.array(frames))
        ends.append(images.shape[0])
    for name, values in columns.items():
        root.create_array(f"data/{name}", data=np.array(values), compressors=None)
    root.create_array("meta/episode_ends", data=np.array(ends), compressors=None)


def _rgb(message: Any) -> Pixels:
    if hasattr(message, "format"):
        return cv2.imdecode(message.data, cv2.IMREAD_COLOR_RGB)
    return message.data.reshape(message.height, message.width, 3)


def _timed(work: Callable[[], object], out: Path) -> float:
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def _measure(case: str, folder: Path, seed: int) -> dict[str, Any]:
    bags, ours, theirs = write_bags(folder, BAGS, SECONDS, seed, **FORMS[case]), folder / "ours", folder / "plain"
    options, robot = Options(robot=RobotSpec.named(ROBOT)), load_robot(ROBOT)
    pairs = [
        (_timed(lambda: convert(bags, ours, options), ours), _timed(lambda: plain_loop(bags, theirs, robot), theirs))
        for _ in range(3)
    ]
    for name in ("data/image", "data/joints", "data/width", "data/stamp", "data/action", "meta/episode_ends"):
        a, b = (zarr.open_array(path / name, mode="r") for path in (ours, theirs))
        assert a.shape == b.shape and np.allclose(
            a[:: 1 + 36 * (a.ndim == 4)], b[:: 1 + 36 * (a.ndim == 4)], rtol=0, atol=1e-6
        ), name
    ms, baseline_ms = np.min(pairs, axis=0).tolist()
    figures = {"ms": ms, "baseline": "rosbags and OpenCV, one process", "baseline_ms": baseline_ms}
    return {
        "case": f"640x480 {case}",
        **figures,
        "times_real_time": BAGS * SECONDS * 1000 / ms,
        "cores": len(os.sched_getaffinity(0)),
    }


def _in_a_new_process(bags: list[Path], out: Path) -> tuple[float, float]:
    """Milliseconds, and the process's peak memory in MB."""
    options = Options(robot=RobotSpec.named(ROBOT))
    convert(bags[:1], out, options.replace(span=[(0, 1)]))  # loads the robot
    ms = _timed(lambda: convert(bags, out, options), out)
    return ms, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def _scaling(seed: int) -> dict[str, float]:
    """Two bags, then two that are ten times as long."""
    measured = []
    for seconds in (SECONDS, 10 * SECONDS):
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
            bags = write_bags(Path(folder), 2, seconds, seed, **FORMS["jpeg"])
            measured.append(pool.apply(_in_a_new_process, (bags, Path(folder) / "out")))
    (ms, peak), (tenfold_ms, tenfold_peak) = measured
    return {"peak_mb": peak, "tenfold_peak_mb": tenfold_peak, "tenfold_time_ratio": tenfold_ms / ms}


def run(seed: int) -> list[dict[str, Any]]:
    rows = []
    for case in FORMS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(_measure(case, Path(folder), seed))
    rows[0] |= _scaling(seed)
    return rows
