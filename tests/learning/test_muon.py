import pytest
import torch

from shadow_training.muon import orthogonalise


@pytest.mark.parametrize("shape", [(16, 48), (96, 32)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)) * torch.logspace(-1, 0, shape[1])
    u, _, vh = torch.linalg.svd(matrices, full_matrices=False)
    inner = u.mT @ orthogonalise(matrices) @ vh.mT
    sizes = inner.diagonal(dim1=1, dim2=2)
    assert torch.allclose(inner, torch.diag_embed(sizes), atol=1e-3)
    assert sizes.min() > 0.65 and sizes.max() < 1.25
