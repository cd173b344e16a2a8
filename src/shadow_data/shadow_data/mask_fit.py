"""How well each episode's mask sits on its pictures. Nothing is stored, so a new calibration shows at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from shadow_core.errors import ConfigError
from shadow_core.progress import track
from shadow_data.dataset import Dataset, Episode

if TYPE_CHECKING:
    from shadow_core.drift.watch import Watch

REMEDY = (
    "Where a mask is off, the camera was bumped or its calibration is wrong. Find the right one with"
    " `shadow calibrate refine`, and give it to those episodes with `shadow calibrate apply`; or `shadow exclude` them."
)


@dataclass(frozen=True)
class MaskFit:
    score: float | None  # the lower of the first and the last frame's; None where neither could be judged
    warning: str = ""


def mask_fits(dataset: Dataset, episodes: Sequence[Episode]) -> dict[str, MaskFit]:
    """By episode, on the scene camera. Empty for a robot that cannot be drawn, which converts all the same."""
    if not episodes:
        return {}
    from shadow_core.drift.watch import Watch  # only now, since most descriptions score nothing

    name = dataset.camera_names[0]
    watch_for = lru_cache(maxsize=8)(partial(Watch, name, dataset.robot))
    try:
        watch_for(episodes[0].cameras[name])
    except ConfigError:
        return {}
    return {e.name: _fit(dataset, e, name, watch_for(e.cameras[name])) for e in track(episodes, "Scoring masks")}


def with_fit(episode: Mapping[str, Any], fits: Mapping[str, MaskFit]) -> dict[str, Any]:
    """A description that has a `name` and `warnings`, with what is known of its mask."""
    if not (fit := fits.get(episode["name"])):
        return dict(episode)
    warnings = [*episode["warnings"], *filter(None, [fit.warning])]
    return {**episode, "warnings": warnings, "mask_score": fit.score, "mask_off": bool(fit.warning)}


def _fit(dataset: Dataset, episode: Episode, camera: str, watch: "Watch") -> MaskFit:
    """An episode's ends are where the arm is slowest, so that late frames matter least."""
    ends = {"start": episode.start, "end": episode.stop - 1}
    shots = {end: (dataset.frame(step, camera), dataset.state(step)) for end, step in ends.items()}
    readings = {end: watch.read(*shot) for end, shot in shots.items()}
    if off := {end: reading.mask.degrees for end, reading in readings.items() if reading.mask.state == "off"}:
        warning = "the mask is off by " + " and ".join(f"{d:.1f} degrees at its {end}" for end, d in off.items())
    else:
        watch.remember(*shots["start"])
        warning = "the background has moved" if any(reading.remark for reading in readings.values()) else ""
    scores = [round(reading.mask.score, 2) for reading in readings.values() if reading.mask.state != "unsure"]
    return MaskFit(min(scores, default=None), warning)
