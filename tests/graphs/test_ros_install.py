"""With ROS's own launch, ros2cli and tf2."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest
from rclpy.time import Time
from sensor_msgs.msg import Image, JointState

from shadow_bringup.arguments import GRAPHS
from shadow_bringup.graphs import plan
from shadow_core.files import share_dir
from shadow_core.outlines import REAL_RGB, VIRTUAL_RGB
from shadow_core.poses import Pose
from shadow_core.rig import Rig
from shadow_core.robot import load_robot
from shadow_interfaces.msg import SessionStatus
from shadow_node import qos
from shadow_node.joints import JointReader
from shadow_node.messages import rgb_from_msg
from tests.graphs.running import collect, probe, running
from tests.helpers import eventually

pytestmark = pytest.mark.ros_install
LAUNCH = ("ros2", "launch", "shadow_bringup")
DOWN = "orientation: {x: 1.0, y: 0.0, z: 0.0, w: 0.0}"


def ros2(*arguments):
    done = subprocess.run(["ros2", *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def mock_ur5e(demo, tmp_path, namespace, *more):
    arguments = (f"checkpoint:={demo}/checkpoints/shadow", f"out:={tmp_path}", f"namespace:={namespace}")
    return running(*LAUNCH, "ur5e_eval.launch.py", "use_mock_hardware:=true", *arguments, *more)


@pytest.mark.parametrize("name", GRAPHS)
def test_each_launch_file_describes_its_arguments(name):
    shown = ros2(*LAUNCH[1:], f"{name}.launch.py", "--show-args")
    assert all(f"'{argument}'" in shown and text in shown for argument, (_, text) in GRAPHS[name].arguments.items())


@pytest.mark.parametrize("composed", ["true", "false"])
def test_a_launch_completes_episodes(demo, tmp_path, namespace, composed):
    with mock_ur5e(demo, tmp_path, namespace, f"use_composition:={composed}", "episodes:=2", "max_steps:=5") as graph:
        assert graph.process.wait(200) == 0
        assert "Traceback" not in graph.output() and "has died" not in graph.output()
    (row,) = json.loads((tmp_path / "results.json").read_text())
    assert row["episodes"] == 2 and all(trial["steps"] for trial in row["trials"])


def test_a_dead_node_ends_the_launch_with_its_name(demo, tmp_path, namespace):
    with (
        mock_ur5e(demo, tmp_path, namespace, "use_composition:=false", "autostart:=false") as graph,
        probe(namespace) as node,
    ):
        eventually(collect(node, SessionStatus, "session/status", qos.LATCHED).__len__, 120)
        os.kill(next(pid for pid, command in graph.family().items() if "PolicyNode" in command), signal.SIGKILL)
        assert graph.process.wait(60) == 1
        assert "'policy' was killed by SIGKILL" in graph.output()
        assert not graph.family()


def test_a_misspelt_argument_is_refused(demo, tmp_path, namespace):
    with mock_ur5e(demo, tmp_path, namespace, "dryrun:=true") as graph:
        assert graph.process.wait(60) == 1 and "Did you mean 'dry_run'" in graph.output()


def test_a_typed_goal_moves_the_arm_and_tf_follows(demo, tmp_path, namespace):
    from tf2_ros import Buffer, TransformListener

    robot = load_robot("ur5e+robotiq_2f85")
    with mock_ur5e(demo, tmp_path, namespace, "autostart:=false", "placement:=0,0.1,0,-15"), probe(namespace) as node:
        buffer = Buffer()
        _listener = TransformListener(buffer, node)
        joints = collect(node, JointState, "joint_states", qos.LATEST)
        eventually(joints.__len__, 120)
        goal = f"{{pose: {{position: {{x: 0.45, y: 0.05, z: 0.17}}, {DOWN}}}, width: 0.05}}"
        send = ("action", "send_goal", f"{namespace}/bridge/move_tool", "shadow_interfaces/action/MoveTool", goal)
        assert "bridge/start" in ros2(*send)
        assert "success=True" in ros2("service", "call", f"{namespace}/bridge/start", "std_srvs/srv/Trigger")
        assert "success: true" in ros2(*send)

        def looked_up(frame):
            at = Time.from_msg(joints[-1].header.stamp)
            if buffer.can_transform("base_link", frame, at):
                transform = buffer.lookup_transform("base_link", frame, at).transform
                p, q = transform.translation, transform.rotation
                return (Pose.from_quat((p.x, p.y, p.z), (q.x, q.y, q.z, q.w)).matrix,)
            return None

        (real,), (virtual,) = (eventually(lambda frame=frame: looked_up(frame)) for frame in ("tool", "virtual/tool"))
        assert real[:3, 3] == pytest.approx((0.45, 0.05, 0.17), abs=1e-3)
        assert real == pytest.approx(robot.tool_pose(JointReader(robot).read(joints[-1]).joints).matrix, abs=1e-9)
        assert virtual == pytest.approx(real, abs=1e-6)


def test_a_rig_takes_its_extrinsics_from_tf(tmp_path, namespace):
    from geometry_msgs.msg import TransformStamped
    from tf2_ros import StaticTransformBroadcaster

    rig = Rig.load(share_dir() / "config/rigs/sim_panda.yaml")
    camera = rig.cameras["camera"].replace(extrinsics=None, tf={"parent_frame": "panda_link0", "child_frame": "lens"})
    rig.replace(cameras={"camera": camera}).save(tmp_path / "rig.yaml")
    chain = [TransformStamped(child_frame_id=child) for child in ("tripod", "lens")]
    chain[0].header.frame_id, chain[1].header.frame_id = "panda_link0", "tripod"
    chain[0].transform.translation.x, chain[1].transform.translation.z = 1.0, 0.5
    with probe(namespace) as node:
        StaticTransformBroadcaster(node).sendTransform(chain)
        mask = plan("monitor", {"rig": str(tmp_path / "rig.yaml")}).processes[0][0]
    assert Rig.load(mask.parameters["rig"]).extrinsics("camera").pose == Pose.from_quat((1.0, 0, 0.5))


@pytest.mark.ros_install("cv_bridge")
def test_the_overlay_draws_both_outlines_only_while_watched(tmp_path, namespace):
    arguments = ("virtual:=ur5e+robotiq_2f85", "autostart:=false", f"out:={tmp_path}", f"namespace:={namespace}")
    with running(*LAUNCH, "sim_record.launch.py", *arguments), probe(namespace) as node:

        def watchers():
            return {info.node_name for info in node.get_subscriptions_info_by_topic(f"{namespace}/camera/image_raw")}

        eventually(lambda: node.count_publishers(f"{namespace}/overlay/image") and "recorder" in watchers(), 120)
        assert not watchers() & {"overlay", "mask"}
        pictures = collect(node, Image, "overlay/image", qos.LATEST)
        eventually(pictures.__len__, 60)
        for colour in (REAL_RGB, VIRTUAL_RGB):
            assert np.count_nonzero((rgb_from_msg(pictures[0]) == colour).all(axis=2)) > 50
