"""`live_recording.py RIG OUT NAMESPACE`: keeps one episode, then prints a stamp well into a second and records on."""

import sys
import time

import numpy as np
from sensor_msgs.msg import Image, JointState

from shadow_core.robot import RobotState, load_robot
from shadow_node.base import ShadowNode
from shadow_node.calls import TriggerClient
from shadow_node.container import Container
from shadow_node.messages import make_header, msg_from_image, msg_from_state
from shadow_node.spec import NodeSpec
from tests.helpers import eventually

rig, out, namespace = sys.argv[1:]
robot, rng = load_robot("panda+robotiq_2f85"), np.random.default_rng(0)
with Container(
    [NodeSpec("recorder", "shadow_operator.recorder:RecorderNode", {"rig": rig, "out": out})], namespace
) as c:
    node = c.add(ShadowNode, "devices")
    frames, joints = (
        node.create_publisher(Image, "camera/image_raw", 5),
        node.create_publisher(JointState, "joint_states", 5),
    )
    ticks = []

    def tick():
        ticks.append(stamp := time.time_ns())
        joints.publish(msg_from_state(robot, RobotState(robot.rest + 0.2 * np.sin(stamp / 1e9), 0.08), stamp))
        frames.publish(msg_from_image(rng.integers(256, size=(84, 84, 3), dtype=np.uint8), make_header(stamp, "")))

    def record(frames):
        last = len(ticks) + frames
        eventually(lambda: len(ticks) >= last)

    node.every(1 / 30, tick)
    start, keep = TriggerClient(node, "recorder/start"), TriggerClient(node, "recorder/keep")
    start()
    record(15)
    keep()
    start()
    record(45)
    print(ticks[-1], flush=True)
    c.wait()
