"""A z-buffer: how near the robots are in each pixel, and which triangle that is. Triangles have two sides."""

from collections.abc import Iterable

import numpy as np
from numba import float32, int32, uint32
from numpy.typing import NDArray

from shadow_core.cameras import Intrinsics
from shadow_core.jit import compiled, inlined
from shadow_core.poses import Floats
from shadow_core.silhouettes import kernel
from shadow_core.silhouettes.kernel import CLIPPED, WHOLE, aim, clip, next_pixel, project
from shadow_core.silhouettes.shapes import FACE, VERTEX, Shapes, Singles

Owners = NDArray[np.int32]


def rasterise(pinhole: Intrinsics, robots: Iterable[kernel.Placed]) -> tuple[Singles, Owners]:
    """Each pixel's depth in metres, infinite off the robots; and, on them, the face among its robot's."""
    nearness = np.zeros((pinhole.height, pinhole.width), np.float32)
    owners = np.empty(nearness.shape, np.int32)
    for robot in robots:
        _add_robot(nearness, owners, *robot, kernel.lens_of(pinhole))
    with np.errstate(divide="ignore"):
        return np.reciprocal(nearness), owners


@inlined
def _fill(nearness: Singles, owners: Owners, pixels: Singles, a: int, b: int, c: int, face: int) -> None:
    height, width = float32(nearness.shape[0]), float32(nearness.shape[1])
    ua, ub, uc, va, vb, vc = pixels[0, a], pixels[0, b], pixels[0, c], pixels[1, a], pixels[1, b], pixels[1, c]
    left, right = next_pixel(min(ua, ub, uc), width), next_pixel(max(ua, ub, uc), width)
    top, bottom = next_pixel(min(va, vb, vc), height), next_pixel(max(va, vb, vc), height)
    if (right - left) * (bottom - top) == 0:
        return
    for row in range(uint32(top), uint32(bottom)):
        ya, yb, yc = va - float32(row), vb - float32(row), vc - float32(row)
        for column in range(uint32(left), uint32(right)):
            xa, xb, xc = ua - float32(column), ub - float32(column), uc - float32(column)
            # Two faces get exactly opposite values for the edge that they share, so no pixel falls between them.
            wa, wb, wc = xb * yc - xc * yb, xc * ya - xa * yc, xa * yb - xb * ya
            if min(wa, wb, wc) * max(wa, wb, wc) >= 0:
                near = (wa * pixels[2, a] + wb * pixels[2, b] + wc * pixels[2, c]) / (wa + wb + wc)
                if near > nearness[row, column]:
                    nearness[row, column], owners[row, column] = near, int32(face)


@compiled
def _add_robot(
    nearness: Singles, owners: Owners, shapes: Shapes, base_from_links: Floats, camera_from_base: Floats, lens: Floats
) -> None:
    first, faces, view = shapes.first, shapes.faces, np.empty((4, 4), np.float32)
    pixels = np.empty((3, shapes.room), np.float32)
    for mesh in range(len(shapes.link)):
        seen = aim(camera_from_base, base_from_links[shapes.link[mesh]], lens, shapes.sphere[mesh], view)
        begin, end = first[mesh], first[mesh + 1]
        if seen == WHOLE:
            project(shapes.vertices, begin[VERTEX], end[VERTEX], view, pixels)
            for face in range(uint32(begin[FACE]), uint32(end[FACE])):
                _fill(nearness, owners, pixels, faces[face, 0], faces[face, 1], faces[face, 2], face)
        elif seen == CLIPPED:
            vertices = shapes.vertices[:, begin[VERTEX] :]
            for face in range(begin[FACE], end[FACE]):
                for corner in range(2, clip(vertices, faces, face, view, pixels)):
                    _fill(nearness, owners, pixels, 0, corner - 1, corner, face)
