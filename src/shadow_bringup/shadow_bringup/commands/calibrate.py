from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shadow_bringup import bag_flags as flags
from shadow_core.errors import ConfigError


def apply(
    path: Annotated[Path, Argument(metavar="DATASET")],
    episodes: Annotated[list[str] | None, Argument(help="Names, or patterns such as 'day2_*'. By default all.")] = None,
    extrinsics: Annotated[list[str] | None, Option(metavar="[CAMERA=]FILE", help="The camera's pose.")] = None,
    intrinsics: Annotated[list[str] | None, Option(metavar="[CAMERA=]FILE", help="A camera_info.yaml.")] = None,
    undo: Annotated[bool, Option("--undo", help="Take back the last correction, or these episodes' last.")] = False,
) -> None:
    """Correct a dataset's calibration, without converting again. The old one is kept."""
    from shadow_data.recalibrate import recalibrate, restore
    from shadow_data.tables import counted

    if undo and (extrinsics or intrinsics):
        raise ConfigError("--undo brings back the earlier calibration. Leave out --extrinsics and --intrinsics.")
    if undo:
        typer.echo(f"Restored the earlier calibration of {counted(len(restore(path, episodes or ())), 'episode')}.")
    elif names := recalibrate(path, episodes=episodes or (), **flags.read_calibrations(extrinsics, intrinsics)):
        typer.echo(
            f"Corrected {counted(len(names), 'episode')}. Check with `shadow inspect {path} --sheet FILE.png`;"
            " --undo takes it back."
        )
    else:
        typer.echo("The episodes already have that calibration.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(rich_markup_mode=None)
    group.command()(apply)
    app.add_typer(group, name="calibrate")
