"""From a frame's capture to the bridge's acceptance of the first goal of the chunk that was predicted from it.

The graph is `ur5e_eval` on ur_rtde and a stand-in controller, which shares the machine. Frames come at 30 Hz.
The policy is the small preset's network, made to predict at every step. The baseline is `Policy.predict` alone.
"""

import os
import signal
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from nav_msgs.msg import Path as PathMsg
from sensor_msgs.msg import CameraInfo, Image

from benchmarks._demonstrations import TARGET, source_rig
from shadow_bridge.controller import Controller
from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.edit import Editor
from shadow_core.edit_settings import PlacedRobot
from shadow_core.poses import Pose, ToolTarget
from shadow_data.dataset_writer import DatasetWriter
from shadow_interfaces.msg import SessionStatus, ToolCommand
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.calls import TriggerClient
from shadow_node.container import Container
from shadow_node.messages import make_header, msg_from_image, msg_from_intrinsics, stamp_from_msg
from shadow_policy.policy import Policy
from shadow_sim.builtin import BuiltinScene
from shadow_sim.rigs import rig_for_checkpoint
from shadow_training.demonstrations import RATE, as_episode, perform
from shadow_training.presets import SMALL
from shadow_training.train import train
from tests.graphs.running import SHADOW_RUN, collect
from tests.helpers import eventually
from tests.standins.bench import launched
from tests.standins.cells import ur_cell

CHUNKS, FPS = int(os.environ.get("SHADOW_CHUNKS", 300)), 30


def run(seed: int) -> list[dict[str, Any]]:
    rows = []
    for side in (84, 240):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(_case(side, Path(folder), seed))
    return rows


def _hovering_policy(side: int, folder: Path, seed: int) -> Path:
    """Its demonstration moves by a millimetre, and so does it."""
    rig = source_rig(side)
    scene = BuiltinScene(rig, "stack")
    assert rig.start
    goals = [ToolTarget(Pose.from_quat((0, 0, 0.001 * (i % 2))) @ rig.start, 0.08) for i in range(4)]
    with DatasetWriter(folder / "data") as writer:
        steps = perform(scene, Controller(rig, scene.devices), goals)
        writer.add(rig.robot, RATE, [as_episode("hover", steps, rig, writer)])
    recipe = SMALL.replace(size=(side, side), network=SMALL.network.replace(action_steps=1), steps=2, batch=2)
    return train(folder / "data", [PlacedRobot(robot=TARGET)], folder / "policy", preset=recipe, seed=seed)


def _case(side: int, folder: Path, seed: int) -> dict[str, Any]:
    policy = Policy.load(checkpoint := _hovering_policy(side, folder, seed))
    simulated = rig_for_checkpoint(policy.info.edit)
    sight, cameras = BuiltinScene(simulated, "stack").look(), simulated.calibration()
    history = [Editor.for_deployment(policy.info.edit, simulated.robot, cameras).apply(sight.frames, sight.robot)]
    alone = []
    for step in range(100):
        time.sleep(1 / FPS)  # as cold as in the graph
        began = time.perf_counter()
        policy.predict(history, step)
        alone.append((time.perf_counter() - began) * 1000)

    namespace, lens = f"/loop_{uuid.uuid4().hex[:8]}", cameras["camera"].intrinsics
    with ur_cell() as cell, Container([], namespace) as container:
        cell.arm.arm.joints = sight.robot.joints
        camera = cell.rig.cameras["camera"].replace(size=lens.size, intrinsics=lens)
        cell.rig.replace(cameras={"camera": camera}).save(folder / "rig.yaml")
        node = container.add(ShadowNode, "camera")
        _film(node, sight.frames["camera"], lens)
        statuses = collect(node, SessionStatus, "session/status", qos.LATCHED)
        paths = collect(node, PathMsg, "policy/path", qos.STREAM)
        commands = collect(node, ToolCommand, "bridge/command", qos.STREAM)
        start = TriggerClient(node, "session/start")
        given = {"checkpoint": checkpoint, "rig": folder / "rig.yaml", "out": folder, "namespace": namespace}
        arguments = [f"{name}:={value}" for name, value in (given | {"max_steps": CHUNKS}).items()]
        with launched([*SHADOW_RUN, "ur5e_eval", *arguments]) as graph:
            eventually(lambda: statuses or graph.poll() is not None, 120)
            start(120)
            while statuses[-1].state != SessionStatus.ENDED and graph.poll() is None:
                time.sleep(0.2)
            assert len(commands) == len(paths) == CHUNKS, statuses[-1].message
            os.killpg(graph.pid, signal.SIGINT)
            graph.wait(30)
    captured, accepted = ([stamp_from_msg(msg.header.stamp) for msg in heard] for heard in (paths, commands))
    ms = np.subtract(accepted, captured) / 1e6
    return {
        "case": str(side),
        "ms": float(np.percentile(ms, 99)),
        "median_ms": float(np.median(ms)),
        "baseline": "the network alone, at its 99th percentile",
        "baseline_ms": float(np.percentile(alone, 99)),
        "baseline_median_ms": float(np.median(alone)),
        "chunks": CHUNKS,
    }


def _film(node: ShadowNode, rgb: Pixels, lens: Intrinsics) -> None:
    images = node.create_publisher(Image, "camera/image_raw", qos.STREAM)
    infos = node.create_publisher(CameraInfo, "camera/camera_info", qos.STREAM)

    def capture() -> None:
        header = make_header(time.time_ns(), "camera_optical_frame")
        images.publish(msg_from_image(rgb, header))
        infos.publish(msg_from_intrinsics(lens, header))

    node.every(1 / FPS, capture)
