"""Peak memory and time of each command that reads or writes a dataset, as the data grows tenfold.

The inputs are N bags, 10N bags, and one bag as long as those 10N, of 320x240 JPEG frames with joints at 250 Hz. Memory
is that of the command's whole process tree. `anonymous` is what it allocated. `mapped` is libraries and mapped files,
which the kernel takes back when memory is short. A row's baseline is its own command on the N bags.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil

from benchmarks._bags import write_swings
from shadow_core.files import cache_dir
from shadow_core.robot import load_robot
from shadow_data.dataset import Dataset

SOURCE, TARGET = "panda+franka_hand", "ur5e+robotiq_2f85"
BAGS, SECONDS, SIZE = 6, 4, (320, 240)
INPUTS = {"N": (BAGS, SECONDS), "10N": (10 * BAGS, SECONDS), "one long": (1, 10 * BAGS * SECONDS)}
COMMANDS = {
    "convert": f"convert bags --robot {SOURCE} --out dataset",
    "inspect bags": f"inspect bags --robot {SOURCE}",
    "inspect dataset": "inspect dataset --masks --sheet out/sheet.png",
    **{
        f"export {form}": f"export dataset --format {form} --target {TARGET} --size 240x240 --out out/export"
        for form in ("zarr", "robomimic", "lerobot")
    },
    "import": f"import demos.hdf5 --robot {SOURCE} --extrinsics pose.yaml --intrinsics lens.yaml --out out/imported",
    "edit": f"edit dataset --virtual {TARGET} --out out/video",
    "check": f"check dataset --target {TARGET} --out out/check.png",
    "train": f"train dataset --target {TARGET} --steps 3 --out out/policy",
}


def run(seed: int) -> list[dict[str, Any]]:
    found = {name: measure(*shape, seed) for name, shape in INPUTS.items()}
    return [
        {"case": f"{command}, {name}", **found[name][command], "baseline": "N"}
        | {f"baseline_{key}": figure for key, figure in found["N"][command].items()}
        for command in COMMANDS
        for name in list(INPUTS)[1:]
    ]


def measure(bags: int, seconds: int, seed: int) -> dict[str, dict[str, float]]:
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "shadow").mkdir()  # a cache with the meshes, but no frames that an earlier run edited
        (folder / "shadow/meshes").symlink_to(cache_dir("meshes"))
        write_swings(folder / "bags", load_robot(SOURCE), bags, seconds, seed, size=SIZE, joint_rate=250, jpeg=True)
        for name, command in COMMANDS.items():
            if name == "import":
                _write_robomimic(Dataset(folder / "dataset"), folder)
            found[name] = _watch(command.split(), folder)
            print(f"{bags} x {seconds} s, {name}: {found[name]}")
            shutil.rmtree(folder / "out", ignore_errors=True)
    return found


def _watch(arguments: list[str], folder: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "shadow_bringup", *arguments]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    peak, start, before = np.zeros(2), time.perf_counter(), os.times()
    with (folder / "log").open("w") as log:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = [each.memory_info() for each in (process, *process.children(recursive=True))]
                peak = np.maximum(peak, np.sum([(each.rss - each.shared, each.shared) for each in tree], axis=0))
            time.sleep(0.03)
    assert process.returncode == 0, (folder / "log").read_text()
    anonymous, mapped = (peak / 1e6).round().tolist()
    ms, cpu_ms = (time.perf_counter() - start) * 1000, (sum(os.times()[2:4]) - sum(before[2:4])) * 1000
    return {"ms": round(ms), "cpu_ms": round(cpu_ms), "anonymous_mb": anonymous, "mapped_mb": mapped}


def _write_robomimic(dataset: Dataset, folder: Path) -> None:
    camera = dataset.episodes[0].cameras["camera"]
    camera.extrinsics.save(folder / "pose.yaml")
    lens = {"image_width": SIZE[0], "image_height": SIZE[1], "distortion_model": "plumb_bob"}
    matrices = {"camera_matrix": camera.intrinsics.matrix.ravel().tolist(), "distortion_coefficients": [0] * 5}
    (folder / "lens.yaml").write_text(json.dumps(lens | {name: {"data": data} for name, data in matrices.items()}))
    with h5py.File(folder / "demos.hdf5", "w") as file:
        for number, episode in enumerate(dataset.episodes):
            demo, steps = file.create_group(f"data/demo_{number}"), range(episode.start, episode.stop)
            demo["actions"], demo["obs/robot0_joint_pos"] = -np.ones((len(steps), 7)), dataset.joints[steps]
            demo["obs/robot0_gripper_qpos"] = np.outer(dataset.width[steps], (0.5, -0.5))
            images = demo.create_dataset("obs/camera_image", (len(steps), *SIZE[::-1], 3), np.uint8)
            for row, step in enumerate(steps):
                images[row] = dataset.frame(step, "camera")
