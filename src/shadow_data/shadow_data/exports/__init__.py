"""A dataset, edited, in the formats of other policies' trainers."""

import pkgutil
import shutil
import tempfile
from pathlib import Path

from shadow_core.errors import ConfigError, unknown
from shadow_core.files import require_empty, require_writable
from shadow_data.exports.edited import Edited

FORMATS = ("robomimic", "zarr", "lerobot")


def check_destination(form: str, out: Path) -> None:
    if form not in FORMATS:
        raise ConfigError(unknown("format", form, FORMATS))
    if form == "robomimic" and out.exists():
        raise ConfigError(f"{out} exists. Choose another --out, or remove it.")
    require_empty(out)
    require_writable(out.resolve().parent)


def export(edited: Edited, form: str, out: Path) -> None:
    """`out` appears whole or not at all."""
    check_destination(form, out)
    out = out.resolve()  # it may be `.`, or a link to another disk
    out.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(".partial", f".{out.name}.", out.parent))
    try:
        pkgutil.resolve_name(f"{__name__}.{form}:write")(edited, scratch / "export")
        (scratch / "export").replace(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
