from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shadow_bringup import bag_flags as flags

DatasetPath = Annotated[Path, Argument(metavar="DATASET")]
_NAMES = "Names, or patterns such as 'day2_*'."


def exclude(
    path: DatasetPath,
    episodes: Annotated[list[str], Argument(help=_NAMES)],
    undo: Annotated[bool, Option("--undo", help="Take them back.")] = False,
) -> None:
    """Leave episodes out of training and export. Nothing is deleted."""
    from shadow_data.dataset import Dataset
    from shadow_data.dataset_writer import DatasetWriter

    names = [episode.name for episode in Dataset(path).named(episodes)]
    with DatasetWriter(path) as writer:
        writer.set_excluded(names, not undo)
        used = sum(not entry.excluded for entry in writer.entries)
        typer.echo(
            f"{'Took back' if undo else 'Excluded'} {', '.join(names)}. In use: {used} of {len(writer.entries)}."
        )


def recalibrate(
    path: DatasetPath,
    episodes: Annotated[list[str] | None, Argument(help=f"{_NAMES} By default all.")] = None,
    extrinsics: Annotated[list[str] | None, Option(metavar="[CAMERA=]FILE", help="The camera's pose.")] = None,
    intrinsics: Annotated[list[str] | None, Option(metavar="[CAMERA=]FILE", help="A camera_info.yaml.")] = None,
) -> None:
    """Replace a dataset's calibration, without converting again."""
    from shadow_data import recalibrate as recalibration
    from shadow_data.tables import counted

    names = recalibration.recalibrate(path, episodes=episodes or (), **flags.read_calibrations(extrinsics, intrinsics))
    typer.echo(f"Recalibrated {counted(len(names), 'episode')}. Check with `shadow inspect {path} --sheet FILE.png`.")


def register(app: typer.Typer) -> None:
    app.command()(exclude)
    app.command()(recalibrate)
