import subprocess
import sys

import numpy as np
import pytest

from shadow_bridge.controller import Controller
from shadow_core.files import share_dir
from shadow_core.poses import Pose, ToolTarget
from shadow_core.rig import Rig
from shadow_core.silhouettes import kernel
from shadow_core.specs import RobotSpec
from shadow_sim.devices import SimCamera, devices_of
from shadow_sim.rigs import sim_rig
from shadow_sim.tasks import find_task
from shadow_sim.world import World


def make_world(robot="panda+robotiq_2f85", task="stack", placement=None):
    return World(sim_rig(RobotSpec.named(robot), placement), find_task(task))


def demonstrate(world, seed, change=lambda goal: goal):
    world.reset(seed)
    controller = Controller(world.rig, devices_of(world))
    controller.start()
    for goal in world.task.demonstrate(world.snapshot.blocks):
        controller.move(change(goal).seen_from(world.base_from_world()))
    return np.array([block.world_from_block.translation for block in world.snapshot.blocks])


@pytest.mark.parametrize("robot", ["panda+robotiq_2f85", "panda+franka_hand", "ur5e+robotiq_2f85", "ur5e+franka_hand"])
def test_the_expert_stacks_turned_cubes_from_a_moved_base(robot):
    world = make_world(robot, "stack_turned", Pose.from_rotvec((0, 0.2, 0), (0, 0, -0.5)))
    for seed in range(3):
        top, base = demonstrate(world, seed)
        assert world.solved
        assert top[:2] == pytest.approx(base[:2], abs=0.005) and top[2] - base[2] == pytest.approx(0.045, abs=0.001)


def test_a_cube_is_held_by_friction_alone():
    weak = sim_rig(RobotSpec.named("panda+robotiq_2f85"))
    world = World(weak.replace(gripper=weak.gripper.replace(force=0.1)), find_task("stack"))
    assert demonstrate(world, 0)[0][2] < 0.03 and not world.solved


def test_a_cube_that_is_never_let_go_is_no_success():
    world, widths = make_world(), []

    def never_reopening(goal):
        widths.append(goal.width)
        return ToolTarget(goal.base_from_tool, min(widths))

    assert demonstrate(world, 0, never_reopening)[0][2] > 0.1 and not world.solved


def test_a_seed_alone_decides_an_episode():
    world = make_world()
    first, other, again = (demonstrate(world, seed) for seed in (5, 6, 5))
    assert again == pytest.approx(first, abs=1e-4) and other != pytest.approx(first, abs=1e-2)


def test_the_camera_sees_the_cubes_without_the_mask_kernel(monkeypatch):
    world = make_world()
    camera = SimCamera(world, "camera")
    monkeypatch.delattr(kernel, "silhouette")
    rgb = camera.read(1.0).rgb
    camera_from_world = camera.calibration.extrinsics.pose.inverse()
    for channel, block in enumerate(world.snapshot.blocks):
        u, v = camera.calibration.intrinsics.project(camera_from_world.apply(block.world_from_block.translation))[0]
        assert rgb[round(v), round(u)].argmax() == channel and np.median(rgb[round(v), round(u)]) < 60


@pytest.mark.parametrize("arm", ["panda", "ur5e"])
def test_the_shipped_rigs_are_the_simulators(arm):
    shipped, made = (
        Rig.load(share_dir() / f"config/rigs/sim_{arm}.yaml"),
        sim_rig(RobotSpec.named(f"{arm}+robotiq_2f85")),
    )
    assert shipped.replace(cameras=made.cameras) == made
    assert shipped.extrinsics("camera").pose == made.extrinsics("camera").pose


def test_offline_evaluation_loads_no_ros():
    code = "import sys, shadow_training.evaluate, shadow_training.train; assert 'rclpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
