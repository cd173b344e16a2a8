"""`Norm` with GroupNorm, in one kernel each way. Arrays are (images, positions, channels); absent ones are empty."""

from typing import Any

import numpy as np
from numba import prange

from shadow_core.jit import compiled, inlined
from shadow_policy.cpu.lanes import WIDTH, at_least, at_most, exp, fill, load, store, where_positive
from shadow_policy.cpu.launch import Kernel
from shadow_policy.cpu.mixing import Array

ACTIVATIONS = {"none": 0, "relu": 1, "mish": 2}
_RELU, _MISH = ACTIVATIONS["relu"], ACTIVATIONS["mish"]


@inlined
def _mish_parts(z: Any) -> tuple[Any, Any]:
    """exp(z), and tanh(softplus(z)) from it. Beyond the limits the result no longer changes in fp32."""
    e = exp(at_most(at_least(z, -40), 20))
    n = e * (e + 2)
    return e, n / (n + 2)


@compiled
def _pool(values: Array, start: int, channels: int, groups: int, positions: int) -> None:
    """Replaces each channel's sum by its group's mean."""
    size = channels // groups
    for first in range(start, start + channels, size):
        total = 0.0
        for c in range(first, first + size):
            total += values[c]
        for c in range(first, first + size):
            values[c] = total / (size * positions)


@Kernel
def forward(
    x: Array, y: Array, weight: Array, bias: Array, skip: Array, scale: Array, shift: Array, mean: Array,
    precision: Array, images: int, positions: int, groups: int, epsilon: float, activation: int,
) -> None:  # fmt: skip
    """Writes `y`, and each image's and channel's `mean` and `precision`, which is one over the deviation."""
    channels = len(weight)
    for image in prange(images):
        row = np.int64(image) * channels
        begin, zero = row * positions, fill(0, 0)
        for c in range(0, channels, WIDTH):
            total = zero
            for p in range(positions):
                total += load(x, begin + p * channels + c)
            store(mean, row + c, total)
        _pool(mean, row, channels, groups, positions)
        for c in range(0, channels, WIDTH):
            total, centre = zero, load(mean, row + c)
            for p in range(positions):
                deviation = load(x, begin + p * channels + c) - centre
                total += deviation * deviation
            store(precision, row + c, total)
        _pool(precision, row, channels, groups, positions)
        for c in range(row, row + channels):
            precision[c] = np.float32(1) / np.sqrt(precision[c] + np.float32(epsilon))
        for c in range(0, channels, WIDTH):
            centre, gain, offset = load(mean, row + c), load(precision, row + c) * load(weight, c), load(bias, c)
            times = load(scale, row + c) if len(scale) else zero + 1
            plus = load(shift, row + c) if len(shift) else zero
            for p in range(positions):
                at = begin + p * channels + c
                z, other = (load(x, at) - centre) * gain + offset, load(skip, at) if len(skip) else zero
                if activation == _MISH:
                    z = z * _mish_parts(z)[1] * times + plus + other
                elif activation == _RELU:
                    z = at_least(z + other, 0)
                store(y, at, z)


@Kernel
def backward(
    x: Array, y: Array, dy: Array, dx: Array, dskip: Array, sums: Array, weight: Array, bias: Array, scale: Array,
    mean: Array, precision: Array, images: int, positions: int, groups: int, activation: int,
) -> None:  # fmt: skip
    """`sums` is (6, images, channels): the gradients of weight, bias, scale and shift, and two rows to work in."""
    channels = len(weight)
    part = images * channels
    for image in prange(images):
        row = np.int64(image) * channels
        begin, zero = row * positions, fill(0, 0)
        for c in range(0, channels, WIDTH):
            centre, spread = load(mean, row + c), load(precision, row + c)
            gain, offset, times = load(weight, c), load(bias, c), load(scale, row + c) if len(scale) else zero + 1
            dweight = dbias = dscale = dshift = zero
            for p in range(positions):
                at = begin + p * channels + c
                unit, dz = (load(x, at) - centre) * spread, load(dy, at)
                if activation == _MISH:
                    z = unit * gain + offset
                    e, t = _mish_parts(z)
                    dscale, dshift = dscale + dz * z * t, dshift + dz
                    dz = dz * times * (t + z * (1 - t * t) * e / (1 + e))
                elif activation == _RELU:
                    dz = where_positive(dz, load(y, at))
                    if len(dskip):
                        store(dskip, at, dz)
                dweight, dbias = dweight + dz * unit, dbias + dz
                store(dx, at, dz * gain)
            store(sums, row + c, dweight)
            store(sums, part + row + c, dbias)
            store(sums, 2 * part + row + c, dscale)
            store(sums, 3 * part + row + c, dshift)
            store(sums, 4 * part + row + c, dweight * gain)
            store(sums, 5 * part + row + c, dbias * gain)
        _pool(sums, 4 * part + row, channels, groups, positions)
        _pool(sums, 5 * part + row, channels, groups, positions)
        for c in range(0, channels, WIDTH):
            centre, spread = load(mean, row + c), load(precision, row + c)
            along, level = load(sums, 4 * part + row + c) * spread, load(sums, 5 * part + row + c)
            for p in range(positions):
                at = begin + p * channels + c
                store(dx, at, (load(dx, at) - level - (load(x, at) - centre) * along) * spread)
