"""`SHADOW_SOAK=1 pytest -s tests/bridge/test_soak.py`; it takes several minutes an arm."""

import os

import numpy as np
import pytest

from tests.bridge.fakes import down
from tests.standins.bench import bench
from tests.standins.cells import PATIENT, franka_cell, ur_cell

MOVES, WARM_UP = 2000, 200
pytestmark = [
    pytest.mark.drivers("rtde_control", "franky", "franky_sim"),
    pytest.mark.skipif(not os.environ.get("SHADOW_SOAK"), reason="SHADOW_SOAK is not set"),
    pytest.mark.timeout(3600),
]


@pytest.mark.parametrize("open_cell", [ur_cell, franka_cell])
def test_two_thousand_moves_grow_nothing(open_cell, tmp_path):
    with open_cell(limits=dict.fromkeys(PATIENT, 10.0) | {"speed": 0.5}) as cell, bench(cell, tmp_path) as rig:
        family, usage = [rig.bridge, *rig.bridge.children()], []
        rig.client.tool.move(down(0.45, 0, 0.25), home=True)
        for i in range(WARM_UP + MOVES):
            rig.client.tool.move(down(0.45 + 0.004 * (i % 2), 0, 0.25, width=0.08 - 0.01 * (i // 50 % 2)))
            usage.append([(p.memory_info().rss / 2**20, p.num_threads(), p.num_fds()) for p in family])
    before, after = (np.median(usage[end - 50 : end], axis=0) for end in (WARM_UP, WARM_UP + MOVES))
    print(f"\nMiB, threads and files of the bridge, the gripper and the arm:\n{before.round(1)}\n{after.round(1)}")
    assert (after - before <= (2, 0, 0)).all()
