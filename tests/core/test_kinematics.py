import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shadow_core.errors import ConfigError, UnreachableError
from shadow_core.history import JointHistory
from shadow_core.poses import Pose, ToolTarget
from shadow_core.robot import RobotState, load_robot
from shadow_core.specs import RobotSpec
from shadow_sim.tasks import pointing_down

ROBOTS = [f"{arm}+{gripper}" for arm in ("panda", "ur5e") for gripper in ("robotiq_2f85", "franka_hand")]
HALF = math.pi / 2
# The makers' published tables, as (a, d, alpha). Franka's follows Craig's convention, and ends with the flange.
PANDA_DH = [(0, 0.333, 0), (0, 0, -HALF), (0, 0.316, HALF), (0.0825, 0, HALF), (-0.0825, 0.384, -HALF), (0, 0, HALF), (0.088, 0, HALF), (0, 0.107, 0)]  # fmt: skip # noqa: E501
UR5E_DH = [(0, 0.1625, HALF), (-0.425, 0, 0), (-0.3922, 0, 0), (0, 0.1333, HALF), (0, 0.0997, -HALF), (0, 0.0996, 0)]


def screw(axis, angle, length):
    matrix = np.eye(4)
    matrix[:3, :3], matrix["xyz".index(axis), 3] = Rotation.from_euler(axis, angle).as_matrix(), length
    return matrix


def random_joints(robot, count):
    return np.random.default_rng(0).uniform(*robot.joint_limits.T, (count, len(robot.rest)))


def random_tools(count):
    rng = np.random.default_rng(1)
    places = rng.uniform((0.35, -0.25, 0.02, -0.9), (0.62, 0.25, 0.35, 0.9), (count, 4))
    return [pointing_down(*place) @ Pose.from_rotvec((0, 0, 0), rng.uniform(-0.25, 0.25, 3)) for place in places]


def test_panda_matches_the_makers_table():
    robot = load_robot("panda+franka_hand")
    for joints in random_joints(robot, 100):
        steps = [
            screw("x", alpha, a) @ screw("z", q, d) for (a, d, alpha), q in zip(PANDA_DH, [*joints, 0], strict=True)
        ]
        flange = np.linalg.multi_dot(steps)
        assert robot.link_pose(RobotState(joints, 0), "panda_link8").matrix == pytest.approx(flange, abs=1e-9)
        assert robot.tool_pose(joints).matrix == pytest.approx(flange @ screw("z", -math.pi / 4, 0.1034), abs=1e-9)


def test_ur5e_matches_the_makers_table():
    robot = load_robot("ur5e+robotiq_2f85")
    for joints in random_joints(robot, 100):
        steps = [screw("z", q, d) @ screw("x", alpha, a) for (a, d, alpha), q in zip(UR5E_DH, joints, strict=True)]
        state = RobotState(joints, 0)
        ours = robot.link_pose(state, "base").inverse() @ robot.link_pose(state, "tool0")
        assert ours.matrix == pytest.approx(np.linalg.multi_dot(steps), abs=1e-9)


@pytest.mark.parametrize("name", ROBOTS)
def test_ik_reaches_within_limits_whatever_came_before(name):
    robot, tools = load_robot(name), random_tools(200)
    solutions = np.array([robot.reach(tool) for tool in tools])
    assert np.array_equal(solutions, [robot.reach(tool) for tool in reversed(tools)][::-1])
    assert ((robot.joint_limits[:, 0] <= solutions) & (solutions <= robot.joint_limits[:, 1])).all()
    for joints, tool in zip(solutions, tools, strict=True):
        assert robot.tool_pose(joints).matrix == pytest.approx(tool.matrix, abs=1e-6)


@pytest.mark.parametrize("name", ROBOTS)
def test_ik_does_not_jump_between_neighbouring_poses(name):
    robot, nudge = load_robot(name), Pose.from_rotvec((0.003, 0.003, 0.003), (0, 0, 0.01))
    assert max(np.abs(robot.reach(tool) - robot.reach(tool @ nudge)).max() for tool in random_tools(200)) < 0.1


def test_jacobian_matches_finite_differences():
    robot = load_robot("panda+robotiq_2f85")
    here = robot.tool_pose(robot.rest)
    for column, nudge in zip(robot.jacobian(robot.rest).T, np.eye(7) * 1e-6, strict=True):
        there = robot.tool_pose(robot.rest + nudge)
        twist = np.append(there.translation - here.translation, (there @ here.inverse()).rotvec) / 1e-6
        assert column == pytest.approx(twist, abs=1e-5)


def test_an_unreachable_pose_is_named():
    with pytest.raises(
        UnreachableError, match=r"ur5e\+franka_hand cannot reach the tool pose at \(2.000, 0.000, 0.200\)"
    ):
        load_robot("ur5e+franka_hand").reach(pointing_down(2, 0, 0.2))


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.parametrize("width", [0.01, 0.04, 0.08])
def test_fingertips_straddle_the_tool_frame_along_y(name, width):
    robot = load_robot(name)
    state = RobotState(robot.rest, width)
    tool_from_base = robot.tool_pose(robot.rest).inverse()
    tips = np.array(
        [(tool_from_base @ robot.link_pose(state, tip)).translation for tip in robot.spec.gripper.fingertips]
    )
    assert sorted(tips[:, 1]) == pytest.approx([-width / 2, width / 2], abs=2e-5)
    assert np.abs(tips[:, [0, 2]]).max() < 0.01


def test_joints_are_chosen_by_name():
    robot = load_robot("ur5e+robotiq_2f85")
    named = {f"left_{name}": float(i) for i, name in reversed(list(enumerate(robot.joint_names)))}
    state = robot.state_from(named | {"robotiq_85_left_knuckle_joint": 0.4, "conveyor": 9.0})
    assert state.joints.tolist() == [0, 1, 2, 3, 4, 5]
    assert state.width == pytest.approx(0.0453, abs=0.002)  # from the maker's linkage
    with pytest.raises(ConfigError, match="Several joints"):
        robot.state_from(named | {"right_elbow_joint": 0.0})


def test_a_misspelt_robot_gets_a_suggestion():
    with pytest.raises(ConfigError, match="Did you mean 'ur5e'"):
        RobotSpec.named("ur5+robotiq_2f85")


@given(st.lists(st.floats(-1.8, 1.8), min_size=6, max_size=6), st.floats(0, 0.1))
def test_a_pose_survives_actions_and_inversion(numbers, width):
    pose = Pose.from_rotvec(numbers[:3], numbers[3:])
    assert ToolTarget.from_action(ToolTarget(pose, width).to_action()) == ToolTarget(pose, width)
    assert pose @ pose.inverse() == Pose()
    assert Pose().distance_to(pose)[1] == pytest.approx(Rotation.from_rotvec(numbers[3:]).magnitude(), abs=1e-6)


def test_joints_are_interpolated_and_never_extrapolated():
    history = JointHistory()
    for stamp, value in ((100, 1.0), (200, 3.0), (10**9, 5.0)):
        history.add(stamp, RobotState(np.array([value]), value))
    assert (history.at(125).joints[0], history.at(125).width) == (1.5, 1.5)
    assert [history.at(stamp) for stamp in (99, 10**8, 10**9 + 1)] == [None] * 3
