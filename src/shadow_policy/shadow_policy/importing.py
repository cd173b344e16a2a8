"""`shadow import` for checkpoints."""

from pathlib import Path

from shadow_core.errors import ConfigError
from shadow_core.files import require_new
from shadow_policy.checkpoint import is_foreign, resolve


def import_checkpoint(path: Path, out: Path) -> Path:
    """Writes another project's checkpoint, with its description, as one of ours."""
    if not is_foreign(path := resolve(path)):
        raise ConfigError(f"{path} is neither a .ckpt of Diffusion Policy nor a LeRobot folder. Ours need no import.")
    require_new(out, ".safetensors")

    from shadow_policy.weights import load_checkpoint, save_checkpoint  # only now, as torch takes seconds

    save_checkpoint(out, load_checkpoint(path))
    return out
