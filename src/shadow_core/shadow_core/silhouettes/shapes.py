"""A robot's meshes as the flat tables that the kernels read. They are kept small, to stay in the cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadow_core.poses import Floats

Singles = NDArray[np.float32]
Indices = NDArray[np.uint16]  # within one mesh
LinkMesh = tuple[int, Floats, NDArray[np.int64]]  # a link, and vertices and faces in its frame
VERTEX, FACE, EDGE = range(3)
_MOST_FACES = 2**16 // 3  # in one mesh, so that its edges and vertices can be counted in 16 bits


class Shapes(NamedTuple):
    """The meshes of one robot, end to end, each in its link's frame. What is read in bulk has one row a coordinate."""

    link: NDArray[np.int64]  # (meshes,)
    part: NDArray[np.int64]  # (meshes,): which of the given meshes it is, or is a piece of
    sphere: Floats  # (meshes, 4): a bounding sphere's centre and radius
    first: NDArray[np.int64]  # (meshes + 1, 3): where each one's vertices, faces and edges begin
    room: int  # more than any one mesh has of those
    vertices: Singles  # (3, vertices)
    faces: Indices  # (faces, 3)
    planes: NDArray[np.int16]  # (4, faces): normal, then offset, each face at a scale of its own
    edge_ends: Indices  # (edges, 2)
    edge_faces: Indices  # (edges, 2): the face that runs along it, and one that runs against it or one past the last


def shapes_of(meshes: list[LinkMesh]) -> Shapes:
    pieces = [(part, *piece) for part, mesh in enumerate(meshes) for piece in _pieces(*mesh)]
    parts, links, vertices, faces = zip(*pieces, strict=True)
    ends, edge_faces = zip(*map(_pair_edges, faces), strict=True)
    sizes = [[0, *map(len, table)] for table in (vertices, faces, ends)]
    return Shapes(
        link=np.array(links, dtype=np.int64),
        part=np.array(parts, dtype=np.int64),
        sphere=np.array([bounding_sphere(own) for own in vertices]),
        first=np.ascontiguousarray(np.cumsum(sizes, axis=1).T),
        room=int(np.max(sizes)) + 1,
        vertices=np.ascontiguousarray(np.concatenate(vertices).T, dtype=np.float32),
        faces=np.concatenate(faces).astype(np.uint16, order="C"),
        planes=np.ascontiguousarray(np.concatenate(list(map(_planes, vertices, faces))).T, dtype=np.int16),
        edge_ends=np.concatenate(ends).astype(np.uint16, order="C"),
        edge_faces=np.concatenate(edge_faces).astype(np.uint16, order="C"),
    )


def bounding_sphere(vertices: Floats) -> Floats:
    """Its centre, then its radius."""
    centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    return np.append(centre, np.linalg.norm(vertices - centre, axis=1).max())


def _pieces(link: int, vertices: Floats, faces: NDArray[np.int64]) -> Iterator[LinkMesh]:
    for start in range(0, len(faces), _MOST_FACES):
        used, corners = np.unique(faces[start : start + _MOST_FACES], return_inverse=True)
        yield link, vertices[used], corners.reshape(-1, 3)


def _planes(vertices: Floats, faces: NDArray[np.int64]) -> Floats:
    a, b, c = vertices[faces].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    planes = np.column_stack([normals, -(normals * a).sum(axis=1)])
    return np.round(planes / np.maximum(np.abs(planes).max(axis=1, keepdims=True), 1e-300) * (2**15 - 1))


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
