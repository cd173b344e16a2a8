"""`shadow convert` against a plain rosbags and OpenCV loop that writes the same dataset, on 640x480 bags.

From Python, both sides have their imports and the robot loaded, and each time is the best of three. From the command
line, each side is a new process, and ours also checks every episode's mask. `limit_ms` is the time that decompressing,
decoding and writing take alone, divided by the cores.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zarr
import zstandard
from rosbags.highlevel import AnyReader

from benchmarks._bags import write_swings
from benchmarks._plain_loop import plain_loop
from shadow_core.robot import load_robot
from shadow_data.conversion.options import Options
from shadow_data.convert import convert

SECONDS, PYTHON_BAGS, COMMAND_BAGS = 10, 4, 12
CORES = len(os.sched_getaffinity(0))
FORMS: dict[str, tuple[str, dict[str, Any]]] = {
    "jpeg": ("panda+franka_hand", {"jpeg": True}),
    "raw": ("panda+franka_hand", {}),
    "raw, zstd": ("panda+franka_hand", {"zstd": True}),
    "jpeg, sqlite": ("ur5e+robotiq_2f85", {"jpeg": True, "sqlite": True, "joint_rate": 125}),
}
Work = Callable[[Path], object]  # writes a dataset there


def run(seed: int) -> list[dict[str, Any]]:
    return [row for form in FORMS for row in measure(form, seed)]


def measure(form: str, seed: int) -> list[dict[str, Any]]:
    name, traits = FORMS[form]
    robot = load_robot(name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        bags = write_swings(folder, robot, COMMAND_BAGS, SECONDS, seed, **traits)
        few, options = bags[:PYTHON_BAGS], Options(robot=robot.spec)
        calls = (lambda out: convert(few, out, options), lambda out: plain_loop(few, out, robot))
        commands = (
            lambda out: _python("shadow_bringup", "convert", *bags, "--robot", name, "--out", out),
            lambda out: _python("benchmarks._plain_loop", name, out, *bags),
        )
        _python("shadow_bringup", "convert", bags[0], "--robot", name, "--out", folder / "warms the caches")
        limit = _limit_ms(bags[0], folder, traits) / CORES
        return [
            _compare(f"640x480 {form}", len(few), folder, *calls, repeats=3) | {"limit_ms": len(few) * limit},
            _compare(f"640x480 {form}, command line", len(bags), folder, *commands, repeats=1)
            | {"limit_ms": len(bags) * limit},
        ]


def _limit_ms(bag: Path, folder: Path, traits: dict[str, Any]) -> float:
    """Every third frame is kept. In zstd chunks the joints lie among the frames, so all must be decompressed."""
    with AnyReader([bag]) as reader:
        images = [connection for connection in reader.connections if connection.msgtype.endswith("Image")]
        messages: list[Any] = [reader.deserialize(raw, c.msgtype) for c, _, raw in reader.messages(images)]
    stored = [zstandard.compress(m.data.data) if traits.get("zstd") else m.data for m in messages]

    def work(out: Path) -> None:
        out.mkdir()
        for number, data in enumerate(stored):
            data = zstandard.decompress(data) if traits.get("zstd") else data
            if number % 3 == 0:
                pixels = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) if traits.get("jpeg") else data
                (out / str(number)).write_bytes(pixels)

    return min(_timed(work, folder / "limit") for _ in range(3))


def _python(module: str, *arguments: object) -> None:
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], check=True, capture_output=True)


def _compare(case: str, bags: int, folder: Path, ours: Work, plain: Work, repeats: int) -> dict[str, Any]:
    outs = folder / "ours", folder / "plain"
    ms, baseline_ms = np.min([[*map(_timed, (ours, plain), outs)] for _ in range(repeats)], axis=0).tolist()
    for name in ("data/image", "data/joints", "data/width", "data/stamp", "data/action", "meta/episode_ends"):
        a, b = (zarr.open_array(out / name, mode="r") for out in outs)
        rows = np.s_[:: 37 if name == "data/image" else 1]
        assert a.shape == b.shape and np.allclose(a[rows], b[rows], rtol=0, atol=1e-6), name
    return {
        "case": case,
        "ms": ms,
        "baseline": "rosbags and OpenCV, one process",
        "baseline_ms": baseline_ms,
        "times_real_time": bags * SECONDS * 1000 / ms,
        "cores": CORES,
    }


def _timed(work: Work, out: Path) -> float:
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    work(out)
    return (time.perf_counter() - start) * 1000
