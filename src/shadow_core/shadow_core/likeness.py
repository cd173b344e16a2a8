"""A colour rendering of a robot, whose paint and lighting can be fitted to pictures of the real thing.

Under distant light, a matt part's colour is close to a quadratic in its normal. So nine numbers for each part and
channel hold its paint, the lamps and the camera's exposure together.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.jit import compiled
from shadow_core.poses import Floats
from shadow_core.robot import Robot
from shadow_core.silhouettes import Posed
from shadow_core.silhouettes.meshes import COLOUR_TOLERANCE, robot_shapes
from shadow_core.silhouettes.raster import rasterise
from shadow_core.silhouettes.shapes import FACE, VERTEX, Ints, Singles

_LIT_FROM_ABOVE = np.array([0.63, 0, 0, 0.18, 0, 0, 0, 0, 0.16])
_FIT_ROWS = 160  # a larger picture is read at every second pixel, or third
_PRIOR_PIXELS = 0.3  # what the URDF's colour weighs, against the pixels that show a part
_OUTLIER = 12.0  # grey levels from which a pixel counts for less: an object in front, or the background at an edge


class Likeness:
    """Of one robot in one camera. A part that `appearance` does not name has its URDF's colour, lit from above."""

    def __init__(self, robot: Robot, camera: str, appearance: Mapping[str, Sequence[float]]) -> None:
        self._robot, self._shapes = robot, (shapes := robot_shapes(robot, COLOUR_TOLERANCE))
        self._meshes = np.repeat(np.arange(len(shapes.link)), np.diff(shapes.first[:, FACE]))  # of each face
        self._corners = shapes.faces + shapes.first[self._meshes, VERTEX, None]
        self._normals = _vertex_normals(shapes.vertices.T.astype(float), self._corners)
        parts = {f"{camera}/{link.name}/{i}": v for link in robot.links for i, v in enumerate(link.visuals)}
        self._names = list(parts)
        self._shades = np.array([  # (parts, 9, 3)
            np.reshape(appearance.get(name, 255 * np.outer(_LIT_FROM_ABOVE, visual.rgba[:3])), (9, 3))
            for name, visual in parts.items()
        ])  # fmt: skip

    def render(self, pinhole: Intrinsics, posed: Posed) -> tuple[Pixels, Singles]:
        """Colour, and depth in metres, which is infinite off the robot."""
        depth, places, parts, terms = self._surface(pinhole, posed)
        rgb = np.zeros((*depth.shape, 3), np.uint8)
        _shade(rgb.reshape(-1, 3), places, parts, terms, self._shades)
        return rgb, depth

    def fit(self, pictures: Iterable[tuple[Pixels, Intrinsics, Posed]]) -> dict[str, tuple[float, ...]]:
        """The `appearance` that is nearest to these undistorted pictures of the robot."""
        samples = []
        for rgb, pinhole, posed in pictures:
            step = max(1, pinhole.height // _FIT_ROWS)
            _, places, *surface = self._surface(pinhole.scaled(1 / step), posed)
            samples.append((*surface, rgb[::step, ::step].reshape(-1, 3)[places]))
        parts, terms, colours = map(np.concatenate, zip(*samples, strict=True))
        fitted = {i: _robust_fit(terms[parts == i], colours[parts == i], self._shades[i]) for i in np.unique(parts)}
        return {self._names[i]: tuple(shades.round(1).ravel().tolist()) for i, shades in fitted.items()}

    def _surface(self, pinhole: Intrinsics, posed: Posed) -> tuple[Singles, Ints, Ints, Floats]:
        """The depth image; and of each pixel on the robot its flat index, its part and the nine terms of its normal."""
        shapes, base_from_links, camera_from_base = self._shapes, self._robot.link_poses(posed[0]), posed[1]
        depth, owners = rasterise(pinhole, [(shapes, base_from_links, np.ascontiguousarray(camera_from_base.matrix))])
        places = np.flatnonzero(np.isfinite(depth))
        faces, from_pixels = owners.take(places), np.eye(4)
        from_pixels[:3, :3] = np.linalg.inv(pinhole.matrix)
        links_from_pixels = np.linalg.inv(camera_from_base.matrix @ base_from_links) @ from_pixels
        meshes, corners = self._meshes.take(faces), self._corners.take(faces, axis=0)
        links, parts = shapes.link.take(meshes), shapes.part.take(meshes)
        terms = _terms(
            depth, places, links, corners, links_from_pixels, base_from_links, shapes.vertices, self._normals
        )
        return depth, places, parts, terms


@compiled
def _shade(rgb: Pixels, places: Ints, parts: Ints, terms: Floats, shades: Floats) -> None:
    for i in range(len(places)):
        for channel in range(3):
            level = 0.5
            for term in range(9):
                level += terms[i, term] * shades[parts[i], term, channel]
            rgb[places[i], channel] = min(max(level, 0.0), 255.0)


@compiled
def _terms(
    depth: Singles,
    places: Ints,
    links: Ints,
    corners: Ints,
    links_from_pixels: Floats,
    base_from_links: Floats,
    vertices: Singles,
    normals: Floats,
) -> Floats:
    """Of the normal in the base frame at each pixel, which shows the triangle of its `corners`."""
    terms, arms = np.empty((len(places), 9)), np.empty((3, 3))
    for i in range(len(places)):
        (row, column), pose, back = (
            divmod(places[i], depth.shape[1]),
            base_from_links[links[i]],
            links_from_pixels[links[i]],
        )
        for axis in range(3):
            local = (back[axis, 0] * column + back[axis, 1] * row + back[axis, 2]) * depth[row, column] + back[axis, 3]
            for corner in range(3):
                arms[corner, axis] = vertices[axis, corners[i, corner]] - local
        x = y = z = 0.0
        for corner in range(3):
            (ax, ay, az), (bx, by, bz) = arms[corner - 2], arms[corner - 1]
            area = math.sqrt((ay * bz - az * by) ** 2 + (az * bx - ax * bz) ** 2 + (ax * by - ay * bx) ** 2)
            for k in range(3):
                share = area * normals[corners[i, corner], k]
                x, y, z = x + pose[0, k] * share, y + pose[1, k] * share, z + pose[2, k] * share
        length = max(math.sqrt(x * x + y * y + z * z), 1e-30)
        x, y, z = x / length, y / length, z / length
        terms[i] = 1.0, x, y, z, x * y, y * z, x * z, x * x - y * y, z * z
    return terms


def _vertex_normals(vertices: Floats, faces: Ints) -> Floats:
    """The mean of the faces' normals, each weighted by its angle at the vertex."""
    corners, normals = vertices[faces], np.zeros_like(vertices)
    ahead, behind = _unit(corners[:, [1, 2, 0]] - corners), _unit(corners[:, [2, 0, 1]] - corners)
    angles = np.arccos((ahead * behind).sum(axis=2, keepdims=True).clip(-1, 1))
    np.add.at(normals, faces, angles * _unit(np.cross(ahead, behind)))
    return _unit(normals)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def _robust_fit(terms: Floats, colours: Pixels, prior: Floats) -> Floats:
    """Reweighted least squares, from the part's median colour."""
    misses, stiffness = colours - np.median(colours, axis=0), _PRIOR_PIXELS * np.eye(len(prior))
    for _ in range(8):
        weighted = terms.T / (1 + (misses**2).mean(axis=1) / _OUTLIER**2)
        shades = np.linalg.solve(weighted @ terms + stiffness, weighted @ colours + stiffness @ prior)
        misses = colours - terms @ shades
    return np.asarray(shades, float)
