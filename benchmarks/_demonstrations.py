"""A dataset of the scripted expert, straight from the simulator, for the training benchmarks and tests."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from shadow_core.poses import ToolTarget
from shadow_core.rig import Rig
from shadow_core.specs import RobotSpec
from shadow_data.dataset_writer import DatasetWriter, NewEpisode
from shadow_sim.devices import devices_of
from shadow_sim.rigs import sim_intrinsics, sim_rig
from shadow_sim.tasks import find_task
from shadow_sim.view import View
from shadow_sim.world import Snapshot, World

SOURCE, TARGET = "panda+robotiq_2f85", "ur5e+robotiq_2f85"


def source_rig(side: int = 84) -> Rig:
    return sim_rig(RobotSpec.named(SOURCE), intrinsics=sim_intrinsics(side, side))


def record(path: Path, episodes: int, rig: Rig, task: str = "stack", seed: int = 0) -> Path:
    world = World(rig, find_task(task))
    view, cameras = View(world), rig.calibration()
    with DatasetWriter(path) as writer:
        for episode in range(episodes):
            world.reset(seed + episode)
            goals, frames = world.task.demonstrate(world.snapshot.blocks), writer.stage()
            seen = list(_before_each(world, goals))
            for step, snapshot in enumerate(seen):
                for name, camera in cameras.items():
                    frames.write(name, step, view.render(snapshot, camera))
            columns = [
                (s.robot.joints, s.robot.width, s.stamp / 1e9, g.to_action()) for s, g in zip(seen, goals, strict=True)
            ]
            joints, width, stamp, action = map(np.array, zip(*columns, strict=True))
            writer.add(
                rig.robot, 10.0, [NewEpisode(f"episode_{episode}", cameras, joints, width, stamp, action, frames)]
            )
    return path


def move(world: World, goal: ToolTarget) -> None:
    devices, limits = devices_of(world), world.rig.limits
    devices.arm.move_tool(goal.base_from_tool, limits.speed, limits.turn_speed)
    devices.gripper.move(goal.width, 20.0)
    while world.moving("arm") or world.moving("gripper"):
        world.sleep(0.02)


def _before_each(world: World, goals: list[ToolTarget]) -> Iterator[Snapshot]:
    for goal in goals:
        yield world.snapshot
        move(world, goal)
