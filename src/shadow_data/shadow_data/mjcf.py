"""The cameras of a robosuite scene, from the MJCF text that each robomimic demonstration carries."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from shadow_core.cameras import Camera, Extrinsics, Intrinsics
from shadow_core.errors import ConfigError
from shadow_core.mjcf import pose_of
from shadow_core.poses import Pose
from shadow_core.robot import Robot

_BASE, _FLANGE = "robot0_base", "robot0_right_hand"
_CAMERA_FROM_OPTICAL = Pose.from_quat((0, 0, 0), (1, 0, 0, 0))  # MuJoCo's cameras look along -z, with y up


@dataclass(frozen=True)
class _Placed:
    element: ElementTree.Element
    moves_with: str  # the nearest body above it that has a joint; empty for the world
    pose: Pose  # in that body


class Scene:
    def __init__(self, xml: str | bytes) -> None:
        try:
            placed = [p for world in ElementTree.fromstring(xml).iter("worldbody") for p in _walk(world, "", Pose())]
        except (ElementTree.ParseError, ValueError) as error:
            raise ConfigError(f"Its model_file is not MJCF as MuJoCo saves it: {error}.") from None
        self._placed = {(p.element.tag, p.element.get("name")): p for p in placed}

    @property
    def world_from_base(self) -> Pose:
        return self._find("body", _BASE).pose

    def camera(self, name: str, size: tuple[int, int], robot: Robot) -> Camera:
        camera = self._find("camera", name)
        body, frame = (_FLANGE, robot.flange_frame) if camera.moves_with else (_BASE, robot.base_frame)
        parent = self._find("body", body)
        if parent.moves_with != camera.moves_with or camera.element.get("mode", "fixed") != "fixed":
            raise ConfigError(
                f"Camera {name} is fixed neither in the scene nor on the hand. Leave it out with --camera."
            )
        (width, height), fovy = size, math.radians(float(camera.element.get("fovy", 45)))
        focal = height / 2 / math.tan(fovy / 2)
        lens = {
            "width": width,
            "height": height,
            "fx": focal,
            "fy": focal,
            "cx": (width - 1) / 2,
            "cy": (height - 1) / 2,
        }
        pose = parent.pose.inverse() @ camera.pose @ _CAMERA_FROM_OPTICAL
        return Camera(
            intrinsics=Intrinsics.parse(lens, f"Camera {name}"),
            extrinsics=Extrinsics.from_pose(pose, frame, f"{name}_optical_frame"),
        )

    def _find(self, tag: str, name: str) -> _Placed:
        if (tag, name) not in self._placed:
            raise ConfigError(f"Its model_file has no {tag} '{name}'.")
        return self._placed[tag, name]


def _walk(body: ElementTree.Element, moves_with: str, anchor_from_body: Pose) -> Iterator[_Placed]:
    for child in (child for child in body if child.tag in ("body", "camera")):
        pose = anchor_from_body @ pose_of(child)
        jointed = any(part.tag in ("joint", "freejoint") for part in child)
        placed = _Placed(child, child.get("name", "a body"), Pose()) if jointed else _Placed(child, moves_with, pose)
        yield placed
        yield from _walk(child, placed.moves_with, placed.pose)
