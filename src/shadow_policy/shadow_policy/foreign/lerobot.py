"""A LeRobot diffusion policy: the folder that holds `config.json` and `model.safetensors`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from shadow_core.config import MAX_CONFIG_BYTES
from shadow_policy.checkpoint import CheckpointError, under
from shadow_policy.foreign import model
from shadow_policy.foreign.model import Arrays, Foreign, unsupported

STATE = "observation.state"
_PIPELINES = {"policy_preprocessor.json": "normalizer_processor", "policy_postprocessor.json": "unnormalizer_processor"}
_HARMLESS_STEPS = {"rename_observations_processor", "to_batch_processor", "device_processor", *_PIPELINES.values()}
_RANGES = {"MIN_MAX": ("min", "max"), "QUANTILES": ("q01", "q99"), "QUANTILE10": ("q10", "q90")}


def read(folder: Path) -> Foreign:
    config = _read_json(folder / "config.json")
    if config.get("type") != "diffusion":
        raise unsupported(folder, f"a policy of the type {config.get('type')}")
    if config["vision_backbone"] != "resnet18":
        raise unsupported(folder, f"the backbone {config['vision_backbone']}")
    features = config["input_features"]
    for key, feature in features.items():
        if feature["type"] == "ENV":
            raise unsupported(folder, f"the simulator's state as an input ({key})")
    model.require_pose_actions(folder, action_size := config["output_features"]["action"]["shape"][0])
    cameras = {key: feature["shape"] for key, feature in features.items() if feature["type"] == "VISUAL"}
    inputs = {STATE: features[STATE]["shape"][0]} | dict.fromkeys(cameras)
    keypoints = config["spatial_softmax_num_keypoints"]
    network = {
        "observation_steps": config["n_obs_steps"],
        "horizon": config["horizon"],
        "action_steps": config["n_action_steps"],
        "encoder": {
            "norm": "group" if config["use_group_norm"] else "batch",
            "keypoints": keypoints,
            "features": 2 * keypoints,
            "resize": model.width_first(config.get("resize_shape")),
            "antialias": True,
            "crop": model.width_first(config["crop_shape"]),
        },
        "denoiser": {
            "channels": config["down_dims"],
            "kernel": config["kernel_size"],
            "groups": config["n_groups"],
            "final_groups": 8,
            "time_features": config["diffusion_step_embed_dim"],
            "film_scale": config["use_film_scale_modulation"],
        },
        "diffusion": {
            "sampler": config["noise_scheduler_type"].lower(),
            "steps": config["num_inference_steps"] or config["num_train_timesteps"],
            "train_steps": config["num_train_timesteps"],
            "prediction": config["prediction_type"],
            "schedule": config["beta_schedule"],
            "betas": (config["beta_start"], config["beta_end"]),
            "clip": config["clip_sample_range"] if config["clip_sample"] else None,
        },
    }
    size = model.one_picture_size(folder, list(cameras.values()))
    weights = partial(_weights, folder, config, list(cameras), _normalisation(folder))
    return Foreign("LeRobot", inputs, size, action_size, network, weights)


def _read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise CheckpointError(f"{path} is larger than {MAX_CONFIG_BYTES // 1024} KiB, the limit for a settings file.")
    return json.loads(path.read_bytes())


def _normalisation(folder: Path) -> list[dict[str, Any]]:
    """The normalising step before the policy and the one after. Old checkpoints have none."""
    found = []
    for file, wanted in _PIPELINES.items() if any((folder / file).exists() for file in _PIPELINES) else ():
        steps = {step.get("registry_name") or step["class"]: step for step in _read_json(folder / file)["steps"]}
        for name, step in steps.items():
            if name not in _HARMLESS_STEPS and step.get("config", {}).get("enabled", True):
                raise unsupported(folder, f"the processing step {name}")
        found.append(steps[wanted])
    return found


def _scaling(mode: str, statistics: Arrays, epsilon: float) -> Arrays:
    """A number that never varied keeps the value that the network knows, but its noise is not magnified."""
    if mode == "IDENTITY":
        return {"scale": np.ones(1), "offset": np.zeros(1)}
    if mode == "MEAN_STD":
        scale = 1 / np.where(statistics["std"] > 0, statistics["std"].astype(float) + epsilon, 1)
        return {"scale": scale, "offset": -statistics["mean"] * scale}
    low, high = (statistics[name].astype(float) for name in _RANGES[mode])
    scale = 2 / np.where(high > low, high - low, 2)
    return {"scale": scale, "offset": -1 - low * scale}


def _weights(folder: Path, config: dict[str, Any], cameras: list[str], steps: list[dict[str, Any]]) -> Arrays:
    theirs = load_file(folder / "model.safetensors")

    def scaling(key: str, kind: str) -> Arrays:
        if steps:
            step = steps[kind == "ACTION"]
            statistics = under(f"{key}.", load_file(folder / Path(step["state_file"]).name))
            modes, epsilon = step["config"]["norm_map"], step["config"]["eps"]
        else:
            owner = "unnormalize_outputs" if kind == "ACTION" else "normalize_inputs"
            statistics = under(f"{owner}.buffer_{key.replace('.', '_')}.", theirs)
            modes, epsilon = config["normalization_mapping"], 1e-8
        found = _scaling(modes.get(kind, "IDENTITY"), statistics, epsilon)
        if kind == "VISUAL":
            return found
        if "min" not in statistics:
            raise unsupported(folder, f"no least and greatest values for {key}")
        low, high = statistics["min"], statistics["max"]
        found = {name: np.broadcast_to(value, low.shape) for name, value in found.items()}
        return found | {"low": low, "high": high, "mean": statistics.get("mean", (low + high) / 2)}

    unet = {name.removeprefix("_orig_mod."): value for name, value in under("diffusion.unet.", theirs).items()}
    ours = model.unet_weights(unet, len(config["down_dims"]))
    ours |= model.normaliser("action", [scaling("action", "ACTION")]) | model.normaliser(
        "state", [scaling(STATE, "STATE")]
    )
    for index, key in enumerate(cameras):
        own = f"{index}." if config.get("use_separate_rgb_encoder_per_camera") else ""
        encoder = under(f"diffusion.rgb_encoder.{own}", theirs)
        head = under("out.", encoder) | {"scores": encoder["pool.nets.weight"]}
        ours |= model.encoder_weights(index, under("backbone.", encoder), head, **scaling(key, "VISUAL"))
    return ours
