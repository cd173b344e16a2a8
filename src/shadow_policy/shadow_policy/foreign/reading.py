"""From another project's files and their description to our settings and weights."""

import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from shadow_core.errors import ConfigError
from shadow_policy.checkpoint import CheckpointError, CheckpointInfo, digest_of
from shadow_policy.foreign import lerobot, stanford
from shadow_policy.foreign.description import Description, template
from shadow_policy.foreign.model import Arrays
from shadow_policy.layout import spans

FARTHEST_START = 0.2  # metres from the box of the demonstrated positions
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError, SyntaxError)


def description_path(path: Path) -> Path:
    return path.absolute().with_name(f"{path.absolute().name.removesuffix('.ckpt')}.shadow.yaml")


def read_foreign(path: Path) -> tuple[CheckpointInfo, Arrays]:
    with _naming_damage(path):
        foreign = lerobot.read(path) if path.is_dir() else stanford.read(path)
    beside = description_path(path)
    if not beside.exists():
        raise ConfigError(
            f"{path} does not say which robots, cameras and actions it is for. Save this as {beside}, and fill it in:"
            f"\n\n{template(foreign)}"
        )
    info = Description.load(beside).describe(foreign, beside)
    with _naming_damage(path):
        weights = {name: _in_our_type(value) for name, value in foreign.weights().items()}
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise CheckpointError(f"{path} holds weights that are not numbers. Use an earlier checkpoint of that run.")
        _check_start(info, weights, beside)
    return info.replace(weights_digest=digest_of(weights)), weights


def _in_our_type(value: np.ndarray) -> np.ndarray:
    return np.require(value, np.float32 if value.dtype.kind == "f" else np.int64, ["C", "W"])


def _check_start(info: CheckpointInfo, weights: Arrays, origin: Path) -> None:
    """Catches millimetres, deltas called poses, and a wrong world frame, before any of them moves an arm."""
    network = info.network
    low, high = (weights[f"action.{end}"][dict(spans(network.action))["position"]] for end in ("low", "high"))
    start = (network.conventions.source_from_world.inverse() @ info.start_pose).translation
    if (gap := float(np.linalg.norm(start - start.clip(low, high)))) > FARTHEST_START or (high - low).max() > 5:
        low, high = (np.round(end.astype(float), 3).tolist() for end in (low, high))
        raise ConfigError(
            f"{origin}: the checkpoint's positions run from {low} to {high}, and `start` lies {gap:.2f} m from them."
            " Check `source_from_world` and `start`, and that the actions are absolute poses in metres."
        )


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, pickle.UnpicklingError, SafetensorError, EOFError) as error:
        raise CheckpointError(f"{path} is cut short or damaged ({error}). Copy it again.") from None
    except _MALFORMED as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise CheckpointError(f"{path} is not laid out as a Diffusion Policy checkpoint is: {fault:.200}.") from None
