"""`shadow import` for checkpoints."""

from pathlib import Path

from shadow_core.errors import ConfigError
from shadow_policy.checkpoint import is_foreign, resolve


def import_checkpoint(path: Path, out: Path) -> Path:
    """Writes another project's checkpoint, with its description, as one of ours."""
    if not is_foreign(path := resolve(path)):
        raise ConfigError(f"{path} is neither a .ckpt of Diffusion Policy nor a LeRobot folder. Ours need no import.")
    if out.exists() or out.suffix != ".safetensors":
        raise ConfigError(
            f"--out needs a new .safetensors file, but {out} {'exists' if out.exists() else 'is not one'}."
        )

    from shadow_policy.weights import load_checkpoint, save_checkpoint  # only now, as torch takes seconds

    save_checkpoint(out, load_checkpoint(path))
    return out
