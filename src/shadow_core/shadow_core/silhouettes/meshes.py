"""A robot's triangles: the maker's, or decimated as far as each part's silhouette allows, and cached."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadow_core.errors import ConfigError
from shadow_core.files import atomic, cache_dir
from shadow_core.poses import Floats, Pose
from shadow_core.robot import Robot
from shadow_core.silhouettes import iou, kernel
from shadow_core.urdf import Link, Visual

Mesh = tuple[Floats, NDArray[np.int64]]  # vertices and faces
MASK_FIDELITY = 0.997  # the mean IoU that a decimated part keeps with the maker's, over all sides
_FEWEST_FACES = 100
_RECIPE = 1  # part of the cache's key


def visual_mesh(visual: Visual, fidelity: float | None) -> Mesh:
    """In the visual's own frame, scaled. A fidelity of None keeps every triangle."""
    if fidelity is None:
        return _load(visual)
    path = _cache_path(visual, fidelity).with_suffix(".npz")
    if not path.exists():
        vertices, faces = _decimate(_load(visual), fidelity)
        with atomic(path) as partial:
            np.savez(partial, vertices=vertices, faces=faces)
    with np.load(path) as stored:
        return stored["vertices"], stored["faces"]


def robot_shapes(robot: Robot, fidelity: float | None = MASK_FIDELITY) -> kernel.Shapes:
    meshes = []
    for index, link in enumerate(robot.links):
        for visual in link.visuals:
            vertices, faces = visual_mesh(visual, fidelity)
            meshes.append((index, visual.link_from_shape.apply(vertices), faces))
    if not meshes:
        raise ConfigError(f"{robot.spec.arm.urdf} has no <visual> element, so there is nothing to draw.")
    return kernel.shapes_of(meshes)


def links_with_obj_meshes(robot: Robot, fidelity: float | None) -> list[Link]:
    """The robot's links, with each shape as a cached OBJ file: the one format that PyBullet reads reliably."""

    def as_obj(visual: Visual) -> Visual:
        path = _cache_path(visual, fidelity).with_suffix(".obj")
        if not path.exists():
            import trimesh

            with atomic(path) as partial:
                trimesh.Trimesh(*visual_mesh(visual, fidelity), process=False).export(partial, include_normals=True)
        return replace(visual, shape="mesh", size=(1.0, 1.0, 1.0), mesh=path)

    return [replace(link, visuals=tuple(map(as_obj, link.visuals))) for link in robot.links]


def _cache_path(visual: Visual, fidelity: float | None) -> Path:
    try:
        content = visual.mesh.read_bytes() if visual.mesh else b""
    except OSError as error:
        raise ConfigError(f"Cannot read the mesh {visual.mesh}: {error.strerror}.") from None
    key = hashlib.sha256(content + repr((_RECIPE, visual.shape, visual.size, fidelity)).encode())
    return cache_dir("meshes") / key.hexdigest()[:24]


def _load(visual: Visual) -> Mesh:
    import trimesh

    mesh: Any
    if visual.mesh:
        try:
            scene = trimesh.load_scene(visual.mesh, skip_materials=True)
            mesh = scene.to_mesh()
        except Exception as error:  # each of trimesh's loaders fails in its own way
            raise ConfigError(f"Cannot read the mesh {visual.mesh}: {error}") from None
        if not len(mesh.faces):
            raise ConfigError(f"The mesh {visual.mesh} has no triangles.")
        if visual.mesh.suffix.lower() == ".dae" and (units := next(iter(scene.geometry.values())).units):
            mesh.apply_scale(trimesh.units.unit_conversion(units, "meters"))  # COLLADA states its unit
        mesh.apply_scale(visual.size)
    elif visual.shape == "box":
        mesh = trimesh.creation.box(visual.size)
    elif visual.shape == "cylinder":
        mesh = trimesh.creation.cylinder(*visual.size, sections=64)
    else:
        mesh = trimesh.creation.icosphere(4, *visual.size)
    # Built anew, so that vertices that differ only in normal or texture are welded.
    mesh = trimesh.Trimesh(mesh.vertices, mesh.faces)
    return np.asarray(mesh.vertices), np.asarray(mesh.faces[mesh.nondegenerate_faces(1e-12)])


def _decimate(mesh: Mesh, fidelity: float) -> Mesh:
    """The coarsest of a ladder of decimations whose silhouettes still match, so that no mesh needs tuning."""
    import fast_simplification

    vertices, faces = mesh
    centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    radius = np.linalg.norm(vertices - centre, axis=1).max()
    eyes = np.random.default_rng(0).normal(size=(16, 3))
    views = [Pose.looking_at(centre + 5 * radius * eye / np.linalg.norm(eye), centre).inverse() for eye in eyes]

    def silhouettes(candidate: Mesh) -> list[Any]:
        shapes, masks = kernel.shapes_of([(0, *candidate)]), []
        for view in views:
            counts = np.zeros((400, 401), np.int16)
            kernel.add_robot(
                counts, shapes, np.eye(4)[None].copy(), view.matrix, np.array([950.0, 950.0, 200.0, 200.0])
            )
            masks.append(kernel.to_mask(counts))
        return masks

    wanted, budget = silhouettes(mesh), _FEWEST_FACES
    while budget < len(faces):
        # In millimetres, because the library's error thresholds are absolute.
        points, triangles = fast_simplification.simplify(vertices * 1000, faces, target_count=budget, agg=5)
        candidate = np.asarray(points, dtype=float) / 1000, np.asarray(triangles, dtype=np.int64)
        if len(triangles) and np.mean(list(map(iou, wanted, silhouettes(candidate)))) >= fidelity:
            return candidate
        budget = int(max(budget, len(triangles)) * 1.3)
    return mesh
