"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from shadow_data.convert import Outcome


def say(*things: object) -> None:
    """To stdout. Names stay as they are: no markup, and no wrapping in a pipe."""
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 10_000
    console.print(*things)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    say(table)


def print_episodes(episodes: Iterable[Mapping[str, Any]]) -> None:
    """Each has a `name`, `steps` and the fields of `Findings`."""
    headings = ("episode", "steps", "seconds", "idle", "dropped", "gap (ms)", "skew (ms)", "actions", "warnings")
    rows = [
        (
            episode["name"],
            episode["steps"],
            f"{episode['seconds']:.1f}",
            episode["trimmed"],
            episode["dropped_frames"],
            round(episode["longest_gap"] * 1000) or "",
            round(episode["skew"] * 1000),
            episode["actions"],
            "; ".join(episode["warnings"]),
        )
        for episode in episodes
    ]
    print_table(headings, rows)


def print_outcomes(outcomes: Sequence[Outcome], dataset: Path) -> None:
    if added := [episode for outcome in outcomes for episode in outcome.added]:
        print_episodes({"name": e.name, "steps": e.steps, **asdict(e.findings)} for e in added)
        say(f"Added {counted(len(added), 'episode')} of {sum(episode.steps for episode in added)} steps to {dataset}.")
    if known := sum(outcome.known for outcome in outcomes):
        say(f"{dataset} already had {counted(known, 'bag')}.")
    if other := sum(outcome.other_options for outcome in outcomes):
        say(
            f"The flags differ from those that {counted(other, 'bag')} had then, and change nothing there. Correct a"
            " calibration with `shadow calibrate apply`; for anything else, convert into a new folder."
        )


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
