"""Where shipped files and caches are, and how a file is written whole or not at all."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

from shadow_core.errors import ConfigError


def install_prefixes() -> list[Path]:
    """The sourced ROS workspaces, then this Python environment."""
    return [Path(prefix) for prefix in [*os.environ.get("AMENT_PREFIX_PATH", "").split(":"), sys.prefix] if prefix]


@cache
def share_dir() -> Path:
    """The folder that holds the shipped `config/`, `urdf/` and `launch/`: the checkout, or their installed copy."""
    checkout = Path(__file__).resolve().parents[3]
    for folder in [checkout, *(prefix / "share/shadow_bringup" for prefix in install_prefixes())]:
        if (folder / "config/robots").is_dir():
            return folder
    raise ConfigError("Shadow's robot descriptions are not installed. Build shadow_bringup and source the workspace.")


def cache_dir(name: str) -> Path:
    """A folder for files that can be made again. `XDG_CACHE_HOME` moves it."""
    folder = platformdirs.user_cache_path("shadow") / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(
            f"Cannot create {folder}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
        ) from None
    return folder


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary name beside `path`, with its suffix. The file takes the place of `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def require_new(file: Path, suffix: str, flag: str = "--out") -> None:
    """Refuses an output file that exists, or is of another kind."""
    if file.exists() or file.suffix != suffix:
        fault = "exists" if file.exists() else "is not one"
        raise ConfigError(f"{flag} needs a new {suffix} file, but {file} {fault}.")


def require_empty(folder: Path) -> None:
    """Refuses an output folder that already holds something."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} exists and is not empty. Choose another output folder, or remove that one.")
