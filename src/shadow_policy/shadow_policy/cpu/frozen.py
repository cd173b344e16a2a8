"""Inference at batch 1, where the work is reading weights: they are packed once, in the order of their use."""

import mmap
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from shadow_policy.cpu.lanes import WIDTH, broadcast, load, prefetch, store
from shadow_policy.cpu.launch import Kernel, Tape, recording, run, use_threads
from shadow_policy.cpu.layers import channels_first, channels_last, fits_kernels, flat, matrices, normalise
from shadow_policy.cpu.mixing import Array
from shadow_policy.cpu.plans import Convolution, Plan, plan_for
from shadow_policy.layers import Join, Norm

AHEAD = 1024  # weights; how far the prefetch runs before the arithmetic


@Kernel
def _multiply(x: Array, packed: Any, bias: Array, out: Array) -> None:
    """(planes, rows, inputs) by (planes, panels, inputs, WIDTH). Four rows' sums stay in registers."""
    planes, panels, inputs, _ = packed.shape
    rows, outputs = out.shape[1:]
    for task in prange(planes * panels):
        plane, column = np.int64(task) // panels, np.int64(task) % panels * WIDTH
        weights, last = np.int64(task) * inputs * WIDTH, (plane + 1) * rows - 1
        for r0 in range(plane * rows, last + 1, 4):
            r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
            a = b = c = d = load(bias, column)
            for i in range(inputs):
                prefetch(packed, weights + i * WIDTH + AHEAD)
                w = load(packed, weights + i * WIDTH)
                a, b = a + w * broadcast(x, r0 * inputs + i), b + w * broadcast(x, r1 * inputs + i)
                c, d = c + w * broadcast(x, r2 * inputs + i), d + w * broadcast(x, r3 * inputs + i)
            store(out, r0 * outputs + column, a)
            store(out, r1 * outputs + column, b)
            store(out, r2 * outputs + column, c)
            store(out, r3 * outputs + column, d)


def _pack(weights: Tensor, half: bool) -> np.ndarray:
    padded = nn.functional.pad(weights, (0, spare)) if (spare := -weights.shape[2] % WIDTH) else weights
    panels, kind = padded.unflatten(2, (-1, WIDTH)).transpose(1, 2), torch.float16 if half else torch.float32
    memory = mmap.mmap(-1, panels.numel() * kind.itemsize, mmap.MAP_PRIVATE)  # aligned, unlike an array of NumPy's
    packed = torch.frombuffer(memory, dtype=kind).view(panels.shape).copy_(panels).numpy()
    return packed.view(np.uint16) if half else packed


class PackedConvolution(nn.Module):
    """Packs on its first call, for that input's shape, and then lets go of the layer."""

    def __init__(self, layer: Convolution, half: bool) -> None:
        super().__init__()
        self._waiting, self._half, self._channels = [layer], half, layer.out_channels

    def forward(self, x: Tensor) -> Tensor:
        if self._waiting:
            self._prepare(self._waiting.pop(), x.shape)
        if x.shape != self._shape:
            raise ValueError(f"This layer was packed for {list(self._shape)}, not {list(x.shape)}.")
        plan, inputs, packed = self._plan, channels_last(x), self._packed
        images, rows = len(inputs), len(inputs) * plan.tiles
        gathered = plan.gather(inputs, images, inputs.shape[-1]) if plan.gather else inputs
        out = np.empty((plan.planes, rows, packed.shape[1] * WIDTH), np.float32)
        _multiply(packed.size * rows // 16, gathered.ravel(), packed, self._before, out)
        if plan.scatter:
            out = plan.scatter(out, images, self._channels, bias=self._after)
        return channels_first(out.reshape(images, *plan.size, -1)[..., : self._channels])

    def _prepare(self, layer: Convolution, shape: torch.Size) -> None:
        self._shape = shape
        self._plan: Plan = plan_for(layer, shape)
        # Winograd's form magnifies the rounding of its weights.
        self._packed = _pack(matrices(layer.weight, self._plan, layer.transposed), self._half and not self._plan.spread)
        self._before, self._after = np.zeros(self._packed.shape[1] * WIDTH, np.float32), flat(layer.bias).copy()
        if not self._plan.scatter:
            self._before[: len(self._after)] = self._after


class Replay(nn.Module):
    """A module that consists of kernels and views alone. After its first call, only the kernels run."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self._tape: Tape = []

    def forward(self, *inputs: Tensor) -> Tensor:
        if not self._tape:
            self._inputs = [tensor.contiguous().numpy().copy() for tensor in inputs]
            self.module(*map(torch.from_numpy, self._inputs))  # packs, which is no part of the tape
            with recording() as self._tape:
                self._output = self.module(*map(torch.from_numpy, self._inputs)).numpy()
        use_threads()
        for held, tensor in zip(self._inputs, inputs, strict=True):
            held[...] = tensor.numpy()
        for function, args in self._tape:
            function(*args)
        return torch.from_numpy(self._output.copy())


def _norm(layer: Norm, x: Tensor, skip: Any = None, scale: Any = None, shift: Any = None) -> Tensor:
    return normalise(layer, x, skip, scale, shift)[0]


def _join(first: Tensor, second: Tensor) -> Tensor:
    out = np.empty((len(first), first.shape[2], first.shape[1] + second.shape[1]), np.float32)
    run(np.concatenate, (channels_last(first), channels_last(second)), 2, out)
    return channels_first(out)


def freeze(module: nn.Module, half: bool) -> nn.Module:
    """Swaps the leaves in place. With `half`, weights are stored as fp16; the arithmetic is fp32 either way."""
    leaves = [layer for layer in module.modules() if isinstance(layer, Norm | Convolution)]
    if not all(getattr(layer, "out_channels", 0) % WIDTH == 0 for layer in leaves[:-1]):
        return module
    for parent in list(module.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Join):
                layer.forward = _join  # type: ignore[method-assign]
            elif isinstance(layer, Norm) and fits_kernels(layer):
                layer.forward = partial(_norm, layer)  # type: ignore[method-assign]
            elif isinstance(layer, Convolution) and fits_kernels(layer):
                setattr(parent, name, PackedConvolution(layer, half))
    return Replay(module) if all(map(fits_kernels, leaves)) else module
