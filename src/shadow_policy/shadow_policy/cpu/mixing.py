"""Sparse linear maps between an image's positions, applied to all its channels at once."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from shadow_core.jit import compiled
from shadow_policy.cpu.lanes import WIDTH, broadcast, fill, load, store
from shadow_policy.cpu.launch import Kernel

Array = NDArray[np.float32]  # always contiguous
NOTHING: Array = np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Sparse:
    """A matrix by its entries. SciPy's would add its import to each start of a graph."""

    shape: tuple[int, int]
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: NDArray[np.float64]

    @classmethod
    def of(cls, dense: NDArray[np.float64]) -> Sparse:
        rows, columns = dense.nonzero()
        return cls((len(dense), dense.shape[1]), rows, columns, dense[rows, columns])

    @property
    def transposed(self) -> Sparse:
        return Sparse(self.shape[::-1], self.columns, self.rows, self.values)

    def kron(self, other: Sparse) -> Sparse:
        height, width = other.shape
        return Sparse(
            (self.shape[0] * height, self.shape[1] * width),
            np.add.outer(self.rows * height, other.rows).ravel(),
            np.add.outer(self.columns * width, other.columns).ravel(),
            np.outer(self.values, other.values).ravel(),
        )

    def with_rows(self, order: NDArray[np.int64]) -> Sparse:
        return Sparse(self.shape, order.argsort()[self.rows], self.columns, self.values)


@dataclass(frozen=True, eq=False)
class Mix:
    """From (planes, images, tiles, channels) to the same. A matrix counts positions by plane, then by tile."""

    stages: tuple[Sparse, ...]  # one or two, applied in turn
    source_planes: int = 1
    target_planes: int = 1
    _programs: dict[tuple[int, int], tuple[Any, ...]] = field(default_factory=dict)

    @cached_property
    def transposed(self) -> Mix:
        """The map of the gradients."""
        return Mix(tuple(m.transposed for m in reversed(self.stages)), self.target_planes, self.source_planes)

    def __call__(
        self, source: Array, images: int, channels: int, target: Array | None = None, bias: Array = NOTHING
    ) -> Array:
        if (images, channels) not in self._programs:
            self._programs[images, channels] = self._compile(images, channels)
        positions, results = self.stages[0].shape[1], self.stages[-1].shape[0]
        if target is None:
            target = np.empty((self.target_planes, images * results // self.target_planes, channels), np.float32)
        if (source.size, target.size) != (positions * images * channels, results * images * channels):
            raise ValueError(
                f"A mix of {positions} to {results} positions cannot map {source.shape} to {target.shape}."
            )
        _mix(source.size + target.size, source.ravel(), target.ravel(), bias, *self._programs[images, channels])
        return target

    def _compile(self, images: int, channels: int) -> tuple[Any, ...]:
        def offsets(positions: int, planes: int) -> NDArray[np.int64]:
            plane, tile = np.divmod(np.arange(positions), positions // planes)
            return (plane * images * (positions // planes) + tile) * channels

        programs = []
        for index, matrix in enumerate(self.stages):
            (rows, columns), order = matrix.shape, np.lexsort((matrix.columns, matrix.rows))
            starts = matrix.rows[order].searchsorted(np.arange(rows + 1))
            reads = offsets(columns, self.source_planes if index == 0 else 1)[matrix.columns[order]]
            writes = offsets(rows, self.target_planes if index == len(self.stages) - 1 else 1)
            programs.append((starts, reads, matrix.values[order].astype(np.float32), writes))
        source_step = self.stages[0].shape[1] // self.source_planes * channels
        target_step = self.stages[-1].shape[0] // self.target_planes * channels
        between = len(programs[0][3]) * channels if len(programs) == 2 else 0
        return images, channels, source_step, target_step, between, *programs[0], *programs[-1]


@compiled
def _apply(
    source: Array, read: int, target: Array, write: int, bias: Array, channels: int,
    starts: Any, reads: Any, factors: Array, writes: Any,
) -> None:  # fmt: skip
    wide, biased = channels - channels % (2 * WIDTH), len(bias) > 0
    for row in range(len(writes)):
        first, last, out = starts[row], starts[row + 1], write + writes[row]
        for c in range(0, wide, 2 * WIDTH):
            low = high = fill(0, 0)
            if biased:
                low, high = load(bias, c), load(bias, c + WIDTH)
            for term in range(np.uint64(first), np.uint64(last)):
                factor, at = broadcast(factors, np.int64(term)), read + reads[term] + c
                low, high = low + factor * load(source, at), high + factor * load(source, at + WIDTH)
            store(target, out + c, low)
            store(target, out + c + WIDTH, high)
        for c in range(wide, channels):
            total = bias[c] if biased else np.float32(0)
            for index in range(first, last):
                total += factors[index] * source[read + reads[index] + c]
            target[out + c] = total


@Kernel
def _mix(
    source: Array, target: Array, bias: Array, images: int, channels: int, source_step: int, target_step: int,
    between: int, starts: Any, reads: Any, factors: Array, writes: Any,
    starts2: Any, reads2: Any, factors2: Array, writes2: Any,
) -> None:  # fmt: skip
    for image in prange(images):
        held, read, write = source, np.int64(image) * source_step, np.int64(image) * target_step
        if between:
            held, zero = np.empty(between, np.float32), read * 0
            _apply(source, read, held, zero, bias[:0], channels, starts, reads, factors, writes)
            read = zero
        _apply(held, read, target, write, bias, channels, starts2, reads2, factors2, writes2)
