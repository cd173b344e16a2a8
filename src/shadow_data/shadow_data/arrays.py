"""Uncompressed Zarr arrays of format 2, as plain files. The tests read them with the `zarr` library.

That library takes 0.3 s to import, and twenty times as long to read a frame.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

METADATA = ".zarray"
_ROWS = 4096  # in a chunk of numbers


def chunk_name(number: int, dimensions: int) -> str:
    return f"{number}{'.0' * (dimensions - 1)}"


def declare(folder: Path, shape: tuple[int, ...], dtype: str, rows: int = 1) -> None:
    """Of STORE/GROUP/ARRAY, with `rows` in a chunk. It leaves the chunks as they are."""
    folder.mkdir(parents=True, exist_ok=True)
    for group in folder.parents[:2]:
        _write_json(group / ".zgroup", {"zarr_format": 2})
    layout = {"shape": shape, "chunks": (rows, *shape[1:]), "dtype": dtype, "fill_value": "NaN" if "f" in dtype else 0}
    plain = {"order": "C", "filters": None, "dimension_separator": ".", "compressor": None, "zarr_format": 2}
    _write_json(folder / METADATA, layout | plain)


def resize(folder: Path, length: int) -> None:
    metadata = json.loads((folder / METADATA).read_bytes())
    metadata["shape"][0] = length
    _write_json(folder / METADATA, metadata)


def write_rows(folder: Path, start: int, values: NDArray[Any]) -> None:
    """Makes `values` the array's end, from the row `start` on."""
    stop, shape = start + len(values), (_ROWS, *values.shape[1:])
    folder.mkdir(parents=True, exist_ok=True)
    for first in range(start - start % _ROWS, stop, _ROWS):
        file = folder / chunk_name(first // _ROWS, values.ndim)
        rows = np.full(shape, np.nan if values.dtype.kind == "f" else 0, values.dtype)
        if first < start:
            rows = np.fromfile(file, values.dtype).reshape(shape)
        rows[max(start - first, 0) : stop - first] = values[max(first - start, 0) : first + _ROWS - start]
        _replace(file, rows.tobytes())
    declare(folder, (stop, *shape[1:]), values.dtype.str, _ROWS)


def read_rows(folder: Path, count: int) -> NDArray[Any]:
    """The first `count`. Raises FileNotFoundError or ValueError where the files do not hold them."""
    metadata = json.loads((folder / METADATA).read_bytes())
    shape = metadata["chunks"]
    files = [folder / chunk_name(number, len(shape)) for number in range(-(-count // shape[0]))]
    rows = np.concatenate([np.fromfile(file, metadata["dtype"]).reshape(shape) for file in files])[:count]
    if np.isnan(rows).any():
        raise ValueError("some rows were never written")
    return rows


def _write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps(content, indent=2).encode()
    if not path.exists() or path.read_bytes() != text:
        _replace(path, text)


def _replace(path: Path, content: bytes) -> None:
    """Whole or not at all, but with no wait for the disk."""
    (partial := path.with_name(".partial")).write_bytes(content)
    partial.replace(path)
