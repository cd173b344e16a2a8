"""Hand-eye calibration from rendered pictures of the printed page."""

import math
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks._bags import ForeignBag
from shadow_calibration import hand_eye
from shadow_calibration.board import DOTS_PER_MM, Board
from shadow_calibration.destination import Destination
from shadow_core.cameras import Camera, Extrinsics, Intrinsics
from shadow_core.errors import ShadowError
from shadow_core.files import share_dir
from shadow_core.poses import Pose
from shadow_core.rig import Rig
from shadow_core.robot import RobotState, load_robot
from tests.calibration.scenes import LENS, UR5E, board_shots, write_photo_set
from tests.data.test_commands import run

FISHEYE = Intrinsics(
    width=640, height=480, fx=560, fy=560, cx=320, cy=240, model="equidistant", distortion=(0.05, 0, 0, 0)
)


@pytest.fixture(scope="module")
def held():
    return board_shots(np.random.default_rng(0), 10)


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.yaml").write_text((share_dir() / "config/rigs/ur5e.yaml").read_text())
    return tmp_path / "rig.yaml"


def fit(shots, lens=LENS, parent="base_link"):
    sightings = [hand_eye.Sighting(shot, found) for shot in shots if (found := Board().find(shot.rgb))]
    return hand_eye.calibrate(sightings, load_robot(UR5E), lens, Board(), parent, "camera")


def assert_near(pose, truth):
    metres, radians = pose.distance_to(truth)
    assert metres < 0.002
    assert math.degrees(radians) < 0.2


def test_the_page_prints_at_true_scale(tmp_path):
    run("calibrate", "board", "--out", tmp_path / "board.pdf")
    points = re.search(rb"MediaBox \[ 0 0 (\S+) (\S+)", (tmp_path / "board.pdf").read_bytes()).groups()
    assert [float(side) / 72 * 25.4 for side in points] == pytest.approx([297, 210])
    page = Board().page().reduce(DOTS_PER_MM // 4)
    corners = Board().find(np.asarray(page.convert("RGB"))).pixels / 4
    assert np.ptp(corners, axis=0) == pytest.approx([5 * 35, 3 * 35], abs=0.05)
    for flags, message in [
        (["--out", tmp_path / "board.pdf"], "exists"),
        (["--square", 35], "Give metres"),
        (["--square", 0.05], "does not fit on a4"),
        (["--squares", "7,5"], "COLUMNSxROWS"),
        (["--dictionary", "4x4_100"], "Did you mean '4X4_100'"),
    ]:
        with pytest.raises(ShadowError, match=message):
            run("calibrate", "board", "--out", tmp_path / "other.pdf", *flags)


def test_a_rig_without_extrinsics_gets_them_and_keeps_its_comments(held, rig, tmp_path):
    (shots, truth), before = held, rig.read_text()
    photos = write_photo_set(tmp_path / "photos", shots, load_robot(UR5E), LENS)
    assert "Residual 0.0" in run("calibrate", "--rig", rig, "--from", photos)
    assert_near(Rig.load(rig).extrinsics("camera").pose, truth)
    assert set(before.splitlines()) <= set(rig.read_text().splitlines())
    assert cv2.imread(str(tmp_path / "rig.camera.fit.png")).shape == (3 * 480, 4 * 640, 3)
    with pytest.raises(ShadowError, match=r"calibrated already\. Add --overwrite"):
        run("calibrate", "--rig", rig, "--from", photos)


def test_a_bag_gives_the_frames_in_which_the_arm_rests(held, tmp_path):
    (shots, truth), robot = held, load_robot(UR5E)
    wrong = Camera(intrinsics=LENS, extrinsics=Extrinsics.from_pose(Pose(), "elsewhere", "lens"))
    with ForeignBag(tmp_path / "bag", robot, wrong) as bag:
        for number, shot in enumerate(shots[:7]):
            for tick in range(10):
                bag.joints(number + tick / 10, shot.state)
                if tick == 7 or (number and not tick):  # the first still shows the pose before
                    bag.frame(number + tick / 10, shots[number - (tick == 0)].rgb, jpeg=True)
    said = run("calibrate", "--from", tmp_path / "bag", "--robot", UR5E, "--out", tmp_path / "pose.yaml")
    assert "over 7 poses" in said
    assert "Left out" not in said
    found = Extrinsics.load(tmp_path / "pose.yaml")
    assert (found.parent_frame, found.child_frame) == ("base_link", "lens")
    assert_near(found.pose, truth)


def test_a_fisheye_on_the_wrist_and_a_printer_that_shrinks():
    shots, truth = board_shots(np.random.default_rng(1), 8, FISHEYE, wrist=True, print_scale=0.97)
    result = fit(shots, FISHEYE, load_robot(UR5E).flange_frame)
    assert not result.doubt
    assert_near(result.extrinsics.pose, truth)
    assert result.stretch == pytest.approx(0.97, abs=0.001)
    assert "--wrist" in fit(shots, FISHEYE).doubt


def test_one_wrong_pose_is_named_and_many_are_refused(held):
    shots, truth = held
    rng = np.random.default_rng(0)
    moved = [replace(s, state=RobotState(s.state.joints + rng.normal(0, 0.03, 6), 0.0)) for s in shots]
    result = fit([*shots[:3], moved[3], *shots[4:]])
    assert (result.left_out, result.doubt) == (("03",), "")
    assert_near(result.extrinsics.pose, truth)
    assert "must not slip" in fit(moved).doubt


@pytest.mark.skipif(not hasattr(cv2, "calibrateHandEye"), reason="OpenCV 5.0 has no calibrateHandEye")
def test_the_closed_form_agrees_with_opencv():
    rng = np.random.default_rng(0)
    camera, board, *holders = (Pose.from_rotvec(*rng.normal(size=(2, 3))) for _ in range(8))
    boards = [camera.inverse() @ holder @ board for holder in holders]
    sides = [[h.inverse() for h in holders], boards]
    rotation, translation = cv2.calibrateHandEye(
        *([getattr(pose, part) for pose in side] for side in sides for part in ("rotation", "translation")),
        method=cv2.CALIB_HAND_EYE_PARK,
    )
    assert hand_eye._closed_form(holders, boards) == Pose.from_rotation(translation.ravel(), rotation)


def test_poses_that_vary_too_little_are_refused(held, rig, tmp_path):
    robot, before = load_robot(UR5E), rig.read_text()
    shots, _ = board_shots(np.random.default_rng(2), 6, tilt=2)
    with pytest.raises(ShadowError, match="poses vary too little"):
        run("calibrate", "--rig", rig, "--from", write_photo_set(tmp_path / "photos", shots, robot, LENS))
    assert rig.read_text() == before
    about_one_axis = [RobotState(robot.rest + turn * np.eye(6)[5], 0.0) for turn in np.linspace(-1, 1, 9)]
    assert "vary too little" in hand_eye.lack_of_variety(robot, about_one_axis)
    with pytest.raises(ShadowError, match="seen in 3 distinct poses"):
        fit(held[0][:3])
    with pytest.raises(ShadowError, match="None of 6 frames shows"):
        run("calibrate", "--rig", rig, "--from", tmp_path / "photos", "--dictionary", "6X6_250")


def test_a_camera_that_shares_its_settings_is_not_written(rig):
    text = rig.read_text().replace("  camera:\n", "  camera: &shared\n") + "  side: *shared\n"
    rig.write_text(text)
    with pytest.raises(ShadowError, match="YAML anchor"):
        Destination(rig, "camera").write(Extrinsics.from_pose(Pose(), "base_link", "lens"))
    assert rig.read_text() == text
