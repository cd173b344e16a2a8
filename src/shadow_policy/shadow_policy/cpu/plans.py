"""A convolution as matrix products: `scatter(gather(x) @ spread(weights))`, with one product for each plane.

The direct form has one plane. Winograd's (Lavin and Gray 2016) has more, and needs a quarter of the arithmetic.
"""

import math
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from torch import nn

from shadow_core.poses import Floats
from shadow_policy.cpu.mixing import Mix, Sparse

Convolution = nn.Conv1d | nn.Conv2d | nn.ConvTranspose1d
POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity; with more, fp32 rounds too coarsely
FEWEST_ROWS = 8  # of a product, below which reading Winograd's larger weights costs more than it saves


@dataclass(frozen=True, eq=False)
class Plan:
    size: tuple[int, ...]  # of the output
    tiles: int  # rows of the product, for each image
    planes: int = 1
    gather: Mix | None = None  # None leaves its input as it is
    scatter: Mix | None = None
    spread: Mix | None = None


def plan_for(layer: Convolution, shape: tuple[int, ...]) -> Plan:
    """For an input of (images, channels, *size)."""
    geometry = (tuple(shape[2:]), layer.kernel_size[0], layer.stride[0], int(layer.padding[0]))
    if layer.transposed:
        return _transposed(*geometry)
    wide = min(layer.in_channels, layer.out_channels) >= (32 if len(shape) == 4 else 128)
    if wide and layer.stride[0] == 1 and 1 < layer.kernel_size[0] <= 5:
        plan = _winograd(*geometry)
        if plan.tiles * shape[0] >= FEWEST_ROWS:
            return plan
    return _direct(*geometry)


def _taps(length: int, kernel: int, stride: int, padding: int, outputs: int) -> Floats:
    """(outputs, kernel, length): which input each tap meets."""
    return 1.0 * (
        np.add.outer(stride * np.arange(outputs), np.arange(kernel) - padding)[..., None] == np.arange(length)
    )


def _order(maps: list[Floats]) -> np.ndarray:
    """The rows of a Kronecker product, each factor's being pairs: sorted by all first halves, then all second ones."""
    shape = [count for m in maps for count in m.shape[:2]]
    index = np.arange(math.prod(shape)).reshape(shape)
    return index.transpose(*range(0, index.ndim, 2), *range(1, index.ndim, 2)).ravel()


def _along_each_axis(maps: list[Floats], planes: int) -> Mix:
    """Each of `maps` is (planes, tiles, length). Two sparse stages cost less than their product."""
    flat = [Sparse.of(m.reshape(-1, m.shape[2])) for m in maps]
    if len(maps) == 1:
        return Mix((flat[0],), target_planes=planes)
    down = flat[0].kron(Sparse.of(np.eye(flat[1].shape[1])))
    across = Sparse.of(np.eye(flat[0].shape[0])).kron(flat[1])
    return Mix((down, across.with_rows(_order(maps))), target_planes=planes)


@cache
def _direct(size: tuple[int, ...], kernel: int, stride: int, padding: int) -> Plan:
    out = tuple((length + 2 * padding - kernel) // stride + 1 for length in size)
    if kernel == stride == 1:
        return Plan(out, math.prod(out))
    taps = [_taps(length, kernel, stride, padding, count) for length, count in zip(size, out, strict=True)]
    gather = reduce(Sparse.kron, (Sparse.of(m.reshape(-1, m.shape[2])) for m in taps)).with_rows(_order(taps))
    return Plan(out, math.prod(out), gather=Mix((gather,)))


@cache
def _transposed(size: tuple[int, ...], kernel: int, stride: int, padding: int) -> Plan:
    out = ((size[0] - 1) * stride - 2 * padding + kernel,)
    gather = _direct(out, kernel, stride, padding).gather
    assert gather is not None
    return Plan(out, size[0], scatter=gather.transposed)


def _powers(points: int, degree: int) -> Floats:
    """Evaluates a polynomial at the first points, and at infinity."""
    return np.vstack([np.vander(POINTS[: points - 1], degree, increasing=True), np.eye(degree)[-1]])


@cache
def _winograd(size: tuple[int, ...], kernel: int, _: int, padding: int) -> Plan:
    gathers, scatters, spreads = [], [], []
    for length in size:
        tile = min(range(2, len(POINTS) + 3 - kernel), key=lambda m, n=length: math.ceil(n / m) * (m + kernel - 1))  # type: ignore[misc]
        tiles, points = math.ceil(length / tile), tile + kernel - 1
        interpolate = np.linalg.inv(_powers(points, points)).T
        interpolate[np.abs(interpolate) < 1e-9] = 0
        gathers.append(np.einsum("pk,tkl->ptl", interpolate, _taps(length, points, tile, padding, tiles)))
        scatters.append(np.einsum("pk,tkl->ptl", _powers(points, tile), _taps(length, tile, tile, 0, tiles)))
        spreads.append(_powers(points, kernel)[:, None])
    planes, tiles = (math.prod(gather.shape[axis] for gather in gathers) for axis in (0, 1))
    gather, scatter, spread = (_along_each_axis(maps, planes) for maps in (gathers, scatters, spreads))
    return Plan(size, tiles, planes, gather, scatter.transposed, spread)
