"""A robot's meshes as the flat tables that the kernels read. They are kept small, to stay in the cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shadow_core.jit import compiled
from shadow_core.poses import Floats

Singles = NDArray[np.float32]
Indices = NDArray[np.uint16]  # within one mesh
Ints = NDArray[np.int64]
LinkMesh = tuple[int, Floats, Ints]  # a link, and vertices and faces in its frame
VERTEX, FACE, EDGE = range(3)
_MOST_FACES = 2**16 // 4  # in one mesh, so that its edges and vertices can be counted in 16 bits


class Shapes(NamedTuple):
    """The meshes of one robot, end to end, each in its link's frame. What is read in bulk has one row a coordinate.

    Faces come in strips: a mesh's edge i lies between its faces i and i + 1, and has no length where a strip ends. So
    most edges need no look-up. The other edges follow.
    """

    link: Ints  # (meshes,)
    part: Ints  # (meshes,): which of the given meshes it is, or is a piece of
    sphere: Floats  # (meshes, 4): a bounding sphere's centre and radius
    first: Ints  # (meshes + 1, 3): where each one's vertices, faces and edges begin
    room: int  # more than any one mesh has of those
    vertices: Singles  # (3, vertices)
    faces: Indices  # (faces, 3)
    planes: NDArray[np.int16]  # (4, faces): normal, then offset, each face at a scale of its own
    edge_ends: Indices  # (edges, 2)
    edge_faces: Indices  # (edges, 2): the face that runs along it, and one that runs against it or one past the last


def shapes_of(meshes: list[LinkMesh]) -> Shapes:
    pieces = [(part, *piece) for part, mesh in enumerate(meshes) for piece in _pieces(*mesh)]
    parts, links, vertices, unordered = zip(*pieces, strict=True)
    faces, ends, edge_faces = zip(*map(_in_strips, unordered), strict=True)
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


def _pieces(link: int, vertices: Floats, faces: Ints) -> Iterator[LinkMesh]:
    for start in range(0, len(faces), _MOST_FACES):
        used, corners = np.unique(faces[start : start + _MOST_FACES], return_inverse=True)
        yield link, vertices[used], corners.reshape(-1, 3)


def _planes(vertices: Floats, faces: Ints) -> Floats:
    a, b, c = vertices[faces].transpose(1, 0, 2)
    normals = np.cross(b - a, c - a)
    planes = np.column_stack([normals, -(normals * a).sum(axis=1)])
    return np.round(planes / np.maximum(np.abs(planes).max(axis=1, keepdims=True), 1e-300) * (2**15 - 1))


def _in_strips(faces: Ints) -> tuple[Ints, Ints, Ints]:
    """The faces, and their edges' ends and faces, in the order of `Shapes`."""
    ends, neighbours = _pair_edges(faces)
    order = _walk(neighbours)
    place = np.append(np.argsort(order), len(faces))
    sides = place[np.column_stack([np.arange(len(ends)) // 3, neighbours.ravel()])]
    once = np.flatnonzero(sides[:, 0] < sides[:, 1])
    along = once[sides[once, 0] + 1 == sides[once, 1]]
    slots, first = np.unique(sides[along, 0], return_index=True)
    strip_ends, others = np.zeros((len(faces), 2), np.int64), np.delete(once, np.searchsorted(once, along[first]))
    strip_ends[slots] = ends[along[first]]
    strip_sides = np.arange(len(faces))[:, None] + (0, 1)
    return faces[order], np.vstack([strip_ends, ends[others]]), np.vstack([strip_sides, sides[others]])


@compiled
def _walk(neighbours: Ints) -> Ints:
    """Each face once, going on to the neighbour that would soonest be cut off."""
    order, count = np.empty(len(neighbours), np.int64), 0
    free = np.ones(len(neighbours) + 1, np.int64)
    free[-1] = 0
    for face in range(len(neighbours)):
        while free[face]:
            order[count], count, free[face], fewest = face, count + 1, 0, 4
            for other in neighbours[face]:
                if free[other]:
                    a, b, c = neighbours[other]
                    if free[a] + free[b] + free[c] < fewest:
                        face, fewest = other, free[a] + free[b] + free[c]
    return order


def _pair_edges(faces: Ints) -> tuple[Ints, Ints]:
    """The ends of each face's three edges, and the face that runs against each: one past the last, if none does."""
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
    return ends, other_face.reshape(-1, 3)
