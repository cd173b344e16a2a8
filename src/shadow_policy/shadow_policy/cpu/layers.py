"""Convolutions and norms with their gradients, on channels-last arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor, nn

from shadow_policy.cpu import norms
from shadow_policy.cpu.lanes import WIDTH
from shadow_policy.cpu.launch import Kernel
from shadow_policy.cpu.mixing import NOTHING, Array, Mix
from shadow_policy.cpu.plans import Convolution, Plan, plan_for
from shadow_policy.layers import Norm, Patches

CHUNK_NUMBERS = 600_000  # of the gathered input at a time, so that it stays in the cache
CHUNK_ROWS = 256  # but no fewer rows, which a product needs to run at full speed
KEPT_CHUNKS = 3
_TO_LAST, _FROM_LAST = {3: (0, 2, 1), 4: (0, 2, 3, 1)}, {3: (0, 2, 1), 4: (0, 3, 1, 2)}


def channels_last(tensor: Tensor) -> Array:
    """(images, channels, *size) as (images, *size, channels): a view, if it is stored that way."""
    view = tensor.numpy(force=True).transpose(_TO_LAST[tensor.ndim])
    return view if view.flags.c_contiguous else tensor.detach().movedim(1, -1).contiguous().numpy()


def channels_first(array: Array) -> Tensor:
    return torch.from_numpy(array.transpose(_FROM_LAST[array.ndim]))


def flat(tensor: Tensor | None) -> Array:
    if tensor is None:
        return NOTHING
    return (channels_last(tensor) if tensor.ndim > 1 else tensor.numpy(force=True)).ravel()


def matrices(weight: Tensor, plan: Plan, transposed: bool) -> Array:
    """(planes, inputs, outputs), as a view where the plan allows."""
    taps = channels_last(weight)
    stored = plan.spread(taps, len(taps), taps.shape[-1]) if plan.spread else taps.reshape(1, len(taps), -1)
    return stored if transposed else stored.swapaxes(1, 2)


def _planes(array: Array, mix: Mix | None, plan: Plan) -> Array:
    """Some images as an operand of the product."""
    mixed = mix(array, len(array), array.shape[-1]) if mix else array
    return mixed.reshape(plan.planes, len(array) * plan.tiles, -1)


def multiply(left: Array, right: Array, out: Array | None = None, bias: Array = NOTHING, *, add: bool = False) -> Array:
    """`left @ right + bias` for each plane, into `out` or added to it. NumPy's BLAS would bring threads of its own."""
    out = np.empty((*left.shape[:2], right.shape[2]), np.float32) if out is None else out
    operands = map(torch.from_numpy, (bias if len(bias) else out, left, right))
    torch.baddbmm(*operands, beta=int(add or len(bias) > 0), out=torch.from_numpy(out))
    return out


def _product(left: Array, right: Array, mix: Mix | None, out: Array, bias: Array = NOTHING) -> None:
    if mix:
        mix(multiply(left, right), len(out), out.shape[-1], out, bias)
    else:
        multiply(left, right, out.reshape(1, -1, out.shape[-1]), bias)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, layer: Convolution) -> Tensor:
        plan, inputs = plan_for(layer, x.shape), channels_last(x)
        weights, offsets = matrices(weight, plan, layer.transposed), flat(bias)
        out = np.empty((len(inputs), *plan.size, layer.out_channels), np.float32)
        step = max(CHUNK_NUMBERS // (plan.planes * weights.shape[1]), CHUNK_ROWS, plan.tiles) // plan.tiles
        chunks = [slice(first, first + step) for first in range(0, len(inputs), step)]
        # Gathering again costs less than fetching a large gathered input from memory.
        keeps, kept = len(chunks) <= KEPT_CHUNKS, []
        for chunk in chunks:
            gathered = _planes(inputs[chunk], plan.gather, plan)
            _product(gathered, weights, plan.scatter, out[chunk], offsets)
            kept.append(gathered if keeps else None)
        context.save_for_backward(x)  # only so that autograd notices if it is changed in place
        context.held = inputs, weights, layer, plan, list(zip(chunks, kept, strict=True))
        return channels_first(out)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        _, (inputs, weights, layer, plan, chunks) = context.saved_tensors, context.held
        del context.held
        dy, dweights = channels_last(gradient), None
        dx = np.empty_like(inputs) if context.needs_input_grad[0] else None
        for chunk, kept in chunks:
            dproduct = _planes(dy[chunk], plan.scatter and plan.scatter.transposed, plan)
            if dx is not None:
                _product(dproduct, weights.swapaxes(1, 2), plan.gather and plan.gather.transposed, dx[chunk])
            gathered = _planes(inputs[chunk], plan.gather, plan) if kept is None else kept
            left, right = (gathered, dproduct) if layer.transposed else (dproduct, gathered)
            dweights = multiply(left.swapaxes(1, 2), right, dweights, add=dweights is not None)
        assert dweights is not None
        rows, columns, *kernel = layer.weight.shape
        taps = plan.spread.transposed(dweights, rows, columns) if plan.spread else dweights
        return (
            None if dx is None else channels_first(dx),
            channels_first(taps.reshape(rows, *kernel, columns)),
            torch.from_numpy(np.einsum("rc->c", dy.reshape(-1, dy.shape[-1]))) if context.needs_input_grad[2] else None,
            None,
        )


def normalise(
    layer: Norm, x: Tensor, skip: Tensor | None, scale: Tensor | None, shift: Tensor | None
) -> tuple[Tensor, Array, Array]:
    """The layer's result, with the mean and the precision that its gradient needs."""
    inputs, inner = channels_last(x), layer.inner
    images, channels, out = len(inputs), inputs.shape[-1], np.empty_like(inputs)
    mean, precision = np.empty((2, images * channels), np.float32)
    operands = map(flat, (inner.weight, inner.bias, skip, scale, shift))
    settings = (
        images,
        inputs.size // (images * channels),
        inner.num_groups,
        inner.eps,
        norms.ACTIVATIONS[layer.activation],
    )
    norms.forward(inputs.size * (images > 1), inputs.ravel(), out.ravel(), *operands, mean, precision, *settings)
    return channels_first(out), mean, precision


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, layer: Norm, x: Tensor, skip: Any, scale: Any, shift: Any, *_: Tensor) -> Tensor:
        y, *statistics = normalise(layer, x, skip, scale, shift)
        context.save_for_backward(x, y, scale)
        context.rest = layer, statistics
        return y

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        (x, y, scale), (layer, statistics) = context.saved_tensors, context.rest
        dy, inner, (_, _, skips, scales, shifts, *_) = channels_last(gradient), layer.inner, context.needs_input_grad
        images, channels, gated = len(dy), dy.shape[-1], skips and layer.activation == "relu"
        dx, dskip, sums = (
            np.empty_like(dy),
            np.empty_like(dy) if gated else NOTHING,
            np.empty((6, images, channels), np.float32),
        )
        arrays = (flat(x), flat(y), dy.ravel(), dx.ravel(), dskip.ravel(), sums.ravel())
        settings = (images, dy.size // (images * channels), inner.num_groups, norms.ACTIVATIONS[layer.activation])
        norms.backward(dy.size, *arrays, *map(flat, (inner.weight, inner.bias, scale)), *statistics, *settings)
        return (
            None,
            channels_first(dx),
            channels_first(dskip) if gated else gradient if skips else None,
            torch.from_numpy(sums[2, :, :, None]) if scales else None,
            torch.from_numpy(sums[3, :, :, None]) if shifts else None,
            *map(torch.from_numpy, sums[:2].sum(1)),
        )


@Kernel
def _cut(images: Any, out: Array, side: int) -> None:
    """`images` is (batch, frames, height, 3 * width)."""
    _, rows, columns, _ = out.shape
    run = np.uint64(3 * side)
    for sample in prange(len(images)):
        for frame in range(images.shape[1]):
            for y in range(rows * side):
                line, patches = images[sample, frame, y], out[sample, y // side]
                first = np.uint64(frame * side + y % side) * run
                for column in range(np.uint64(columns)):
                    for i in range(run):
                        patches[column, first + i] = line[column * run + i]


def cut_patches(layer: Patches, images: Tensor) -> Tensor:
    (batch, frames, height, width, _), side = images.shape, layer.side
    out = np.empty((batch, height // side, width // side, frames * side * side * 3), np.float32)
    _cut(out.size, images.contiguous().numpy().reshape(batch, frames, height, -1), out, side)
    return channels_first(out)


def fits_kernels(layer: nn.Module) -> bool:
    """The rest stay with torch: BatchNorm, and a first convolution, whose three channels fill no vector."""
    if isinstance(layer, Norm):
        return isinstance(layer.inner, nn.GroupNorm) and layer.inner.num_channels % WIDTH == 0
    return isinstance(layer, Convolution) and (not isinstance(layer, nn.Conv2d) or layer.in_channels >= WIDTH)


def _train_convolution(layer: Convolution, x: Tensor) -> Tensor:
    return _Convolve.apply(x, layer.weight, layer.bias, layer)


def _train_norm(layer: Norm, x: Tensor, skip: Any = None, scale: Any = None, shift: Any = None) -> Tensor:
    return _Normalise.apply(layer, x, skip, scale, shift, layer.inner.weight, layer.inner.bias)


def _while_training(fast: Callable[..., Tensor], layer: nn.Module, *args: Any, **options: Any) -> Tensor:
    return (fast if layer.training else type(layer).forward)(layer, *args, **options)


def speed_up_training(network: nn.Module) -> None:
    """In place, for fp32 on a CPU. The weights keep their names and values, and evaluation stays plain torch."""
    for layer in network.modules():
        fast: Callable[..., Tensor] = cut_patches if isinstance(layer, Patches) else _train_norm
        if isinstance(layer, Convolution):
            layer.weight.data, fast = channels_first(channels_last(layer.weight)), _train_convolution
        if isinstance(layer, Patches) or fits_kernels(layer):
            layer.forward = partial(_while_training, fast, layer)  # type: ignore[method-assign]
