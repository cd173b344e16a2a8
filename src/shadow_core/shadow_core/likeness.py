"""A colour rendering of a robot, whose paint and lighting can be fitted to pictures of the real thing.

Under distant light, a matt part's colour is close to a quadratic in its normal. So nine numbers for each part and
channel hold its paint, the lamps and the camera's exposure together.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.jit import compiled
from shadow_core.poses import Floats
from shadow_core.robot import Robot
from shadow_core.silhouettes import Posed
from shadow_core.silhouettes.meshes import COLOUR_TOLERANCE, robot_shapes
from shadow_core.silhouettes.raster import rasterise
from shadow_core.silhouettes.shapes import FACE, VERTEX, Singles

Ints = NDArray[np.int64]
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
        depth, parts, terms = self._surface(pinhole, posed)
        rgb = np.zeros((*depth.shape, 3), np.uint8)
        rgb[np.isfinite(depth)] = np.einsum("pt,ptc->pc", terms, self._shades[parts]).round().clip(0, 255)
        return rgb, depth

    def fit(self, pictures: Iterable[tuple[Pixels, Intrinsics, Posed]]) -> dict[str, tuple[float, ...]]:
        """The `appearance` that is nearest to these undistorted pictures of the robot."""
        samples = []
        for rgb, pinhole, posed in pictures:
            step = max(1, pinhole.height // _FIT_ROWS)
            depth, *surface = self._surface(pinhole.scaled(1 / step), posed)
            samples.append((*surface, rgb[::step, ::step][np.isfinite(depth)]))
        parts, terms, colours = map(np.concatenate, zip(*samples, strict=True))
        fitted = {i: _robust_fit(terms[parts == i], colours[parts == i], self._shades[i]) for i in np.unique(parts)}
        return {self._names[i]: tuple(shades.round(1).ravel().tolist()) for i, shades in fitted.items()}

    def _surface(self, pinhole: Intrinsics, posed: Posed) -> tuple[Singles, Ints, Floats]:
        """The depth image; and for each pixel on the robot its part, and the nine terms of its normal."""
        shapes, base_from_links, camera_from_base = self._shapes, self._robot.link_poses(posed[0]), posed[1]
        depth, owners = rasterise(pinhole, [(shapes, base_from_links, np.ascontiguousarray(camera_from_base.matrix))])
        rows, columns = np.nonzero(np.isfinite(depth))
        faces = owners[rows, columns]
        rays = np.column_stack([(columns - pinhole.cx) / pinhole.fx, (rows - pinhole.cy) / pinhole.fy, 0 * rows + 1])
        points = camera_from_base.inverse().apply(rays * depth[rows, columns, None])
        meshes, corners = self._meshes[faces], self._corners[faces]
        terms = _terms(points, shapes.link[meshes], corners, base_from_links, shapes.vertices, self._normals)
        return depth, shapes.part[meshes], terms


@compiled
def _terms(
    points: Floats, links: Ints, corners: Ints, base_from_links: Floats, vertices: Singles, normals: Floats
) -> Floats:
    """Of the normal in the base frame at each point, which lies on the triangle of its `corners`."""
    terms, arms = np.empty((len(points), 9)), np.empty((3, 3))
    for i in range(len(points)):
        pose = base_from_links[links[i]]
        for axis in range(3):
            local = 0.0
            for k in range(3):
                local += pose[k, axis] * (points[i, k] - pose[k, 3])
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
