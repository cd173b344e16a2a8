"""The whole loop over DDS, and the graphs that `shadow run` starts."""

import json
import os
import re
import signal
from pathlib import Path

import av
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.action import get_action_server_names_and_types_by_node
from sensor_msgs.msg import CameraInfo, Image, JointState

from shadow_bringup.arguments import GRAPHS, Arguments
from shadow_core.files import share_dir
from shadow_core.rig import Rig
from shadow_core.robot import load_robot
from shadow_data.dataset import Dataset
from shadow_interfaces.msg import Observation, SessionStatus
from shadow_mask.node import MaskNode
from shadow_node import qos
from shadow_node.container import Container
from shadow_node.joints import JointReader
from shadow_node.messages import make_header, msg_from_image, msg_from_intrinsics, msg_from_state, rgb_from_msg
from shadow_policy.checkpoint import read_info
from shadow_training.frames import EditedFrames
from tests.graphs.running import SHADOW_RUN, collect, probe, running
from tests.helpers import eventually, refusal, shadow

ROOT = Path(__file__).parents[2]
SIM_PANDA = share_dir() / "config/rigs/sim_panda.yaml"


def rows(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_demo_leaves_every_stage_behind(demo):
    assert len(list(demo.glob("demos/*/bags/*/*.mcap"))) == len(Dataset(demo / "dataset.zarr").episodes) == 4
    cells = {(row["method"], row["robot"].split("+")[0]): row for row in rows(demo)}
    assert cells.keys() == {(method, arm) for method in ("shadow", "naive") for arm in ("panda", "ur5e")}
    assert all(row["episodes"] == 2 and row["trials"][0]["steps"] > 0 for row in cells.values())
    assert (demo / cells["shadow", "ur5e"]["trials"][0]["bag"]).is_dir()  # only the graph records a bag
    assert (demo / "report.html").read_text().count("data:video/mp4") >= 4


def test_each_step_of_the_dataset_leads_to_the_next(demo):
    dataset, robot = Dataset(demo / "dataset.zarr"), load_robot("panda+robotiq_2f85")
    for episode in dataset.episodes:
        tools = np.array(
            [robot.tool_pose(joints).translation for joints in dataset.joints[episode.start : episode.stop]]
        )
        assert tools[0] == pytest.approx((0.45, 0, 0.2), abs=1e-3)
        assert dataset.action[episode.start : episode.stop - 1, :3] == pytest.approx(tools[1:], abs=1e-3)


def test_the_live_node_and_the_loader_make_the_same_image(demo, tmp_path, namespace):
    """The frames come as a lab's own driver would send them, with the intrinsics on camera_info."""
    dataset, settings = Dataset(demo / "dataset.zarr"), read_info(demo / "checkpoints/shadow").edit
    rig = Rig.load(SIM_PANDA)
    rig.replace(cameras={"camera": rig.cameras["camera"].replace(driver="external", intrinsics=None)}).save(
        tmp_path / "rig.yaml"
    )
    settings.save(tmp_path / "edit.yaml")
    with Container([], namespace) as container, probe(namespace) as node:
        mask = container.add(MaskNode, "mask", rig=str(tmp_path / "rig.yaml"), edit=str(tmp_path / "edit.yaml"))
        topics = {"joint_states": JointState, "camera/camera_info": CameraInfo, "camera/image_raw": Image}
        publishers = [node.create_publisher(kind, topic, qos.STREAM) for topic, kind in topics.items()]
        assert not mask.count_subscribers(f"{namespace}/camera/image_raw")  # nobody watches yet
        heard = collect(node, Observation, "mask/observation", qos.STREAM)

        def live(step):
            header = make_header((1 + step) * 10**9, "camera")
            state = msg_from_state(load_robot(dataset.robot), dataset.state(step), (1 + step) * 10**9)
            info = msg_from_intrinsics(settings.cameras["camera"].intrinsics, header)
            for publisher, msg in zip(
                publishers, (state, info, msg_from_image(dataset.frame(step, "camera"), header)), strict=True
            ):
                publisher.publish(msg)
            return heard and heard[-1].header.stamp == header.stamp and heard[-1]

        loaded = EditedFrames(dataset, settings, show_progress=False)
        for row, step in list(enumerate(loaded.steps.tolist()))[::5]:
            image = rgb_from_msg(eventually(lambda step=step: live(step)).images[0])
            assert np.array_equal(image, loaded.take(row)["camera"])
            assert not np.array_equal(image, dataset.frame(step, "camera"))


@pytest.mark.parametrize(
    "arguments", [["renderer:=pybullet"], ["use_composition:=false", "motion:=streaming"]], ids=str
)
def test_whole_episodes_run(demo, tmp_path, namespace, arguments):
    common = [f"checkpoint:={demo}/checkpoints/shadow", f"out:={tmp_path}", f"namespace:={namespace}"]
    shadow("run", "ur5e_eval", "use_mock_hardware:=true", "episodes:=2", "max_steps:=5", *common, *arguments)
    (row,) = rows(tmp_path)
    assert (row["robot"], row["episodes"]) == ("ur5e+robotiq_2f85", 2)
    assert row["variant"] == ("streaming" if "motion:=streaming" in arguments else "default")
    assert all(trial["steps"] > 0 for trial in row["trials"])


def arguments_for(name, demo, tmp_path, namespace):
    graph = GRAPHS[name]
    given = {"rig": SIM_PANDA} if graph.mode == "monitor" else {"out": tmp_path, "autostart": "false"}
    given |= {"use_mock_hardware": "true"} if graph.arms else {}
    given |= {"checkpoint": demo / "checkpoints/shadow"} if graph.mode != "record" else {}
    return [f"{key}:={value}" for key, value in (given | {"namespace": namespace}).items()]


def listening_addresses(pids):
    """Of every socket that these processes have bound, in /proc's hexadecimal."""
    links = {os.readlink(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir() if fd.exists()}  # noqa: PTH115
    tables = [Path(f"/proc/net/{kind}") for kind in ("udp", "tcp", "udp6", "tcp6")]
    sockets = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    return {socket[1].split(":")[0] for socket in sockets if f"socket:[{socket[9]}]" in links}


@pytest.mark.parametrize("name", GRAPHS)
def test_every_graph_starts_on_loopback_and_is_documented(demo, tmp_path, namespace, name, monkeypatch):
    manual = (ROOT / "docs/nodes.md").read_text()
    expected = {"mask", "watch"} | (
        set() if name == "monitor" else {"bridge", "camera", "scene", "session", "recorder"}
    )
    expected |= {"policy"} if name.endswith("eval") else set()
    with probe(namespace) as node:
        # What a sourced ROS sets, and what the graph must override.
        monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        with running(*SHADOW_RUN, name, *arguments_for(name, demo, tmp_path, namespace)) as graph:
            reports = collect(node, DiagnosticArray, "/diagnostics", qos.RECENT)
            eventually(lambda: {f"{namespace}/{n}" for n in expected} <= {r.status[0].name for r in list(reports)}, 120)
            assert listening_addresses(graph.family()) == {"0100007F"}
            for own in [n for n, space in node.get_node_names_and_namespaces() if space == namespace and n != "probe"]:
                offered = [
                    *node.get_publisher_names_and_types_by_node(own, namespace),
                    *node.get_subscriber_names_and_types_by_node(own, namespace),
                    *node.get_service_names_and_types_by_node(own, namespace),
                    *get_action_server_names_and_types_by_node(node, own, namespace),
                ]
                for topic, (kind, *_) in offered:
                    standard = re.match("(rcl_interfaces|lifecycle_msgs|type_description_interfaces)/", kind)
                    assert standard or "/_action/" in topic or f"`{topic.removeprefix(namespace + '/')}`" in manual
            graph.process.send_signal(signal.SIGINT)
            assert graph.process.wait(60) == 130
            assert "Traceback" not in graph.output()


def test_the_manual_names_every_argument():
    manual = (ROOT / "docs/nodes.md").read_text()
    assert [name for name in Arguments.model_fields if f"`{name}`" not in manual] == []


def test_a_dead_node_ends_the_graph_with_its_name(demo, tmp_path, namespace):
    arguments = arguments_for("sim_eval", demo, tmp_path, namespace)
    with running(*SHADOW_RUN, "sim_eval", "use_composition:=false", *arguments) as graph, probe(namespace) as node:
        eventually(collect(node, SessionStatus, "session/status", qos.LATCHED).__len__, 120)
        os.kill(next(pid for pid, command in graph.family().items() if "MaskNode" in command), signal.SIGKILL)
        assert graph.process.wait(60) == 1
        assert "'mask' was killed by SIGKILL" in graph.output()
        assert not graph.family()


def test_a_killed_launcher_takes_its_processes_with_it(tmp_path, namespace):
    arguments = ("use_composition:=false", "episodes:=1000", f"out:={tmp_path}", f"namespace:={namespace}")
    with running(*SHADOW_RUN, "sim_record", *arguments) as graph:
        eventually(lambda: list(tmp_path.glob("bags/*")), 120)
        graph.process.kill()
        assert eventually(lambda: not graph.family(), 60)


def test_a_parameter_file_cannot_put_a_real_arm_into_a_rehearsal(tmp_path):
    (tmp_path / "lab.yaml").write_text("/**:\n  ros__parameters:\n    rig: real.yaml\n")
    assert "sets `rig`" in refusal("run", "ur5e_record", "use_mock_hardware:=true", f"params_file:={tmp_path}/lab.yaml")


def test_a_gripper_that_is_published_apart_is_remembered():
    reader = JointReader(robot := load_robot("panda+franka_hand"))
    assert reader.read(JointState(name=["panda_finger_joint1"], position=[0.01])) is None
    assert reader.read(JointState(name=robot.joint_names, position=robot.rest.tolist())).width == pytest.approx(0.02)


@pytest.mark.parametrize("source", ["dataset.zarr", "demos/part_0/bags/episode_0000"])
def test_edit_makes_a_video_of_a_recording(demo, tmp_path, source):
    shadow("edit", demo / source, "--virtual", "ur5e+franka_hand", "--out", tmp_path)
    with av.open(str(tmp_path / "edited.mp4")) as video:
        frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
    raw, edited = np.hsplit(frames[0], 2)
    assert len(frames) >= 20 and (edited < 10).mean() > (raw < 10).mean() + 0.1


def test_mistakes_get_one_message_and_lose_nothing(demo, tmp_path):
    checkpoint, before = demo / "checkpoints/shadow", rows(demo)
    for arguments, message in [
        (["eval", checkpoint, "--robot", "ur5e+franka_hand", "--out", demo], "not for ur5e+franka_hand"),
        (["eval", checkpoint, "--placement", "0,0.4,0,0", "--out", demo], "from where it was trained"),
        (["eval", tmp_path / "absent", "--out", demo], "absent"),
        (["demo", "--out", demo], "exists and is not empty"),
        (["demo", "--out", tmp_path, "--placement", "-2,0,0,0"], "cannot reach the tool pose"),
        (["run", "sim_evl"], "Did you mean 'sim_eval'"),
        (["run", "sim_eval", f"checkpoint:={checkpoint}", "dry_rn:=true"], "Did you mean 'dry_run'"),
        (["run", "ur5e_eval", f"checkpoint:={checkpoint}"], "needs rig:=FILE"),
        (["run", "monitor", f"rig:={SIM_PANDA.with_name('ur5e.yaml')}"], "has no extrinsics"),
        (["run", "ur5e_record", f"rig:={SIM_PANDA}"], "drives a ur5e, but the robot is panda"),
    ]:
        assert message in refusal(*arguments)
    assert rows(demo) == before and not any(tmp_path.iterdir())
