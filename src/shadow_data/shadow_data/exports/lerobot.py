"""LeRobot's dataset, version 3.0. Pictures are PNG, since a video codec would blur the silhouettes' edges."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shadow_core.errors import ConfigError
from shadow_data.exports.edited import ACTION_NAMES, SETTINGS_FILE, Edited

_FILES_PER_CHUNK, _FILE_MB = 1000, 100
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_FIRST_FILE = _FILE.format(chunk_index=0, file_index=0)
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
# LeRobot reads its tasks through pandas, which learns from this that the text is the index.
_TASKS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": pandas, "numpy_type": numpy, "metadata": None}
        for name, pandas, numpy in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    ],
}
Columns = Mapping[str, np.ndarray]


def write(edited: Edited, out: Path) -> None:
    dataset = edited.dataset
    if dataset.rate != (fps := round(dataset.rate)):
        raise ConfigError(f"LeRobot needs a whole number of steps a second, not {dataset.rate:g}. Convert with --rate.")
    keys = {camera: f"observation.images.{camera}" for camera in edited.settings.cameras}
    rows, all_columns, all_levels, waiting, files, start = [], [], [], [], 0, 0
    for number, episode in enumerate(dataset.episodes):
        steps = np.arange(len(episode))
        columns: Columns = {
            "observation.state": edited.states(episode).astype(np.float32),
            "action": edited.actions(episode).astype(np.float32),
            "timestamp": (steps / fps).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, number),
            "index": start + steps,
            "task_index": np.zeros_like(steps),
        }
        images: dict[str, list[dict[str, Any]]] = {key: [] for key in keys.values()}
        levels = {key: np.zeros((3, 256)) for key in keys.values()}
        for pictures in edited.pictures(episode):
            for camera, rgb in pictures.items():
                png = cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1]
                images[keys[camera]].append({"bytes": png.tobytes(), "path": None})
                levels[keys[camera]] += [cv2.calcHist([rgb], [c], None, [256], [0, 256]).ravel() for c in range(3)]
        arrays = {key: pa.array(pngs, _IMAGE) for key, pngs in images.items()}
        waiting.append(pa.table(arrays | {name: _arrow(values) for name, values in columns.items()}))

        chunk, file = divmod(files, _FILES_PER_CHUNK)
        row = {"episode_index": number, "tasks": [edited.task], "length": len(episode)}
        row |= {"data/chunk_index": chunk, "data/file_index": file}
        row |= {"dataset_from_index": start, "dataset_to_index": (start := start + len(episode))}
        row |= {f"stats/{key}/{s}": v for key, found in _statistics(columns, levels).items() for s, v in found.items()}
        rows.append(row | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0})
        all_columns.append(columns)
        all_levels.append(levels)
        if sum(table.nbytes for table in waiting) > _FILE_MB * 1e6 or episode is dataset.episodes[-1]:
            _write_tables(out / "data" / _FILE.format(chunk_index=chunk, file_index=file), waiting)
            waiting, files = [], files + 1

    _write_tables(out / "meta/episodes" / _FIRST_FILE, [pa.Table.from_pylist(rows)])
    tasks = pa.table({"task_index": [0], "task": [edited.task]}, metadata={"pandas": json.dumps(_TASKS_INDEX)})
    _write_tables(out / "meta/tasks.parquet", [tasks])
    columns = {name: np.concatenate([part[name] for part in all_columns]) for name in all_columns[0]}
    levels = {key: np.sum([part[key] for part in all_levels], axis=0) for key in keys.values()}
    (out / "meta/stats.json").write_text(json.dumps(_statistics(columns, levels), indent=1))
    (out / "meta/info.json").write_text(json.dumps(_info(edited, fps, columns, list(levels)), indent=1))
    edited.settings.save(out / "meta" / SETTINGS_FILE)


def _info(edited: Edited, fps: int, columns: Columns, images: list[str]) -> dict[str, Any]:
    features: dict[str, Any] = {
        key: {"dtype": "image", "shape": edited.shape, "names": ["height", "width", "channels"]} for key in images
    }
    for name, values in columns.items():
        names = ACTION_NAMES if values.ndim > 1 else None
        features[name] = {"dtype": values.dtype.name, "shape": values.shape[1:] or [1], "names": names}
    episodes = len(edited.dataset.episodes)
    return {
        "codebase_version": "v3.0",
        "robot_type": edited.dataset.robot.name,
        "total_episodes": episodes,
        "total_frames": len(columns["index"]),
        "total_tasks": 1,
        "chunks_size": _FILES_PER_CHUNK,
        "data_files_size_in_mb": _FILE_MB,
        "video_files_size_in_mb": 2 * _FILE_MB,
        "fps": fps,
        "splits": {"train": f"0:{episodes}"},
        "data_path": f"data/{_FILE}",
        "video_path": None,
        "features": features,
    }


def _statistics(columns: Columns, levels: Columns) -> dict[str, dict[str, Any]]:
    """`levels` counts each channel's 256 values. LeRobot wants those statistics from 0 to 1, shaped (3, 1, 1)."""
    found, count = {}, [len(columns["index"])]
    for name, column in columns.items():
        values = column.reshape(len(column), -1).astype(float)
        figures = {key: getattr(values, key)(axis=0) for key in ("min", "max", "mean", "std")}
        figures |= {key: np.quantile(values, share, axis=0) for key, share in _QUANTILES.items()}
        found[name] = {key: figure.tolist() for key, figure in figures.items()} | {"count": count}
    for name, counts in levels.items():
        scale, shares = np.linspace(0, 1, 256), counts / counts.sum(axis=1, keepdims=True)
        figures = {"min": scale[(counts > 0).argmax(axis=1)], "max": ((counts > 0) * scale).max(axis=1)}
        figures |= {"mean": shares @ scale, "std": np.sqrt((shares @ scale**2 - (shares @ scale) ** 2).clip(0))}
        figures |= {key: scale[(shares.cumsum(axis=1) >= share).argmax(axis=1)] for key, share in _QUANTILES.items()}
        found[name] = {key: figure.reshape(3, 1, 1).tolist() for key, figure in figures.items()} | {"count": count}
    return found


def _arrow(values: np.ndarray) -> Any:
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]) if values.ndim > 1 else pa.array(values)


def _write_tables(path: Path, tables: list[Any]) -> None:
    """One row group each."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with pq.ParquetWriter(path, tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)
