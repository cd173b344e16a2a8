"""One HTML page of a folder's results."""

import base64
import os
from pathlib import Path
from urllib.parse import quote

import jinja2

from shadow_core.errors import ConfigError
from shadow_core.files import write_text
from shadow_data.results import Result, Trial, read_results
from shadow_training.statistics import ALPHA, shadow_beside, wilson_interval, z_test

VIDEOS_PER_OUTCOME = 2
MOST_EMBEDDED_BYTES = 5_000_000  # of all videos together; more are played from their files


def write_report(folder: Path) -> Path:
    """`folder/report.html`, from `folder/results.json`."""
    rows = read_results(folder / "results.json")
    if not rows:
        raise ConfigError(
            f"{folder} has no results.json with a row in it. Give the --out of `shadow eval`, an experiment or a graph."
        )
    folder_itself = folder.resolve()
    shown = [_videos(row, folder_itself) for row in rows]
    embedded = sum(path.stat().st_size for videos in shown for _, path in videos) <= MOST_EMBEDDED_BYTES

    def address(path: Path) -> str:
        if embedded:
            return "data:video/mp4;base64," + base64.b64encode(path.read_bytes()).decode()
        return quote(os.fsencode(path.relative_to(folder_itself)))

    groups: dict[tuple[str, str, str], dict[str, list[Result]]] = {}
    for row in sorted(rows, key=lambda row: (row.robot != row.source, row.robot, row.remarks, row.method)):
        groups.setdefault((row.simulator, row.task, row.source), {}).setdefault(row.robot, []).append(row)
    tests = {"interval": wilson_interval, "z_test": z_test, "beside": shadow_beside, "alpha": ALPHA}
    template = jinja2.Template(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"), autoescape=True)
    page = template.render(rows=rows, groups=groups, videos=shown, address=address, embedded=embedded, **tests)
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _videos(row: Result, folder: Path) -> list[tuple[Trial, Path]]:
    """Only those in this folder, whatever path a results file from elsewhere names."""
    shown: list[tuple[Trial, Path]] = []
    for trial in row.trials:
        if trial.video and sum(other.outcome == trial.outcome for other, _ in shown) < VIDEOS_PER_OUTCOME:
            path = (folder / trial.video).resolve()
            if path.suffix == ".mp4" and path.is_relative_to(folder) and path.is_file():
                shown.append((trial, path))
    return shown
