"""One self-contained HTML page of a folder's results."""

import base64
from pathlib import Path

import jinja2

from shadow_core.errors import ConfigError
from shadow_core.files import write_text
from shadow_data.results import Result, Trial, read_results
from shadow_training.statistics import ALPHA, shadow_beside, wilson_interval, z_test

VIDEOS_PER_OUTCOME = 2


def write_report(folder: Path) -> Path:
    """`folder/report.html`, from `folder/results.json`."""
    rows = read_results(folder / "results.json")
    if not rows:
        raise ConfigError(f"{folder} has no results.json with a row in it.")

    def videos(row: Result) -> list[tuple[Trial, str]]:
        shown: list[tuple[Trial, str]] = []
        for trial in row.trials:
            path = (folder / (trial.video or "")).resolve()
            # Only videos from this folder, whatever path a results file from elsewhere names.
            usable = path.suffix == ".mp4" and path.is_relative_to(folder.resolve()) and path.is_file()
            if usable and sum(other.outcome == trial.outcome for other, _ in shown) < VIDEOS_PER_OUTCOME:
                shown.append((trial, base64.b64encode(path.read_bytes()).decode()))
        return shown

    groups: dict[tuple[str, str, str], dict[str, list[Result]]] = {}
    for row in sorted(rows, key=lambda row: (row.robot != row.source, row.robot, row.remarks, row.method)):
        groups.setdefault((row.simulator, row.task, row.source), {}).setdefault(row.robot, []).append(row)
    tests = {"interval": wilson_interval, "z_test": z_test, "beside": shadow_beside, "alpha": ALPHA}
    template = jinja2.Template(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"), autoescape=True)
    write_text(folder / "report.html", template.render(rows=rows, groups=groups, videos=videos, **tests))
    return folder / "report.html"
