"""How many camera frames the mask node passes on from a process of its own, over DDS, in a minute.

The baseline is the camera's period: a node that takes longer than that cannot keep up.
"""

import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import Image, JointState

from shadow_core.robot import load_robot
from shadow_interfaces.msg import Observation
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.container import Container
from shadow_node.messages import make_header, msg_from_image, msg_from_state, stamp_from_msg
from shadow_sim.rigs import sim_intrinsics, sim_rig

CASES = ((1280, 720, 30), (640, 480, 60))
SECONDS = 60


def run(seed: int) -> list[dict[str, Any]]:
    return [_case(np.random.default_rng(seed), *case) for case in CASES]


def _case(rng: np.random.Generator, width: int, height: int, fps: int) -> dict[str, Any]:
    robot, namespace = load_robot("panda+robotiq_2f85"), f"/frames_{uuid.uuid4().hex[:8]}"
    latencies: list[float] = []
    with tempfile.TemporaryDirectory() as folder, Container([], namespace) as container:
        sim_rig(robot.spec, None, sim_intrinsics(width, height)).save(rig := Path(folder) / "rig.yaml")
        node = container.add(ShadowNode, "camera")
        images = node.create_publisher(Image, "camera/image_raw", qos.STREAM)
        joints = node.create_publisher(JointState, "joint_states", qos.STREAM)
        node.create_subscription(
            Observation,
            "mask/observation",
            lambda msg: latencies.append((time.time_ns() - stamp_from_msg(msg.header.stamp)) / 1e6),
            qos.RECENT,
        )
        image = msg_from_image(rng.integers(0, 256, (height, width, 3), np.uint8), make_header(0, "camera"))

        def send(count: int) -> None:
            began = time.monotonic()
            for frame in range(count):
                stamp = time.time_ns()
                image.header = make_header(stamp, "camera")
                joints.publish(msg_from_state(robot, robot.rest_state, stamp))
                images.publish(image)
                time.sleep(max(0.0, began + (frame + 1) / fps - time.monotonic()))
            time.sleep(0.3)  # for the last frame to come back

        arguments = [f"rig:={rig}", "virtual:=ur5e+robotiq_2f85", f"namespace:={namespace}"]
        mask = subprocess.Popen([sys.executable, "-m", "shadow_bringup", "run", "monitor", *arguments])
        try:
            while not latencies and mask.poll() is None:
                send(10)
            latencies.clear()
            send(SECONDS * fps)
        finally:
            mask.terminate()
            mask.wait()
    return {
        "case": f"{width}x{height} at {fps} Hz",
        "ms": float(np.median(latencies)),
        "baseline": "the camera's period",
        "baseline_ms": 1000 / fps,
        "sent": SECONDS * fps,
        "passed_on": len(latencies),
    }
