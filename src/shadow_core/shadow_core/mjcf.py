"""Reads one of robosuite's MJCF arms into a tree of links. It knows as much of MJCF as those files use."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from shadow_core.errors import ConfigError
from shadow_core.poses import Pose
from shadow_core.urdf import GREY, Link, Visual

_OTHER_ROTATIONS = ("euler", "axisangle", "xyaxes", "zaxis")
_DRAWN = "1"  # the group of the geoms that robosuite renders


def numbers(element: Element, key: str, default: str = "") -> tuple[float, ...]:
    return tuple(map(float, element.get(key, default).split()))


def pose_of(element: Element) -> Pose:
    """In its parent's frame. Raises ValueError for what MuJoCo would not have saved."""
    if other := [key for key in _OTHER_ROTATIONS if key in element.attrib]:
        raise ValueError(f"{element.get('name')} has `{other[0]}` in place of `quat`")
    w, *xyz = numbers(element, "quat", "1 0 0 0")
    return Pose.from_quat(numbers(element, "pos", "0 0 0"), (*xyz, w))


def read_mjcf(path: Path) -> list[Link]:
    """Each link after its parent."""
    try:
        model = ElementTree.parse(path).getroot()
        if model.find("default") is not None or model.find("compiler[@angle='radian']") is None:
            raise ValueError("it has default classes, or angles in degrees")
        (root,) = model.iterfind("worldbody/body")
        return list(_links(root, None, model, path.parent))
    except (ElementTree.ParseError, ValueError) as error:
        raise ConfigError(f"{path} is not an MJCF arm like robosuite's: {error}. Give a URDF.") from None


def _links(body: Element, parent: str | None, model: Element, folder: Path) -> Iterator[Link]:
    name = body.get("name", "")
    visuals = tuple(_visual(geom, model, folder) for geom in body.iterfind(f"geom[@group='{_DRAWN}']"))
    link = Link(name, visuals, parent, f"{name}_weld", parent_from_joint=pose_of(body))
    for joint in body.iterfind("joint"):
        if link.kind != "fixed" or joint.get("type", "hinge") != "hinge" or any(numbers(joint, "pos")):
            raise ValueError(f"{name} has more than one hinge at its origin")
        lower, upper = numbers(joint, "range")
        axis = numbers(joint, "axis", "0 0 1")
        link = replace(link, joint=joint.get("name", ""), kind="revolute", axis=axis, limits=(lower, upper))
    yield link
    for child in body.iterfind("body"):
        yield from _links(child, name, model, folder)


def _visual(geom: Element, model: Element, folder: Path) -> Visual:
    assets = {(asset.tag, asset.get("name")): asset for asset in model.iterfind("asset/*")}
    if (mesh := assets.get(("mesh", geom.get("mesh", "")))) is None:
        raise ValueError(f"the visible geom {geom.get('name')} is not a mesh")
    rgba = numbers(assets.get(("material", geom.get("material", "")), geom), "rgba") or GREY
    return Visual(pose_of(geom), "mesh", numbers(mesh, "scale", "1 1 1"), folder / mesh.get("file", ""), rgba)
