"""The components of GFM, P3M-Net, ViTAE, MGM and SPKD, against their definitions."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from mattekit.data.guides import make_degraded_mask
from mattekit.networks import catalogue
from mattekit.networks.blocks import adaptive_avg_pool, unpool_features
from mattekit.networks.glance_focus import fuse_predictions
from mattekit.networks.vitae import Attention
from mattekit.training.export import make_example_inputs
from mattekit.training.losses.assn import AssnObjective
from mattekit.training.losses.spkd import SimilarityObjective, compute_spatial_loss
from mattekit.training.recipe_files import load_recipe
from support import make_disc_matte


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(1, 2), (7, 10), (16, 5), (6, 12), (17, 40)])
@pytest.mark.parametrize("size", [1, 3, 5, 6])
def test_adaptive_pooling_matches_pytorch(shape, size):
    x = torch.randn(2, 3, *shape)
    torch.testing.assert_close(adaptive_avg_pool(x, size), F.adaptive_avg_pool2d(x, size))


def test_unpooling_matches_pytorch():
    pooled, indices = F.max_pool2d(torch.randn(2, 3, 8, 12), 3, 2, 1, return_indices=True)
    assert torch.equal(
        unpool_features(pooled, indices), F.max_unpool2d(pooled, indices, 3, 2, 1, (8, 12))
    )


def test_fusion_uses_local_matte_only_in_transition():
    probabilities = torch.tensor([[0.5, 0.3, 0.1], [0.4, 0.4, 0.3], [0.1, 0.3, 0.6]])
    upsampled = probabilities.view(1, 3, 1, 3).repeat_interleave(16, 2).repeat_interleave(16, 3)
    alpha = fuse_predictions(upsampled, torch.full((1, 1, 16, 48), 0.25))["alpha"]
    assert alpha[0, 0, 0, ::16].tolist() == [0, 0.25, 1]


def test_performer_attention_matches_formula():
    attention, tokens = Attention(64, 1), torch.randn(2, 9, 64) * 0.3
    query, key, value = attention.read(tokens).chunk(3, 2)
    query, key = (
        (z @ attention.directions.T - z.square().sum(2, keepdim=True) / 2).exp()
        for z in (query, key)
    )
    weights = query @ key.mT
    expected = attention.write(weights @ value / weights.sum(2, keepdim=True))
    torch.testing.assert_close(attention(tokens), expected)


def test_spatial_loss_matches_pairwise_matrix():
    a, b = torch.randn(2, 4, 30), torch.randn(2, 8, 30)
    student, teacher = (F.cosine_similarity(x[..., None], x[:, :, None], dim=1) for x in (a, b))
    torch.testing.assert_close(compute_spatial_loss(a, b), F.mse_loss(student, teacher))


def test_spkd_distillation_reduces_similarity_losses():
    teacher = catalogue.build_network("spkd-teacher", widths=[8] * 5).requires_grad_(False)
    student = catalogue.build_network("spkd", widths=[4] * 5, adapters=True)
    image, trimap = make_example_inputs(student, 3, 64, 64)
    objective = SimilarityObjective(teacher, ("spatial", "channel", "batch"))
    optimizer, history = torch.optim.Adam(student.parameters(), 1e-2), []
    for _ in range(30):
        batch = {"image": image, "trimap": trimap, "alpha": trimap}
        history.append(objective(student(image, trimap), batch, 0))
        optimizer.zero_grad()
        sum(history[-1].values()).backward()
        optimizer.step()
    assert all(history[-1][name] < 0.7 * history[0][name] for name in objective.similarities)
    assert (
        student.count_parameters()
        == catalogue.build_network("spkd", widths=[4] * 5).count_parameters()
    )


@pytest.mark.parametrize("name", ["gfm", "p3m", "vitae", "mgm"])
def test_assn_objective_reaches_both_heads_of_other_networks(name):
    network = catalogue.build_network(name, pretrained=False)
    outputs = network(*make_example_inputs(network, 2, 64, 64))
    alpha = torch.from_numpy(np.stack([make_disc_matte(64, 64)] * 2))[:, None]
    terms = AssnObjective(load_recipe("adapt").loss)(outputs, {"alpha": alpha}, 0)
    gradients = torch.autograd.grad(sum(terms.values()), [outputs["coarse"], outputs["detail"]])
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


def test_degraded_masks_are_binary_and_varied():
    truth, rng = make_disc_matte(256, 256), np.random.default_rng(0)
    masks = np.array([make_degraded_mask(truth, rng) for _ in range(40)])
    errors = np.abs(masks - truth).mean((1, 2))
    assert set(np.unique(masks)) == {0, 1}
    assert errors.min() < 0.04 < errors.mean() < 0.2
