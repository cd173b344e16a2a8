"""The benchmark `edit` on other robots, and through a distorting lens. The Sawyer's case needs its meshes."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.edit import CASES, Pair
from shadow_sim.rigs import sim_intrinsics

BARREL = (-0.25, 0.08, 0.002, -0.003, 0.0)
PAIRS = [
    ("ur5e+robotiq_2f85", "panda+robotiq_2f85", BARREL),
    ("panda+franka_hand", "ur5e+franka_hand", ()),
    ("iiwa+robotiq_2f85", "ur5e+robotiq_2f85", ()),
    ("panda+franka_hand", "iiwa+franka_hand", ()),
    *[("sawyer+robotiq_2f85", "panda+franka_hand", ())] * bool(find_spec("robosuite")),
]


def run(seed: int) -> list[dict[str, Any]]:
    rows = []
    for number, (source, target, distortion) in enumerate(PAIRS):
        pair = Pair(source, target, np.random.default_rng([seed, number]), poses=10)
        for case, size in CASES.items():
            name = f"{source} and {target}, {case}" + ", distorted" * bool(distortion)
            rows.append(pair.row(name, sim_intrinsics(*size).replace(distortion=distortion)))
    return rows
