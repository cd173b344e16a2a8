"""A `.ckpt` of real-stanford/diffusion_policy, with either of its U-Net image policies."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shadow_policy.checkpoint import under
from shadow_policy.foreign import model
from shadow_policy.foreign.archive import Archive, StoredTensor, unpickle
from shadow_policy.foreign.hydra import Settings
from shadow_policy.foreign.model import Arrays, Foreign, unsupported

HYBRID, IMAGE = "DiffusionUnetHybridImagePolicy", "DiffusionUnetImagePolicy"
IMAGENET_MEAN, IMAGENET_DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# Scheduler options that Shadow has at these values only.
_FIXED = {"variance_type": "fixed_small", "set_alpha_to_one": True, "steps_offset": 0, "trained_betas": None}
_FIXED |= {"timestep_spacing": "leading", "thresholding": False, "rescale_betas_zero_snr": False}


def read(path: Path) -> Foreign:
    with Archive(path) as archive:
        content = archive.content()
    if not isinstance(content, dict) or not {"cfg", "state_dicts"} <= content.keys():
        raise unsupported(path, "something other than a Diffusion Policy workspace")
    for inner in content.get("pickles", {}).values():
        unpickle(inner, path)  # not needed, but a file that hides code there is not to be trusted
    settings = Settings(content["cfg"], path)
    kind = str(settings.get("policy._target_")).rpartition(".")[2]
    if kind not in (HYBRID, IMAGE):
        raise unsupported(path, f"a {kind}")
    policy = settings.get("policy")
    if False in (settings.get("task.abs_action"), settings.get("task.dataset.abs_action")):
        raise unsupported(path, "relative actions (abs_action: False)")
    if settings.get("task.dataset.delta_action"):
        raise unsupported(path, "relative actions (delta_action: True)")
    if not policy.get("obs_as_global_cond", True) or policy.get("eta"):
        raise unsupported(path, "DDIM with eta" if policy.get("eta") else "inpainting (obs_as_global_cond: False)")
    model.require_pose_actions(path, action_size := policy["shape_meta"]["action"]["shape"][0])

    observations = policy["shape_meta"]["obs"]
    inputs = {key: None if o.get("type") == "rgb" else o["shape"][0] for key, o in observations.items()}
    if kind == IMAGE:
        inputs = dict(sorted(inputs.items(), key=lambda item: (item[1] is not None, item[0])))
    size = model.one_picture_size(path, [o["shape"] for key, o in observations.items() if inputs[key] is None])
    network = {
        "observation_steps": policy["n_obs_steps"],
        "horizon": policy["horizon"],
        "action_steps": min(policy["n_action_steps"], policy["horizon"] - policy["n_obs_steps"] + 1),
        "encoder": _hybrid_encoder(policy) if kind == HYBRID else _image_encoder(path, policy["obs_encoder"]),
        "denoiser": {
            "channels": policy.get("down_dims", (256, 512, 1024)),
            "kernel": policy.get("kernel_size", 5),
            "groups": policy.get("n_groups", 8),
            "final_groups": 8,
            "time_features": policy.get("diffusion_step_embed_dim", 256),
            "film_scale": policy.get("cond_predict_scale", True),
        },
        "diffusion": _diffusion(path, policy["noise_scheduler"], policy.get("num_inference_steps")),
    }
    stored = content["state_dicts"]["ema_model" if settings.get("training.use_ema") else "model"]
    weights = partial(_weights, path, stored, inputs, len(network["denoiser"]["channels"]), policy.get("obs_encoder"))
    return Foreign(kind, inputs, size, action_size, network, weights)


def _hybrid_encoder(policy: dict[str, Any]) -> dict[str, Any]:
    norm = "group" if policy.get("obs_encoder_group_norm") else "batch"
    return {"norm": norm, "crop": model.width_first(policy.get("crop_shape", [76, 76]))}


def _image_encoder(path: Path, encoder: dict[str, Any]) -> dict[str, Any]:
    if (backbone := encoder["rgb_model"].get("name")) != "resnet18":
        raise unsupported(path, f"the backbone {backbone}")
    if any(isinstance(encoder.get(key), dict) for key in ("crop_shape", "resize_shape")):
        raise unsupported(path, "a crop or a size of its own for each camera")
    # As upstream behaves: a shared backbone keeps its BatchNorm, and without random_crop nothing is cropped.
    grouped = encoder.get("use_group_norm") and not encoder.get("share_rgb_model")
    return {
        "norm": "group" if grouped else "batch",
        "keypoints": None,
        "resize": model.width_first(encoder.get("resize_shape")),
        "crop": model.width_first(encoder.get("crop_shape")) if encoder.get("random_crop", True) else None,
    }


def _diffusion(path: Path, scheduler: dict[str, Any], steps: int | None) -> dict[str, Any]:
    name, train_steps = scheduler["_target_"].rpartition(".")[2], scheduler.get("num_train_timesteps", 1000)
    if name not in ("DDIMScheduler", "DDPMScheduler"):
        raise unsupported(path, f"a {name}")
    for option, value in _FIXED.items():
        if scheduler.get(option, value) != value:
            raise unsupported(path, f"a scheduler with {option}: {scheduler[option]}")
    return {
        "sampler": name[:4].lower(),
        "steps": steps or train_steps,
        "train_steps": train_steps,
        "prediction": scheduler.get("prediction_type", "epsilon"),
        "schedule": scheduler.get("beta_schedule", "linear"),
        "betas": (scheduler.get("beta_start", 1e-4), scheduler.get("beta_end", 0.02)),
        "clip": scheduler.get("clip_sample_range", 1.0) if scheduler.get("clip_sample", True) else None,
    }


def _weights(
    path: Path, stored: dict[str, StoredTensor], inputs: dict[str, int | None], levels: int, encoder: Any
) -> Arrays:
    with Archive(path) as archive:

        def arrays(prefix: str) -> Arrays:
            return {name: archive.array(tensor) for name, tensor in under(prefix, stored).items()}

        def scaling(key: str) -> Arrays:
            found = arrays(f"normalizer.params_dict.{key}.")
            names = {"low": "min", "high": "max", "mean": "mean"}
            return found | {ours: found[f"input_stats.{theirs}"] for ours, theirs in names.items()}

        ours = model.unet_weights(arrays("model."), levels) | model.normaliser("action", [scaling("action")])
        ours |= model.normaliser("state", [scaling(key) for key, numbers in inputs.items() if numbers])
        for index, key in enumerate(key for key, numbers in inputs.items() if numbers is None):
            scale, offset, head = scaling(key)["scale"], scaling(key)["offset"], {}
            if encoder is None:
                root = f"obs_encoder.obs_nets.{key}."
                resnet, pool = arrays(f"{root}backbone.nets."), arrays(f"{root}pool.")
                head = arrays(f"{root}nets.3.") | {"scores": pool["nets.weight"] / pool["temperature"]}
            else:
                resnet = arrays(f"obs_encoder.key_model_map.{'rgb' if encoder.get('share_rgb_model') else key}.")
                if encoder.get("imagenet_norm"):
                    scale, offset = scale / IMAGENET_DEVIATION, (offset - IMAGENET_MEAN) / IMAGENET_DEVIATION
            ours |= model.encoder_weights(index, resnet, head, scale, offset)
    return ours
