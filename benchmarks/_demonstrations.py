"""The robots and the rig of the training benchmarks and tests."""

from shadow_core.rig import Rig
from shadow_core.specs import RobotSpec
from shadow_sim.rigs import sim_intrinsics, sim_rig

SOURCE, TARGET = "panda+robotiq_2f85", "ur5e+robotiq_2f85"


def source_rig(side: int = 84) -> Rig:
    return sim_rig(RobotSpec.named(SOURCE), intrinsics=sim_intrinsics(side, side))
