"""A robot as data: an arm and a gripper, each a URDF and a few lines of YAML."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, PositiveFloat, field_validator, model_validator

from shadow_core.config import Config, beside_config
from shadow_core.errors import ConfigError, unknown
from shadow_core.files import share_dir
from shadow_core.poses import Pose
from shadow_core.ur_calibration import read_ur_calibration

SHIPPED = "package://shadow_bringup/"
ROBOSUITE = "robosuite:"  # before ARM+GRIPPER, it names that simulator's models, which differ a little from the makers'
MAX_MOUNT_METRES = 0.5


def _in_radians(angle: float) -> float:
    if abs(angle) > 2 * math.pi + 1e-6:
        raise ValueError(f"{angle:g} is more than a full turn. Give radians, not degrees")
    return angle


Radians = Annotated[float, AfterValidator(_in_radians)]
# A shipped description keeps its package name, so that stored settings open on any machine.
UrdfPath = Annotated[
    str, AfterValidator(lambda urdf: urdf if urdf.startswith("package://") else str(beside_config(urdf)))
]


class ArmSpec(Config):
    name: str
    urdf: UrdfPath
    flange: str | None = None  # the link that a gripper mounts on, z outwards; by default the end of the longest chain
    rest: tuple[Radians, ...] | None = None  # base to tip; the IK stays as near to it as the tool pose allows
    rest_weights: tuple[PositiveFloat, ...] | None = None  # how strongly each joint keeps to the rest posture
    joint_origins: dict[str, Pose] = {}  # one arm's own calibration, in place of the URDF's nominal origins

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        if data.lower().endswith((".urdf", ".xacro")):
            return {"name": Path(data).name.split(".")[0], "urdf": data}
        return dict(cls.load(_part_file("arm", data)))


class GripperSpec(Config):
    name: str
    urdf: UrdfPath
    tool: str  # the link between the fingertips: z forward, y along the closing direction
    joint: str  # the joint that the others mimic
    joint_aliases: tuple[str, ...] = ()  # what other drivers call that joint
    fingertips: tuple[str, str]  # links on the two pads' faces; the width is the distance between them

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return dict(cls.load(_part_file("gripper", data))) if isinstance(data, str) else data


class RobotSpec(Config):
    """In a file or an argument: `ARM+GRIPPER`, these fields, a YAML file that has them, or a bare URDF.

    Beside the fields, `calibration` may name a UR's factory calibration file.
    """

    arm: ArmSpec
    gripper: GripperSpec | None = None
    mount: Pose = Pose()  # flange_from_gripper

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        if isinstance(data, dict) and {"robot", "cameras"} <= data.keys():
            raise ValueError("this is a rig, not a robot. Give what its `robot` says")
        if isinstance(data, dict) and "calibration" in data:  # read into the arm, so that stored settings need no file
            fields = dict(data)
            origins = read_ur_calibration(str(fields.pop("calibration")))
            return {**fields, "arm": ArmSpec.parse(fields.get("arm"), "arm").replace(joint_origins=origins)}
        if not isinstance(data, str | Path):
            return data
        text = str(data)
        if text.lower().endswith((".urdf", ".xacro")):
            return {"arm": text}
        if text.lower().endswith((".yaml", ".yml")) and ("+" not in text or beside_config(text).is_file()):
            return dict(cls.load(text))
        arm, _, gripper = text.partition("+")
        if gripper and arm.startswith(ROBOSUITE):
            gripper = ROBOSUITE + gripper
        return {"arm": arm, "gripper": gripper or None}

    @field_validator("mount")
    @classmethod
    def _is_near_the_flange(cls, mount: Pose) -> Pose:
        if math.hypot(*mount.translation) > MAX_MOUNT_METRES:
            raise ValueError(f"{mount} is over {MAX_MOUNT_METRES:g} m from the flange. Give metres, not millimetres")
        return mount

    @classmethod
    def named(cls, robot: str | Path, *, need_gripper: bool = True) -> RobotSpec:
        spec = cls.parse(robot, f"Robot {robot}")
        if need_gripper and spec.gripper is None:
            raise ConfigError(
                f"Robot {robot} has no gripper. Name one as ARM+GRIPPER ({', '.join(shipped('gripper'))}),"
                " or give a robot YAML."
            )
        return spec

    @property
    def name(self) -> str:
        return f"{self.arm.name}+{self.gripper.name}" if self.gripper else self.arm.name


def shipped(kind: str) -> dict[str, Path]:
    """The arms or the grippers that come with Shadow."""
    return {path.stem: path for path in sorted((share_dir() / f"config/robots/{kind}s").glob("*.yaml"))}


def _part_file(kind: str, name: str) -> str | Path:
    if name.lower().endswith((".yaml", ".yml")):
        return name
    if name.startswith(ROBOSUITE):
        shipped_file = Path(_part_file(kind, name.removeprefix(ROBOSUITE)))
        return share_dir() / "config/robots/robosuite" / shipped_file.name
    if name not in shipped(kind):
        raise ConfigError(unknown(kind, name, shipped(kind)) + " A path to a YAML or a URDF works too.")
    return shipped(kind)[name]
