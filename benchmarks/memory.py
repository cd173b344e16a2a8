"""The memory of each graph's processes through a long run of episodes, without the files that they map.

`SHADOW_MINUTES` is the length of a run, and `SHADOW_GRAPHS` lists the graphs, with commas between. Two for one arm
cannot run at once, since their stand-ins have fixed ports.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sensor_msgs.msg import Image, Joy

from benchmarks._graphs import Lab, arm_of, hovering_policy, require_alive, staged
from shadow_bringup.arguments import GRAPHS
from shadow_core.errors import ShadowError
from shadow_interfaces.msg import SessionStatus
from shadow_node import qos
from tests.helpers import eventually
from tests.operator.person import DEAD_MAN
from tests.standins.cells import PATIENT

MINUTES = float(os.environ.get("SHADOW_MINUTES", 30))
SAMPLES, WINDOWS = 180, 6  # a window's median is shown, so that it does not matter where in an episode a sample falls
STEPS = 40  # of a trial


def run(seed: int) -> list[dict[str, Any]]:
    return [_case(name, seed) for name in os.environ.get("SHADOW_GRAPHS", ",".join(GRAPHS)).split(",")]


def _case(name: str, seed: int) -> dict[str, Any]:
    kind, edited = GRAPHS[name], Counter[str]()
    arguments: dict[str, Any] = {"max_steps": STEPS} if kind.mode == "eval" else {}
    if kind.simulated:  # the cubes of a single demonstration are part of its reference picture
        arguments |= {"episodes": 10**6, "watch": "warn"}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as person:
        checkpoint = hovering_policy(84, Path(folder), seed, arm_of(name))
        with (
            staged(name, checkpoint, Path(folder), dict.fromkeys(PATIENT, 10.0)) as stage,
            stage.run(**arguments) as graph,
        ):
            lab = stage.lab
            lab.create_subscription(Image, "mask/image", lambda _: edited.update(["frames"]), qos.LATEST, raw=True)
            eventually(lambda: require_alive(graph) or edited, 300)
            if kind.arms:
                person.submit(_operate, lab, partial(_demonstrate if kind.mode == "record" else _judge, lab))
            began, samples = time.monotonic(), []
            for number in range(1, SAMPLES + 1):
                time.sleep(max(0.0, began + 60 * MINUTES * number / SAMPLES - time.monotonic()))
                require_alive(graph)
                samples.append(_usage(psutil.Process(graph.process.pid)))
                print(f"{name}: {lab.session.episodes} episodes; MB, files, threads: {samples[-1]}", file=sys.stderr)
            episodes = lab.session.episodes
    megabytes, files, threads = np.median(np.reshape(samples, (WINDOWS, -1, 3)), axis=1).T
    return {
        "case": name,
        "minutes": MINUTES,
        "episodes": episodes,
        "edited_frames": edited["frames"],
        "mb": megabytes.round(1).tolist(),
        "files": files.tolist(),
        "threads": threads.tolist(),
    }


def _usage(launcher: psutil.Process) -> tuple[float, int, int]:
    rows = []
    for process in (launcher, *launcher.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_info()
            rows.append(((memory.rss - memory.shared) / 1e6, process.num_fds(), process.num_threads()))
    megabytes, files, threads = map(sum, zip(*rows, strict=True))
    return round(megabytes, 1), files, threads


def _operate(lab: Lab, episode: Callable[[], None]) -> None:
    """Until the lab's node ends. On a busy machine a stand-in may fault."""
    while True:
        try:
            lab.call["start"]()
            episode()
        except ShadowError as error:
            print(error, file=sys.stderr)
            for remedy in ("reset", "keep", "failure"):
                with suppress(ShadowError):
                    lab.call[remedy]()
        lab.process.wait(lambda seconds: bool(time.sleep(seconds)), 0.5)


def _demonstrate(lab: Lab) -> None:
    for held, forward in [(False, 0.0)] * 10 + [(True, 0.3)] * 40 + [(True, -0.3)] * 40:
        lab.pad.publish(
            Joy(axes=[0.0, forward, 0.0, 0.0, 0.0, 0.0], buttons=[held * (i == DEAD_MAN) for i in range(21)])
        )
        time.sleep(0.05)
    lab.call["keep"]()


def _judge(lab: Lab) -> None:
    lab.process.wait(lambda seconds: time.sleep(seconds) or lab.session.state == SessionStatus.ENDED)
    lab.call["failure"]()
