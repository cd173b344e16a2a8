"""Diffusion Policy's `ReplayBuffer`."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc

from shadow_data.exports.edited import SETTINGS_FILE, Edited

_FRAMES_AT_ONCE = 64


def write(edited: Edited, out: Path) -> None:
    root, episodes = zarr.open_group(out, mode="w-", zarr_format=2), edited.dataset.episodes
    ends = np.cumsum([len(episode) for episode in episodes], dtype=np.int64)
    codec: Any = Blosc("lz4", 5, Blosc.NOSHUFFLE)
    root.create_array("meta/episode_ends", data=ends, compressors=None)
    for name, rows in (("state", edited.states), ("action", edited.actions)):
        root.create_array(f"data/{name}", data=np.concatenate([*map(rows, episodes)], dtype="f4"), compressors=codec)
    layout: dict[str, Any] = {"shape": (int(ends[-1]), *edited.shape), "chunks": (1, *edited.shape), "dtype": "u1"}
    arrays = {
        camera: root.create_array(f"data/{edited.dataset.index.array_name(camera)}", compressors=codec, **layout)
        for camera in edited.settings.cameras
    }
    steps = (pictures for episode in episodes for pictures in edited.pictures(episode))
    for start in range(0, ends[-1], _FRAMES_AT_ONCE):
        batch = list(islice(steps, _FRAMES_AT_ONCE))
        for camera, array in arrays.items():
            array[start : start + len(batch)] = np.array([pictures[camera] for pictures in batch])
    edited.settings.save(out / SETTINGS_FILE)
