"""Rigs for the simulator. Its scene camera never moves, so a rig's extrinsics say where the base stands."""

import math

from shadow_core.cameras import Extrinsics, Intrinsics
from shadow_core.devices import ArmDevice, GripperDevice
from shadow_core.edit_settings import EditSettings
from shadow_core.limits import Box, Limits
from shadow_core.placement import base_from_fixed_camera, trained_placements
from shadow_core.poses import Pose
from shadow_core.rig import Rig
from shadow_core.rig_camera import RigCamera
from shadow_core.robot import load_robot
from shadow_core.specs import RobotSpec
from shadow_sim.simulators import Simulator, find_simulator
from shadow_sim.tasks import START

WORLD_FROM_CAMERA = Pose.looking_at((1.10, 0.42, 0.58), (0.42, 0.0, 0.19))
FIELD_OF_VIEW = math.radians(45)
SIZE = (84, 84)
_WORKSPACE_CORNERS = [(x, y, z) for x in (0.25, 0.72) for y in (-0.3, 0.3) for z in (0.018, 0.45)]


def sim_intrinsics(width: int, height: int) -> Intrinsics:
    focal = height / 2 / math.tan(FIELD_OF_VIEW / 2)
    return Intrinsics(width=width, height=height, fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2)


def sim_rig(robot: RobotSpec, source_from_base: Pose | None = None, intrinsics: Intrinsics | None = None) -> Rig:
    base_from_world = (source_from_base or Pose()).inverse()
    intrinsics = intrinsics or sim_intrinsics(*SIZE)
    base_frame = load_robot(robot).base_frame
    extrinsics = Extrinsics.from_pose(base_from_world @ WORLD_FROM_CAMERA, base_frame, "camera_optical_frame")
    corners = base_from_world.apply(_WORKSPACE_CORNERS).round(3)
    return Rig(
        robot=robot,
        arm=ArmDevice(driver="sim"),
        gripper=GripperDevice(driver="sim"),
        limits=Limits(
            workspace=Box(lower=corners.min(axis=0).tolist(), upper=corners.max(axis=0).tolist()),
            speed=0.25,
            turn_speed=1.5,
        ),
        start=base_from_world @ START.base_from_tool,
        cameras={"camera": _sim_camera(intrinsics, extrinsics)},
    )


def world_from_base(rig: Rig) -> Pose:
    return WORLD_FROM_CAMERA @ base_from_fixed_camera(rig.robot, rig.extrinsics(next(iter(rig.cameras)))).inverse()


def rig_for_checkpoint(
    settings: EditSettings,
    robot: RobotSpec | None = None,
    placement: Pose | None = None,
    simulator: Simulator | None = None,
    task: str = "stack",
) -> Rig:
    """A simulated rig with the checkpoint's lens. By default it is the first target, where that was trained."""
    robot = robot or settings.robots[bool(settings.targets)].robot
    *_, trained = trained_placements(settings, robot).values()
    (name, scene), *others = settings.cameras.items()
    rig = (simulator or find_simulator("pybullet")).rig(robot, task, placement or trained, scene.intrinsics)
    cameras = {name: next(iter(rig.cameras.values()))}
    source, base_from_source = load_robot(settings.source), (placement or trained).inverse()
    for name, camera in others:
        parent_frame, child_frame = camera.extrinsics.parent_frame, camera.extrinsics.child_frame
        source_from_camera = source.link_pose(source.rest_state, parent_frame) @ camera.extrinsics.pose
        if source.is_fixed(parent_frame):
            pose, parent_frame = base_from_source @ source_from_camera, load_robot(robot).base_frame
        else:  # a wrist camera keeps its place on the tool
            pose, parent_frame = (
                source.tool_pose(source.rest).inverse() @ source_from_camera,
                load_robot(robot).tool_frame,
            )
        cameras[name] = _sim_camera(camera.intrinsics, Extrinsics.from_pose(pose, parent_frame, child_frame))
    return rig.replace(cameras=cameras | {name: cameras[name].replace(depth=True) for name in settings.needs_depth})


def _sim_camera(intrinsics: Intrinsics, extrinsics: Extrinsics) -> RigCamera:
    return RigCamera(driver="sim", size=intrinsics.size, intrinsics=intrinsics, extrinsics=extrinsics)
