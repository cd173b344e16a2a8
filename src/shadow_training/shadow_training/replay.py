"""Rolls recorded robosuite demonstrations out on another robot, and keeps those that succeed (the paper's A.5)."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shadow_core.errors import ConfigError, ShadowError
from shadow_core.rig import Rig
from shadow_data.dataset_writer import DatasetWriter
from shadow_data.robomimic_states import StatesFile
from shadow_sim.guarded import GuardedScene
from shadow_sim.robosuite.simulator import Robosuite
from shadow_sim.robosuite.tasks import task_of
from shadow_training.demonstrations import RATE, as_episode

SETTLE_SECONDS = 0.5  # for what was dropped at the last moment


@dataclass(frozen=True)
class Replayed:
    kept: int
    tried: int
    refused: tuple[str, ...]  # the guard's words, for those that it stopped in this run

    def __str__(self) -> str:
        refusals = f" The guard stopped {len(self.refused)}, such as {self.refused[0]}" if self.refused else ""
        return f"{self.kept} of {self.tried} demonstrations succeeded.{refusals}"


def task_in(file: Path) -> str:
    with StatesFile(file) as states:
        return task_of(states.environment)


def replay(
    file: Path,
    out: Path,
    rig: Rig,
    task: str,
    most: int | None = None,
    filter_key: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Replayed:
    """Adds to the dataset `out` until `most` have succeeded. An interrupted replay goes on after its last success."""
    with StatesFile(file, filter_key) as states, DatasetWriter(out) as writer:
        if task_of(states.environment) != task:
            raise ConfigError(f"{file} shows {states.environment}, which is not the task {task}.")
        known, scene = {entry.source for entry in writer.entries}, Robosuite().open(rig, task)
        refused: list[str] = []
        guarded, base_from_world = GuardedScene(scene, rig), scene.world_from_base.inverse()
        try:
            stored = [number for number, name in enumerate(states.names, 1) if states.source(name) in known]
            kept, tried = len(stored), max(stored, default=0)
            for name in states.names[tried:]:
                if most and kept >= most:
                    break
                run, tried = states.run(name), tried + 1
                try:
                    scene.restore(run.joints, run.fixtures, run.boxes, base_from_world @ run.start)
                    guarded.begin()
                    steps = guarded.perform(goal.seen_from(base_from_world) for goal in run.goals)
                    guarded.controller.wait(SETTLE_SECONDS)
                except ConfigError:
                    raise
                except ShadowError as error:
                    steps, refused = [], [*refused, f"{name}: {error}"]
                if steps and scene.solved:
                    kept += len(
                        writer.add(rig.robot, RATE, [as_episode(name, steps, rig, writer)], states.source(name))
                    )
                if on_progress:
                    on_progress(tried, len(states.names))
        except ConfigError as error:
            raise ConfigError(f"{file}: {error}") from None
    if not kept:
        raise ShadowError(f"On {rig.robot.name}, {Replayed(kept, tried, tuple(refused))}")
    return Replayed(kept, tried, tuple(refused))
