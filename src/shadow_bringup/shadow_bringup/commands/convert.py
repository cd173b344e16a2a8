import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shadow_bringup import bag_flags as flags


def convert(
    bags: Annotated[list[Path], Argument(help="Bag folders, .mcap, .db3 or .bag files, or folders of bags.")],
    out: Annotated[Path, Option(help="The dataset: a new one, or one to add to.")],
    rig: flags.Rig = None,
    robot: flags.Robot = None,
    extrinsics: flags.Extrinsics = None,
    intrinsics: flags.Intrinsics = None,
    rate: Annotated[float | None, Option(help="Steps a second. By default the dataset's, or 10.")] = None,
    image_topic: flags.ImageTopic = None,
    depth_topic: Annotated[
        list[str] | None,
        Option(metavar="[CAMERA=]TOPIC", help="By default depth in the colour image's frame and size."),
    ] = None,
    depth: Annotated[bool, Option(help="Keep depth.")] = True,
    joint_topic: flags.JointTopic = None,
    joint_prefix: flags.JointPrefix = None,
    command_topic: flags.CommandTopic = None,
    gripper: flags.Gripper = None,
    clock: flags.Clock = None,
    delay: Annotated[
        list[str] | None, Option(metavar="[CAMERA=]SECONDS", help="By which frames are stamped late, if not the rig's.")
    ] = None,
    keep_idle: Annotated[bool, Option("--keep-idle", help="Trim nothing.")] = False,
    max_pause: Annotated[float | None, Option(metavar="SECONDS", help="Trim longer pauses. By default 0.3.")] = None,
    split_pause: Annotated[float | None, Option(metavar="SECONDS", help="A longer pause ends an episode.")] = None,
    split_topic: Annotated[
        str | None, Option(metavar="TOPIC", help="A Bool that is true during episodes, or a message between each two.")
    ] = None,
    span: Annotated[
        list[str] | None, Option(metavar="START:END", help="Once for each episode: seconds from the first frame.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="By default one a core, up to 8.")] = None,
) -> None:
    """Turn bags into a dataset, or add new ones to it.

    A bag that cannot be converted is named and left out, and the exit status is then 1.
    """
    given = {name: value for name, value in locals().items() if name not in ("bags", "out", "workers")}
    from shadow_core.progress import progress_bars
    from shadow_data import convert as conversion
    from shadow_data.tables import print_outcomes

    options, outcomes = flags.read_options(**given), []
    try:
        with progress_bars() as bars:
            bar = bars.add_task("Converting bags", total=None)

            def note(outcome: conversion.Outcome, total: int) -> None:
                outcomes.append(outcome)
                bars.update(bar, total=total, advance=1)

            conversion.convert(bags, out, options, workers=workers, on_outcome=note)
    finally:
        print_outcomes(outcomes, out, masks=not isinstance(sys.exception(), KeyboardInterrupt))


def register(app: typer.Typer) -> None:
    app.command()(convert)
