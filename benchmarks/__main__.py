"""`python -m benchmarks NAME [--json] [--seed N]`"""

import argparse
import contextlib
import importlib
import json
import pkgutil
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("name", choices=names)
    parser.add_argument("--json", action="store_true", help="print the rows as JSON, and nothing else on stdout")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with contextlib.redirect_stdout(sys.stderr):
        rows = importlib.import_module(f"benchmarks.{arguments.name}").run(arguments.seed)
    rows = [{**row, "ratio": row["baseline_ms"] / row["ms"]} if "baseline_ms" in row else row for row in rows]
    if arguments.json:
        print(json.dumps(rows, indent=2))
        return
    table = Table(*(columns := list(dict.fromkeys(key for row in rows for key in row))))
    for row in rows:
        cells = (row.get(column, "") for column in columns)
        table.add_row(*(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells))
    Console(width=200).print(table)


if __name__ == "__main__":
    main()
