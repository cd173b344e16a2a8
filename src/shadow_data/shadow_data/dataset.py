"""Unedited demonstrations, in a Zarr store that Diffusion Policy's `ReplayBuffer` opens.

The index, `shadow.json`, is written last and alone says which steps exist, so a store is readable at any moment.
"""

from __future__ import annotations

import fnmatch
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat

from shadow_core.cameras import Camera, Depth, Pixels
from shadow_core.config import Config
from shadow_core.errors import ShadowError, unknown
from shadow_core.poses import Floats
from shadow_core.rig_camera import Exposure
from shadow_core.robot import RobotState
from shadow_core.specs import RobotSpec
from shadow_data import arrays

FORMAT = 1
INDEX = "shadow.json"
COLUMNS = ("joints", "width", "stamp", "action")


class DatasetError(ShadowError):
    """A dataset is missing, damaged, or does not fit what is added to it."""


class Entry(Config):
    """An episode in the index."""

    name: str
    steps: int
    calibration: int  # among the index's calibrations
    source: str = ""  # identifies the recording, so that it is converted once
    options: str = ""  # a digest of the options that it was converted with
    checksum: str = ""  # of its steps
    excluded: bool = False
    warnings: tuple[str, ...] = ()
    exposures: dict[str, Exposure] | None = None  # by camera, where the recorder knew


class Index(Config):
    format: int = FORMAT
    robot: RobotSpec
    rate: PositiveFloat
    depth: tuple[str, ...] = ()  # the cameras that have it
    calibrations: tuple[dict[str, Camera], ...] = ()  # each lists the scene camera first
    episodes: tuple[Entry, ...] = ()
    corrections: tuple[dict[str, int], ...] = ()  # oldest first: the calibration that each changed episode had before

    @classmethod
    def read(cls, folder: Path) -> Index:
        if not is_dataset(folder):
            fault = f"is not a dataset: it has no {INDEX}" if folder.exists() else "does not exist"
            raise DatasetError(f"{folder} {fault}. Make a dataset with `shadow convert` or `shadow import`.")
        try:
            fields = json.loads((folder / INDEX).read_bytes())
            version = fields["format"]
        except (ValueError, KeyError, TypeError):
            raise DatasetError(f"{folder / INDEX} is damaged. Convert the bags again, into a new folder.") from None
        if version != FORMAT:
            raise DatasetError(f"{folder} has format {version}, but this Shadow reads format {FORMAT}. Upgrade Shadow.")
        return cls.parse(fields, folder / INDEX)

    @property
    def camera_names(self) -> tuple[str, ...]:
        return tuple(self.calibrations[0]) if self.calibrations else ()

    def array_name(self, camera: str, *, depth: bool = False) -> str:
        """Where under `data/` a camera's frames are."""
        if camera not in self.camera_names:
            raise DatasetError(unknown("camera", camera, self.camera_names))
        if camera == self.camera_names[0]:
            return "depth" if depth else "image"
        return f"{camera}_depth" if depth else camera


@dataclass(frozen=True, eq=False)
class Episode:
    name: str
    start: int  # its steps are start:stop of the dataset's arrays
    stop: int
    cameras: dict[str, Camera]
    excluded: bool = False
    warnings: tuple[str, ...] = ()
    exposures: dict[str, Exposure] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.stop - self.start


def is_dataset(path: Path) -> bool:
    return (path / INDEX).is_file()


def frame_file(step: int, *, depth: bool) -> str:
    """Each frame is one chunk."""
    return arrays.chunk_name(step, 3 if depth else 4)


class Dataset:
    """A snapshot: episodes that are added later need a new `Dataset`. The arrays span excluded episodes too."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.index = Index.read(self.path)
        self.robot, self.rate, self.camera_names = self.index.robot, self.index.rate, self.index.camera_names
        self.all_episodes: list[Episode] = []
        self.steps = 0
        for entry in self.index.episodes:
            start, self.steps = self.steps, self.steps + entry.steps
            cameras = self.index.calibrations[entry.calibration]
            self.all_episodes.append(
                Episode(entry.name, start, self.steps, cameras, entry.excluded, entry.warnings, entry.exposures or {})
            )
        self.episodes = [episode for episode in self.all_episodes if not episode.excluded]

    @cached_property
    def joints(self) -> Floats:
        """(steps, joints): the arm's, base to tip, when the scene camera's frame was captured."""
        return self._column("joints")

    @cached_property
    def width(self) -> Floats:
        """(steps,): the measured metres between the fingertips."""
        return self._column("width")

    @cached_property
    def stamp(self) -> Floats:
        """(steps,): seconds, on the recording's clock."""
        return self._column("stamp")

    @cached_property
    def action(self) -> Floats:
        """(steps, 10): what to do after seeing the frame, as `ToolTarget.to_action` orders it."""
        return self._column("action")

    def check(self) -> None:
        """Refuses a store whose numbers are damaged. Frames are checked as they are read."""
        for name in COLUMNS:
            self._column(name)

    def named(self, patterns: Iterable[str]) -> list[Episode]:
        """The episodes, excluded or not, that have one of these names or fit a pattern such as `day2_*`."""
        names, wanted = [episode.name for episode in self.all_episodes], set()
        for pattern in patterns:
            if not (found := [pattern] if pattern in names else fnmatch.filter(names, pattern)):
                hint = "".join(f" Did you mean '{name}'?" for name in get_close_matches(pattern, names, n=1))
                raise DatasetError(f"{self.path} has no episode '{pattern}'.{hint} `shadow inspect` lists them.")
            wanted.update(found)
        return [episode for episode in self.all_episodes if episode.name in wanted]

    def repeats(self) -> dict[str, str]:
        """For each episode in use whose steps and stamps are those of an earlier one, the name of that one."""
        firsts: dict[str, str] = {}
        used = (entry for entry in self.index.episodes if not entry.excluded)
        return {e.name: first for e in used if (first := firsts.setdefault(e.checksum, e.name)) != e.name}

    def state(self, step: int) -> RobotState:
        return RobotState(self.joints[step], float(self.width[step]))

    def frames(self, episode: Episode, camera: str) -> Pixels:
        """(T, H, W, 3), RGB. For long episodes of large frames, `frame` needs less memory."""
        return np.array([self.frame(step, camera) for step in range(episode.start, episode.stop)])

    def frame(self, step: int, camera: str) -> Pixels:
        return self._read(step, camera, depth=False)

    def depth(self, step: int, camera: str) -> Depth:
        """All zeros for a step that was recorded without depth."""
        return self._read(step, camera, depth=True)

    def digest(self) -> str:
        """A key that changes with the episodes in use, their steps and their calibration."""
        calibrations = [{name: c.digest() for name, c in cameras.items()} for cameras in self.index.calibrations]
        used = [(e.source, e.checksum, calibrations[e.calibration]) for e in self.index.episodes if not e.excluded]
        return hashlib.sha256(json.dumps([self.robot.digest(), self.rate, used]).encode()).hexdigest()[:16]

    def _column(self, name: str) -> Floats:
        try:
            return arrays.read_rows(self.path / "data" / name, self.steps)
        except (FileNotFoundError, ValueError, KeyError):
            raise self._damaged(name) from None

    def _read(self, step: int, camera: str, *, depth: bool) -> NDArray[Any]:
        chunk = f"{self.index.array_name(camera, depth=depth)}/{frame_file(step, depth=depth)}"
        width, height = self.index.calibrations[0][camera].intrinsics.size
        pixels = np.zeros((height, width), "<u2") if depth else np.empty((height, width, 3), np.uint8)
        try:
            with open(f"{self.path}/data/{chunk}", "rb", buffering=0) as file:  # noqa: PTH123
                if file.readinto(pixels.data) != pixels.nbytes:
                    raise self._damaged(chunk)
        except FileNotFoundError:
            if not depth:
                raise self._damaged(chunk) from None
        return pixels

    def _damaged(self, part: str) -> DatasetError:
        return DatasetError(
            f"{self.path / 'data' / part} is missing or damaged. Copy the dataset again, or convert into a new folder."
        )
