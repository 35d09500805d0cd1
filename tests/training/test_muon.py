import pytest
import torch

from mattekit.training.muon import Muon, orthogonalise_matrix


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_orthogonalised_singular_values_are_near_one(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.linspace(1, 30, shape[1])
    u, _, v = torch.linalg.svd(matrix, full_matrices=False)
    values = u.T @ orthogonalise_matrix(matrix) @ v.T
    assert (values - torch.eye(16)).abs().max() < 0.35


def test_only_marked_groups_take_orthogonal_steps():
    torch.manual_seed(0)
    muon_weight, adam_weight = (torch.nn.Parameter(torch.zeros(8, 32)) for _ in range(2))
    groups = [
        {"params": [muon_weight], "orthogonal": True},
        {"params": [adam_weight], "orthogonal": False},
    ]
    gradient = torch.randn(8, 32)
    muon_weight.grad, adam_weight.grad = gradient.clone(), gradient.clone()
    Muon(groups, lr=0.1).step()
    assert torch.allclose(adam_weight, -0.1 * gradient.sign(), atol=1e-4)
    assert torch.allclose(muon_weight, -0.02 * 32**0.5 * orthogonalise_matrix(gradient), atol=1e-4)
