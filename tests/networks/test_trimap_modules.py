"""The modules and losses of the trimap networks, against reference implementations."""

import cv2
import numpy as np
import pytest
import timm
import torch
from torch.nn import functional as F

from mattekit.networks import a2u, catalogue, gca, indexnet, prior_swin, progressive
from mattekit.training.losses import trimap as trimap_losses

pytestmark = pytest.mark.usefixtures("seeded_inference")


@pytest.fixture
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def test_variants_have_published_parameter_counts():
    assert catalogue.build_network("gca", attention=False).count_parameters() == 25_072_481
    assert (
        catalogue.build_network("a2u", pretrained=False, shared=False).count_parameters()
        == 8_269_451
    )


def test_index_block_predicts_weights_per_position():
    block, x = indexnet.IndexBlock(4), torch.randn(2, 4, 6, 8)
    pool, unpool = block(x)
    assert torch.allclose(4 * F.avg_pool2d(pool, 2), torch.ones(2, 4, 3, 4))
    assert torch.allclose(unpool[:, :, 1::2, 0::2], block.positions[2](x).sigmoid())


def test_contextual_attention_matches_reference(monkeypatch):
    monkeypatch.setattr(gca, "_QUERY_CHUNK_SIZE", 7)
    module = gca.GuidedContextualAttention().eval()
    module.project = torch.nn.Identity()
    features, guidance = torch.randn(1, 128, 8, 10), 0.1 * torch.randn(1, 128, 8, 10)
    unknown = torch.zeros(1, 1, 8, 10)
    unknown[..., :4, :3] = 1

    def extract_patches(x, size, stride=1):
        return F.unfold(F.pad(x, (1, 1, 1, 1), mode="reflect"), size, stride=stride)[0].T

    queries = extract_patches(module.describe(guidance)[..., ::2, ::2], 3)
    grid = unknown[..., ::2, ::2]
    is_unknown, unknown_fraction = (extract_patches(grid, 3).sum(1) > 0).float(), grid.mean()
    weights = torch.where(
        is_unknown > 0,
        (unknown_fraction / (1 - unknown_fraction)).sqrt(),
        ((1 - unknown_fraction) / unknown_fraction).sqrt(),
    ).clamp(0.1, 10)
    scores = weights * (queries @ queries.T) / queries.norm(dim=1) - 1e4 * is_unknown.diag()
    attended = (scores.softmax(1) @ extract_patches(features, 4, 2)).T[None]
    expected = features + F.fold(attended, (8, 10), 4, padding=1, stride=2) / 4
    assert torch.allclose(module(features, guidance, unknown), expected, atol=1e-4)


def test_affinity_filters_match_unfold():
    x, down, up = torch.randn(2, 3, 8, 10), torch.randn(2, 1, 36, 4, 5), torch.randn(2, 9, 4, 8, 10)
    taps = F.unfold(x, 6, padding=2, stride=2).view(2, 3, 36, 4, 5)
    assert torch.allclose(a2u.apply_downsampling_filter(x, down), (taps * down).sum(2), atol=1e-5)
    taps = F.unfold(x, 3, padding=1).view(2, 3, 9, 8, 10)
    assert torch.allclose(
        a2u.apply_upsampling_filter(x, up)[:, :, 1::2, 0::2],
        (taps * up[:, None, :, 2]).sum(2),
        atol=1e-5,
    )


@pytest.mark.parametrize(("module", "name"), [(indexnet, "indexnet"), (a2u, "a2u")])
def test_pretrained_weights_load_into_whole_encoder(monkeypatch, module, name):
    def create_constant_model(name, pretrained):
        assert pretrained
        model = timm.create_model(name)
        for parameter in model.parameters():
            parameter.fill_(0.25)
        return model

    monkeypatch.setattr(module, "create_timm_model", create_constant_model)
    first, *rest = catalogue.build_network(name).backbone_parameters()
    assert all((parameter == 0.25).all() for parameter in (first[:, :3], *rest))
    assert not first[:, 3:].any()


def test_encoder_without_priors_matches_timm_swin():
    swin = timm.create_model("swin_tiny_patch4_window7_224").eval()
    encoder = prior_swin.PriorSwin(pretrained=False).eval()
    encoder.load_swin(swin)
    x = torch.cat([torch.randn(1, 3, 224, 224), torch.zeros(1, 3, 224, 224)], 1)
    expected = swin.forward_intermediates(x[:, :3], indices=[2], intermediates_only=True)[0]
    expected = F.layer_norm(expected.permute(0, 2, 3, 1), (384,)).permute(0, 3, 1, 2)
    assert not torch.allclose(encoder(x)[3], expected, atol=1e-3)
    for name, parameter in encoder.named_parameters():
        if name.endswith("bias_table"):
            parameter[169:] = -1e4
    assert torch.allclose(encoder(x)[3], expected, atol=1e-3)


def test_priors_accumulate_and_cross_windows():
    blocks = [prior_swin.PriorBlock(32, index, 0) for index in range(2)]
    x, regions = torch.randn(1, 7, 28, 32), torch.zeros(1, 3, 7 * 28)
    regions[0, 0, 0] = 1
    y, memory = blocks[0](x, regions, None)
    assert blocks[1](y, regions, memory)[1].shape == (1, 6, 32)
    x[0, 0, 0] = torch.randn(32)
    assert not torch.allclose(blocks[0](x, regions, None)[0][0, :, -1], y[0, :, -1])


@pytest.mark.parametrize("diameter", [1, 2, 3, 7, 8, 15, 28, 29])
def test_dilate_mask_matches_opencv(diameter):
    mask = (torch.rand(1, 1, 60, 70) < 0.002).float()
    element = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))
    assert np.array_equal(
        progressive.dilate_mask(mask, diameter)[0, 0], cv2.dilate(mask[0, 0].numpy(), element)
    )


def test_losses_match_expected_values():
    ones = torch.ones(2, 1, 64, 64)
    trimap = 0 * ones
    trimap[..., :16] = 0.5
    batch = {
        "alpha": 0.5 * ones,
        "trimap": trimap,
        "foreground": ones.repeat(1, 3, 1, 1),
        "background": 0.5 * ones,
    }
    outputs = {"alpha": torch.where(trimap == 0.5, 0.7, 0.0)}
    expected = {"alpha": 0.1, "composition": 0.15}
    assert trimap_losses.compute_indexnet_loss(outputs, batch, 0) == pytest.approx(
        expected, rel=1e-4
    )
    assert trimap_losses.compute_a2u_loss(outputs, batch, 0)["alpha"] == pytest.approx(
        0.1 * 1024 / 1025, rel=1e-4
    )
    assert trimap_losses.compute_gca_loss(outputs, batch, 0) == pytest.approx({"alpha": 0.2})

    heads = {
        "alpha_8": 0.6 * ones,
        "alpha_4": 0.7 * ones,
        "alpha_1": 0.8 * ones,
        "merged_4": 0.5 * ones,
        "alpha": 0.5 * ones,
        "band_4": ones,
        "band_1": ones,
    }
    early, late = (
        trimap_losses.compute_progressive_loss(heads, batch, progress) for progress in (0, 0.2)
    )
    assert (early["alpha"], late["alpha"]) == pytest.approx(((2 * 0.3 + 0.2 + 0.1) / 5, 0.1 / 5))
    assert early["laplacian"] == pytest.approx(0, abs=1e-5)  # a constant has no band-pass part
    checkerboard = (torch.arange(64)[:, None] + torch.arange(64)) % 2 * 2 - ones
    assert trimap_losses.compute_laplacian_loss(checkerboard, ones) == pytest.approx(1)
