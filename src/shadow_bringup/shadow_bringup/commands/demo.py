from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[Path, typer.Option(help="A new folder for the bags, dataset, checkpoints, results and report")],
    source: Annotated[str, typer.Option(help="The robot that gives the demonstrations")] = "panda+robotiq_2f85",
    target: Annotated[str, typer.Option(help="The robot that gives none")] = "ur5e+robotiq_2f85",
    task: Annotated[str, typer.Option(help="lift, stack, stack_turned, can or stack_three")] = "stack",
    placement: Annotated[str, typer.Option(help="The target's base as X,Y,Z,YAW, in metres and degrees")] = "0,0,0,0",
    demonstrations: Annotated[int, typer.Option(min=1, max=10_000)] = 200,
    steps: Annotated[int, typer.Option(min=1, help="Of training, with the small preset and no noise")] = 2000,
    episodes: Annotated[int, typer.Option(min=1, help="Rollouts of each policy on each robot")] = 50,
    seed: Annotated[int, typer.Option(min=0, help="Of the training")] = 0,
) -> None:
    """Record, convert, train and deploy, all in simulation."""
    from shadow_bringup.demo import Demo, run_demo
    from shadow_bringup.tables import print_results
    from shadow_core.edit_settings import PlacedRobot
    from shadow_core.files import require_empty
    from shadow_core.placement import parse_placement
    from shadow_core.robot import load_robot
    from shadow_core.specs import RobotSpec
    from shadow_data.results import read_results
    from shadow_sim.tasks import START, find_task
    from shadow_training.report import write_report

    require_empty(out)
    find_task(task)
    RobotSpec.named(source)
    placed = PlacedRobot(robot=RobotSpec.named(target), source_from_base=parse_placement(placement))
    load_robot(placed.robot).reach(placed.source_from_base.inverse() @ START.base_from_tool)
    run_demo(Demo(out.resolve(), source, placed, task, demonstrations, steps, episodes, seed))
    print_results(read_results(out / "results.json"), write_report(out))


def register(app: typer.Typer) -> None:
    app.command()(demo)
