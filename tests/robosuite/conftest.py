from functools import cache

import pytest

from shadow_core.poses import Pose
from shadow_sim.rigs import sim_intrinsics
from shadow_sim.robosuite.simulator import Robosuite


@pytest.fixture(scope="session")
def scenes():
    """Gives a rig and its scene, each built once."""

    @cache
    def scene(robot, task, placement=Pose()):  # noqa: B008
        rig = Robosuite().rig(Robosuite().robot(robot), task, placement, sim_intrinsics(96, 72))
        rig = rig.replace(cameras={"camera": rig.cameras["camera"].replace(depth=True)})
        return rig, Robosuite().open(rig, task)

    return scene
