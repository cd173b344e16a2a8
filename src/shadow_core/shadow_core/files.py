"""Where shipped files and caches are, and how a file is written whole or not at all."""

import errno
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

from shadow_core.errors import ConfigError

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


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


def cache_dir(name: str = "") -> Path:
    """A writable folder for files that can be made again. `XDG_CACHE_HOME` moves it."""
    folder = platformdirs.user_cache_path("shadow") / name
    # The path is relative for a user who has no home at all.
    if fault := _unwritable(folder) if folder.is_absolute() else "this user has no home":
        raise ConfigError(f"Cannot keep a cache in {folder}: {fault}. Set XDG_CACHE_HOME to a writable folder.")
    folder.mkdir(parents=True, exist_ok=True)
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
    except OSError as error:
        if error.filename == str(partial) or (error.errno in DISK_FULL and not error.filename):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        if partial.exists():  # on a read-only disk, unlink fails even for a file that is not there
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def require_writable(folder: Path) -> None:
    """Refuses an output folder in which no file could be made, before the work that would be lost. Creates nothing."""
    if fault := _unwritable(folder):
        raise ConfigError(f"Cannot write to {folder}: {fault}. Choose another place.")


def require_new(file: Path, suffix: str, flag: str = "--out") -> None:
    """Refuses an output file that exists, is of another kind, or cannot be written."""
    require_writable(file.absolute().parent)
    if file.exists() or file.suffix != suffix:
        fault = "exists" if file.exists() else "is not one"
        raise ConfigError(f"{flag} needs a new {suffix} file, but {file} {fault}.")


def require_empty(folder: Path) -> None:
    """Refuses an output folder that already holds something, or cannot be written."""
    require_writable(folder)
    if folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} exists and is not empty. Choose another output folder, or remove that one.")


def _unwritable(folder: Path) -> str:
    """Why no file can be made there, if that is so."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    name = "it" if nearest == folder.absolute() else nearest
    if not nearest.is_dir():
        return f"{name} exists and is not a folder"
    return "" if os.access(nearest, os.W_OK | os.X_OK) else f"{name} is read-only for this user"
