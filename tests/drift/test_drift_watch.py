"""The watch's verdicts, on PyBullet's pictures and on real photos."""

import re

import cv2
import numpy as np
import pytest

from benchmarks.drift import PHOTOS, photographed, reference_from, turned
from shadow_core.cameras import Extrinsics
from shadow_core.drift.reference import Background, Reference
from shadow_core.drift.verdicts import Verdict
from shadow_core.drift.watch import Alarm, Alarms, Reading, Watch
from shadow_core.errors import ConfigError
from shadow_core.poses import Pose
from shadow_core.rig_camera import Exposure
from shadow_core.specs import RobotSpec
from shadow_sim.builtin import BuiltinScene
from shadow_sim.rigs import sim_rig

EYE, GOAL = np.array([1.10, 0.42, 0.58]), np.array([0.42, 0.0, 0.19])
UP, RIGHT = np.array([0, 0, 1.0]), np.array([-0.525, 0.851, 0])  # for a person behind the camera


def read(lab, rgb, camera=None, reference=None, **more):
    return Watch("camera", lab.rig.robot, camera or lab.camera, reference or lab.reference, **more).read(rgb, lab.state)


def at(lab, pose):
    return lab.camera.replace(extrinsics=Extrinsics.from_pose(pose, lab.camera.extrinsics.parent_frame, "optical"))


def test_moved_objects_and_other_light_raise_no_alarm(lab):
    reading = read(lab, (lab.rgb * (0.8, 0.8, 0.85)).astype(np.uint8))
    assert (reading.mask.state, reading.view.state, reading.fault, reading.warning) == ("good", "good", None, None)
    assert reading.light.score == pytest.approx(0.82, abs=0.02)
    assert reading.mask.score > 0.6


def test_dim_light_is_a_warning_that_names_both_exposures(lab):
    trained = lab.reference.replace(exposures={"camera": Exposure(exposure=0.02, white_balance=4600)})
    reading = read(lab, lab.rgb // 2, reference=trained, exposure=Exposure(exposure=0.01, white_balance=4600))
    assert reading.fault is None
    assert re.search(r"0\.5\d times as bright.*`exposure: 0.02`.*`exposure: 0.01`", reading.warning)


@pytest.mark.parametrize(
    ("pose", "advice", "amount"),
    [
        (Pose.looking_at(EYE, GOAL + 0.1 * RIGHT), r"turn it ([\d.]+) degrees left", 6.4),
        (Pose.looking_at(EYE, GOAL + 0.04 * UP), r"tilt it ([\d.]+) degrees down", 2.4),
        # Its right side sinks, which is clockwise from behind.
        (Pose.looking_at(EYE, GOAL) @ Pose.from_rotvec((0, 0, 0), (0, 0, 0.1)), r"it ([\d.]+) degrees anticlock", 5.7),
        (Pose.looking_at(EYE + 0.1 * (GOAL - EYE), GOAL), r"move it back by (\d+) %", 6),
    ],
)
def test_a_moved_view_is_refused_after_recalibration_with_the_way_back(lab, pose, advice, amount):
    reading = read(lab, lab.see(moved := at(lab, pose)), moved)
    assert reading.mask.state == "good"
    assert float(re.search(advice, reading.fault)[1]) == pytest.approx(amount, rel=0.3 if "%" in advice else 0.08)
    assert "shadow aim" in reading.fault


def test_a_wrong_calibration_of_an_unmoved_camera_asks_for_refinement(lab):
    reading = read(lab, lab.rgb, turned(lab.camera, (3, -4, 0)))
    assert reading.mask.degrees == pytest.approx(5, abs=0.2)
    assert reading.mask.score < 0.2
    assert re.search("leave the camera as it is.*shadow calibrate refine", reading.fault)


def test_two_degrees_about_any_axis_show_at_84_pixels_on_a_bare_table():
    scene = BuiltinScene(rig := sim_rig(RobotSpec.named("ur5e+robotiq_2f85")), "stack")
    camera, snapshot = rig.calibration()["camera"], scene.world.snapshot
    watch = Watch("camera", rig.robot, camera)
    assert watch.read(scene.view.render(snapshot, camera), snapshot.robot).mask.state == "good"
    for turn in 2 * np.vstack([np.eye(3), -np.eye(3)]):
        reading = watch.read(scene.view.render(snapshot, turned(camera, turn)), snapshot.robot)
        assert "shadow calibrate refine" in reading.fault
        assert reading.mask.motion[:3] == pytest.approx(-turn, abs=0.5)


def test_what_cannot_be_judged_is_not_guessed(lab):
    grey = np.full_like(lab.rgb, 128)
    plain, mug = grey.copy(), grey.copy()
    cv2.circle(plain, (30, 90), 9, (200, 40, 40), -1)
    cv2.circle(mug, (38, 95), 9, (200, 40, 40), -1)
    for then, now in ((grey, grey), (plain, mug)):
        reading = read(lab, now, reference=reference_from(lab.rig.robot, lab.camera, [(then, lab.state)]))
        assert (reading.mask.state, reading.view.state, reading.fault) == ("unsure", "unsure", None)
        assert "too little texture" in reading.view.message
    away = at(lab, Pose.looking_at(EYE, 2 * EYE - GOAL))
    assert "Too little of the robot is in view" in read(lab, lab.rgb, away).mask.message
    noise = np.random.default_rng(0).integers(0, 256, lab.rgb.shape, np.uint8)
    assert read(lab, noise).mask.state == "unsure"


def tiles(seed):
    """A richly textured scene with no robot."""
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)
    large = cv2.resize(coarse, (240, 200), interpolation=cv2.INTER_NEAREST)
    return cv2.warpAffine(
        large, cv2.getRotationMatrix2D((80, 60), 20 * seed, 1), (160, 120), borderMode=cv2.BORDER_WRAP
    )


def test_moved_furniture_is_not_a_moved_camera_but_a_covered_lens_is_refused(lab):
    reference = reference_from(lab.rig.robot, lab.camera, [(then := tiles(1), lab.state)])
    shifted = np.roll(then, 8, axis=1)
    assert "turn it" in read(lab, shifted, reference=reference).fault
    shifted[:, :35] = then[:, :35]
    assert read(lab, shifted, reference=reference).fault is None
    assert "does not resemble" in read(lab, np.zeros_like(then), reference=reference).fault


def test_with_no_reference_the_first_frame_warns_where_the_mask_cannot(lab):
    watch = Watch("camera", lab.rig.robot, lab.camera)
    watch.remember(tiles(1), lab.state)
    assert watch.read(tiles(1), lab.state).warning is None
    reading = watch.read(np.roll(tiles(1), 8, axis=0), lab.state)
    assert reading.fault is None
    assert "may have been bumped" in reading.warning


def test_an_alarm_takes_three_like_frames_and_outlasts_a_hidden_robot():
    def off(degrees):
        return Verdict("off", 0, "Off.", np.array([degrees, 0, 0, 0]))

    good, unsure, alarm = Verdict("good", 1, "", np.zeros(4)), Verdict("unsure", 0, ""), Alarm()
    assert "off" not in [alarm.see(verdict).state for verdict in (off(2), off(-2), off(5), good, off(2), off(2))]
    assert [alarm.see(verdict).state for verdict in (off(2), unsure, good, unsure)] == ["off", "off", "good", "unsure"]
    assert alarm.see(off(2), at_once=True).state == "off"
    alarms = Alarms()
    assert [bool(alarms.see(Reading(off(2), off(2))).fault) for _ in range(3)] == [False, False, True]
    assert alarms.see(Reading(unsure, good)).fault is None  # aimed back, with the robot out of sight


def test_a_reference_is_what_stayed_put_under_one_light(lab):
    scene, pictures, hidden = tiles(2), [], []
    for number in range(9):
        picture, robot = scene.copy(), np.zeros(scene.shape[:2], np.uint8)
        picture[100:110, 15 * number : 15 * number + 10] = 255  # an object
        robot[:40, : 20 + 10 * number] = 255
        picture[robot > 0] = 0
        pictures.append((picture * (0.6 + 0.05 * number)).astype(np.uint8))
        hidden.append(robot)
    background = Background.of(lab.camera.intrinsics, pictures, hidden)
    picture, unknown = (
        Reference.model_validate_json(Reference(backgrounds={"a": background}).model_dump_json())
        .backgrounds["a"]
        .pixels()
    )
    assert unknown[:40, :40].all() and not unknown[40:].any() and not unknown[:, 40:].any()
    assert np.abs(picture - 0.8 * scene)[unknown == 0].max() < 4
    with pytest.raises(ConfigError, match="damaged"):
        background.replace(png=background.png[:100])


@pytest.mark.parametrize("name", PHOTOS)
def test_real_photos_pass_with_their_calibration_and_not_when_turned(outside_data, name):
    for case in photographed(outside_data / "photos" / name, PHOTOS[name]):
        if case.event in ("none", "pan", "roll, recalibrated"):
            reading = Watch("camera", case.robot, case.believed, case.reference).read(case.rgb, case.state)
            wanted = {"none": ("good", "good"), "pan": ("off", "off"), "roll, recalibrated": ("good", "off")}
            assert (reading.mask.state, reading.view.state) == wanted[case.event]
