"""Muon (Jordan et al. 2024): each weight matrix steps along its orthogonalised momentum.

torch's own takes no convolution kernels, and works on one matrix at a time in bf16, which most CPUs emulate.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.95
LEAST_SIDE = 16  # thinner matrices, such as those that read and write actions, are left to AdamW
_QUINTIC = (3.4445, -4.775, 2.0315)  # five rounds of it take every singular value near to 1


class Muon:
    def __init__(self, weights: Iterable[Tensor]) -> None:
        self._groups: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
        for weight in weights:
            if weight.ndim > 1 and min(shape := (len(weight), weight[0].numel())) >= LEAST_SIDE:
                self._groups[shape].append(weight)
        self.momenta = {
            f"{rows}x{columns}": group[0].new_zeros(len(group), rows, columns)
            for (rows, columns), group in self._groups.items()
        }

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Takes its weights' gradients away, so that an optimiser of all weights then passes them over."""
        for (shape, group), momentum in zip(self._groups.items(), self.momenta.values(), strict=True):
            gradients = torch.stack([weight.grad.reshape(shape) for weight in group])  # type: ignore[union-attr]
            momentum.lerp_(gradients, 1 - MOMENTUM)
            # Scaled to the size of AdamW's steps, so that the two share one learning rate.
            size = learning_rate * 0.2 * math.sqrt(max(shape))
            for weight, update in zip(group, orthogonalise(gradients.lerp_(momentum, MOMENTUM)), strict=True):
                weight.sub_(update.reshape(weight.shape), alpha=size)
                weight.grad = None


def orthogonalise(matrices: Tensor) -> Tensor:
    """Roughly U @ Vh of each matrix's SVD, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x, (a, b, c) = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7), _QUINTIC
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
