from pathlib import Path
from typing import Annotated

import typer


def evaluate(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint, or a training folder for its latest")],
    out: Annotated[Path, typer.Option(help="Folder for results.json, which gains a row, videos and report.html")],
    robot: Annotated[str, typer.Option(help="ARM+GRIPPER; by default the checkpoint's first target")] = "",
    episodes: Annotated[int, typer.Option(min=1)] = 50,
    task: Annotated[str, typer.Option(help="stack or stack_turned")] = "stack",
    placement: Annotated[str, typer.Option(help="The base's X,Y,Z,YAW (metres, degrees); by default as trained")] = "",
    seed: Annotated[int | None, typer.Option(min=0, help="Of the first scene; by default one never recorded")] = None,
    renderer: Annotated[str, typer.Option(help="numba or pybullet")] = "numba",
    variant: Annotated[str, typer.Option(help="A label for the row")] = "",
    motion: Annotated[str, typer.Option(help="blocking or streaming")] = "blocking",
) -> None:
    """Run a checkpoint in closed loop in simulation."""
    from shadow_bringup.tables import print_results
    from shadow_core.placement import parse_placement
    from shadow_core.progress import progress_bars
    from shadow_core.specs import RobotSpec
    from shadow_data.results import read_results
    from shadow_policy.checkpoint import read_info
    from shadow_sim.rigs import rig_for_checkpoint
    from shadow_sim.tasks import EVAL_SEED

    spec, pose = RobotSpec.named(robot) if robot else None, parse_placement(placement) if placement else None
    # Before torch loads and before any episode runs, so that a mistake is answered at once.
    rig_for_checkpoint(read_info(checkpoint).edit, spec, pose)
    read_results(out / "results.json")

    from shadow_training.evaluate import Evaluation, evaluate
    from shadow_training.report import write_report

    first = EVAL_SEED if seed is None else seed
    evaluation = Evaluation(
        checkpoint, spec, pose, task, episodes, first, renderer=renderer, motion=motion, variant=variant
    )
    with progress_bars() as bars:
        bar = bars.add_task("Evaluating", total=episodes)
        row = evaluate(evaluation, out, lambda done, _: bars.update(bar, completed=done))
    print_results([row], write_report(out))


def report(folder: Annotated[Path, typer.Argument(help="A folder with results.json")]) -> None:
    """Write a folder's results as one HTML page."""
    from shadow_bringup.tables import print_results
    from shadow_data.results import read_results
    from shadow_training.report import write_report

    folder = folder.parent if folder.is_file() else folder
    print_results(read_results(folder / "results.json"), write_report(folder))


def register(app: typer.Typer) -> None:
    app.command("eval")(evaluate)
    app.command()(report)
