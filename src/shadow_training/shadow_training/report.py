"""One self-contained HTML page of a folder's results."""

import base64
from pathlib import Path

import jinja2
from scipy.stats import binomtest

from shadow_core.errors import ConfigError
from shadow_core.files import write_text
from shadow_data.results import Result, Trial, read_results

VIDEOS_PER_OUTCOME = 2


def wilson_interval(row: Result) -> tuple[float, float]:
    """The 95 % interval of a row's success rate."""
    return tuple(binomtest(row.successes, row.episodes).proportion_ci(method="wilson")) if row.episodes else (0, 1)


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

    template = jinja2.Template(Path(__file__).with_name("report.html.j2").read_text(encoding="utf-8"), autoescape=True)
    write_text(folder / "report.html", template.render(rows=rows, interval=wilson_interval, videos=videos))
    return folder / "report.html"
