"""Tables and counts for the terminal."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from shadow_data.results import Result


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """To stdout. Names stay as they are: no markup, and no wrapping in a pipe."""
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 10_000
    console.print(table)


def print_results(rows: Sequence[Result], report: Path) -> None:
    remarked = any(row.remarks for row in rows)
    print_table(
        ["Task", "Method", "Trained on", "Run on", "Successes", *["Remarks"] * remarked],
        [(r.task, r.method, r.source, r.robot, f"{r.successes}/{r.episodes}", *[r.remarks] * remarked) for r in rows],
    )
    print(f"Report: {report}")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
