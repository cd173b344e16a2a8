"""Tables for the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from shadow_data.convert import Outcome
from shadow_data.dataset import Dataset
from shadow_data.mask_fit import REMEDY, mask_fits, with_fit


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


def print_remarked(
    headings: Sequence[str], rows: Iterable[Sequence[object]], episodes: Sequence[Mapping[str, Any]]
) -> None:
    """Adds each episode's warnings to its row, and its mask's score where the episodes have one."""
    scored = any("mask_score" in episode for episode in episodes)
    scores = ["?" if (score := episode.get("mask_score")) is None else f"{score:.2f}" for episode in episodes]
    cells = zip(rows, scores, episodes, strict=True)
    print_table(
        (*headings, *["mask"] * scored, "warnings"),
        [(*row, *[score] * scored, "; ".join(episode["warnings"])) for row, score, episode in cells],
    )
    if any(episode.get("mask_off") for episode in episodes):
        say(REMEDY)


def print_episodes(episodes: Sequence[Mapping[str, Any]]) -> None:
    """Each has a `name`, `steps` and the fields of `Findings`."""
    headings = ("episode", "steps", "seconds", "idle", "dropped", "gap (ms)", "skew (ms)", "actions")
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
        )
        for episode in episodes
    ]
    print_remarked(headings, rows, episodes)


def print_outcomes(outcomes: Sequence[Outcome], dataset: Path, *, masks: bool = True) -> None:
    if added := [episode for outcome in outcomes for episode in outcome.added]:
        data, names = Dataset(dataset), {episode.name for episode in added if masks}
        fits = mask_fits(data, [episode for episode in data.all_episodes if episode.name in names])
        print_episodes([with_fit({"name": e.name, "steps": e.steps, **asdict(e.findings)}, fits) for e in added])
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
