"""Reads URDF and xacro into a tree of links, and writes such a tree back as one plain URDF."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from shadow_core.errors import ConfigError
from shadow_core.files import install_prefixes, share_dir
from shadow_core.poses import Pose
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
    import xacro
    import yourdfpy

    path = resolve(urdf, Path.cwd())
    if not path.is_file():
        raise ConfigError(f"The robot description {path} does not exist.")
    if path.suffix == ".xml":
        from shadow_core.mjcf import read_mjcf

        return read_mjcf(path)
    try:
        text = xacro.process_file(str(path)).toxml().encode() if path.suffix == ".xacro" else path.read_bytes()
        model = yourdfpy.URDF.load(io.BytesIO(text), mesh_dir="", build_scene_graph=False, load_meshes=False).robot
    except Exception as error:  # neither library has an error type of its own for a bad file
        raise ConfigError(f"{path} is not a valid robot description: {error}") from None

    materials = {material.name: material for material in model.materials}
    visuals = {link.name: tuple(_visual(v, materials, path.parent) for v in link.visuals) for link in model.links}
    roots = visuals.keys() - {joint.child for joint in model.joints}
    if len(roots) != 1 or len(model.joints) != len(visuals) - 1:
        raise ConfigError(f"{path} should describe one tree of links, but has {len(roots)} roots: {sorted(roots)}.")
    links = [Link(root, visuals[root]) for root in roots]
    for parent in links:
        links += [_link(joint, visuals.get(joint.child, ())) for joint in model.joints if joint.parent == parent.name]
    return links


def _link(joint: Any, visuals: tuple[Visual, ...]) -> Link:
    link = Link(joint.child, visuals, joint.parent, joint.name, parent_from_joint=_origin(joint))
    if joint.type == "fixed":
        return link
    if joint.type not in ("revolute", "continuous", "prismatic"):
        raise ConfigError(
            f"Joint {joint.name} is {joint.type}; only revolute, prismatic and fixed joints are supported."
        )
    bounded = joint.type != "continuous" and joint.limit is not None
    return replace(
        link,
        kind="prismatic" if joint.type == "prismatic" else "revolute",
        axis=tuple((joint.axis / np.linalg.norm(joint.axis)).tolist()),
        limits=(joint.limit.lower or 0.0, joint.limit.upper or 0.0) if bounded else (-2 * np.pi, 2 * np.pi),
        mimic=joint.mimic and (joint.mimic.joint, joint.mimic.multiplier, joint.mimic.offset),
    )


def _origin(element: Any) -> Pose:
    return Pose() if element.origin is None else Pose(np.ascontiguousarray(element.origin, dtype=float))


def _visual(visual: Any, materials: dict[str, Any], folder: Path) -> Visual:
    geometry, material = visual.geometry, visual.material
    if material and material.color is None:
        material = materials.get(material.name)
    rgba = tuple(material.color.rgba.tolist()) if material and material.color else GREY
    if geometry.mesh:
        scale = np.broadcast_to(1.0 if geometry.mesh.scale is None else geometry.mesh.scale, 3)
        return Visual(_origin(visual), "mesh", tuple(scale.tolist()), resolve(geometry.mesh.filename, folder), rgba)
    if geometry.box:
        return Visual(_origin(visual), "box", tuple(geometry.box.size.tolist()), rgba=rgba)
    if geometry.cylinder:
        return Visual(_origin(visual), "cylinder", (geometry.cylinder.radius, geometry.cylinder.length), rgba=rgba)
    return Visual(_origin(visual), "sphere", (geometry.sphere.radius,), rgba=rgba)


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


def _add_joint(robot: ElementTree.Element, link: Link) -> None:
    joint = _add(robot, "joint", name=link.joint, type=link.kind)
    _add(joint, "parent", link=link.parent)
    _add(joint, "child", link=link.name)
    _add_origin(joint, link.parent_from_joint)
    if link.kind != "fixed":
        _add(joint, "axis", xyz=link.axis)
        _add(joint, "limit", lower=link.limits[0], upper=link.limits[1], effort=500, velocity=10)
    if link.mimic:
        _add(joint, "mimic", joint=link.mimic[0], multiplier=link.mimic[1], offset=link.mimic[2])


def _add_origin(parent: ElementTree.Element, pose: Pose) -> None:
    with warnings.catch_warnings(action="ignore"):  # at gimbal lock any of the equivalent angles will do
        rpy = Rotation.from_matrix(pose.rotation).as_euler("xyz")
    _add(parent, "origin", xyz=tuple(pose.translation.tolist()), rpy=tuple(rpy.tolist()))


def _add(parent: ElementTree.Element, tag: str, /, **values: Any) -> ElementTree.Element:
    text = {key: " ".join(map(str, v)) if isinstance(v, tuple) else str(v) for key, v in values.items()}
    return ElementTree.SubElement(parent, tag, text)
