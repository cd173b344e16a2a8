from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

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


def register(app: typer.Typer) -> None:
    app.command()(exclude)
