"""Results in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from shadow_data.results import Result


def print_results(rows: Sequence[Result], report: Path) -> None:
    remarked = any(row.remarks for row in rows)
    names = ["Task", "Method", "Trained on", "Run on", "Successes", *["Remarks"] * remarked]
    table = Table(*(Column(name, overflow="fold") for name in names))
    for row in rows:
        tally = f"{row.successes}/{row.episodes}"
        table.add_row(row.task, row.method, row.source, row.robot, tally, *[row.remarks] * remarked)
    console = Console(markup=False, highlight=False)
    console.print(table)
    console.print(f"Report: {report}", soft_wrap=True)
