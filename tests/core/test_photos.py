import re
import sysconfig
from pathlib import Path

import cv2
import numpy as np
import pytest

from shadow_calibration.shots import Shot
from shadow_core.cameras import Extrinsics
from shadow_core.poses import Pose
from shadow_core.robot import load_robot
from shadow_core.silhouettes import RENDERERS, iou
from tests.calibration.scenes import LENS, write_photo_set
from tests.helpers import refused, shadow

ROBOT_DATA = Path(sysconfig.get_path("purelib")) / "cmeel.prefix/share/example-robot-data/robots"
XARM7 = ROBOT_DATA / "xarm_description/urdf/xarm7.urdf"


@pytest.mark.parametrize("renderer", RENDERERS)
@pytest.mark.parametrize(("name", "robot", "least"), [("xarm7", XARM7, 0.92), ("panda", "panda+franka_hand", 0.90)])
def test_masks_sit_on_real_photos(outside_data, tmp_path, name, robot, least, renderer):
    photos, scores = outside_data / "photos" / name, []
    options = ["--extrinsics", photos / "extrinsics.yaml", "--out", tmp_path, "--renderer", renderer]
    shadow("edit", photos, "--robot", robot, *options)
    for known in sorted((photos / "mask").iterdir()):
        mask = cv2.imread(str(tmp_path / "mask" / known.name), cv2.IMREAD_GRAYSCALE)
        scores.append(iou(mask, cv2.imread(str(known), cv2.IMREAD_GRAYSCALE)))
        assert not cv2.imread(str(tmp_path / "edited" / known.name))[mask > 0].any()
    assert np.mean(scores) >= least


def test_mistakes_get_one_message_and_lose_nothing(tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "out"
    assert "photos does not exist" in refused("edit", photos, "--robot", "panda", "--out", out)
    (photos / "color").mkdir(parents=True)
    assert re.search(
        "Unknown arm 'pnda'. Did you mean 'panda'", refused("edit", photos, "--robot", "pnda", "--out", out)
    )
    assert "lacks joints.csv and camera_info.yaml" in refused("edit", photos, "--robot", "panda", "--out", out)
    assert not out.exists()
    assert "exists and is not empty" in refused("edit", photos, "--robot", "panda", "--out", tmp_path)


def test_a_run_that_fails_halfway_can_be_run_again(tmp_path):
    robot, rgb, out = load_robot("ur5e+franka_hand"), np.zeros((480, 640, 3), np.uint8), tmp_path / "out"
    shots = [Shot("a", robot.rest_state, rgb), Shot("b", robot.rest_state, rgb[:100])]
    photos = write_photo_set(tmp_path / "photos", shots, robot, LENS)
    Extrinsics.from_pose(Pose.looking_at((1, 0, 1), (0, 0, 0)), "base_link", "lens").save(photos / "extrinsics.yaml")
    assert "b.png is 640x100, but camera_info.yaml" in refused("edit", photos, "--robot", robot.name, "--out", out)
    assert not any(out.iterdir())
