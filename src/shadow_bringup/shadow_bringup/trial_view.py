"""One page on why a trial went as it did: what the policy saw, what it had learnt from, and where the arm went."""

import base64
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import jinja2
import numpy as np

from shadow_bringup.training_frames import TrainingFrames, side_by_side
from shadow_bringup.trial_log import TrialLog
from shadow_core.cameras import Pixels
from shadow_core.errors import ConfigError, MismatchError
from shadow_core.files import write_text
from shadow_core.poses import Pose
from shadow_core.progress import track
from shadow_data.dataset import Dataset
from shadow_data.results import Result, Trial, read_results
from shadow_policy.checkpoint import read_info

MOST_INPUTS = 40
MARK = b'content="shadow inspect"'  # in the template
Series = Sequence[tuple[int, float]]  # stamps and values


@dataclass(frozen=True)
class Plot:
    """Lines are SVG points, in a box of 1000 by 100."""

    title: str
    low: float
    high: float
    measured: str
    commanded: str
    predicted: list[str]


def find_trial(bag: Path) -> tuple[Result, Trial] | None:
    """The entry in results.json whose bag this is."""
    bag = bag.resolve()
    folder = bag.parent.parent
    rows = read_results(folder / "results.json") if bag.parent.name == "bags" else []
    return next(((row, t) for row in rows for t in row.trials if t.bag and (folder / t.bag).resolve() == bag), None)


def show_trial(bag: Path, out: Path | None, dataset: Path | None, checkpoint: Path | None) -> str:
    """Writes the page, and says where. It may replace an earlier page, which can be made again."""
    if bool(dataset) != bool(checkpoint):
        raise ConfigError("The nearest training frames need both --dataset and --checkpoint.")
    entry, bag = find_trial(bag), bag.resolve()
    out = out or (bag.parent.parent if entry else Path()) / f"{bag.name}.html"
    if out.exists() and MARK not in out.read_bytes()[:500]:
        raise ConfigError(f"{out} exists, and is not the page of a trial. Choose another --page.")
    log = TrialLog.read(bag)
    notes, training = list(log.damage), None
    if dataset and checkpoint:
        info, data = read_info(checkpoint), Dataset(dataset)
        if log.settings_digest and info.edit.digest() != log.settings_digest:
            raise MismatchError(
                f"{checkpoint} edits its frames otherwise than this trial did. Give the one that it ran."
            )
        if info.origin.get("dataset") != data.digest():
            notes.append(f"{dataset} has changed since the checkpoint was trained, or is another dataset.")
        training = TrainingFrames(data, info.edit)
    seen = [(prediction.stamp, prediction.observation) for prediction in log.predictions if prediction.observation]
    shown = [seen[i] for i in np.linspace(0, len(seen) - 1, min(len(seen), MOST_INPUTS)).round().astype(int)]
    began = log.predictions[0].stamp
    inputs = [
        ((stamp - began) / 1e9, observation, side_by_side(observation), training and training.nearest(observation))
        for stamp, observation in track(shown, "Comparing inputs")
    ]
    plots, seconds = _plots(log)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("shadow_bringup", "."), autoescape=True)
    page = templates.get_template("trial.html.j2").render(
        name=bag.name,
        log=log,
        entry=entry,
        notes=notes,
        inputs=inputs,
        plots=plots,
        seconds=seconds,
        png=_png,
        absdiff=cv2.absdiff,
    )
    write_text(out, page)
    outcome = f"{entry[1].outcome} after {entry[1].steps} steps. {entry[1].message}".strip() if entry else ""
    return f"{outcome}\nPage: {out}".strip()


def _plots(log: TrialLog) -> tuple[list[Plot], float]:
    """From the first prediction on, and how many seconds that is."""
    chunks = [list(zip(log.schedule(p), p.poses, strict=True)) for p in log.predictions]
    began, first = log.predictions[0].stamp, log.predictions[0].poses[0]
    ended = max(stamp for stamp, _ in (*log.commanded, *chunks[-1])) + 500_000_000
    measured = [(stamp, target) for stamp, target in log.measured if began <= stamp <= ended]

    def plot(title: str, least_span: float, measured: Series, commanded: Series, predicted: Sequence[Series]) -> Plot:
        values = [value for series in (measured, commanded, *predicted) for _, value in series] or [0.0]
        span = max(max(values) - min(values), least_span)
        high = (max(values) + min(values) + span) / 2

        def points(series: Series) -> str:
            return " ".join(
                f"{1000 * (t - began) / (ended - began):.1f},{100 * (high - v) / span:.1f}" for t, v in series
            )

        return Plot(title, high - span, high, points(measured), points(commanded), list(map(points, predicted)))

    def of_poses(title: str, least_span: float, value: Callable[[Pose], float]) -> Plot:
        lines = ([(t, value(target.base_from_tool)) for t, target in series] for series in (measured, log.commanded))
        return plot(title, least_span, next(lines), next(lines), [[(t, value(p)) for t, p in c] for c in chunks])

    plots = [of_poses(f"{axis} (mm)", 20, lambda pose, i=i: pose.translation[i] * 1000) for i, axis in enumerate("xyz")]  # type: ignore[misc]
    plots.append(of_poses("turn from the start (degrees)", 10, lambda pose: math.degrees(first.distance_to(pose)[1])))
    widths = ([(stamp, target.width * 1000) for stamp, target in series] for series in (measured, log.commanded))
    return [*plots, plot("width (mm)", 20, next(widths), next(widths), [])], (ended - began) / 1e9


def _png(rgb: Pixels) -> str:
    file = cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
    return "data:image/png;base64," + base64.b64encode(file.tobytes()).decode()
