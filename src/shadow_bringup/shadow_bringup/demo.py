"""The whole loop in simulation, on two cores: record, convert, train, deploy."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shadow_core.edit_settings import Method, PlacedRobot
from shadow_core.specs import RobotSpec
from shadow_data.convert import convert
from shadow_data.results import read_results
from shadow_sim.tasks import EVAL_SEED
from shadow_training.evaluation import Evaluation
from shadow_training.workers import Workers, reporter

WORKERS = 2
METHODS: tuple[Method, ...] = ("shadow", "naive")


@dataclass(frozen=True)
class Demo:
    out: Path
    source: str  # as the user gave it: a name, or a path
    target: PlacedRobot
    task: str
    demonstrations: int
    steps: int
    episodes: int
    seed: int

    def checkpoint(self, method: str) -> Path:
        return self.out / "checkpoints" / method


def run_demo(demo: Demo) -> None:
    folders = [demo.out / "demos" / f"part_{i}" for i in range(min(WORKERS, demo.demonstrations))]

    def bags() -> list[Path]:
        return sorted(bag.parent for folder in folders for bag in folder.glob("bags/*/metadata.yaml"))

    with Workers(WORKERS) as pool:
        pool.finish(
            [pool.submit(_record, demo, i, len(folders), folder) for i, folder in enumerate(folders)],
            lambda: pool.show(f"Recording on {demo.source}, over ROS 2", len(bags()), demo.demonstrations),
        )
        pool.finish([pool.submit(_convert, demo, bags())])
        pool.finish([pool.submit(_train, demo, method) for method in METHODS])
        source, target = RobotSpec.named(demo.source), demo.target.robot
        offline = [("naive", target), ("shadow", source), ("naive", source)]
        pool.finish(
            [pool.submit(_deploy, demo), *(pool.submit(_evaluate, demo, *pair) for pair in offline)],
            lambda: pool.show(f"shadow on {target.name}, over ROS 2", _deployed(demo), demo.episodes),
        )


def _run_graph(graph: str, **arguments: object) -> None:
    from shadow_bringup import graphs, supervisor

    arguments |= {"namespace": f"demo_{uuid.uuid4().hex[:8]}", "log_level": "warn"}
    if supervisor.run(graphs.plan(graph, {name: str(value) for name, value in arguments.items()})):
        os._exit(130)  # the graph took the signal that was meant to end this worker, and has closed its files


def _record(demo: Demo, part: int, parts: int, folder: Path) -> None:
    count = len(range(part, demo.demonstrations, parts))
    seed = part * 10 * demo.demonstrations  # far enough apart for the demonstrations that are discarded
    _run_graph("sim_record", robot=demo.source, task=demo.task, episodes=count, seed=seed, out=folder)


def _convert(demo: Demo, bags: Sequence[Path]) -> None:
    convert(bags, demo.out / "dataset.zarr")


def _train(demo: Demo, method: Method) -> None:
    from shadow_training.noise import NO_NOISE
    from shadow_training.presets import SMALL
    from shadow_training.train import train

    dataset, out, report = demo.out / "dataset.zarr", demo.checkpoint(method), reporter(f"Training {method}")
    # The simulator's calibration is exact, and without noise fewer steps will do.
    recipe = SMALL.replace(noise=NO_NOISE, steps=demo.steps)
    train(dataset, [demo.target], out, method=method, preset=recipe, seed=demo.seed, on_progress=report)


def _deploy(demo: Demo) -> None:
    trials = {"task": demo.task, "episodes": demo.episodes, "seed": EVAL_SEED, "record_trials": 2}
    _run_graph("sim_eval", checkpoint=demo.checkpoint("shadow"), out=demo.out, **trials)


def _deployed(demo: Demo) -> int:
    rows = read_results(demo.out / "results.json")
    return sum(row.episodes for row in rows if row.method == "shadow" and row.robot == demo.target.robot.name)


def _evaluate(demo: Demo, method: str, robot: RobotSpec) -> None:
    from shadow_training.evaluate import evaluate

    evaluation = Evaluation(demo.checkpoint(method), robot, task=demo.task, episodes=demo.episodes)
    evaluate(evaluation, demo.out, reporter(f"{method} on {robot.name}"))
