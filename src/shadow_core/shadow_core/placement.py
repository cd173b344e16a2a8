"""Which of a checkpoint's robots a rig is, and where it stands. The scene camera is the common reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from shadow_core.cameras import Extrinsics
from shadow_core.edit_settings import EditSettings
from shadow_core.errors import ConfigError, MismatchError
from shadow_core.poses import Pose
from shadow_core.rig import Rig
from shadow_core.robot import load_robot
from shadow_core.specs import RobotSpec


@dataclass(frozen=True)
class Role:
    """The real robot, among `EditSettings.robots`."""

    index: int  # 0 is the source
    robot: RobotSpec
    source_from_base: Pose

    @classmethod
    def source(cls, settings: EditSettings) -> "Role":
        return cls(0, settings.source, Pose())


def base_from_fixed_camera(spec: RobotSpec, extrinsics: Extrinsics) -> Pose:
    robot = load_robot(spec)
    if not robot.is_fixed(extrinsics.parent_frame):
        raise ConfigError(f"The first camera must be fixed in the scene, but it moves with {extrinsics.parent_frame}.")
    return robot.link_pose(robot.rest_state, extrinsics.parent_frame) @ extrinsics.pose


def source_from_base(source: RobotSpec, source_camera: Extrinsics, other: RobotSpec, other_camera: Extrinsics) -> Pose:
    """Where `other` stands, given the one scene camera as each robot's calibration has it."""
    return base_from_fixed_camera(source, source_camera) @ base_from_fixed_camera(other, other_camera).inverse()


def parse_placement(text: str) -> Pose:
    """`X,Y,Z,YAW`: metres and degrees, in the source robot's base frame."""
    try:
        x, y, z, yaw = map(float, text.strip("[]() ").replace(",", " ").split())
    except ValueError:
        raise ConfigError(
            f"A placement is X,Y,Z,YAW in metres and degrees, such as 0,0.2,0,-30; not '{text}'."
        ) from None
    if not all(abs(length) < 10 for length in (x, y, z)) or not math.isfinite(yaw):
        raise ConfigError(f"The placement '{text}' reaches beyond 10 m. Give metres, not millimetres.")
    return Pose.from_rotvec((x, y, z), (0, 0, math.radians(yaw)))


def format_placement(source_from_base: Pose) -> str:
    """As `parse_placement` reads it, to the millimetre. A tilt is left out."""
    yaw = math.degrees(math.atan2(source_from_base.rotation[1, 0], source_from_base.rotation[0, 0]))
    return ",".join(f"{value + 0:g}" for value in (*source_from_base.translation.round(3), round(yaw, 1)))


def trained_placements(settings: EditSettings, robot: RobotSpec) -> dict[int, Pose]:
    """Where this kind of robot stood in training, by index in `settings.robots`. Refuses any other kind."""
    found = {i: placed.source_from_base for i, placed in enumerate(settings.robots) if placed.robot.name == robot.name}
    if not found:
        targets = ", ".join(target.robot.name for target in settings.targets) or "no other robot"
        raise MismatchError(
            f"The checkpoint was trained on {settings.source.name} for {targets}, not for {robot.name}."
            f" Train again with --target {robot.name}."
        )
    return found


def find_role(settings: EditSettings, robot: RobotSpec, cameras: Mapping[str, Extrinsics]) -> Role:
    """Refuses a robot that the checkpoint does not know, or one that stands too far from where it was trained."""
    trained = trained_placements(settings, robot)
    if missing := [name for name in settings.cameras if name not in cameras]:
        raise MismatchError(f"The checkpoint needs the camera '{missing[0]}', but the rig has {', '.join(cameras)}.")
    scene, camera = next(iter(settings.cameras.items()))
    placement = source_from_base(settings.source, camera.extrinsics, robot, cameras[scene])
    index = min(trained, key=lambda i: sum(trained[i].distance_to(placement)))
    (metres, radians), (most_metres, most_radians) = trained[index].distance_to(placement), settings.placement_tolerance
    if metres > most_metres or radians > most_radians:
        raise MismatchError(
            f"By its extrinsics, {robot.name} stands {metres * 100:.1f} cm and {math.degrees(radians):.1f} degrees"
            f" from where it was trained; the limit is {most_metres * 100:.1f} cm and {math.degrees(most_radians):.1f}"
            " degrees. Check the calibration, or train again with this rig as --target."
        )
    _require_same_build(settings.robots[index].robot, robot)
    return Role(index, robot, placement)


def _require_same_build(trained: RobotSpec, given: RobotSpec) -> None:
    """Robots of one name can still cast other silhouettes, or home to another IK branch."""
    then, now = load_robot(trained), load_robot(given)
    metres, radians = then.flange_from_tool.distance_to(now.flange_from_tool)
    if metres > 0.005 or radians > 0.05:
        fault = f"its tool sits {metres * 1000:.0f} mm and {math.degrees(radians):.0f} degrees off on the flange"
    elif then.rest.shape != now.rest.shape or abs(then.rest - now.rest).max() > 0.1:
        fault = f"its rest posture is {now.rest.round(2).tolist()}, not {then.rest.round(2).tolist()}"
    else:
        return
    raise MismatchError(f"This {given.name} is not the trained one: {fault}. Train again with this rig as --target.")


def rig_role(settings: EditSettings, rig: Rig) -> Role:
    role = find_role(settings, rig.robot, {name: rig.extrinsics(name) for name in rig.cameras})
    require_depth(settings, rig)
    return role


def require_depth(settings: EditSettings, rig: Rig) -> None:
    for name in settings.needs_depth:
        if name in rig.cameras and not rig.cameras[name].depth:
            raise MismatchError(
                f"The checkpoint's masks use depth, which the rig's camera '{name}' does not give. Set `depth: true`"
                " for it, or train again without --depth."
            )
