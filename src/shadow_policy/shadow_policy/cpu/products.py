"""Products of a few rows with constant weights. The work is reading the weights, which a BLAS would first repack."""

import mmap
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numba import prange

from shadow_core.jit import compiled, inlined
from shadow_policy.cpu.lanes import WIDTH, broadcast, load, prefetch, store
from shadow_policy.cpu.launch import Kernel
from shadow_policy.cpu.mixing import Array

STREAMS = 4  # places from which a thread reads in turn, which the memory serves faster than one
PAIR = 2 * WIDTH  # weights that lie together: those of two terms, which as fp16 fill a cache line
GROUP = 2 * STREAMS  # terms: a pair from each stream
BLOCK = 32  # groups at a time, so that they stay in the first cache for the next rows


@inlined
def _add(sums: Any, weights: Any, left: Array, starts: Any, term: int) -> Any:
    return (
        sums[0] + weights * broadcast(left, starts[0] + term),
        sums[1] + weights * broadcast(left, starts[1] + term),
        sums[2] + weights * broadcast(left, starts[2] + term),
        sums[3] + weights * broadcast(left, starts[3] + term),
    )


@compiled
def _panel(left: Array, right: Any, bias: Array, out: Array, depth: int, row_step: int, task: int) -> None:
    """One vector of columns in one plane. The sums of four rows stay in registers."""
    _, rows, columns = out.shape
    plane, column = divmod(task * WIDTH, columns)
    groups, stream, last = -(-depth // GROUP), len(right) // STREAMS, (plane + 1) * rows - 1
    begin, pace = task * groups * PAIR, -(-PAIR // -(-rows // 4))
    for first in range(0, groups, BLOCK):
        ahead = begin + (first + BLOCK) * PAIR  # the next block is fetched evenly, while all rows work on this one
        for a in range(plane * rows, last + 1, 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            starts = (a * row_step, b * row_step, c * row_step, d * row_step)
            places = (a * columns + column, b * columns + column, c * columns + column, d * columns + column)
            sums = (load(bias, column), load(bias, column), load(bias, column), load(bias, column))
            if first:
                sums = (load(out, places[0]), load(out, places[1]), load(out, places[2]), load(out, places[3]))
            for group in range(first, min(first + BLOCK, depth // GROUP)):
                for turn in range(STREAMS):
                    at, term = begin + group * PAIR + turn * stream, group * GROUP + 2 * turn
                    prefetch(right, ahead + turn * stream)
                    sums = _add(sums, load(right, at), left, starts, term)
                    sums = _add(sums, load(right, at + WIDTH), left, starts, term + 1)
                ahead += pace
            for rest in range(depth % GROUP if first + BLOCK >= groups else 0):
                at = begin + (groups - 1) * PAIR + rest // 2 * stream + rest % 2 * WIDTH
                sums = _add(sums, load(right, at), left, starts, (groups - 1) * GROUP + rest)
            for row in range(4):
                store(out, places[row], sums[row])


@Kernel
def _multiply(left: Array, right: Any, bias: Array, out: Array, depth: int, row_step: int) -> None:
    for task in prange(len(out) * (out.shape[2] // WIDTH)):
        _panel(left, right, bias, out, depth, row_step, np.int64(task))


class Packed:
    """A right operand of (planes, depth, columns), stored in the order in which it is read. `half` keeps it as fp16."""

    def __init__(self, matrices: Array, bias: Array, half: bool) -> None:
        self._planes, self._depth, columns = matrices.shape
        spare, kind = (0, -columns % WIDTH, 0, -self._depth % GROUP), torch.float16 if half else torch.float32
        padded = torch.from_numpy(matrices)
        padded = torch.nn.functional.pad(padded, spare) if any(spare) else padded
        # (streams, planes, panels, groups, 2, WIDTH)
        ordered = padded.unflatten(2, (-1, WIDTH)).unflatten(1, (-1, STREAMS, 2)).permute(2, 0, 4, 1, 3, 5)
        memory = mmap.mmap(-1, ordered.numel() * kind.itemsize, mmap.MAP_PRIVATE)  # aligned, unlike NumPy's arrays
        with suppress(OSError):  # a kernel may be built without them
            memory.madvise(mmap.MADV_HUGEPAGE)
        torch.frombuffer(memory, dtype=kind).view(ordered.shape).copy_(ordered)
        self._weights = np.frombuffer(memory, np.uint16 if half else np.float32)
        self._bias = np.pad(bias, (0, padded.shape[2] - len(bias)))

    def __call__(self, left: Array, row_step: int | None = None) -> Array:
        """(planes, rows, columns), with the columns rounded up to whole vectors.

        The rows of `left` follow each other, or begin every `row_step` numbers, and so may overlap.
        """
        depth, row_step = self._depth, row_step or self._depth
        rows = (left.size // self._planes - depth) // row_step + 1
        out = np.empty((self._planes, rows, len(self._bias)), np.float32)
        _multiply(out.size * depth // 16, left.ravel(), self._weights, self._bias, out, depth, row_step)
        return out
