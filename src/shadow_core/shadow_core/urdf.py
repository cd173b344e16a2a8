"""Reads URDF and xacro into a tree of links, and writes such a tree back as one plain URDF."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from shadow_core.errors import ConfigError
from shadow_core.files import install_prefixes, share_dir
from shadow_core.poses import Pose
from shadow_core.rotations import matrix_from_rpy, rpy_from_matrix
from shadow_core.specs import SHIPPED

GREY = (0.7, 0.7, 0.7, 1.0)
# Only its files are read, and its dependencies would replace NumPy and OpenCV.
INSTALL_ROBOSUITE = "pip install --no-deps robosuite==1.5.2"
_REMEDIES = {"robosuite": f"These meshes come in an optional package of 157 MB. Run: {INSTALL_ROBOSUITE}"}


@dataclass(frozen=True)
class Visual:
    link_from_shape: Pose
    shape: str  # mesh, box, cylinder or sphere
    size: tuple[float, ...]  # a mesh's scale, a box's sides, a cylinder's radius and length, or a sphere's radius
    mesh: Path | None = None
    rgba: tuple[float, ...] = GREY


@dataclass(frozen=True)
class Link:
    """A link, with the joint that carries it."""

    name: str
    visuals: tuple[Visual, ...] = ()
    parent: str | None = None
    joint: str = ""
    kind: str = "fixed"  # or revolute or prismatic
    parent_from_joint: Pose = Pose()  # noqa: RUF009 (a Pose is frozen)
    axis: tuple[float, ...] = (0.0, 0.0, 1.0)
    limits: tuple[float, float] = (0.0, 0.0)
    mimic: tuple[str, float, float] | None = None  # the leading joint, a multiplier and an offset


def resolve(uri: str, beside: Path) -> Path:
    """The file that a URDF names. A `package://` is a folder above the URDF, a ROS package or a Python package."""
    if uri.startswith(SHIPPED):
        return share_dir() / uri.removeprefix(SHIPPED)
    if not uri.startswith("package://"):
        return beside / uri.removeprefix("file://")
    package, _, inner = uri.removeprefix("package://").partition("/")
    above = [beside, *beside.parents]
    roots = [folder / package for folder in [*above, *(prefix / "share" for prefix in install_prefixes())]]
    if package.isidentifier() and (module := find_spec(package)):
        roots += map(Path, module.submodule_search_locations or ())
    for root in [*roots, *above[:3]]:  # last, a checkout that is not named after its package
        if (root / inner).is_file():
            return root / inner
    remedy = _REMEDIES.get(package, f"Install the package '{package}' or source its workspace.")
    raise ConfigError(f"Cannot find {uri}. {remedy}")


def read_links(urdf: str) -> list[Link]:
    """The links of a URDF, a xacro or one of robosuite's MJCF files, each after its parent."""
    path = resolve(urdf, Path.cwd())
    if not path.is_file():
        raise ConfigError(f"The robot description {path} does not exist.")
    if path.suffix == ".xml":
        from shadow_core.mjcf import read_mjcf

        return read_mjcf(path)
    try:
        return _read_tree(_parse(path), path.parent)
    except (ValueError, OSError, expat.ExpatError) as error:
        raise ConfigError(f"{path} is not a valid robot description: {error}.") from None


def _parse(path: Path) -> Element:
    """With no regard for namespaces, since makers' files use prefixes that they never declare."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.Parse(_expand(path) if path.suffix == ".xacro" else path.read_bytes().lstrip(), True)
    return builder.close()


def _expand(path: Path) -> str:
    import xacro

    try:
        return str(xacro.process_file(str(path)).toxml())
    except Exception as error:  # it lets through whatever a macro's expression raises
        raise ValueError(error) from None


def _read_tree(robot: Element, folder: Path) -> list[Link]:
    colours = {material.get("name"): material.find("color") for material in robot.iterfind("material")}
    visuals = {
        _text(link, "name"): tuple(_visual(visual, colours, folder) for visual in link.iterfind("visual"))
        for link in robot.iterfind("link")
    }
    children = [_link(joint, visuals) for joint in robot.iterfind("joint")]
    roots = sorted(visuals.keys() - {child.name for child in children})
    if len(roots) != 1 or len(children) != len(visuals) - 1:
        raise ValueError(
            f"it should hold one tree, but has {len(visuals)} links, {len(children)} joints and the roots {roots}"
        )
    links = [Link(roots[0], visuals[roots[0]])]
    for parent in links:
        links += [child for child in children if child.parent == parent.name]
    return links


def _link(joint: Element, visuals: dict[str, tuple[Visual, ...]]) -> Link:
    name, kind = _text(joint, "name"), _text(joint, "type")
    parent, child = (_text(_child(joint, end), "link") for end in ("parent", "child"))
    for missing in {parent, child} - visuals.keys():
        raise ValueError(f"joint {name} names the link {missing}, which it does not have")
    link = Link(child, visuals[child], parent, name, parent_from_joint=_origin(joint))
    if kind == "fixed":
        return link
    if kind not in ("revolute", "continuous", "prismatic"):
        raise ValueError(f"joint {name} is {kind}; only revolute, prismatic and fixed joints are supported")
    axis, limit, mimic = _numbers(joint.find("axis"), "xyz", 1, 0, 0), joint.find("limit"), joint.find("mimic")
    if not any(axis):
        raise ValueError(f"the axis of joint {name} has no length")
    limits = (-2 * math.pi, 2 * math.pi)
    if kind != "continuous" and limit is not None:
        limits = _numbers(limit, "lower", 0)[0], _numbers(limit, "upper", 0)[0]
    if mimic is not None:
        link = replace(
            link, mimic=(_text(mimic, "joint"), _numbers(mimic, "multiplier", 1)[0], _numbers(mimic, "offset", 0)[0])
        )
    unit = tuple(value / math.hypot(*axis) for value in axis)
    return replace(link, kind="prismatic" if kind == "prismatic" else "revolute", axis=unit, limits=limits)


def _visual(visual: Element, colours: dict[str | None, Element | None], folder: Path) -> Visual:
    shape, colour = _child(visual, "geometry/*"), visual.find("material/color")
    if colour is None and (material := visual.find("material")) is not None:
        colour = colours.get(material.get("name"))
    origin, rgba = _origin(visual), _numbers(colour, "rgba", *GREY)
    if shape.tag == "mesh":
        return Visual(
            origin, "mesh", _numbers(shape, "scale", 1, 1, 1), resolve(_text(shape, "filename"), folder), rgba
        )
    if shape.tag == "box":
        return Visual(origin, "box", _numbers(shape, "size", 0, 0, 0), rgba=rgba)
    if shape.tag not in ("cylinder", "sphere"):
        raise ValueError(f"it has a {shape.tag}; only meshes, boxes, cylinders and spheres are supported")
    keys = ("radius", "length") if shape.tag == "cylinder" else ("radius",)
    return Visual(origin, shape.tag, tuple(float(_text(shape, key)) for key in keys), rgba=rgba)


def _origin(element: Element) -> Pose:
    xyz, rpy = (_numbers(element.find("origin"), key, 0, 0, 0) for key in ("xyz", "rpy"))
    return Pose.from_rotation(xyz, matrix_from_rpy(*rpy))


def _child(element: Element, path: str) -> Element:
    if (child := element.find(path)) is None:
        raise ValueError(f"a <{element.tag}> has no <{path.removesuffix('/*')}>")
    return child


def _text(element: Element, key: str) -> str:
    if key not in element.attrib:
        raise ValueError(f"a <{element.tag}> has no `{key}`")
    return element.attrib[key]


def _numbers(element: Element | None, key: str, *default: float) -> tuple[float, ...]:
    """As many as `default` has. A single `scale` stands for all three."""
    text = "" if element is None else element.get(key, "")
    values = tuple(map(float, text.replace(",", " ").split() or default))
    if key == "scale" and len(values) == 1:
        return values * 3
    if len(values) != len(default) or not all(map(math.isfinite, values)):
        raise ValueError(f'{key}="{text}" should be {len(default)} finite numbers')
    return values


def urdf_text(name: str, links: Sequence[Link], mesh_name: Callable[[Path], str] = str, tag: str = "visual") -> str:
    """A URDF with nominal inertias. `tag` makes the links' shapes `visual` or `collision`."""
    robot = ElementTree.Element("robot", name=name)
    for link in links:
        element = _add(robot, "link", name=link.name)
        inertial = _add(element, "inertial")  # PyBullet warns of each link that has none
        _add(inertial, "mass", value=0.0 if link.kind == "fixed" else 1.0)
        _add(inertial, "inertia", ixx=0.01, iyy=0.01, izz=0.01, ixy=0, ixz=0, iyz=0)
        if link.parent:
            _add_joint(robot, link)
        for index, visual in enumerate(link.visuals):
            node = _add(element, tag)
            _add_origin(node, visual.link_from_shape)
            sizes: dict[str, dict[str, Any]] = {
                "mesh": {"filename": visual.mesh and mesh_name(visual.mesh), "scale": visual.size},
                "box": {"size": visual.size},
                "cylinder": {"radius": visual.size[0], "length": visual.size[-1]},
                "sphere": {"radius": visual.size[0]},
            }
            _add(_add(node, "geometry"), visual.shape, **sizes[visual.shape])
            _add(_add(node, "material", name=f"{link.name}_{index}"), "color", rgba=visual.rgba)
    ElementTree.indent(robot)  # PyBullet breaks on a long line
    return ElementTree.tostring(robot, encoding="unicode")


def _add_joint(robot: Element, link: Link) -> None:
    joint = _add(robot, "joint", name=link.joint, type=link.kind)
    _add(joint, "parent", link=link.parent)
    _add(joint, "child", link=link.name)
    _add_origin(joint, link.parent_from_joint)
    if link.kind != "fixed":
        _add(joint, "axis", xyz=link.axis)
        _add(joint, "limit", lower=link.limits[0], upper=link.limits[1], effort=500, velocity=10)
    if link.mimic:
        _add(joint, "mimic", joint=link.mimic[0], multiplier=link.mimic[1], offset=link.mimic[2])


def _add_origin(parent: Element, pose: Pose) -> None:
    _add(parent, "origin", xyz=tuple(pose.translation.tolist()), rpy=rpy_from_matrix(pose.rotation))


def _add(parent: Element, tag: str, /, **values: Any) -> Element:
    text = {key: " ".join(map(str, v)) if isinstance(v, tuple) else str(v) for key, v in values.items()}
    return ElementTree.SubElement(parent, tag, text)
