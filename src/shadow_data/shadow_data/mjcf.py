"""The cameras and the objects of a robosuite scene, from the MJCF text that each robomimic demonstration carries."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from shadow_core.cameras import Camera, Extrinsics, Intrinsics
from shadow_core.errors import ConfigError
from shadow_core.mjcf import numbers, pose_of
from shadow_core.poses import Floats, Pose
from shadow_core.robot import Robot

_BASE, _FLANGE = "robot0_base", "robot0_right_hand"
_JOINT_WIDTHS = {"free": 7, "ball": 4}
_CAMERA_FROM_OPTICAL = Pose.from_quat((0, 0, 0), (1, 0, 0, 0))  # MuJoCo's cameras look along -z, with y up


@dataclass(frozen=True)
class _Placed:
    element: ElementTree.Element
    moves_with: str  # the nearest body above it that has a joint; empty for the world
    pose: Pose  # in that body


class Scene:
    def __init__(self, xml: str | bytes) -> None:
        try:
            self._worlds = list(ElementTree.fromstring(xml).iter("worldbody"))
            placed = [p for world in self._worlds for p in _walk(world, "", Pose())]
        except (ElementTree.ParseError, ValueError) as error:
            raise ConfigError(f"Its model_file is not MJCF as MuJoCo saves it: {error}.") from None
        self._placed = {(p.element.tag, p.element.get("name")): p for p in placed}

    @property
    def world_from_base(self) -> Pose:
        return self._find("body", _BASE).pose

    @property
    def joint_columns(self) -> dict[str, slice]:
        """Where each joint lies in MuJoCo's `qpos`."""
        columns, start = {}, 0
        for body in (body for world in self._worlds for body in world.iter("body")):
            for joint in (part for part in body if part.tag in ("joint", "freejoint")):
                width = _JOINT_WIDTHS.get("free" if joint.tag == "freejoint" else joint.get("type", ""), 1)
                columns[joint.get("name", f"joint {start}")], start = slice(start, start + width), start + width
        return columns

    @property
    def fixtures(self) -> dict[str, Pose]:
        """The bodies other than the robot that stand fixed in the world."""
        return {body.get("name", ""): pose_of(body) for body in self._things() if not _is_jointed(body)}

    @property
    def boxes(self) -> dict[str, Floats]:
        """The half sides of the boxes that loose objects are made of."""
        loose = [body for body in self._things() if _is_jointed(body)]
        geoms = (geom for body in loose for geom in body.iterfind("geom[@type='box'][@name]"))
        return {geom.attrib["name"]: np.array(numbers(geom, "size")) for geom in geoms}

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

    def _things(self) -> list[ElementTree.Element]:
        return [body for world in self._worlds for body in world.iterfind("body") if body.get("name") != _BASE]

    def _find(self, tag: str, name: str) -> _Placed:
        if (tag, name) not in self._placed:
            raise ConfigError(f"Its model_file has no {tag} '{name}'.")
        return self._placed[tag, name]


def _is_jointed(body: ElementTree.Element) -> bool:
    return any(part.tag in ("joint", "freejoint") for part in body)


def _walk(body: ElementTree.Element, moves_with: str, anchor_from_body: Pose) -> Iterator[_Placed]:
    for child in (child for child in body if child.tag in ("body", "camera")):
        pose = anchor_from_body @ pose_of(child)
        jointed = _is_jointed(child)
        placed = _Placed(child, child.get("name", "a body"), Pose()) if jointed else _Placed(child, moves_with, pose)
        yield placed
        yield from _walk(child, placed.moves_with, placed.pose)
