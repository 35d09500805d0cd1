import cv2
import numpy as np
import pytest
import torch

from mattekit import MattekitError
from mattekit.networks import catalogue
from mattekit.networks.backbones import Backbone
from mattekit.networks.cibr import ChannelAttention, IBNorm, make_normalised_conv
from mattekit.training.losses.assn import AssnObjective, compute_eac, compute_gau, make_assn_targets
from mattekit.training.recipe import LossSettings


def build_network(name="assn", **settings):
    return catalogue.build_network(name, pretrained=False, **settings)


def test_student_equals_teacher_without_second_backbone():
    teacher, student = build_network("assn-teacher").eval(), build_network().eval()
    result = student.load_state_dict(teacher.state_dict(), strict=False)
    assert not result.missing_keys
    assert {key.split(".")[1] for key in result.unexpected_keys} == {"second", "edges"}
    for edge in teacher.encoder.edges.values():
        edge.weight.data.zero_()
    image = torch.rand(1, 3, 64, 64)
    assert torch.allclose(teacher(image)["alpha"], student(image)["alpha"])


def test_fbnetv2_has_published_parameter_count():
    backbone = Backbone("fbnetv2_l2", pretrained=True)
    assert sum(p.numel() for p in backbone.parameters()) == 3_583_536
    assert backbone.channels == [16, 24, 32, 112, 224]


@pytest.mark.parametrize(
    "settings",
    [
        {"attention": False},
        *({"norm": norm} for norm in ("cbr", "cir", "cbir", "cibr-serial")),
        {"backbone": "", "second_backbone": "fbnetv2_l2"},
        {"backbone": "resnet18", "second_backbone": "mobilenetv2_100", "frozen": 2},
        {"backbone": "convnext_atto"},
        {"backbone": "swin_tiny_patch4_window7_224"},
        {"backbone": "vit_tiny_patch16_224", "semantic_skips": True},
    ],
    ids=str,
)
def test_ablations_and_backbones_run_forward_and_backward(settings):
    network = build_network(**settings)
    outputs = network(torch.rand(2, 3, 96, 64))
    assert outputs["alpha"].shape == outputs["detail"].shape == (2, 1, 96, 64)
    assert outputs["coarse"].shape == (2, 1, 6, 4)
    assert repr(network) != repr(build_network())
    sum(output.sum() for output in outputs.values()).backward()
    # A trainable parameter without a gradient would block distributed training.
    assert [
        key for key, p in network.named_parameters() if p.requires_grad and p.grad is None
    ] == []


def test_frozen_scales_keep_weights_and_statistics():
    backbone = Backbone("mobilenetv3_large_100", pretrained=False, frozen_count=2).train()
    features = backbone(torch.rand(2, 3, 64, 64))
    assert [feature.requires_grad for feature in features] == [False, False, True, True, True]
    assert backbone.model.bn1.num_batches_tracked == 0


@pytest.mark.parametrize("name", ["no_such_net", "hf-hub:someone/resnet18"])
def test_unknown_backbone_error_names_backbone(name):
    with pytest.raises(MattekitError, match=name):
        build_network(backbone=name)


def test_ibnorm_splits_channels_between_norms():
    x = torch.randn(2, 4, 8, 8) + torch.tensor([5.0, -5.0]).view(2, 1, 1, 1)
    means = IBNorm(4)(x).mean((2, 3)).abs()
    assert means[:, :2].min() > 0.9  # batch norm keeps the difference between the images
    assert means[:, 2:].max() < 1e-5


def test_serial_norms_have_documented_order():
    orders = [
        [type(layer).__name__ for layer in make_normalised_conv(norm, 2, 2)[1:-1]]
        for norm in ("cibr-serial", "cbir")
    ]
    assert orders == [["InstanceNorm", "BatchNorm2d"], ["BatchNorm2d", "InstanceNorm"]]


def test_attention_scales_whole_channels():
    x = torch.rand(2, 128, 4, 4) + 0.1
    ratio = ChannelAttention(128)(x) / x
    assert torch.allclose(ratio, ratio[:, :, :1, :1].expand_as(ratio))
    assert 0 < ratio.min() < ratio.max() < 1


def test_eac_equals_morphological_gradient():
    mattes = torch.rand(3, 1, 9, 11)
    for matte, edge in zip(mattes.numpy(), compute_eac(mattes).numpy(), strict=True):
        expected = cv2.morphologyEx(matte[0], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        assert edge[0] == pytest.approx(expected)


def test_gau_uses_published_kernel():
    matte = torch.zeros(1, 1, 80, 80)
    matte[..., 32:48, 32:48] = 1
    blurred = compute_gau(matte)[0, 0]
    assert [blurred[2, 2], blurred[1, 2], blurred[1, 1]] == pytest.approx(
        [0.249558, 0.125, 0.062611], abs=2e-6
    )


def test_objective_matches_equation_4_for_labels_and_teacher():
    alpha = torch.zeros(1, 1, 64, 64)
    alpha[..., 32:] = 1
    batch, zeros = {"alpha": alpha, "image": alpha}, torch.zeros_like(alpha)
    correct = {"alpha": alpha, "detail": alpha, "coarse": make_assn_targets(alpha)["segmentation"]}
    incorrect = {"alpha": zeros, "detail": zeros, "coarse": correct["coarse"] + 0.2}
    expected = {"segmentation": 0.5 * 0.2**2, "edge": 10 * 2 / 64, "alpha": 0.5}
    assert sum(AssnObjective(LossSettings())(correct, batch, 0).values()) == 0
    assert AssnObjective(LossSettings())(incorrect, batch, 0) == pytest.approx(expected)
    guided = AssnObjective(LossSettings(guidance=0.5), teacher=lambda image: incorrect)(
        correct, batch, 0
    )
    assert {key: guided[f"teacher_{key}"] * 2 for key in expected} == pytest.approx(expected)


def test_overlap_weights_error_by_subject_area():
    def compute_overlap(size):
        alpha = torch.zeros(1, 1, 64, 64)
        alpha[..., :size, :size] = 1
        outputs = {"alpha": alpha / 2, "detail": alpha, "coarse": compute_gau(alpha)}
        return AssnObjective(LossSettings(overlap=3))(outputs, {"alpha": alpha}, 0)["overlap"]

    for size in (16, 64):
        area = (size / 64) ** 2
        assert compute_overlap(size) == pytest.approx(3 * 0.5 * area / (area + 0.01))


def test_uncertain_pixels_and_unlabelled_subject_get_no_gradient():
    alpha = torch.zeros(2, 1, 64, 64)
    uncertainty, known = alpha.clone(), torch.tensor([[1.0, 1.0], [1.0, 0.0]]).view(2, 2, 1, 1)
    uncertainty[..., :32] = 1
    batch = {"alpha": alpha, "subject": alpha, "uncertainty": uncertainty, "known": known}
    people, subject = (torch.full_like(alpha, 0.5).requires_grad_() for _ in range(2))
    other_outputs = {"detail": torch.zeros(2, 2, 64, 64), "coarse": torch.zeros(2, 2, 4, 4)}
    terms = AssnObjective(LossSettings(doubt=1))(
        {"alpha": people, "subject": subject} | other_outputs, batch, 0
    )
    sum(terms.values()).backward()
    assert torch.equal(people.grad != 0, uncertainty == 0)
    assert torch.equal(subject.grad != 0, (1 - uncertainty) * known[:, 1:] == 1)
