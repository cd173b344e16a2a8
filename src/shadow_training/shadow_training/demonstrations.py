"""A scripted expert's demonstrations, from any simulator straight into a dataset. Every goal passes the guard."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np

from shadow_core.errors import ShadowError
from shadow_core.poses import ToolTarget
from shadow_core.rig import Rig
from shadow_data.dataset_writer import DatasetWriter, NewEpisode
from shadow_sim.guarded import GuardedScene
from shadow_sim.simulators import Sight, find_simulator
from shadow_sim.tasks import Misses

RATE = 10.0


def record(
    path: Path,
    episodes: int,
    rig: Rig,
    task: str = "stack",
    seed: int = 0,
    simulator: str = "pybullet",
    on_progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Adds successful demonstrations until the dataset has `episodes`. An interrupted recording goes on."""
    with DatasetWriter(path) as writer:
        if len(writer.entries) >= episodes:
            return path
        guarded, misses = GuardedScene(find_simulator(simulator).open(rig, task), rig), Misses(task, rig.robot.name)
        for number in count(int(writer.entries[-1].source) + 1 if writer.entries else seed):
            try:
                guarded.begin(number)
                steps, fault = guarded.perform(guarded.scene.demonstrate()), ""
            except ShadowError as error:
                steps, fault = [], str(error)
            misses.count(bool(steps) and guarded.scene.solved, fault)
            if not misses.in_a_row:
                writer.add(rig.robot, RATE, [as_episode(f"episode_{number}", steps, rig, writer)], source=str(number))
            if on_progress:
                on_progress(len(writer.entries), episodes)
            if len(writer.entries) == episodes:
                break
    return path


def as_episode(name: str, steps: list[tuple[Sight, ToolTarget]], rig: Rig, writer: DatasetWriter) -> NewEpisode:
    frames = writer.stage()
    for step, (sight, _) in enumerate(steps):
        for camera, rgb in sight.frames.items():
            frames.write(camera, step, rgb)
        for camera, depth_mm in sight.depths.items():
            frames.write(camera, step, depth_mm)
    rows = [(sight.robot.joints, sight.robot.width, sight.stamp / 1e9, goal.to_action()) for sight, goal in steps]
    joints, width, stamp, action = map(np.array, zip(*rows, strict=True))
    return NewEpisode(name, rig.calibration(), joints, width, stamp, action, frames)
