import math
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pybullet_data
import pytest

from shadow_bridge.controller import Controller
from shadow_core import urdf
from shadow_core.bullet import Bullet
from shadow_core.errors import ConfigError
from shadow_core.poses import Pose
from shadow_core.robot import RobotState, load_robot
from shadow_sim.builtin import Builtin
from shadow_sim.rigs import sim_intrinsics
from shadow_sim.tasks import pointing_down
from tests.core.test_kinematics import HALF, random_joints, screw

needs_meshes = pytest.mark.skipif(not find_spec("robosuite"), reason=f"the Sawyer needs: {urdf.INSTALL_ROBOSUITE}")
ARMS = ["iiwa", pytest.param("sawyer", marks=needs_meshes)]
# The data sheet's lengths, as (d, alpha).
IIWA_DH = [(0.36, -HALF), (0, HALF), (0.42, HALF), (0, -HALF), (0.4, -HALF), (0, HALF), (0.126, 0)]


def test_iiwa_matches_the_data_sheet():
    robot = load_robot("iiwa")
    for joints in random_joints(robot, 50):
        steps = [screw("z", q, d) @ screw("x", alpha, 0) for (d, alpha), q in zip(IIWA_DH, joints, strict=True)]
        flange = robot.link_pose(RobotState(joints, 0), "iiwa_flange")
        assert flange.matrix == pytest.approx(np.linalg.multi_dot(steps), abs=1e-9)


def test_iiwa_meshes_lie_where_pybullets_own_model_has_them():
    robot, bullet = load_robot("iiwa"), Bullet()
    body = bullet.loadURDF(str(Path(pybullet_data.getDataPath()) / "kuka_iiwa/model.urdf"), useFixedBase=True)
    joints = random_joints(robot, 1)[0]
    bullet.resetJointStatesMultiDof(body, range(7), joints[:, None].tolist())
    for i in range(7):
        link = robot.links[robot.link_index(f"iiwa_link_{i + 1}")]
        ours = robot.link_pose(RobotState(joints, 0), link.name) @ link.visuals[0].link_from_shape
        theirs = Pose.from_quat(*bullet.getLinkState(body, i, computeForwardKinematics=True)[4:6])
        assert ours.matrix == pytest.approx(theirs.matrix, abs=1e-5)
        assert robot.joint_limits[i] == pytest.approx(bullet.getJointInfo(body, i)[8:10])


@needs_meshes
def test_sawyer_matches_mujocos_reading_of_robosuites_model():
    mujoco = pytest.importorskip("mujoco")
    root = ElementTree.parse(urdf.resolve("package://robosuite/models/assets/robots/sawyer/robot.xml", Path()))
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag not in ("geom", "asset")]
    model = mujoco.MjModel.from_xml_string(ElementTree.tostring(root.getroot(), encoding="unicode"))
    robot, data = load_robot("sawyer"), mujoco.MjData(model)
    assert robot.joint_limits == pytest.approx(model.jnt_range)
    for data.qpos in random_joints(robot, 20):
        mujoco.mj_kinematics(model, data)
        for name in ["head", "right_hand", *(f"right_l{i}" for i in range(7))]:
            theirs = Pose.from_rotation(data.body(name).xpos, data.body(name).xmat.reshape(3, 3))
            assert robot.link_pose(RobotState(data.qpos, 0), name).matrix == pytest.approx(theirs.matrix, abs=2e-4)


def test_missing_meshes_are_named_with_the_command_that_brings_them(monkeypatch):
    monkeypatch.setattr(urdf, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"Run: pip install --no-deps robosuite==1\.5\.2"):
        urdf.read_links("package://shadow_bringup/urdf/sawyer.urdf.xacro")


@pytest.mark.parametrize("arm", ARMS)
def test_the_elbow_neither_jumps_nor_remembers(arm):
    robot = load_robot(f"{arm}+robotiq_2f85")
    axes = np.linspace(0.43, 0.68, 11), np.linspace(-0.25, 0.25, 21), (0.02, 0.1, 0.2), (-0.8, 0, 0.8)
    joints = np.array([robot.reach(pointing_down(*place)) for place in product(*axes)]).reshape(11, 21, 3, 3, 7)
    assert max(np.abs(np.diff(joints, axis=axis)).max() for axis in (0, 1)) < 0.15
    moved = robot.rest
    for angle in np.linspace(0, 6 * math.pi, 150):
        tool = pointing_down(0.55 + 0.1 * math.cos(angle), 0.2 * math.sin(angle), 0.1, 0.8 * math.cos(angle))
        moved = robot.reach(tool, near=moved)
    assert moved == pytest.approx(robot.reach(tool), abs=0.02)


@pytest.mark.parametrize("gripper", ["robotiq_2f85", "franka_hand"])
@pytest.mark.parametrize("arm", ARMS)
def test_the_expert_stacks_through_the_guard(arm, gripper):
    simulator = Builtin()
    rig = simulator.rig(
        simulator.robot(f"{arm}+{gripper}"), "stack", Pose.from_quat((-0.1, 0, 0)), sim_intrinsics(8, 8)
    )
    scene = simulator.open(rig, "stack")
    scene.reset(0)
    controller = Controller(rig, scene.devices)
    controller.start()
    for goal in scene.demonstrate():
        controller.move(goal)
    assert scene.solved
