from types import SimpleNamespace

import pytest

from benchmarks.drift import furnish, reference_from
from shadow_core.specs import RobotSpec
from shadow_sim.builtin import BuiltinScene
from shadow_sim.rigs import sim_intrinsics, sim_rig


@pytest.fixture(scope="session")
def lab():
    """A furnished simulated lab, with a reference from three scenes. `see` renders a fourth through any camera."""
    rig = sim_rig(RobotSpec.named("ur5e+robotiq_2f85"), intrinsics=sim_intrinsics(160, 120))
    scene, camera, shots = BuiltinScene(rig, "stack"), rig.calibration()["camera"], []
    furnish(scene)
    for seed in range(4):
        scene.reset(seed)
        shots.append((scene.view.render(scene.world.snapshot, camera), scene.world.snapshot.robot))
    return SimpleNamespace(
        rig=rig,
        camera=camera,
        reference=reference_from(rig.robot, camera, shots[:3]),
        rgb=shots[3][0],
        state=shots[3][1],
        see=lambda through: scene.view.render(scene.world.snapshot, through),
    )
