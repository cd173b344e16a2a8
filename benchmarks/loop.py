"""From a frame's capture to the bridge's acceptance of the first goal of the chunk that was predicted from it.

The graph is `ur5e_eval`, with its watch, and it records the trial. The baseline is `Policy.predict` alone.
`SHADOW_ARGUMENTS` gives the graph more arguments.
"""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from nav_msgs.msg import Path as PathMsg
from rclpy.qos import QoSProfile

from benchmarks._graphs import FPS, hovering_policy, require_alive, staged
from shadow_core.edit import Editor
from shadow_interfaces.msg import SessionStatus, ToolCommand
from shadow_node.mailbox import Mailbox
from shadow_node.messages import stamp_from_msg
from shadow_policy.policy import Policy
from shadow_sim.builtin import BuiltinScene
from shadow_sim.rigs import rig_for_checkpoint
from tests.helpers import eventually

CHUNKS = int(os.environ.get("SHADOW_CHUNKS", 500))
ARGUMENTS = dict(word.split(":=") for word in os.environ.get("SHADOW_ARGUMENTS", "").split())


def run(seed: int) -> list[dict[str, Any]]:
    rows = []
    for side in (84, 240):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(_case(side, Path(folder), seed))
    return rows


def _case(side: int, folder: Path, seed: int) -> dict[str, Any]:
    checkpoint = hovering_policy(side, folder, seed)
    alone, ms = _alone(Policy.load(checkpoint)), _through_the_graph(checkpoint, folder)
    return {
        "case": str(side),
        "ms": float(np.percentile(ms, 99)),
        "median_ms": float(np.median(ms)),
        "baseline": "the network alone, at its 99th percentile",
        "baseline_ms": float(np.percentile(alone, 99)),
        "baseline_median_ms": float(np.median(alone)),
        "chunks": CHUNKS,
    }


def _alone(policy: Policy) -> list[float]:
    rig = rig_for_checkpoint(policy.info.edit)
    sight = BuiltinScene(rig, "stack").look()
    history = [Editor.for_deployment(policy.info.edit, rig.robot, rig.calibration()).apply(sight.frames, sight.robot)]
    ms = []
    for step in range(100):
        time.sleep(1 / FPS)  # as cold as in the graph
        began = time.perf_counter()
        policy.predict(history, step)
        ms.append((time.perf_counter() - began) * 1000)
    return ms


def _through_the_graph(checkpoint: Path, folder: Path) -> np.ndarray:
    with staged("ur5e_eval", checkpoint, folder) as stage, stage.run(max_steps=CHUNKS, **ARGUMENTS) as graph:
        lab, kept = stage.lab, QoSProfile(depth=CHUNKS)
        boxes = Mailbox(lab, PathMsg, "policy/path", kept), Mailbox(lab, ToolCommand, "bridge/command", kept)
        eventually(lambda: require_alive(graph) or lab.session.state == SessionStatus.IDLE, 120)
        lab.call["start"](120)
        while lab.session.state != SessionStatus.ENDED:
            require_alive(graph)
            time.sleep(0.2)
        captured, accepted = ([stamp_from_msg(msg.header.stamp) for msg, _ in box.take()] for box in boxes)
        assert len(captured) == len(accepted) == CHUNKS, lab.session.message
    return np.subtract(accepted, captured) / 1e6
