"""A dataset, edited, in the formats of other policies' trainers."""

import pkgutil
import shutil
import tempfile
from pathlib import Path

from shadow_core.errors import ConfigError, unknown
from shadow_data.exports.edited import Edited

FORMATS = ("robomimic", "zarr", "lerobot")


def check_destination(form: str, out: Path) -> None:
    if form not in FORMATS:
        raise ConfigError(unknown("format", form, FORMATS))
    if out.exists() and (form == "robomimic" or not out.is_dir() or any(out.iterdir())):
        raise ConfigError(f"{out} exists. Choose another --out, or remove it.")


def export(edited: Edited, form: str, out: Path) -> None:
    """`out` appears whole or not at all."""
    check_destination(form, out)
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(".partial", f".{out.name}.", out.parent))
    try:
        pkgutil.resolve_name(f"{__name__}.{form}:write")(edited, scratch / "export")
        (scratch / "export").replace(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
