"""The recorder over DDS, between the real bridge and camera nodes on the simulator."""

import json
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from shadow_core.errors import ShadowError
from shadow_core.files import share_dir
from shadow_core.poses import ToolTarget
from shadow_core.rig import Rig
from shadow_data.convert import convert
from shadow_data.dataset import Dataset
from shadow_node.base import ShadowNode
from shadow_node.calls import TriggerClient
from shadow_node.container import Container
from shadow_node.spec import NodeSpec
from shadow_node.tool_client import ToolClient
from shadow_sim.devices import shared_world
from shadow_sim.tasks import pointing_down
from tests.helpers import eventually

RIG = share_dir() / "config/rigs/sim_panda.yaml"
GOALS = [ToolTarget(pointing_down(0.45 + 0.02 * i, 0.01 * i, 0.2), 0.08 if i < 3 else 0.02) for i in range(1, 6)]


class Person(ShadowNode):
    def setup(self):
        self.tool = ToolClient(self)
        self.start, self.keep, self.discard = (
            TriggerClient(self, f"recorder/{n}") for n in ("start", "keep", "discard")
        )
        self.start_bridge = TriggerClient(self, "bridge/start")


def recorder(out, **parameters):
    return NodeSpec(
        "recorder", "shadow_operator.recorder:RecorderNode", {"rig": str(RIG), "out": str(out), **parameters}
    )


def graph(out, namespace, **parameters):
    bridge = NodeSpec("bridge", "shadow_bridge.node:BridgeNode", {"rig": str(RIG)})
    camera = NodeSpec("camera", "shadow_camera.node:CameraNode", {"rig": str(RIG)})
    return Container([bridge, camera, recorder(out, **parameters)], namespace)


def demonstrate(container):
    """Returns the true joints before each goal. It waits for each frame, as a person or a policy does."""
    person = container.nodes.get("person") or container.add(Person, "person")
    world, seen = shared_world(Rig.load(RIG), container.process), []
    frames = container.nodes["recorder"]._feeds[0]
    person.start_bridge()
    person.start()
    for goal in GOALS:
        eventually(lambda: frames.stamp == world.snapshot.stamp)
        seen.append(world.snapshot.robot.joints)
        person.tool.move(goal)
    return person, np.array(seen)


def test_a_blocking_recording_gives_one_step_for_each_goal(tmp_path, namespace):
    (tmp_path / "bags/episode_0006").mkdir(parents=True)
    with graph(tmp_path / "bags", namespace) as container:
        person, seen = demonstrate(container)
        with pytest.raises(ShadowError, match="Keep or discard it first"):
            person.start()
        with pytest.raises(ShadowError, match="still being recorded"):
            convert([tmp_path / "bags"], tmp_path / "dataset")
        bag = Path(person.keep())
        person.start()
        person.discard()
        with pytest.raises(ShadowError, match="No episode"):
            person.keep()
    assert sorted(path.name for path in (tmp_path / "bags").iterdir()) == ["episode_0006", "episode_0007"]

    (outcome,) = convert([bag], tmp_path / "dataset")
    dataset = Dataset(tmp_path / "dataset")
    assert outcome.added[0].findings.warnings == ()
    assert dataset.episodes[0].cameras == Rig.load(RIG).calibration()
    np.testing.assert_allclose(dataset.action, [goal.to_action() for goal in GOALS], atol=1e-9)
    np.testing.assert_allclose(dataset.joints, seen, atol=1e-9)

    with AnyReader([bag]) as reader:  # by metadata.yaml, the index and the stored definitions
        messages = [(c.topic, reader.deserialize(raw, c.msgtype)) for c, _, raw in reader.messages()]
        assert len(messages) == reader.message_count
    images = [message for topic, message in messages if topic.endswith("image_raw")]
    by_stamp = {
        (m.header.stamp.sec * 10**9 + m.header.stamp.nanosec) / 10**9: m.data.reshape(84, 84, 3) for m in images
    }
    assert len(by_stamp) == len(images), "repeats of a frame are dropped"
    np.testing.assert_array_equal(dataset.frames(dataset.episodes[0], "camera"), [by_stamp[t] for t in dataset.stamp])
    assert dict(messages)["/tf_static"].transforms[0].transform.translation.x == 1.1
    assert "driver" not in json.loads(dict(messages)[f"{namespace}/recorder/rig"].data)["cameras"]["camera"]
    with next(bag.glob("*.mcap")).open("rb") as file:
        mcap = make_reader(file, validate_crcs=True)
        assert mcap.get_header().profile == "ros2"
        assert {chunk.compression for chunk in mcap.get_summary().chunk_indexes} == {"zstd"}


def test_an_episode_that_is_open_at_shutdown_is_saved(tmp_path, namespace):
    with graph(tmp_path / "bags", namespace, jpeg_quality=95) as container:
        demonstrate(container)
    (outcome,) = convert([tmp_path / "bags"], tmp_path / "dataset")
    assert outcome.added[0].steps == len(GOALS)
    assert outcome.added[0].findings.warnings == ("the recorder stopped before it was kept",)


def test_start_names_the_silent_topics(tmp_path, namespace):
    with Container([recorder(tmp_path / "bags", wait=0.1)], namespace) as container:
        with pytest.raises(ShadowError, match=r"Nothing arrives on .*camera/image_raw and .*joint_states"):
            container.add(Person, "person").start()
        assert not (tmp_path / "bags").exists()
