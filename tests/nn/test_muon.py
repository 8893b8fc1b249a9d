import numpy as np
import pytest
import torch
from torch import nn

from partwise.nn.muon import orthogonalise
from partwise.nn.training import train


@pytest.mark.parametrize("size", [(16, 64), (64, 16)])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
def test_orthogonalising_keeps_the_singular_vectors_and_brings_the_values_near_one(size, scale):
    matrix = torch.randn(size, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalise(scale * matrix) @ right.T
    assert values.diagonal().min() > 0.65 and values.diagonal().max() < 1.2
    assert torch.allclose(values, values.diagonal().diag(), atol=1e-4)


def test_no_gradient_gives_no_update():
    assert not orthogonalise(torch.zeros(16, 16)).any()


def test_it_fits_both_matrices_and_biases():
    torch.manual_seed(0)
    net, target, inputs = nn.Linear(16, 16), nn.Linear(16, 16).requires_grad_(False), torch.randn(64, 16)

    def loss_of(batch):
        return (net(batch) - target(batch)).square().mean()

    before = loss_of(inputs).item()
    train(net, loss_of, [inputs], 200, np.random.default_rng(0), lambda done: None, 0.02, 0, optimiser_name="muon")
    assert loss_of(inputs) < before / 100
