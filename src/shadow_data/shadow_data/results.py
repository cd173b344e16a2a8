"""`results.json`: a list of rows, each the trials of one policy on one robot."""

import fcntl
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import model_validator

from shadow_core.cameras import Camera
from shadow_core.config import Config
from shadow_core.errors import ConfigError
from shadow_core.files import require_new, write_text

Outcome = Literal["success", "failure", "timeout", "fault"]


class Trial(Config):
    outcome: Outcome
    seed: int = 0
    steps: int = 0
    seconds: float | None = None  # on the robot's clock
    message: str = ""  # the cause of a fault, or a person's note
    time: str | None = None  # ISO 8601
    video: str | None = None  # paths are relative to results.json
    bag: str | None = None
    calibration: dict[str, Camera] | None = None


class Result(Config):
    format: Literal[1] = 1
    simulator: str  # `real` on hardware
    task: str
    method: str
    source: str
    robot: str
    targets: tuple[str, ...] = ()  # those painted beside the source
    successes: int = 0
    episodes: int = 0
    seed: int = 0  # of the first episode
    training_seed: int | None = None
    camera_noise: tuple[float, float] = (0.0, 0.0)  # metres and degrees
    variant: str = "default"
    conditions: dict[str, bool | int | float | str] = {}  # where a simulated evaluation departs from the usual
    checkpoint_hash: str = ""
    trials: tuple[Trial, ...] = ()

    @model_validator(mode="after")
    def _adds_up(self) -> "Result":
        if not 0 <= self.successes <= self.episodes:
            raise ValueError(f"it has {self.successes} successes in {self.episodes} episodes")
        return self

    @property
    def rate(self) -> float:
        return self.successes / (self.episodes or 1)

    @property
    def remarks(self) -> str:
        """What sets this row apart from others of its task, method and robots."""
        words = [self.variant] if self.variant != "default" else []
        words += ["{:g} m, {:g}° off".format(*self.camera_noise)] if any(self.camera_noise) else []
        words += [f"for {', '.join(self.targets)}"] if self.targets not in ((), (self.robot,)) else []
        return "; ".join(words + ([f"training seed {self.training_seed}"] if self.training_seed else []))

    def with_trials(self, trials: Sequence[Trial]) -> "Result":
        successes = self.successes + sum(trial.outcome == "success" for trial in trials)
        return self.replace(trials=(*self.trials, *trials), successes=successes, episodes=self.episodes + len(trials))

    def same_experiment(self, other: "Result") -> bool:
        tallies = {"successes", "episodes", "trials"}
        return self.model_dump(exclude=tallies) == other.model_dump(exclude=tallies)


def read_results(path: Path) -> list[Result]:
    """No rows where the file does not exist yet."""
    try:
        rows = json.loads(path.read_bytes()) if path.exists() else []
    except ValueError as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(rows, list):
        raise ConfigError(f"{path} should hold a list of result rows.")
    return [Result.parse(row, f"{path}, row {number}") for number, row in enumerate(rows, 1)]


def write_summary(path: Path, rows: Sequence[Result]) -> None:
    """The rows without their trials, one on a line."""
    require_new(path, ".json", "--rows")
    lines = [json.dumps(row.model_dump(mode="json", exclude={"trials"}, exclude_none=True)) for row in rows]
    write_text(path, "[\n " + ",\n ".join(lines) + "\n]\n")


def add_results(path: Path, rows: Sequence[Result]) -> None:
    with _updating(path) as stored:
        stored += rows


def add_trials(path: Path, row_key: Result, trials: Sequence[Trial]) -> Result:
    """Adds to the row that differs from `row_key` only in its tallies, or to a new one. Returns that row."""
    with _updating(path) as stored:
        index = next((i for i, row in enumerate(stored) if row.same_experiment(row_key)), len(stored))
        if index == len(stored):
            stored.append(row_key)
        stored[index] = stored[index].with_trials(trials)
        return stored[index]


@contextmanager
def _updating(path: Path) -> Iterator[list[Result]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # the folder, since the file itself is replaced
        rows = read_results(path)
        yield rows
        write_text(path, json.dumps([row.model_dump(mode="json", exclude_none=True) for row in rows], indent=1) + "\n")
    finally:
        os.close(folder)
