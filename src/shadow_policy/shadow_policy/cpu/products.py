"""Matrix products for the shapes at which a BLAS is slow: few rows, or small matrices. It repacks them at each call."""

import mmap
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numba import prange

from shadow_policy.cpu.lanes import WIDTH, broadcast, load, prefetch, store
from shadow_policy.cpu.launch import Kernel
from shadow_policy.cpu.mixing import NOTHING, Array

AHEAD = 2048  # weights; how far the prefetch runs before the arithmetic
DEPTH = 256  # terms at a time, so that they stay in the first cache for the next rows
SMALL = 80_000  # numbers in the smallest of a product's three matrices


@Kernel
def _multiply(
    left: Array, right: Any, bias: Array, out: Array, add: bool, depth: int,
    row_step: int, term_step: int, panel_step: int, right_step: int,
) -> None:  # fmt: skip
    """The steps say how the flat operands are laid out. The sums of four rows stay in registers."""
    planes, rows, columns = out.shape
    panels = columns // WIDTH
    for task in prange(planes * panels):
        plane, panel = np.int64(task) // panels, np.int64(task) % panels
        lefts, rights = plane * rows * depth, plane * depth * columns + panel * panel_step
        outs = plane * rows * columns + panel * WIDTH
        for first in range(0, depth, DEPTH):
            for r0 in range(0, rows, 4):
                r1, r2, r3 = min(r0 + 1, rows - 1), min(r0 + 2, rows - 1), min(r0 + 3, rows - 1)
                a = b = c = d = load(bias, panel * WIDTH)
                if add or first:
                    a, b = load(out, outs + r0 * columns), load(out, outs + r1 * columns)
                    c, d = load(out, outs + r2 * columns), load(out, outs + r3 * columns)
                for term in range(first, min(first + DEPTH, depth)):
                    at = lefts + term * term_step
                    prefetch(right, rights + term * right_step + AHEAD)
                    w = load(right, rights + term * right_step)
                    a, b = a + w * broadcast(left, at + r0 * row_step), b + w * broadcast(left, at + r1 * row_step)
                    c, d = c + w * broadcast(left, at + r2 * row_step), d + w * broadcast(left, at + r3 * row_step)
                store(out, outs + r0 * columns, a)
                store(out, outs + r1 * columns, b)
                store(out, outs + r2 * columns, c)
                store(out, outs + r3 * columns, d)


def multiply(left: Array, right: Array, out: Array | None = None, bias: Array = NOTHING, *, add: bool = False) -> Array:
    """`left @ right + bias` for each plane, into `out` or added to it. An operand may be a transposed view."""
    (planes, rows, depth), columns = left.shape, right.shape[2]
    out = np.empty((planes, rows, columns), np.float32) if out is None else out
    if columns % WIDTH or min(rows * depth, depth * columns, rows * columns) > SMALL or right.size > 16 * left.size:
        start = torch.from_numpy(bias if len(bias) else out)
        operands = (torch.from_numpy(left), torch.from_numpy(right))
        torch.baddbmm(start, *operands, beta=int(add or len(bias) > 0), out=torch.from_numpy(out))
        return out
    stored, steps = (left, (depth, 1)) if left.flags.c_contiguous else (left.transpose(0, 2, 1), (1, rows))
    bias = bias if len(bias) else np.zeros(columns, np.float32)
    _multiply(out.size * depth // 64, stored.ravel(), right.ravel(), bias, out, add, depth, *steps, WIDTH, columns)
    return out


class Packed:
    """A constant right operand, stored in the order in which it is read. `half` keeps it as fp16."""

    def __init__(self, matrices: Array, bias: Array, half: bool) -> None:
        spare, kind = -matrices.shape[2] % WIDTH, torch.float16 if half else torch.float32
        padded = torch.from_numpy(np.pad(matrices, [(0, 0), (0, 0), (0, spare)]) if spare else matrices)
        self._planes, self._depth, self._columns = padded.shape
        panels = padded.unflatten(2, (-1, WIDTH)).transpose(1, 2)
        memory = mmap.mmap(-1, panels.numel() * kind.itemsize, mmap.MAP_PRIVATE)  # aligned, unlike NumPy's arrays
        with suppress(OSError):  # a kernel may be built without them
            memory.madvise(mmap.MADV_HUGEPAGE)
        torch.frombuffer(memory, dtype=kind).view(panels.shape).copy_(panels)
        self._weights = np.frombuffer(memory, np.uint16 if half else np.float32)
        self._bias = np.pad(bias, (0, self._columns - len(bias)))

    def __call__(self, left: Array) -> Array:
        """(planes, rows, columns), with the columns rounded up to whole vectors."""
        depth = self._depth
        out = np.empty((self._planes, left.size // (self._planes * depth), self._columns), np.float32)
        steps = (depth, 1, depth * WIDTH, WIDTH)
        _multiply(out.size * depth // 16, left.ravel(), self._weights, self._bias, out, False, depth, *steps)
        return out
