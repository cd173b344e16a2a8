from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks.silhouettes import Segmentation
from shadow_bridge.controller import Controller
from shadow_core.errors import ConfigError
from shadow_core.poses import Pose, ToolTarget
from shadow_core.silhouettes import iou, make_renderer
from shadow_core.specs import RobotSpec
from shadow_data import mjcf
from shadow_sim.rigs import sim_intrinsics
from shadow_sim.robosuite.simulator import Robosuite, missing
from shadow_sim.robosuite.tasks import TASKS

pytestmark = pytest.mark.skipif(bool(missing()), reason="needs `make test-robosuite`")
needs_mimicgen = pytest.mark.skipif(not find_spec("mimicgen"), reason="MimicGen is not installed")
MIMICGEN = [name for name, task in TASKS.items() if task.mimicgen]
PANDA, MOVED = "panda+robotiq_2f85", Pose.from_rotvec((0, 0.1, 0), (0, 0, -0.3))
CASES = [
    (PANDA, "stack", Pose()),
    (PANDA, "can", Pose()),
    ("ur5e+robotiq_2f85", "stack", MOVED),
    ("iiwa+franka_hand", "lift", Pose()),
    ("sawyer+franka_hand", "stack", Pose()),
]


def perform(rig, scene, seed, change=lambda goal: goal):
    scene.reset(seed)
    controller = Controller(rig, scene.devices)
    controller.start()
    for goal in scene.demonstrate():
        controller.move(change(goal))
    return scene.data.qpos.copy()


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(case[:2]))
def test_the_expert_succeeds_and_our_silhouette_is_mujocos(scenes, case):
    rig, scene = scenes(*case)
    perform(rig, scene, 0)
    assert scene.solved
    state, theirs = scene.look().robot, Segmentation(scene)
    for camera in ("agentview", "frontview"):
        posed = [(state, theirs.camera_from_base(camera))]
        ours = make_renderer("numba", [scene.robot]).render(sim_intrinsics(240, 240), posed)
        assert iou(ours, theirs.mask(camera, 240)) > 0.98
    theirs.close()


def test_an_open_gripper_stacks_nothing(scenes):
    rig, scene = scenes(*CASES[0])
    perform(rig, scene, 0, lambda goal: ToolTarget(goal.base_from_tool, 0.08))
    assert not scene.solved


def test_a_seed_alone_decides_an_episode_and_every_robot_meets_the_same_cubes(scenes):
    (rig, scene), (_, other) = scenes(*CASES[0]), scenes(*CASES[2])
    first, second, again = (perform(rig, scene, seed) for seed in (5, 6, 5))
    assert again == pytest.approx(first, abs=1e-9) and second != pytest.approx(first, abs=1e-2)
    for one in (scene, other):
        one.reset(7)
    assert scene.data.qpos[-14:] == pytest.approx(other.data.qpos[-14:], abs=1e-4)


@pytest.mark.parametrize("case", CASES[:2], ids=lambda case: case[1])
def test_the_picture_and_the_base_are_robosuites_own(scenes, case):
    from shadow_sim.robosuite.environments import mujoco, robosuite

    _, scene = scenes(*case)
    scene.reset(1)
    settings = {"gripper_types": "Robotiq85Gripper", "use_camera_obs": False, "hard_reset": False}
    environment = robosuite.make(TASKS[case[1]].environment, robots="Panda", **settings)
    environment.reset()
    environment.sim.data.qpos[:] = scene.data.qpos
    environment.sim.forward()
    environment.sim._render_context_offscreen.scn.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
    theirs = environment.sim.render(96, 72, camera_name="agentview")[::-1]
    environment.close()
    assert np.percentile(np.abs(scene.look().frames["camera"].astype(int) - theirs), 99.5) <= 1


@pytest.mark.parametrize("task", ["lift", "can", *(pytest.param(name, marks=needs_mimicgen) for name in MIMICGEN)])
def test_a_saved_scene_is_restored(scenes, task):
    from shadow_sim.robosuite.environments import make_environment

    rig, scene = scenes(PANDA, task)
    other = make_environment(TASKS[task], Robosuite().robot("panda+franka_hand"))
    other.reset()
    saved, state = mjcf.Scene(other.sim.model.get_xml()), other.sim.data.qpos
    joints = {name: state[column] for name, column in saved.joint_columns.items()}
    scene.restore(joints, saved.fixtures, saved.boxes, rig.start)
    for thing in other.model.mujoco_objects:
        theirs = other.sim.data.get_body_xpos(thing.root_body)
        if theirs[2] < 2:  # Can keeps its unused objects in the sky
            assert scene.data.body(thing.root_body).xpos[:2] == pytest.approx(theirs[:2], abs=0.003)
    if task == "lift":
        assert scene.model.geom("cube_g0").size == pytest.approx(other.cube.size, abs=1e-6)


def test_depth_puts_the_table_where_it_is(scenes):
    rig, scene = scenes(*CASES[0])
    camera = rig.calibration()["camera"]
    lens, metres = camera.intrinsics, scene.look().depths["camera"][60, 10] / 1000
    point = camera.extrinsics.pose.apply(metres * np.array([(10 - lens.cx) / lens.fx, (60 - lens.cy) / lens.fy, 1]))
    assert point[2] == pytest.approx(rig.limits.table, abs=0.005)


def test_a_stored_robot_names_no_path_of_this_machine():
    spec = Robosuite().robot("sawyer+robotiq_2f85")
    assert spec == RobotSpec.named("robosuite:sawyer+robotiq_2f85")
    assert spec.arm.urdf.startswith("package://") and spec.gripper.urdf.startswith("package://")


def test_the_makers_model_is_refused_with_the_name_of_robosuites():
    with pytest.raises(ConfigError, match=r"is named robosuite:ur5e\+franka_hand"):
        Robosuite().rig(RobotSpec.named("ur5e+franka_hand"), "lift", Pose(), sim_intrinsics(8, 8))


@pytest.mark.skipif(bool(find_spec("mimicgen")), reason="MimicGen is installed")
def test_a_mimicgen_task_says_what_to_install(scenes):
    with pytest.raises(ConfigError, match="Coffee_D0 is MimicGen's"):
        scenes(PANDA, "coffee")


@needs_mimicgen
@pytest.mark.parametrize("task", MIMICGEN)
def test_mimicgens_tasks_stand_as_our_table_says(scenes, task):
    from shadow_sim.robosuite.environments import make_environment

    rig, scene = scenes(PANDA, task)
    data = make_environment(TASKS[task], rig.robot).sim.data._data
    assert data.body("robot0_base").xpos == pytest.approx(scene.world_from_base.translation)
    camera, ours = data.camera("agentview"), TASKS[task].world_from_camera
    assert Pose.from_rotation(camera.xpos, camera.xmat.reshape(3, 3) * (1, -1, -1)).matrix == pytest.approx(
        ours.matrix, abs=1e-5
    )
    assert data.site("table_top").xpos[2] == pytest.approx(TASKS[task].table)
    assert not scene.solved
    if TASKS[task].expert:
        perform(rig, scene, 0)
        assert scene.solved
