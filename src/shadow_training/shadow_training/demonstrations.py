"""A scripted expert's demonstrations, from any simulator straight into a dataset. Every goal passes the guard."""

from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path

import numpy as np

from shadow_bridge.controller import Controller
from shadow_core.errors import ShadowError
from shadow_core.poses import ToolTarget
from shadow_core.rig import Rig
from shadow_data.dataset_writer import DatasetWriter, NewEpisode
from shadow_sim.simulators import Scene, Sight, find_simulator

RATE = 10.0
MOST_MISSES = 10  # in a row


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
        scene, misses = find_simulator(simulator).open(rig, task), 0
        controller = Controller(rig, scene.devices)
        for number in count(int(writer.entries[-1].source) + 1 if writer.entries else seed):
            scene.reset(number)
            try:
                steps, fault = perform(scene, controller, scene.demonstrate()), ""
            except ShadowError as error:
                steps, fault = [], f" {error}"
            misses = 0 if steps and scene.solved else misses + 1
            if misses == MOST_MISSES:
                raise ShadowError(f"The expert failed {task} {misses} times in a row on {rig.robot.name}.{fault}")
            if not misses:
                writer.add(rig.robot, RATE, [as_episode(f"episode_{number}", steps, rig, writer)], source=str(number))
            if on_progress:
                on_progress(len(writer.entries), episodes)
            if len(writer.entries) == episodes:
                break
    return path


def perform(scene: Scene, controller: Controller, goals: Iterable[ToolTarget]) -> list[tuple[Sight, ToolTarget]]:
    """Each goal, with what was seen before it."""
    controller.reset()
    controller.start()
    steps = []
    for goal in goals:
        steps.append((scene.look(), goal))
        controller.move(goal)
    return steps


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
