"""Silhouettes from contour edges alone.

The number of triangles that cover a pixel is the winding number of all their boundaries, each signed by the way its
triangle faces. An edge between two triangles that face alike cancels, which leaves about a tenth of the edges. Each of
those adds its weight to one pixel in each row that it crosses, and a running sum along the row gives the count.

The kernels are serial, since numba's thread pool does not survive a fork. `fastmath` stays off: the sums cancel only
if a vertex lands on the same coordinates for every edge that shares it.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit, uint32, uint64
from numpy.typing import NDArray

from shadow_core.cameras import Pixels
from shadow_core.poses import Floats

NEAR = 0.01  # metres; whatever is closer to the camera is clipped away
Counts = NDArray[np.int16]


class Shapes(NamedTuple):
    """The meshes of one robot, end to end, each in its link's frame."""

    link: NDArray[np.int64]  # (meshes,)
    sphere: Floats  # (meshes, 4): a bounding sphere's centre and radius
    first_face: NDArray[np.int64]  # (meshes + 1,)
    first_edge: NDArray[np.int64]  # (meshes + 1,)
    vertices: Floats  # (vertices, 3)
    faces: NDArray[np.uint32]  # (faces, 3)
    planes: NDArray[np.float32]  # (4, faces): unit normal, then offset
    edge_ends: NDArray[np.uint32]  # (edges, 2)
    edge_faces: NDArray[np.uint32]  # (edges, 2): the face that runs along it, and one that runs against it or `faces`


@njit(cache=True, nogil=True, inline="always")
def _add_edge(counts: Counts, u0: float, v0: float, u1: float, v1: float, weight: int) -> None:
    if v0 > v1:
        u0, v0, u1, v1, weight = u1, v1, u0, v0, -weight
    height, width = counts.shape[0], counts.shape[1] - 1
    first, last = math.ceil(min(max(v0, 0.0), height)), math.ceil(min(max(v1, 0.0), height))
    if first < last:
        slope = (u1 - u0) / (v1 - v0)
        for row in range(first, last):
            column = math.ceil(min(max(u0 + (row - v0) * slope, 0.0), width))
            counts[uint64(row), uint64(column)] += weight


@njit(cache=True, nogil=True, inline="always")
def _project(projection: Floats, vertices: Floats, vertex: int) -> tuple[float, float, float]:
    """Pixel coordinates times depth, and depth."""
    x, y, z = vertices[vertex, 0], vertices[vertex, 1], vertices[vertex, 2]
    return (
        projection[0, 0] * x + projection[0, 1] * y + projection[0, 2] * z + projection[0, 3],
        projection[1, 0] * x + projection[1, 1] * y + projection[1, 2] * z + projection[1, 3],
        projection[2, 0] * x + projection[2, 1] * y + projection[2, 2] * z + projection[2, 3],
    )


@njit(cache=True, nogil=True)
def _add_clipped(counts: Counts, shapes: Shapes, mesh: int, projection: Floats, facing: NDArray[np.int8]) -> None:
    """The slow way, for a mesh that crosses the near plane: the whole boundary of each clipped triangle."""
    corners = np.empty((4, 2))
    for face in range(shapes.first_face[mesh], shapes.first_face[mesh + 1]):
        count = 0
        for k in range(3):
            a = _project(projection, shapes.vertices, shapes.faces[face, k])
            b = _project(projection, shapes.vertices, shapes.faces[face, (k + 1) % 3])
            if a[2] >= NEAR:
                corners[count, 0], corners[count, 1] = a[0] / a[2], a[1] / a[2]
                count += 1
            if (a[2] >= NEAR) != (b[2] >= NEAR):
                t = (NEAR - a[2]) / (b[2] - a[2])
                corners[count, 0], corners[count, 1] = (
                    (a[0] + t * (b[0] - a[0])) / NEAR,
                    (a[1] + t * (b[1] - a[1])) / NEAR,
                )
                count += 1
        for k in range(count):
            after = (k + 1) % count
            _add_edge(counts, corners[k, 0], corners[k, 1], corners[after, 0], corners[after, 1], facing[face])


@njit(cache=True, nogil=True)
def _face_the_eye(planes: NDArray[np.float32], first: int, last: int, eye: Floats, facing: NDArray[np.int8]) -> None:
    a, b, c, d, out = (
        planes[0, first:last],
        planes[1, first:last],
        planes[2, first:last],
        planes[3, first:last],
        facing[first:last],
    )
    x, y, z = np.float32(eye[0]), np.float32(eye[1]), np.float32(eye[2])
    for face in range(len(out)):
        out[face] = 1 if a[face] * x + b[face] * y + c[face] * z + d[face] > 0 else -1


@njit(cache=True, nogil=True)
def add_robot(counts: Counts, shapes: Shapes, base_from_links: Floats, camera_from_base: Floats, k: Floats) -> None:
    """Adds a robot's contours to `counts`, which is one column wider than the image. `k` is fx, fy, cx, cy."""
    facing = np.zeros(len(shapes.faces) + 1, np.int8)  # the last stays 0: the missing face of an open edge
    survivors = np.empty(len(shapes.edge_ends) + 1, np.uint32)
    pose, projection, eye = np.empty((3, 4)), np.empty((3, 4)), np.empty(3)
    vertices, edge_ends, edge_faces = shapes.vertices, shapes.edge_ends, shapes.edge_faces
    for mesh in range(len(shapes.link)):
        for column in range(4):
            for row in range(3):
                pose[row, column] = 0.0
                for i in range(4):
                    pose[row, column] += camera_from_base[row, i] * base_from_links[shapes.link[mesh], i, column]
            projection[0, column] = k[0] * pose[0, column] + k[2] * pose[2, column]
            projection[1, column] = k[1] * pose[1, column] + k[3] * pose[2, column]
            projection[2, column] = pose[2, column]
        depth, radius = _project(projection, shapes.sphere, mesh)[2], shapes.sphere[mesh, 3]
        if depth + radius < NEAR:
            continue
        for i in range(3):
            eye[i] = -(pose[0, i] * pose[0, 3] + pose[1, i] * pose[1, 3] + pose[2, i] * pose[2, 3])
        _face_the_eye(shapes.planes, shapes.first_face[mesh], shapes.first_face[mesh + 1], eye, facing)
        if depth - radius < NEAR:
            _add_clipped(counts, shapes, mesh, projection, facing)
            continue
        # Two passes, so that the one over all edges has no branch to mispredict.
        found = uint64(0)
        for edge in range(uint64(shapes.first_edge[mesh]), uint64(shapes.first_edge[mesh + 1])):
            survivors[found] = uint32(edge)
            found += uint64(facing[edge_faces[edge, 0]] != facing[edge_faces[edge, 1]])
        for i in range(found):
            edge = survivors[i]
            a, b = (
                _project(projection, vertices, edge_ends[edge, 0]),
                _project(projection, vertices, edge_ends[edge, 1]),
            )
            weight = facing[edge_faces[edge, 0]] - facing[edge_faces[edge, 1]]
            over_a, over_b = 1.0 / a[2], 1.0 / b[2]
            _add_edge(counts, a[0] * over_a, a[1] * over_a, b[0] * over_b, b[1] * over_b, weight)


@njit(cache=True, nogil=True)
def to_mask(counts: Counts) -> Pixels:
    mask = np.empty((counts.shape[0], counts.shape[1] - 1), np.uint8)
    for row in range(mask.shape[0]):
        steps, out, total = counts[row], mask[row], 0
        for column in range(len(out)):
            total += steps[column]
            out[column] = 255 if total > 0 else 0
    return mask


def shapes_of(meshes: list[tuple[int, Floats, NDArray[np.int64]]]) -> Shapes:
    """From each mesh's link, vertices and faces."""
    links, vertex_lists, face_lists = zip(*meshes, strict=True)
    first_vertex = np.cumsum([0, *map(len, vertex_lists)])
    first_face = np.cumsum([0, *map(len, face_lists)])
    vertices = np.concatenate(vertex_lists)
    faces = np.concatenate([own + start for own, start in zip(face_lists, first_vertex, strict=False)])

    a, b, c = vertices[faces].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    centres = [(own.min(axis=0) + own.max(axis=0)) / 2 for own in vertex_lists]
    radii = [np.linalg.norm(own - centre, axis=1).max() for own, centre in zip(vertex_lists, centres, strict=True)]
    ends, edge_faces = _pair_edges(faces)
    return Shapes(
        link=np.array(links, dtype=np.int64),
        sphere=np.column_stack([centres, radii]),
        first_face=first_face,
        first_edge=np.searchsorted(edge_faces[:, 0], first_face),
        vertices=np.ascontiguousarray(vertices, dtype=float),
        faces=np.ascontiguousarray(faces, dtype=np.uint32),
        planes=np.ascontiguousarray(np.vstack([normals.T, -(normals * a).sum(axis=1)]), dtype=np.float32),
        edge_ends=np.ascontiguousarray(ends, dtype=np.uint32),
        edge_faces=np.ascontiguousarray(edge_faces, dtype=np.uint32),
    )


def _pair_edges(faces: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pairs each half-edge with one that runs the other way. Open and non-manifold meshes leave some single."""
    ends = np.stack([faces, np.roll(faces, -1, axis=1)], axis=2).reshape(-1, 2)
    key = ends.min(axis=1) * (ends.max() + 1) + ends.max(axis=1)
    directed = 2 * key + (ends[:, 0] > ends[:, 1])
    order = np.argsort(directed, kind="stable")
    ranked = directed[order]
    # The n-th half-edge that runs one way goes with the n-th that runs the other.
    rank = np.arange(len(ranked)) - np.searchsorted(ranked, ranked)
    opposite = np.minimum(np.searchsorted(ranked, ranked ^ 1) + rank, len(ranked) - 1)
    paired = (ranked[opposite] == ranked ^ 1) & (rank[opposite] == rank)
    other_face = np.empty(len(ends), dtype=np.int64)
    other_face[order] = np.where(paired, order[opposite] // 3, len(faces))
    own_face = np.arange(len(ends)) // 3
    keep = own_face < other_face
    return ends[keep], np.column_stack([own_face, other_face])[keep]
