"""Inference at batch 1, where the work is reading weights: they are packed once, in the order of their use."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shadow_core.heap import keep_freed_memory
from shadow_policy.cpu.lanes import WIDTH
from shadow_policy.cpu.launch import Tape, recording, run, use_threads
from shadow_policy.cpu.layers import channels_first, channels_last, cut_patches, fits_kernels, flat, matrices, normalise
from shadow_policy.cpu.mixing import NOTHING
from shadow_policy.cpu.plans import Convolution, plan_for
from shadow_policy.cpu.products import Packed
from shadow_policy.layers import Join, Norm, Patches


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
        plan, inputs, images = self._plan, channels_last(x), len(x)
        if self._slides:
            run(np.copyto, self._padded[self._padding : self._padding + inputs.shape[1]], inputs[0])
            out = self._packed(self._padded, self._stride * inputs.shape[2])
        else:
            out = self._packed(plan.gather(inputs, images, inputs.shape[-1]) if plan.gather else inputs)
        if plan.scatter:
            out = plan.scatter(out, images, self._channels, bias=self._bias)
        return channels_first(out.reshape(images, *plan.size, -1)[..., : self._channels])

    def _prepare(self, layer: Convolution, shape: torch.Size) -> None:
        plan = plan_for(layer, shape)
        self._shape, self._plan, self._bias = shape, plan, flat(layer.bias).copy()
        # Along one sequence, the rows of the product are overlapping pieces of the padded input.
        self._slides = bool(plan.gather) and not plan.scatter and len(shape) == 3 and shape[0] == 1
        if self._slides:
            self._padding, self._stride = int(layer.padding[0]), layer.stride[0]
            self._padded = np.zeros((shape[2] + 2 * self._padding, shape[1]), np.float32)
        half = self._half and not plan.spread  # Winograd's form would magnify the rounding
        self._packed = Packed(
            matrices(layer.weight, plan, layer.transposed), NOTHING if plan.scatter else self._bias, half
        )


class PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._packed = Packed(layer.weight.numpy(force=True).T[None], flat(layer.bias), half=False)
        self._features = layer.out_features

    def forward(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self._packed(x.numpy(force=True))[0, :, : self._features])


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


def _is_plain_norm(layer: nn.Module) -> bool:
    return isinstance(layer, Norm) and isinstance(layer.inner, nn.BatchNorm2d) and layer.activation == "relu"


def _plain_norm(norm: nn.BatchNorm2d, x: Tensor) -> Tensor:
    """BatchNorm with its statistics as they are now, then ReLU."""
    inputs, gain = channels_last(x), flat(norm.weight) / np.sqrt(flat(norm.running_var) + np.float32(norm.eps))
    out = np.empty_like(inputs)
    run(np.multiply, inputs, gain, out)
    run(np.add, out, flat(norm.bias) - flat(norm.running_mean) * gain, out)
    run(partial(np.maximum, out=out), out, 0)
    return channels_first(out)


def _join(first: Tensor, second: Tensor) -> Tensor:
    out = np.empty((len(first), first.shape[2], first.shape[1] + second.shape[1]), np.float32)
    run(np.concatenate, (channels_last(first), channels_last(second)), 2, out)
    return channels_first(out)


def freeze(module: nn.Module, half: bool) -> nn.Module:
    """Swaps the leaves in place. With `half`, weights are stored as fp16; the arithmetic is fp32 either way."""
    leaves = [layer for layer in module.modules() if isinstance(layer, Norm | Convolution)]
    if not all(getattr(layer, "out_channels", 0) % WIDTH == 0 for layer in leaves[:-1]):
        return module
    replays = all(fits_kernels(layer) or _is_plain_norm(layer) for layer in leaves)
    for parent in list(module.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Join):
                layer.forward = _join  # type: ignore[method-assign]
            elif isinstance(layer, Norm) and fits_kernels(layer):
                layer.forward = partial(_norm, layer)  # type: ignore[method-assign]
            elif isinstance(layer, Norm) and replays:
                layer.forward = partial(_plain_norm, layer.inner)  # type: ignore[method-assign]
            elif isinstance(layer, Patches):
                layer.forward = partial(cut_patches, layer)  # type: ignore[method-assign]
            elif isinstance(layer, Convolution) and fits_kernels(layer):
                setattr(parent, name, PackedConvolution(layer, half))
    if replays:
        return Replay(module)
    keep_freed_memory()  # its activations are allocated anew at each call
    return module
