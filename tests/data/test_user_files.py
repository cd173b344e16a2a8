"""Rigs, robots, calibrations and a photo set's CSV, as people really save them."""

import numpy as np
import pytest

from shadow_core.cameras import Extrinsics, Intrinsics
from shadow_core.config import MAX_CONFIG_BYTES
from shadow_core.errors import ConfigError
from shadow_core.rig import Rig
from shadow_core.specs import RobotSpec
from shadow_data.photos import read_joints
from tests.data import bags

POSE = "translation: [1.0, 0.001, 0.5]\nrotation_xyzw: [0.0, 0.0, 0.0, 1.0]\n"


def indented(text, spaces):
    return "".join(" " * spaces + line for line in text.splitlines(keepends=True))


EXTRINSICS = "parent_frame: panda_link0\n" + POSE
ROBOT = (
    "arm:\n  name: a\n  urdf: package://shadow_bringup/urdf/panda.urdf.xacro\n"
    "  rest: [0.0, 0.001, 0.0, -2.2, 0.0, 2.0, 1.0]\n"
    "gripper: franka_hand\nmount:\n" + indented(POSE.replace("1.0, 0.001, 0.5", "0.0, 0.001, 0.02"), 2)
)
RIG = (
    "robot:\n" + indented(ROBOT, 2) + "arm: {driver: sim}\ngripper: {driver: sim}\n"
    "cameras:\n  camera:\n    driver: sim\n    extrinsics:\n" + indented(EXTRINSICS, 6)
)
INFO = (
    "image_width: 640\nimage_height: 480\ndistortion_model: plumb_bob\n"
    "camera_matrix: {data: [600.0, 0.0, 320.0, 0.0, 600.0, 240.0, 0.0, 0.0, 1.0]}\n"
    "distortion_coefficients: {data: [0.001, 0.0, 0.0, 0.0, 0.0]}\n"
)
CSV = "frame," + ",".join(bags.NAMES[:7]) + "\n00,0.0,0.001,0.0,-2.2,0.0,2.0,1.0\n"
FILES = {
    "rig": (RIG, Rig.load),
    "robot": (ROBOT, RobotSpec.load),
    "extrinsics": (EXTRINSICS, Extrinsics.load),
    "camera_info": (INFO, Intrinsics.load_camera_info),
    "csv": (CSV, lambda path: {name: state.joints.tolist() for name, state in read_joints(path, bags.robot()).items()}),
}
SAVED = {
    "BOM": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "integers": lambda text: text.replace(".0,", ",").replace(".0]", "]"),
    "1e-3": lambda text: text.replace("0.001", "1e-3"),
    "semicolons": lambda text: text.replace(",", ";"),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ",") if text is CSV else text,
}


def read(tmp_path, kind, text):
    (tmp_path / "file.yaml").write_bytes(text.encode())
    return FILES[kind][1](tmp_path / "file.yaml")


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("saved", SAVED)
def test_it_reads_the_same(tmp_path, kind, saved):
    text = FILES[kind][0]
    assert read(tmp_path, kind, SAVED[saved](text)) == read(tmp_path, kind, text)


def test_the_values_are_right(tmp_path):
    assert read(tmp_path, "rig", RIG).extrinsics("camera").translation == (1, 0.001, 0.5)
    np.testing.assert_array_equal(read(tmp_path, "csv", CSV)["0"], read(tmp_path, "robot", ROBOT).arm.rest)


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("rig", "cameras:", "camras:", "Did you mean 'cameras'"),
        ("rig", "extrinsics:", "extrinsic:", "Did you mean 'extrinsics'"),
        ("robot", "rest:", "rst:", "Did you mean 'rest'"),
        ("extrinsics", "rotation_xyzw", "rotation_wxyz", "Did you mean 'rotation_xyzw'"),
        ("camera_info", "image_width", "image_widht", "image_widht"),
        ("csv", "panda_joint3", "panda_jiont3", "panda_joint3.*panda_jiont3"),
        ("extrinsics", "0.0, 1.0]", "1.0, 1.0]", "unit quaternion"),
        ("rig", "0.0, 0.0, 0.0, 1.0]", "0.0, 0.0, 90.0, 1.0]", "unit quaternion"),
        ("extrinsics", "[1.0, 0.001, 0.5]", "[1000, 1, 500]", "metres, not millimetres"),
        ("robot", "[0.0, 0.001, 0.02]", "[0, 0, 8]", "metres, not millimetres"),
        ("rig", "arm: {", "limits: {max_step: 50}\narm: {", "limits.max_step.*50"),
        ("rig", "arm: {", "limits: {max_turn: 30}\narm: {", "limits.max_turn.*30"),
        ("rig", "arm: {", "limits: {speed: 250}\narm: {", "limits.speed.*250"),
        ("robot", "-2.2", "-126", "radians, not degrees"),
        ("csv", "-2.2", "-126", "radians, not degrees"),
        ("camera_info", "640", "8192", "4096"),
        ("rig", "arm: {", "#" * MAX_CONFIG_BYTES + "\narm: {", "larger than 256 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, kind, old, new, message):
    assert old in FILES[kind][0]
    with pytest.raises(ConfigError, match=message):
        read(tmp_path, kind, FILES[kind][0].replace(old, new))
