from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from shadow_bringup.bag_flags import read_options, with_bag_flags


@with_bag_flags
def inspect(
    path: Annotated[Path, Argument(help="A bag, a folder of bags, a dataset, a checkpoint or a training folder.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, and nothing else on stdout.")] = False,
    sheet: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw frames with the robot's outline, to check the calibration.")
    ] = None,
    episode: Annotated[list[str] | None, Option(help="A dataset's episode to draw. By default a few.")] = None,
    masks: Annotated[
        bool, Option("--masks", help="Score how well the mask sits in each of a dataset's episodes.")
    ] = False,
    dataset: Annotated[Path | None, Option(help="For a trial's bag: what its policy was trained on.")] = None,
    checkpoint: Annotated[Path | None, Option(help="For a trial's bag: the checkpoint that ran.")] = None,
    page: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="For a trial's bag. [default: the bag's name, beside results.json]"),
    ] = None,
    **flags: Any,
) -> None:
    """Describe a bag, a dataset or a checkpoint. For a bag, it shows what `shadow convert` would make of it.

    For a trial's bag, it writes a page with the policy's inputs, and predicted, commanded and measured poses.
    """
    from shadow_bringup import inspection, trial_view

    if page or dataset or checkpoint or (trial_view.find_trial(path) and not (as_json or sheet)):
        typer.echo(trial_view.show_trial(path, page, dataset, checkpoint))
        return
    options = read_options(**flags)
    inspection.inspect(path, options, as_json=as_json, sheet=sheet, episodes=episode or (), masks=masks)


def register(app: typer.Typer) -> None:
    app.command()(inspect)
