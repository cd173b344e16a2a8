"""One action chunk of each of the paper's presets by DDIM 10, on random weights.

The baseline is upstream's `predict_action` on the same weights if SHADOW_UPSTREAM is set, else our network in
plain torch. SHADOW_PRESETS, with spaces between them, chooses the cases.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import _upstream
from benchmarks._demonstrations import SOURCE, source_rig
from benchmarks._described import describe, workspace_changes
from shadow_core.edit import Observation
from shadow_core.edit_settings import EditSettings
from shadow_policy.checkpoint import CheckpointInfo
from shadow_policy.config import Input
from shadow_policy.cpu.lanes import reads_halves
from shadow_policy.devices import choose_device
from shadow_policy.network import DiffusionPolicy
from shadow_policy.policy import Policy, accelerate
from shadow_policy.weights import Checkpoint, Sample, load_checkpoint
from shadow_training.presets import PRESETS, Recipe

CONFIG = "train_diffusion_unet_real_hybrid_workspace"
REPEATS = 5  # of the baseline; ours is short, and gets three times as many


def cases(default: list[str]) -> list[str]:
    return os.environ.get("SHADOW_PRESETS", "").split() or default


def upstream_changes(recipe: Recipe) -> dict[str, Any]:
    network = recipe.network
    shape = {"crop_shape": network.encoder.crop, "down_dims": network.denoiser.channels, "num_inference_steps": 10}
    return workspace_changes({"image": [3, *recipe.size]}, **shape)


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    """The median, after one call to warm up."""
    times = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times[1:])


def _ours(recipe: Recipe) -> Checkpoint:
    rig = source_rig()
    config = recipe.network.replace(inputs=[Input(camera="camera")], diffusion=recipe.network.diffusion.quick)
    edit, network = (
        EditSettings(source=SOURCE, size=recipe.size, cameras=rig.calibration()),
        DiffusionPolicy(config).eval(),
    )
    info = CheckpointInfo(edit=edit, network=config, rate=10, start_pose=rig.start, start_width=0.08, max_steps=1)
    images = {"camera": torch.randint(256, (1, 2, *recipe.size, 3), dtype=torch.uint8)}
    return Checkpoint(info, network, Sample.take(network, images, torch.zeros(1, 2, 0)))


def _measure(name: str, seed: int) -> list[dict[str, Any]]:
    recipe, theirs = PRESETS[name], []
    if _upstream.checkout():
        with tempfile.TemporaryDirectory() as folder:
            path, changes = Path(folder) / "latest.ckpt", upstream_changes(recipe)
            theirs = _upstream.call(
                "predict",
                config=CONFIG,
                changes=changes,
                path=path,
                repeats=REPEATS,
                optimiser=False,
                device=choose_device("auto"),
            )
            describe(path, {"image": [3, *recipe.size]})
            checkpoint = load_checkpoint(path)
    else:
        checkpoint = _ours(recipe)
    policy = Policy(checkpoint, exact=True)
    pictures = np.random.default_rng(seed).integers(256, size=(2, *recipe.size, 3), dtype=np.uint8)
    history = [Observation({"camera": picture}, policy.info.start) for picture in pictures]

    def timed(network: DiffusionPolicy, repeats: int) -> float:
        policy.network = network
        return milliseconds(lambda: policy.predict(history, seed), repeats)

    times = {f"{name}_fp32": timed(policy.network, 3 * REPEATS)}
    # Asked for outright: on random weights the checkpoint's own check says nothing about a trained policy.
    times[name] = timed(
        accelerate(checkpoint.network, half=policy.device.type == "cuda" or reads_halves()), 3 * REPEATS
    )
    baseline = {
        "baseline": "upstream" if theirs else "plain_pytorch",
        "baseline_ms": statistics.median(theirs) if theirs else timed(checkpoint.network, REPEATS),
    }
    where = {"device": policy.device.type, "threads": torch.get_num_threads()}
    return [{"case": case, "ms": ms, **baseline, **where} for case, ms in sorted(times.items())]


def run(seed: int) -> list[dict[str, Any]]:
    torch.manual_seed(seed)
    return [row for name in cases([name for name in PRESETS if name != "small"]) for row in _measure(name, seed)]
