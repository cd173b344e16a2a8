"""The silhouette fit, on PyBullet's pictures and on real photos."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks._bags import ForeignBag
from shadow_calibration.refine import refine
from shadow_calibration.sources import open_footage
from shadow_core.cameras import Extrinsics
from shadow_core.errors import ShadowError
from shadow_core.rig import Rig
from shadow_core.robot import RobotState
from shadow_data.conversion.options import Options
from shadow_data.dataset import Dataset
from tests.calibration.scenes import LENS, Stage, displaced, spoiled, write_photo_set
from tests.core.test_photos import XARM7
from tests.data.test_commands import run


@pytest.fixture(scope="module")
def stage():
    return Stage(intrinsics=LENS.resized(280, 210))


@pytest.fixture(scope="module")
def shots(stage):
    return stage.tour(depth=True)


def fit(stage, shots, metres=0.02, degrees=10):
    guess = displaced(stage.camera.extrinsics, np.random.default_rng(0), metres, degrees)
    return refine(shots, stage.robot, stage.camera.intrinsics, guess)


def test_colour_alone_finds_the_robot_from_far_off(stage, shots):
    rng = np.random.default_rng(0)
    result = fit(stage, [replace(shot, rgb=spoiled(shot.rgb, rng), depth=None) for shot in shots], 0.06, 35)
    assert result.confident
    assert stage.error(result.extrinsics) < 0.003
    assert result.delay is None
    assert "0.60 s late" in replace(result, delay=0.6).doubt


def test_depth_finds_a_robot_that_colour_does_not_show(stage, shots):
    rng = np.random.default_rng(0)
    grey = [replace(shot, rgb=spoiled(np.full_like(shot.rgb, 128), rng)) for shot in shots[:4]]
    holed = [replace(shot, depth=shot.depth * (rng.random(shot.depth.shape) > 0.05)) for shot in grey]
    result = fit(stage, holed)
    assert result.confident
    assert stage.error(result.extrinsics) < 0.003
    assert "not found" in fit(stage, [replace(shot, depth=None) for shot in grey]).doubt


def test_a_frame_with_other_joints_is_named_and_can_be_skipped(stage, shots, tmp_path):
    late = replace(shots[2], state=RobotState(shots[2].state.joints + np.radians([5, 0, 0, 0, 0, 0]), 0.085))
    photos = write_photo_set(tmp_path / "photos", [*shots[:2], late, *shots[4:]], stage.robot, stage.camera.intrinsics)
    stage.camera.extrinsics.save(photos / "extrinsics.yaml")
    command = ("calibrate", "refine", photos, "--robot", stage.robot.name, "--out", tmp_path / "pose.yaml")
    with pytest.raises(ShadowError, match=r"1 of 5 frames disagree with their joints: 02 \(by about [3-6] degrees"):
        run(*command)
    assert {path.name for path in tmp_path.iterdir()} == {"photos", "pose.fit.png"}
    run(*command, "--skip", "02")
    assert stage.error(Extrinsics.load(tmp_path / "pose.yaml")) < 0.003
    with pytest.raises(ShadowError, match="exists"):
        run(*command)


def test_coarse_frames_give_no_result(stage, shots):
    lens = stage.camera.intrinsics.resized(112, 84)
    small = [replace(s, rgb=cv2.resize(s.rgb, lens.size, interpolation=cv2.INTER_AREA), depth=None) for s in shots]
    assert "too coarse: a pixel spans" in refine(small, stage.robot, lens, stage.camera.extrinsics).doubt


def test_without_masks_the_photos_that_have_none_count_too(stage, shots, tmp_path):
    masked = [replace(shot, mask=shot.rgb[..., 0]) for shot in shots[:2]]
    photos = write_photo_set(tmp_path, [*masked, *shots[2:]], stage.robot, stage.camera.intrinsics)
    for masks, count in ((True, 2), (False, len(shots))):
        with open_footage(photos, Options(robot=stage.robot.spec), masks=masks) as footage:
            assert (len(footage.names), footage.load(0).mask is not None) == (count, masks)


def test_frames_that_cannot_tell_are_refused(stage, shots):
    for given, message in [
        ([shots[0]] * 3, "one pose throughout"),
        ([replace(shots[0], rgb=shots[0].rgb[:100]), shots[1]], "280x100, but the intrinsics are for 280x210"),
        ([replace(shots[0], mask=np.zeros((210, 280), np.uint8))], "of one colour"),
    ]:
        with pytest.raises(ShadowError, match=message):
            fit(stage, given)
    on_the_arm = stage.camera.extrinsics.replace(parent_frame=stage.robot.flange_frame)
    with pytest.raises(ShadowError, match="with a board"):
        refine(shots, stage.robot, stage.camera.intrinsics, on_the_arm)


def test_a_bag_gives_the_delay_and_conversion_takes_it_off(tmp_path):
    stage, rng = Stage(), np.random.default_rng(0)
    at, guess = stage.sweep(6.0), displaced(stage.camera.extrinsics, rng)
    with ForeignBag(tmp_path / "bag", stage.robot, stage.camera) as bag:
        for tick in range(650):
            bag.joints(now := tick / 100, at(now))
            if tick % 50 == 25:
                bag.frame(now, spoiled(stage.shot(at(now)).rgb, rng), stamp_error=0.08, jpeg=True)
    rig = tmp_path / "rig.yaml"
    stage.rig.replace(cameras={"camera": stage.rig.cameras["camera"].replace(extrinsics=guess)}).save(rig)
    run("calibrate", "refine", tmp_path / "bag", "--rig", rig, "--overwrite")
    assert Rig.load(rig).cameras["camera"].delay == pytest.approx(0.08, abs=0.01)
    assert stage.error(Rig.load(rig).extrinsics("camera")) < 0.003

    run("convert", tmp_path / "bag", "--rig", rig, "--rate", 2, "--keep-idle", "--out", tmp_path / "dataset")
    joints = Dataset(tmp_path / "dataset").joints
    np.testing.assert_allclose(joints, [at(0.25 + step / 2).joints for step in range(len(joints))], atol=0.004)
    guess.save(tmp_path / "guess.yaml")
    run(
        "calibrate", "refine", tmp_path / "dataset", "--extrinsics", tmp_path / "guess.yaml", "--out", tmp_path / "pose"
    )
    assert stage.error(Extrinsics.load(tmp_path / "pose")) < 0.003
    edit = ("edit", tmp_path / "dataset", "--out", tmp_path / "video", "--episode")
    with pytest.raises(ShadowError, match="no episode 'other'"):
        run(*edit, "other")
    assert f"Wrote {len(joints)} frames" in run(*edit, "*")
    Rig.load(rig).replace(robot="panda+franka_hand").save(rig)
    with pytest.raises(ShadowError, match=r"shows ur5e\+robotiq_2f85, not panda"):
        run("calibrate", "refine", tmp_path / "dataset", "--rig", rig, "--overwrite")


@pytest.mark.parametrize("masks", ["--masks", "--no-masks"])
def test_real_photos_come_back_from_two_centimetres_and_ten_degrees(outside_data, tmp_path, masks):
    photos, guess, out = outside_data / "photos/xarm7", tmp_path / "guess.yaml", tmp_path / "pose.yaml"
    displaced(Extrinsics.load(photos / "extrinsics.yaml"), np.random.default_rng(0)).save(guess)
    run("calibrate", "refine", photos, "--robot", XARM7, "--extrinsics", guess, "--out", out, masks)
    said = run("edit", photos, "--robot", XARM7, "--extrinsics", out, "--out", tmp_path / "edit")
    assert float(re.search(r"mean (\S+),", said)[1]) >= 0.92


def test_real_photos_that_lag_give_no_result(outside_data, tmp_path):
    photos, out = outside_data / "photos/panda_lagging", tmp_path / "pose.yaml"
    with pytest.raises(ShadowError, match=r"3 of 5 frames disagree with their joints: 02 .*, 03 .*, 04 "):
        run("calibrate", "refine", photos, "--robot", "panda+franka_hand", "--out", out)
    assert not out.exists()
