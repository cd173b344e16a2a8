"""From a fault in the middle of a move to the stop command's arrival at a stand-in UR controller.

The bridge is a process of its own, with ur_rtde and the default watchdogs. The baseline is the rest of the same move,
which is how long a blocking call would go on.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tests.helpers import eventually
from tests.standins import ur
from tests.standins.bench import Bench, bench
from tests.standins.cells import ur_cell

REPEATS = 10
LIMITS = {"max_state_age": 1.0}  # the stand-in shares this interpreter, and pauses with it


def run(seed: int) -> list[dict[str, Any]]:
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder, ur_cell(limits=LIMITS) as cell, bench(cell, Path(folder)) as rig:

        def strike(fault: Callable[[], object]) -> float:
            time.sleep(rng.uniform(0, 0.05))  # at any phase of the heartbeat and the camera
            cell.arm.log.clear()
            struck = time.monotonic()
            fault()
            arrived = eventually(lambda: cell.arm.commands(ur.STOPS))[0]
            return (arrived - struck) * 1000

        def in_move(fault: Callable[[], object], cause: str) -> float:
            move = rig.begin_move()
            ms = strike(fault)
            move.exception()
            _recover(rig, cause)
            return ms

        def policy_killed() -> float:
            with rig.policy_process() as policy:
                ms = strike(policy.kill)
            _recover(rig, "Lost doomed_policy")
            return ms

        move, began = rig.begin_move(), time.monotonic()
        move.result()
        baseline = {"baseline": "the move runs to its end", "baseline_ms": (time.monotonic() - began) * 1000}
        cases: dict[str, Callable[[], float]] = {
            "cancel": lambda: in_move(rig.cancel.set, "cancelled"),
            "stop service": lambda: in_move(rig.client.stop, "on request"),
            "camera lost": lambda: in_move(lambda: setattr(rig.camera, "plugged_in", False), "Camera"),
            "policy killed": policy_killed,
        }
        times = {case: [measure() for _ in range(REPEATS)] for case, measure in cases.items()}
        rig.begin_move()
        times["bridge killed"] = [strike(rig.bridge.kill)]
    return [
        {"case": case, "ms": statistics.median(ms), "worst_ms": max(ms), "runs": len(ms), **baseline}
        for case, ms in times.items()
    ]


def _recover(rig: Bench, cause: str) -> None:
    assert cause in rig.halted().cause, f"Something else stopped the arm: {rig.status.cause}"
    rig.camera.plugged_in = True
    eventually(lambda: not rig.cell.arm.moving)
    eventually(rig.can_start)
