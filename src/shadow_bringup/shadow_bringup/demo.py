"""The whole loop in simulation, on two cores: record, convert, train, deploy."""

import multiprocessing
import os
import signal
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shadow_core.edit_settings import Method, PlacedRobot
from shadow_core.progress import progress_bars
from shadow_core.specs import RobotSpec
from shadow_data.convert import convert
from shadow_data.results import read_results
from shadow_sim.tasks import EVAL_SEED

WORKERS = 2
METHODS: tuple[Method, ...] = ("shadow", "naive")
_progress: Any = None  # a worker's queue of (bar, done, total)


@dataclass(frozen=True)
class Demo:
    out: Path
    source: str  # as the user gave it: a name, or a path
    target: PlacedRobot
    task: str
    demonstrations: int
    steps: int | None
    episodes: int
    seed: int

    def checkpoint(self, method: str) -> Path:
        return self.out / "checkpoints" / method


def run_demo(demo: Demo) -> None:
    context = multiprocessing.get_context("spawn")
    queue = context.SimpleQueue()
    os.environ.update(
        OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
    )  # two processes use two cores better than two threads
    with ProcessPoolExecutor(WORKERS, context, _start_worker, (queue,)) as pool, progress_bars() as bars:
        named: dict[str, Any] = {}

        def show(bar: str, done: int, total: int) -> None:
            named[bar] = named[bar] if bar in named else bars.add_task(bar)
            bars.update(named[bar], completed=done, total=total)

        def finish(jobs: Sequence[Future[None]], poll: Callable[[], None] = lambda: None) -> None:
            while True:
                done, running = wait(jobs, 0.25)
                poll()
                while not queue.empty():
                    show(*queue.get())
                for job in done:
                    job.result()
                if not running:
                    return

        folders = [demo.out / "demos" / f"part_{i}" for i in range(min(WORKERS, demo.demonstrations))]

        def bags() -> list[Path]:
            return sorted(bag.parent for folder in folders for bag in folder.glob("bags/*/metadata.yaml"))

        try:
            recordings = [pool.submit(_record, demo, i, len(folders), folder) for i, folder in enumerate(folders)]
            finish(
                recordings, lambda: show(f"Recording on {demo.source}, over ROS 2", len(bags()), demo.demonstrations)
            )
            finish([pool.submit(_convert, demo, bags())])
            finish([pool.submit(_train, demo, method) for method in METHODS])
            source, target = RobotSpec.named(demo.source), demo.target.robot
            offline = [("naive", target), ("shadow", source), ("naive", source)]
            jobs = [pool.submit(_deploy, demo), *(pool.submit(_evaluate, demo, *pair) for pair in offline)]
            finish(jobs, lambda: show(f"shadow on {target.name}, over ROS 2", _deployed(demo), demo.episodes))
        except BaseException:
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise


def _start_worker(queue: Any) -> None:
    global _progress
    _progress = queue
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is for the parent to report
    threading.Thread(target=_end_with, args=(multiprocessing.parent_process(),), daemon=True).start()


def _end_with(parent: Any) -> None:
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _reporter(bar: str) -> Callable[[int, int], None]:
    return lambda done, total: (
        _progress.put((bar, done, total)) if done == total or done % -(-total // 100) == 0 else None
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
    from shadow_training.train import train

    dataset, out, report = demo.out / "dataset.zarr", demo.checkpoint(method), _reporter(f"Training {method}")
    train(dataset, [demo.target], out, method=method, steps=demo.steps, seed=demo.seed, on_progress=report)


def _deploy(demo: Demo) -> None:
    trials = {"task": demo.task, "episodes": demo.episodes, "seed": EVAL_SEED, "record_trials": 2}
    _run_graph("sim_eval", checkpoint=demo.checkpoint("shadow"), out=demo.out, **trials)


def _deployed(demo: Demo) -> int:
    rows = read_results(demo.out / "results.json")
    return sum(row.episodes for row in rows if row.method == "shadow" and row.robot == demo.target.robot.name)


def _evaluate(demo: Demo, method: str, robot: RobotSpec) -> None:
    from shadow_training.evaluate import Evaluation, evaluate

    evaluation = Evaluation(demo.checkpoint(method), robot, task=demo.task, episodes=demo.episodes)
    evaluate(evaluation, demo.out, _reporter(f"{method} on {robot.name}"))
