"""Silhouettes from contour edges alone.

The number of triangles that cover a pixel is the winding number of all their boundaries, each signed by the way its
triangle faces. An edge between two triangles that face alike cancels, which leaves about a tenth of the edges. Each of
those adds its weight to one pixel in each column that it crosses, and a running sum down the column gives the count.

The loops are short passes with no branch: those over all vertices or faces become vector instructions, and the others
have nothing to mispredict.
"""

import math
from collections.abc import Iterable

import numpy as np
from numba import float32, int32, uint32, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.jit import compiled, inlined
from shadow_core.poses import Floats
from shadow_core.silhouettes.shapes import EDGE, FACE, VERTEX, Indices, Shapes, Singles

NEAR = 0.01  # metres; whatever is closer to the camera is clipped away
UNSEEN, WHOLE, CLIPPED = range(3)
Facing = NDArray[np.int8]
Placed = tuple[Shapes, Floats, Floats]  # a robot, with base_from_links and camera_from_base


def silhouette(pinhole: Intrinsics, robots: Iterable[Placed]) -> Pixels:
    counts, lens = np.zeros((pinhole.height + 1, pinhole.width), np.uint8), lens_of(pinhole)
    for robot in robots:
        _add_robot(counts, *robot, lens)
    return _to_mask(counts)


def lens_of(pinhole: Intrinsics) -> Floats:
    return np.array([pinhole.fx, pinhole.fy, pinhole.cx, pinhole.cy, pinhole.width, pinhole.height])


@compiled
def aim(camera_from_base: Floats, base_from_link: Floats, lens: Floats, sphere: Floats, view: Singles) -> int:
    """Fills `view` (4, 4) for one mesh: its projection, then the eye in its frame. Says how much of it is seen."""
    view[3] = 0
    for column in range(4):
        x = y = z = 0.0
        for i in range(4):
            x += camera_from_base[0, i] * base_from_link[i, column]
            y += camera_from_base[1, i] * base_from_link[i, column]
            z += camera_from_base[2, i] * base_from_link[i, column]
        view[0, column], view[1, column], view[2, column] = lens[0] * x + lens[2] * z, lens[1] * y + lens[3] * z, z
    for i in range(3):
        eye = -base_from_link[i, 3]
        for k in range(3):
            eye -= camera_from_base[k, i] * camera_from_base[k, 3]
        for k in range(3):
            view[3, k] += base_from_link[i, k] * eye
    centre, radius = _transform(view, sphere[0], sphere[1], sphere[2]), sphere[3]
    for axis in range(2):
        for border, outward in ((-1.0, -1.0), (lens[4 + axis], 1.0)):
            if outward * (centre[axis] - border * centre[2]) > radius * math.hypot(lens[axis], lens[2 + axis] - border):
                return UNSEEN
    return UNSEEN if centre[2] + radius < NEAR else CLIPPED if centre[2] - radius < NEAR else WHOLE


@inlined
def _transform(view: Singles, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Pixel coordinates times depth, and depth."""
    return (
        view[0, 0] * x + view[0, 1] * y + view[0, 2] * z + view[0, 3],
        view[1, 0] * x + view[1, 1] * y + view[1, 2] * z + view[1, 3],
        view[2, 0] * x + view[2, 1] * y + view[2, 2] * z + view[2, 3],
    )


@compiled
def project(vertices: Singles, first: int, last: int, view: Singles, pixels: Singles) -> None:
    """Fills the first columns of `pixels` with these vertices' u, v and one over the depth."""
    x, y, z = vertices[0, first:last], vertices[1, first:last], vertices[2, first:last]
    u, v, near = pixels[0, : len(x)], pixels[1, : len(x)], pixels[2, : len(x)]
    _weigh(x, y, z, view[0], u)
    _weigh(x, y, z, view[1], v)
    _weigh(x, y, z, view[2], near)
    for i in range(len(near)):
        near[i] = over = float32(1) / near[i]
        u[i] *= over
        v[i] *= over


@inlined
def _weigh(x: Singles, y: Singles, z: Singles, weights: Singles, out: Singles) -> None:
    a, b, c, d = weights[0], weights[1], weights[2], weights[3]
    for i in range(len(out)):
        out[i] = a * x[i] + b * y[i] + c * z[i] + d


@compiled
def _face_the_eye(planes: NDArray[np.int16], first: int, last: int, view: Singles, facing: Facing) -> None:
    a, b, c, d = planes[0, first:last], planes[1, first:last], planes[2, first:last], planes[3, first:last]
    x, y, z = view[3, 0], view[3, 1], view[3, 2]
    for face in range(len(a)):
        facing[face] = (
            1 if float32(a[face]) * x + float32(b[face]) * y + float32(c[face]) * z > -float32(d[face]) else -1
        )
    facing[len(a)] = 0  # the missing face of an open edge


@inlined
def clip(vertices: Singles, faces: Indices, face: int, view: Singles, corners: Singles) -> int:
    """Fills `corners` (3, 4), as `project` would, with what the near plane leaves of a face. Returns how many."""
    count = 0
    for k in range(3):
        i, j = faces[face, k], faces[face, (k + 1) % 3]
        a = _transform(view, vertices[0, i], vertices[1, i], vertices[2, i])
        b = _transform(view, vertices[0, j], vertices[1, j], vertices[2, j])
        if a[2] >= NEAR:
            corners[0, count], corners[1, count], corners[2, count] = a[0] / a[2], a[1] / a[2], 1 / a[2]
            count += 1
        if (a[2] >= NEAR) != (b[2] >= NEAR):
            if a[2] < NEAR:  # so that both faces of an edge cut it at the very same point
                a, b = b, a
            t = (NEAR - a[2]) / (b[2] - a[2])
            corners[0, count], corners[1, count] = (a[0] + t * (b[0] - a[0])) / NEAR, (a[1] + t * (b[1] - a[1])) / NEAR
            corners[2, count] = 1 / NEAR
            count += 1
    return count


@inlined
def next_pixel(coordinate: float, size: float) -> float:
    """The first pixel at or after a coordinate, from 0 to `size`."""
    return np.ceil(min(max(coordinate, float32(0)), size))


@compiled
def _flagged(flags: Pixels, size: int, found: Indices) -> int:
    """Fills `found` with the places of the ones among the first `size` flags, in any order. Returns how many.

    They are collected as bits, 64 at a time: a store whose address waits for a comparison stalls the loads after it.
    """
    flags[size : size + 64] = 0
    words, count = flags[: (size + 63) // 64 * 64].view(np.uint64), uint64(0)
    for start in range(0, len(words), 8):
        bits = uint64(0)
        for word in range(8):
            bits |= words[uint64(start + word)] << uint64(word)
        while bits:
            bit = uint32(trailing_zeros(bits))
            found[count] = 8 * (start + (bit & 7)) + (bit >> 3)
            count, bits = count + uint64(1), bits & (bits - uint64(1))
    return int(count)


@compiled
def _add_lines(counts: Pixels, lines: Singles, count: int) -> None:
    """Uses up `lines`, whose rows are u and v of one end, u and v of the other, and the weight."""
    height, width = float32(counts.shape[0] - 1), float32(counts.shape[1])
    u0, v0, u1, v1, weight = lines[0, :count], lines[1, :count], lines[2, :count], lines[3, :count], lines[4, :count]
    for i in range(count):  # from the left end, so that a line and its reverse cancel exactly
        ua, va, ub, vb = u0[i], v0[i], u1[i], v1[i]
        first, slope = next_pixel(min(ua, ub), width), (vb - va) / (ub - ua)
        u0[i], u1[i] = first, next_pixel(max(ua, ub), width)
        v0[i], v1[i] = (va if ua < ub else vb) + (first - min(ua, ub)) * slope, slope
        weight[i] *= float32(1) if ua < ub else float32(-1)
    for i in range(count):
        v, slope, step = v0[i], v1[i], int32(weight[i])
        for column in range(uint32(u0[i]), uint32(u1[i])):
            counts[uint32(next_pixel(v, height)), column] += step
            v += slope


@compiled
def _add_clipped(counts: Pixels, vertices: Singles, faces: Indices, facing: Facing, view: Singles) -> None:
    """The slow way, for a mesh that crosses the near plane: the whole boundary of each clipped triangle."""
    corners, lines, count = np.empty((3, 4), np.float32), np.empty((5, 4 * len(faces)), np.float32), 0
    for face in range(len(faces)):
        sides = clip(vertices, faces, face, view, corners)
        for a in range(sides):
            _note_line(lines, count + a, corners, a, (a + 1) % sides, facing[face])
        count += sides
    _add_lines(counts, lines, count)


@inlined
def _note_line(lines: Singles, i: int, pixels: Singles, a: int, b: int, weight: int) -> None:
    lines[0, i], lines[1, i], lines[2, i], lines[3, i] = pixels[0, a], pixels[1, a], pixels[0, b], pixels[1, b]
    lines[4, i] = weight


@compiled
def _add_robot(counts: Pixels, shapes: Shapes, base_from_links: Floats, camera_from_base: Floats, lens: Floats) -> None:
    """Adds a robot's contours to `counts`, which is one row higher than the image, and counts modulo 256."""
    first, view, width = shapes.first, np.empty((4, 4), np.float32), float32(counts.shape[1])
    room = shapes.room
    facing, pixels, columns = np.empty(room, np.int8), np.empty((3, room), np.float32), np.empty(room, np.int16)
    contour, crossing = np.empty(room, np.uint16), np.empty(room, np.uint16)
    flags, lines = np.empty(room + 64, np.uint8), np.empty((5, room), np.float32)
    for mesh in range(len(shapes.link)):
        seen = aim(camera_from_base, base_from_links[shapes.link[mesh]], lens, shapes.sphere[mesh], view)
        if seen == UNSEEN:
            continue
        begin, end = first[mesh], first[mesh + 1]
        _face_the_eye(shapes.planes, begin[FACE], end[FACE], view, facing)
        if seen == CLIPPED:
            vertices, faces = shapes.vertices[:, begin[VERTEX] :], shapes.faces[begin[FACE] : end[FACE]]
            _add_clipped(counts, vertices, faces, facing, view)
            continue
        project(shapes.vertices, begin[VERTEX], end[VERTEX], view, pixels)
        for i in range(end[VERTEX] - begin[VERTEX]):
            columns[i] = int32(next_pixel(pixels[0, i], width))
        ends, sides = shapes.edge_ends[begin[EDGE] : end[EDGE]], shapes.edge_faces[begin[EDGE] : end[EDGE]]
        in_strips = end[FACE] - begin[FACE]
        for i in range(in_strips):
            flags[i] = facing[i] != facing[i + 1]
        for i in range(uint32(in_strips), uint32(len(sides))):
            flags[i] = facing[sides[i, 0]] != facing[sides[i, 1]]
        count = _flagged(flags, len(sides), contour)
        for i in range(count):  # most are too short to cross a column
            flags[i] = columns[ends[contour[i], 0]] != columns[ends[contour[i], 1]]
        count = _flagged(flags, count, crossing)
        for i in range(count):
            edge = contour[crossing[i]]
            _note_line(lines, i, pixels, ends[edge, 0], ends[edge, 1], facing[sides[edge, 0]] - facing[sides[edge, 1]])
        _add_lines(counts, lines, count)


@compiled
def _to_mask(counts: Pixels) -> Pixels:
    """In place."""
    totals = np.zeros(counts.shape[1], np.uint8)
    for row in range(len(counts) - 1):
        line = counts[row]
        for column in range(len(line)):
            totals[column] = total = np.uint8(totals[column] + line[column])
            line[column] = 255 if total else 0
    return counts[:-1]
