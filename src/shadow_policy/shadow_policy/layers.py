"""The network's leaves besides torch's own. Each is a unit that `shadow_policy.cpu` can compute in one pass."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Norm(nn.Module):
    """A normalisation and what follows it. A ReLU comes after the skip connection; Mish and FiLM come before."""

    def __init__(self, inner: nn.Module, activation: Literal["none", "relu", "mish"]) -> None:
        super().__init__()
        self.inner: Any = inner
        self.activation = activation

    def forward(
        self, x: Tensor, skip: Tensor | None = None, scale: Tensor | None = None, shift: Tensor | None = None
    ) -> Tensor:
        y = self.inner(x)
        if self.activation == "mish":
            y = F.mish(y)
        if shift is not None:
            y = y + shift if scale is None else torch.addcmul(shift, scale, y)
        if skip is not None:
            y = y + skip
        return y.relu_() if self.activation == "relu" else y


class Join(nn.Module):
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([first, second], 1)


class Patches(nn.Module):
    """(batch, frames, height, width, 3) to (batch, channels, rows, columns): each square of all frames as channels.

    With a 1x1 convolution after it, this is one convolution whose stride is its kernel.
    """

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, images: Tensor) -> Tensor:
        squares = images.unfold(2, self.side, self.side).unfold(3, self.side, self.side)
        return squares.permute(0, 2, 3, 1, 5, 6, 4).flatten(3).float().permute(0, 3, 1, 2)
