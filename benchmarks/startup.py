"""How long a user waits: for `shadow --help`, and from `shadow run` until a graph is ready.

Ready: its arm is connected, its policy loaded, its session idle, and another process has an edited frame.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState
from sensor_msgs.msg import Image

from benchmarks._graphs import ROBOTS, arm_of, hovering_policy, require_alive, staged
from shadow_bringup.arguments import GRAPHS
from shadow_interfaces.msg import SessionStatus
from shadow_node import qos
from shadow_node.calls import finished
from tests.graphs.running import collect

REPEATS = 3  # after one that warms the caches


def run(seed: int) -> list[dict[str, Any]]:
    rows = [_row("shadow --help", _help)]
    with tempfile.TemporaryDirectory() as name:
        policies = {arm: hovering_policy(84, Path(name, arm), seed, arm) for arm in ROBOTS}
        return rows + [_row(graph, lambda g=graph: _graph(g, policies[arm_of(g)])) for graph in GRAPHS]


def _row(case: str, measure: Callable[[], float]) -> dict[str, Any]:
    seconds = [measure() for _ in range(1 + REPEATS)][1:]
    return {"case": case, "ms": 1000 * statistics.median(seconds), "worst_ms": 1000 * max(seconds)}


def _help() -> float:
    began = time.perf_counter()
    # With none of this process's variables, by which the ROS wheels would skip their own start-up.
    subprocess.run([Path(sys.executable).with_name("shadow"), "--help"], check=True, capture_output=True, env={})
    return time.perf_counter() - began


def _graph(name: str, checkpoint: Path) -> float:
    mode = GRAPHS[name].mode
    with tempfile.TemporaryDirectory() as folder, staged(name, checkpoint, Path(folder)) as stage:
        lab = stage.lab
        frames, policy = collect(lab, Image, "mask/image", qos.LATEST), lab.create_client(GetState, "policy/get_state")

        def policy_is_active() -> bool:
            if not policy.service_is_ready() or not finished(answer := policy.call_async(GetState.Request()))(1.0):
                return False
            return answer.result().current_state.id == State.PRIMARY_STATE_ACTIVE

        def ready() -> bool:
            operated = mode == "monitor" or (lab.bridge and lab.session.state == SessionStatus.IDLE)
            return bool(frames and operated and (mode != "eval" or policy_is_active()))

        began = time.perf_counter()
        with stage.run(**({"autostart": "false"} if GRAPHS[name].simulated else {})) as graph:
            while not ready():
                require_alive(graph)
                time.sleep(0.02)
            return time.perf_counter() - began
