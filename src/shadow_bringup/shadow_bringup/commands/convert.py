from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from shadow_bringup.bag_flags import read_options, with_bag_flags


@with_bag_flags
def convert(
    bags: Annotated[list[Path], Argument(help="Bag folders, .mcap, .db3 or .bag files, or folders of bags.")],
    out: Annotated[Path, Option(help="The dataset: a new one, or one to add to.")],
    workers: Annotated[int | None, Option(min=1, help="By default one a core, up to 8.")] = None,
    **flags: Any,
) -> None:
    """Turn bags into a dataset, or add new ones to it.

    A bag that cannot be converted is named and left out, and the exit status is then 1.
    """
    from shadow_bringup.descriptions import print_outcomes
    from shadow_core.progress import progress_bars
    from shadow_data import convert as conversion

    options, bars = read_options(**flags), progress_bars()
    outcomes: list[conversion.Outcome] = []
    bar = bars.add_task("Converting bags", total=None)

    def note(outcome: conversion.Outcome, total: int) -> None:
        outcomes.append(outcome)
        if outcome.fault:
            bars.update(bar, description=f"Converting bags, {sum(bool(o.fault) for o in outcomes)} left out")
        bars.update(bar, total=total, advance=1)

    try:
        with bars:
            conversion.convert(bags, out, options, workers=workers, masks=True, on_outcome=note)
    except (conversion.BagError, KeyboardInterrupt) as error:
        print_outcomes(outcomes, out)
        if isinstance(error, KeyboardInterrupt) and any(outcome.fault for outcome in outcomes):
            typer.echo(conversion.describe_faults(outcomes), err=True)
        raise
    print_outcomes(outcomes, out)


def register(app: typer.Typer) -> None:
    app.command()(convert)
