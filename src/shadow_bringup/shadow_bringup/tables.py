"""Results in the terminal."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from shadow_data.results import Result


def print_results(rows: Sequence[Result], report: Path) -> None:
    table = Table("Task", "Method", "Trained on", "Run on", "Successes")
    for row in rows:
        table.add_row(row.task, row.method, row.source, row.robot, f"{row.successes}/{row.episodes}")
    console = Console(markup=False, highlight=False)
    console.print(table)
    console.print(f"Report: {report}", soft_wrap=True)
