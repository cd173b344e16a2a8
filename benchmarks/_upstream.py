"""Drives a checkout of real-stanford/diffusion_policy, or LeRobot, in its own Python. It imports nothing of Shadow's.

SHADOW_UPSTREAM is the checkout, and SHADOW_UPSTREAM_PYTHON an interpreter that can import it (by default this one).
SHADOW_LEROBOT_PYTHON is one that can import lerobot. Upstream pins Python 3.9, so this file keeps to that.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType

import numpy as np
import torch


def checkout():
    return os.environ.get("SHADOW_UPSTREAM")


def call(job, **arguments):
    """Runs one of the functions below over there, on as many threads as here, and returns its answer."""
    python = os.environ.get(f"SHADOW_{'LEROBOT' if job == 'lerobot' else 'UPSTREAM'}_PYTHON", sys.executable)
    offline = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": str(torch.get_num_threads())}
    # As a string, so that this folder's modules do not hide theirs.
    command = [python, "-c", Path(__file__).read_text(), job, json.dumps(arguments, default=str)]
    done = subprocess.run(command, env={**os.environ, **offline}, cwd=checkout(), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-4000:])
    return json.loads(done.stdout.splitlines()[-1])


def _workspace(config, changes):
    import hydra
    from diffusion_policy.common.normalize_util import get_image_range_normalizer
    from diffusion_policy.model.common.normalizer import LinearNormalizer
    from omegaconf import OmegaConf

    sys.modules["wandb"] = ModuleType("wandb")  # their online logger, which nothing here calls
    with hydra.initialize_config_dir(str(Path("diffusion_policy/config").resolve()), version_base=None):
        cfg = hydra.compose(config, ["task=lift_image_abs"])
    kind = hydra.utils.get_class(cfg._target_)
    for key, value in changes.items():
        OmegaConf.update(cfg, key, value, merge=False, force_add=True)
    workspace, shapes = kind(cfg, output_dir="."), cfg.task.shape_meta
    vectors = {key: meta.shape[0] for key, meta in shapes.obs.items() if meta.get("type") != "rgb"}
    normaliser = LinearNormalizer()
    normaliser.fit({key: 2 * torch.rand(50, size) - 1 for key, size in {**vectors, "action": 10}.items()})
    for key in shapes.obs.keys() - vectors.keys():
        normaliser[key] = get_image_range_normalizer()
    for policy in (workspace.model, workspace.ema_model):
        policy.set_normalizer(normaliser)
    return workspace


def _observe(shapes, batch, steps=2):
    """Their input, and the same as ours would be: uint8 pictures, channels last."""
    theirs, ours = {}, {}
    for key, shape in shapes.items():
        if len(shape) == 3:
            ours[key] = torch.randint(256, (batch, steps, shape[1], shape[2], 3), dtype=torch.uint8)
            theirs[key] = ours[key].movedim(-1, 2).contiguous() / 255
        else:
            ours[key] = theirs[key] = 2 * torch.rand(batch, steps, shape[0]) - 1
    return theirs, {key: value.numpy() for key, value in ours.items()}


def _shapes(workspace):
    return {key: list(meta.shape) for key, meta in workspace.cfg.task.shape_meta.obs.items()}


def _disturb(policy):
    """Norms start at one and zero, where a mistake in copying them would not show."""
    for module in policy.modules():
        if isinstance(module, (torch.nn.GroupNorm, torch.nn.BatchNorm2d)):
            for value in module.state_dict().values():
                if value.is_floating_point():
                    value += 0.1 * torch.randn_like(value)


def predict(config, changes, path, repeats=0, optimiser=True, device="cpu"):
    """Saves a checkpoint by their code, with an input, the noise and their actions beside it. Returns milliseconds."""
    workspace = _workspace(config, changes)
    policy = workspace.ema_model.eval()
    _disturb(policy)
    if optimiser:
        theirs = _observe(_shapes(workspace), 2)[0]
        workspace.model.compute_loss({"obs": theirs, "action": torch.rand(2, policy.horizon, 10)}).backward()
        workspace.optimizer.step()
    workspace.save_checkpoint(path, exclude_keys=() if optimiser else ("model", "optimizer"), use_thread=False)
    theirs, ours = _observe(_shapes(workspace), 1)
    policy, times = policy.to(device), []
    for _ in range(1 + repeats):
        torch.manual_seed(0)
        started = time.perf_counter()
        with torch.no_grad():
            actions = policy.predict_action({key: value.to(device) for key, value in theirs.items()})["action"].cpu()
        times.append(1000 * (time.perf_counter() - started))
    np.savez(f"{path}.npz", action=actions.numpy(), **ours)
    return times[1:]


def train(config, changes, batch, repeats, device):
    """Milliseconds for each pass of their loop's body, on a batch that is already in memory as floats."""
    import hydra
    from diffusion_policy.common.pytorch_util import dict_apply

    workspace = _workspace(config, changes)
    workspace.model.to(device)
    workspace.ema_model.to(device)
    average = hydra.utils.instantiate(workspace.cfg.ema, model=workspace.ema_model)
    samples, times = {"obs": _observe(_shapes(workspace), batch)[0], "action": torch.rand(batch, 16, 10)}, []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        (loss := workspace.model.compute_loss(dict_apply(samples, lambda value: value.to(device)))).backward()
        workspace.optimizer.step()
        workspace.optimizer.zero_grad()
        average.step(workspace.model)
        loss.item()
        times.append(1000 * (time.perf_counter() - started))
    return times[1:]


def lerobot(changes, shapes, path):
    """As `predict`, for LeRobot."""
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
    from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy
    from lerobot.policies.diffusion.processor_diffusion import make_diffusion_pre_post_processors

    kinds = {1: FeatureType.STATE, 3: FeatureType.VISUAL}
    inputs = {key: PolicyFeature(kinds[len(shape)], tuple(shape)) for key, shape in shapes.items()}
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (10,))}
    config = DiffusionConfig(input_features=inputs, output_features=outputs, device="cpu", **changes)
    statistics = {}
    for key, feature in {**inputs, **outputs}.items():
        low = -1 - torch.rand((3, 1, 1) if len(feature.shape) == 3 else feature.shape) / 4
        statistics[key] = {"min": low, "max": low + 2.2, "mean": low + 1.5, "std": -low / 4}
    policy, (before, after) = DiffusionPolicy(config).eval(), make_diffusion_pre_post_processors(config, statistics)
    _disturb(policy)
    for part in (policy, before, after):
        part.save_pretrained(path)
    theirs, ours = _observe(shapes, 1)
    steps = [before({key: value[:, step] for key, value in theirs.items()}) for step in range(2)]
    batch = {key: torch.stack([step[key] for step in steps], 1) for key in shapes}
    batch["observation.images"] = torch.stack([batch[key] for key in config.image_features], 2)
    torch.manual_seed(0)
    with torch.no_grad():
        np.savez(f"{path}.npz", action=after(policy.diffusion.generate_actions(batch)).numpy(), **ours)


if __name__ == "__main__":
    torch.manual_seed(1)
    print(json.dumps({"predict": predict, "train": train, "lerobot": lerobot}[sys.argv[1]](**json.loads(sys.argv[2]))))
