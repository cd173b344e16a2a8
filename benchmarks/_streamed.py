"""`python -m benchmarks._streamed OUT EPISODES`: bags of Stack as a person would demonstrate it, from a model of one.

The hand streams at 30 Hz at its own pace, wobbles, cuts corners, hesitates, and idles at both ends. The camera's stamps
jitter and it drops frames. No command is recorded. An attempt that fails, or that the guard's floor would have ended,
is discarded.
"""

import shutil
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks._bags import ForeignBag
from benchmarks._demonstrations import source_rig
from shadow_core.poses import Floats, Pose, ToolTarget
from shadow_core.progress import track
from shadow_sim.devices import devices_of
from shadow_sim.tasks import CLOSED, OPEN, START, find_task
from shadow_sim.view import View
from shadow_sim.world import World

TICK = 1 / 30
WOBBLE = (0.0015, 0.01)  # metres and radians, one standard deviation
HESITATIONS_PER_SECOND = 0.3


def waypoints(world: World, rng: np.random.Generator) -> list[tuple[Floats, float]]:
    """Rough in free space, and careful at the cubes."""
    top, base = (block.world_from_block.translation[:2] for block in world.snapshot.blocks)
    grasp, release = np.append(top, 0.022), np.append(base, 0.077)

    def above(place: Floats, height: float) -> Floats:
        return np.append(place, height) + rng.normal(0, 0.004, 3)

    return [
        (above(top, 0.09), OPEN), (grasp, OPEN), (grasp, CLOSED), (above(top, 0.10), CLOSED),
        (above(base, 0.11), CLOSED), (release, CLOSED), (release, OPEN), (above(base, 0.13), OPEN),
    ]  # fmt: skip


def intended(world: World, rng: np.random.Generator) -> Iterator[tuple[Floats, float]]:
    """A position and a width for each tick."""
    here, width, pace = START.base_from_tool.translation, OPEN, rng.uniform(0.10, 0.18)

    def wait(least: float, most: float, at: Floats) -> list[tuple[Floats, float]]:
        return [(at, width)] * round(rng.uniform(least, most) / TICK)

    yield from wait(0.5, 1.5, here)
    for goal, next_width in waypoints(world, rng):
        if next_width != width:
            yield from wait(0.1, 0.5, here)
            width = next_width
            yield from wait(0.6, 1.0, here)
            continue
        ticks = round((0.15 + np.linalg.norm(goal - here) / (pace * rng.uniform(0.8, 1.2))) / TICK)
        for share in np.arange(1, ticks + 1) / ticks:
            position = here + (goal - here) * share**2 * (3 - 2 * share)
            yield position, width
            if rng.random() < HESITATIONS_PER_SECOND * TICK:
                yield from wait(0.3, 1.5, position)
        here = goal
    yield from wait(0.5, 1.5, here)


def hand(world: World, rng: np.random.Generator) -> Iterator[ToolTarget]:
    wobble, memory = np.zeros((2, 3)), 0.93
    for position, width in intended(world, rng):
        wobble = memory * wobble + np.sqrt(1 - memory**2) * rng.normal(0, np.reshape(WOBBLE, (2, 1)), (2, 3))
        turned = Pose.from_rotvec((0, 0, 0), wobble[1]).rotation @ START.base_from_tool.rotation
        yield ToolTarget(Pose.from_rotation(position + wobble[0], turned), width)


def demonstrate(path: Path, world: World, view: View, seed: int) -> bool:
    world.reset(seed)
    rng, devices, limits = np.random.default_rng([seed, 1]), devices_of(world), world.rig.limits
    (camera,), width, lowest = world.rig.calibration().values(), OPEN, np.inf
    with ForeignBag(path, world.robot, camera, zstd=True) as bag:
        for target in hand(world, rng):
            devices.arm.servo(target.base_from_tool, limits.speed, limits.turn_speed)
            if target.width != width:
                devices.gripper.move(width := target.width, world.rig.gripper.force)
            for _ in range(2):
                world.sleep(TICK / 2)
                bag.joints(world.now() / 1e9, world.state)
                lowest = min(lowest, world.robot.tool_pose(world.state.joints).translation[2])
            if rng.random() > 0.02:
                bag.frame(world.now() / 1e9, view.render(world.snapshot, camera), stamp_error=rng.normal(0, 0.003))
    if not (kept := bool(world.solved and lowest >= limits.workspace.lower[2])):
        shutil.rmtree(path)
    return kept


def main() -> None:
    out, episodes = Path(sys.argv[1]), int(sys.argv[2])
    world, seeds = World(source_rig(), find_task("stack")), count()
    view = View(world)
    for number in track(range(episodes), "Demonstrating"):
        while not demonstrate(out / f"demo_{number:03d}", world, view, next(seeds)):
            pass


if __name__ == "__main__":
    main()
