"""`shadow experiment`"""

import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def experiment(
    grids: Annotated[list[str], Argument(help="YAML files, or names of shipped grids such as table1_cpu.")],
    out: Annotated[Path, Option(help="Keeps all work. The same command goes on; other grids reuse it.")] = Path(
        "experiments"
    ),
    workers: Annotated[int | None, Option(min=1, max=256, help="Processes. By default one a core.")] = None,
    batch: Annotated[int, Option(min=1, max=256, help="Scenes that a process runs side by side.")] = 1,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the grids, and list their jobs.")] = False,
) -> None:
    """Record, train and evaluate every combination of a grid's tasks, methods, robots and seeds, in simulation."""
    from shadow_bringup.tables import print_results
    from shadow_core.errors import ShadowError
    from shadow_core.files import require_writable
    from shadow_data.results import read_results
    from shadow_sim.simulators import find_simulator
    from shadow_training.experiment import plan, run_jobs
    from shadow_training.grid import Grid

    jobs = plan(found := [Grid.find(name) for name in grids])
    if dry_run:
        typer.echo("\n".join(map(str, jobs.values())))
        return
    for grid in found:
        find_simulator(grid.simulator).require_installed()
    require_writable(out)
    read_results(out / "results.json")

    import torch

    from shadow_training.report import write_report

    failures = run_jobs(jobs, out.resolve(), workers or len(os.sched_getaffinity(0)), batch, torch.cuda.device_count())
    if rows := read_results(out / "results.json"):
        print_results(rows, write_report(out))
    if failures:
        raise ShadowError(f"{len(failures)} of the jobs failed, and those that need them did not run. {failures[0]}")


def register(app: typer.Typer) -> None:
    app.command()(experiment)
