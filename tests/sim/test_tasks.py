import numpy as np
import pytest

from shadow_bridge.controller import Controller
from shadow_core.poses import Pose, ToolTarget
from shadow_core.specs import RobotSpec
from shadow_sim.builtin import BuiltinScene
from shadow_sim.rigs import sim_rig


@pytest.fixture(scope="module", params=["lift", "can", "stack_three"])
def scene(request):
    return BuiltinScene(sim_rig(RobotSpec.named("ur5e+robotiq_2f85")), request.param), request.param


def perform(scene, seed, change=lambda goals: goals):
    scene.reset(seed)
    assert not scene.solved
    controller = Controller(scene.world.rig, scene.devices)
    controller.start()
    for goal in change(scene.demonstrate()):
        controller.move(goal)
    return [block.world_from_block.translation for block in scene.world.snapshot.blocks]


def test_the_expert_leaves_things_where_the_task_wants_them(scene):
    scene, task = scene
    for seed in range(3):
        first, *others = perform(scene, seed)
        assert scene.solved
        if task == "lift":
            assert first[2] == pytest.approx(0.118, abs=0.003)
        elif task == "can":
            assert first == pytest.approx([0.48, 0.15, 0.04], abs=0.004)
        else:
            assert [others[0][2], first[2], others[1][2]] == pytest.approx([0.025, 0.07, 0.11], abs=0.001)


def test_a_gripper_that_never_closes_does_not_succeed(scene):
    perform(scene[0], 0, lambda goals: [ToolTarget(goal.base_from_tool, 0.08) for goal in goals])
    assert not scene[0].solved


def test_stopping_short_is_no_success(scene):
    perform(scene[0], 0, lambda goals: goals[:-4])
    assert not scene[0].solved


def test_a_can_beside_the_bin_is_no_success():
    scene, aside = BuiltinScene(sim_rig(RobotSpec.named("panda+robotiq_2f85")), "can"), Pose.from_quat((0.13, 0, 0))

    def astray(goals):
        shares = np.clip([goal.base_from_tool.translation[1] / 0.1 for goal in goals], 0, 1)
        return [goal.seen_from(Pose().towards(aside, share)) for goal, share in zip(goals, shares, strict=True)]

    assert perform(scene, 0, astray)[0] == pytest.approx([0.61, 0.15, 0.04], abs=0.004) and not scene.solved
