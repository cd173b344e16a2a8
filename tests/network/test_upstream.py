"""Checkpoints that the other projects' own code wrote, against the actions that their own code gives."""

import os

import pytest

from benchmarks import _upstream
from benchmarks._described import describe, error_of, workspace_changes
from shadow_policy.importing import import_checkpoint
from shadow_policy.policy import Policy
from shadow_policy.weights import load_checkpoint

NARROW = {"down_dims": [32, 64, 128]}
# Out of alphabetical order, and with vectors between the cameras, since each policy class orders them its own way.
SHAPES = {"wrist": [3, 84, 96], "eef_quat": [4], "agent": [3, 84, 96], "eef_pos": [3], "gripper_qpos": [2]}
VECTORS = ["eef_quat", "eef_pos", "gripper_qpos"]
STANFORD = {
    "hybrid_ddpm": ("hybrid", NARROW),
    "hybrid_ddim": ("real_hybrid", NARROW | {"crop_shape": [73, 81], "n_groups": 4}),
    "hybrid_batch_norm": ("real_hybrid", NARROW | {"crop_shape": None, "obs_encoder_group_norm": False}),
    "image_ddpm": ("image", NARROW),
    "image_ddim_resized": (
        "real_image",
        NARROW
        | {"obs_encoder.resize_shape": [64, 72], "obs_encoder.crop_shape": [56, 64], "num_inference_steps": 10}
        | {"cond_predict_scale": False},
    ),
    "image_shared": (
        "real_image",
        NARROW
        | {"obs_encoder.share_rgb_model": True, "obs_encoder.random_crop": False}
        | {"obs_encoder.resize_shape": None, "num_inference_steps": 10},
    ),
}
LEROBOT = {
    "shared": {"use_group_norm": True, "use_separate_rgb_encoder_per_camera": False, "crop_shape": [73, 81]},
    "separate": {"use_group_norm": False, "use_separate_rgb_encoder_per_camera": True, "crop_shape": None},
}


def assert_same_actions(path, shapes, vectors):
    describe(path, shapes)
    imported = import_checkpoint(path, path.with_name("ours.safetensors"))
    networks = {"plain": load_checkpoint(imported).network, "fast": Policy.load(path, "cpu", exact=True).network}
    errors = {name: error_of(network, path, shapes, vectors) for name, network in networks.items()}
    print(errors)
    assert max(errors.values()) < 1e-4


@pytest.mark.skipif(not _upstream.checkout(), reason="SHADOW_UPSTREAM does not name a diffusion_policy checkout")
@pytest.mark.parametrize("case", STANFORD)
def test_actions_match_diffusion_policy(case, tmp_path):
    (kind, policy), path = STANFORD[case], tmp_path / "latest.ckpt"
    config = f"train_diffusion_unet_{kind}_workspace"
    _upstream.call("predict", config=config, changes=workspace_changes(SHAPES, **policy), path=path)
    assert_same_actions(path, SHAPES, VECTORS if "hybrid" in kind else sorted(VECTORS))


@pytest.mark.skipif("SHADOW_LEROBOT_PYTHON" not in os.environ, reason="SHADOW_LEROBOT_PYTHON is not set")
@pytest.mark.parametrize("case", LEROBOT)
def test_actions_match_lerobot(case, tmp_path):
    shapes = {f"observation.images.{name}": [3, 84, 96] for name in ("top", "side")} | {"observation.state": [10]}
    changes = NARROW | LEROBOT[case] | {"horizon": 16, "n_action_steps": 8, "pretrained_backbone_weights": None}
    _upstream.call("lerobot", changes=changes, shapes=shapes, path=tmp_path / "pretrained_model")
    assert_same_actions(tmp_path / "pretrained_model", shapes, ["observation.state"])
