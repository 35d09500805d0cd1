"""Tests that apply to every network."""

import json
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch

from mattekit.core.files import compute_short_digest
from mattekit.networks import catalogue
from mattekit.runtime.dequantization import dequantize_graph
from mattekit.runtime.description import ModelDescription
from mattekit.runtime.session import Session
from mattekit.training.export import export_onnx, make_example_inputs
from mattekit.training.objectives import make_objective
from mattekit.training.recipe import Recipe
from mattekit.training.weights import load_network, save_network
from support import make_disc_matte, make_exact_trimap

PARAMETER_COUNTS = {
    "assn": 6_539_083,
    "indexnet": 5_953_515,
    "gca": 25_164_529,
    "a2u": 8_089_235,
    "matteformer": 44_747_130,
    "gfm": 54_773_316,
    "p3m": 38_965_060,
    "vitae": 26_949_796,
    "mgm": 29_596_643,
    "spkd": 4_877_283,
    "spkd-teacher": 25_582_595,
}
# Attribute names are tensor names in users' stored weights, so they must not change.
KEY_DIGESTS = {
    "assn": "4f248241968a3ffa",
    "assn-teacher": "8716677455fcdf9c",
    "assn-light": "02220986b7354a9f",
    "dino": "bc656c1d7c6eda2c",
    "gfm": "96a1f785b9dfca39",
    "p3m": "f6b2d5a7c2cc36da",
    "vitae": "84f52c170cafce82",
    "mgm": "03721d833ac2e929",
    "spkd": "b6fb23e7a82beb0f",
    "spkd-teacher": "9c70f41e79b057a2",
    "indexnet": "c09fbc18d51621b1",
    "gca": "68058d1b619ed4ed",
    "a2u": "b865748b6b54baeb",
    "matteformer": "3350cdc69bf6b5d6",
    "trimap-light": "cc2f88f1dcf5ba2c",
}
LEARNING_RATES = {
    "indexnet": 5e-3,
    "a2u": 3e-3,
    "matteformer": 5e-4,
    "dino": 5e-4,
    "spkd": 2e-2,
    "spkd-teacher": 2e-2,
}
LEARNING_RATES |= dict.fromkeys(("assn", "assn-teacher", "assn-light", "trimap-light"), 4e-3)


def make_batch(alphas):
    alpha = torch.from_numpy(np.stack(alphas))[:, None]
    trimap = torch.from_numpy(
        np.stack([make_exact_trimap(a) // 127 / np.float32(2) for a in alphas])
    )[:, None]
    foreground = torch.tensor([0.9, 0.2, 0.1]).view(1, 3, 1, 1).expand(len(alphas), 3, 64, 64)
    background = torch.rand(foreground.shape, generator=torch.Generator().manual_seed(0)) * 0.3
    image = alpha * foreground + (1 - alpha) * background
    return {
        "image": image,
        "alpha": alpha,
        "trimap": trimap,
        "mask": (alpha > 0.5).float(),
        "foreground": foreground,
        "background": background,
    }


BATCH = make_batch([make_disc_matte(64, 64, 20), np.roll(make_disc_matte(64, 64, 14), 7, 1)])


def compute_loss(name, network, batch, progress=0.0):
    objective = make_objective(Recipe(network={"name": name}), torch.device("cpu"))
    outputs = network(*(batch[key] for key in network.inputs))
    return sum(objective(outputs, batch, progress).values()), outputs["alpha"]


@pytest.fixture(scope="module", params=catalogue.NETWORKS)
def fitted(request):
    """A network trained on one batch, its error history, and the parameters that got gradients."""
    torch.manual_seed(0)
    name, network = request.param, catalogue.build_network(request.param, pretrained=False)
    learning_rate = LEARNING_RATES.get(name, 1e-3)
    optimizer = torch.optim.Adam(network.parameters(), learning_rate, betas=(0.5, 0.99), fused=True)
    errors, keys_with_gradient = [], set()
    while len(errors) < 8 or (errors[-1] > 0.4 * errors[0] and len(errors) < 120):
        loss, alpha = compute_loss(name, network, BATCH)
        loss.backward()
        if len(errors) < 4:  # zero-initialised residual branches get gradients from the second step
            keys_with_gradient |= {
                key for key, p in network.named_parameters() if p.grad is not None and p.grad.any()
            }
        optimizer.step()
        optimizer.zero_grad()
        errors.append((alpha - BATCH["alpha"]).abs()[BATCH["trimap"] == 0.5].mean().item())
    return SimpleNamespace(
        name=name, network=network.eval(), errors=errors, keys_with_gradient=keys_with_gradient
    )


def test_state_dict_keys_match_stored_weights(fitted):
    keys = "\n".join(sorted(fitted.network.state_dict()))
    assert compute_short_digest(keys.encode()) == KEY_DIGESTS[fitted.name]


def test_network_overfits_one_batch(fitted):
    errors = fitted.errors
    assert errors[-1] <= 0.4 * errors[0]


def test_gradients_reach_every_parameter(fitted):
    trainable = {key for key, p in fitted.network.named_parameters() if p.requires_grad}
    assert trainable == fitted.keys_with_gradient


@pytest.mark.parametrize("shape", [(1, 1), (33, 95), (70, 32)])
def test_network_accepts_any_size(fitted, shape):
    network = fitted.network
    with torch.no_grad():
        alpha = network(*make_example_inputs(network, 1, *shape))["alpha"]
    assert alpha.shape == (1, 1, *shape)
    assert alpha.isfinite().all()


def test_saved_network_gives_same_output(fitted, tmp_path):
    name, network = fitted.name, fitted.network
    save_network(
        network,
        ModelDescription(network=catalogue.resolve_settings({"name": name})),
        tmp_path / "m",
    )
    inputs = make_example_inputs(network, 1, 64, 64)
    with torch.no_grad():
        assert torch.equal(
            load_network(tmp_path / "m")[0](*inputs)["alpha"], network(*inputs)["alpha"]
        )


def test_onnx_agrees_at_other_sizes_and_batches(fitted, tmp_path):
    network = fitted.network
    if fitted.name in ("gfm", "p3m", "vitae"):
        # After overfitting, their hard fusion is blank on any other input.
        torch.manual_seed(0)
        network = catalogue.build_network(fitted.name, pretrained=False)
        torch.optim.swa_utils.update_bn([make_example_inputs(network, 3, 96, 96)], network)
    export_onnx(network, ModelDescription(inputs=network.inputs), tmp_path / "m.onnx")
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for shape in ((1, 64, 64), (3, 97, 45), (2, 20, 230)):
        inputs = make_example_inputs(network, *shape)
        with torch.no_grad():
            expected = network(*inputs)["alpha"].clamp(0, 1).numpy()
        (alpha,) = session.run(
            None, {k: x.numpy() for k, x in zip(network.inputs, inputs, strict=True)}
        )
        assert expected.std() > 1e-4
        assert np.quantile(np.abs(alpha - expected), 0.99) < 0.01 * expected.std() + 1e-5


@pytest.mark.parametrize("progress", [0.0, 0.9])
@pytest.mark.parametrize("value", [0, 1])
def test_loss_is_finite_without_subject_or_unknown_region(fitted, value, progress):
    name, network = fitted.name, fitted.network
    loss, _ = compute_loss(
        name, network, make_batch([np.full((64, 64), value, np.float32)] * 2), progress
    )
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(loss, trainable, allow_unused=True)
    assert loss.isfinite()
    assert all(gradient is None or gradient.isfinite().all() for gradient in gradients)


def test_models_lists_published_parameter_counts(cli):
    rows = {row["name"]: row for row in json.loads(cli("models", "--json").out)}
    assert {name: rows[name]["parameters"] for name in PARAMETER_COUNTS} == PARAMETER_COUNTS
    assert round(rows["assn-teacher"]["parameters"], -5) == 10_300_000
    assert (
        rows["student"]["parameters"]
        == catalogue.build_network(
            "assn-light", pretrained=False, soft_region=True
        ).count_parameters()
    )
    assert "research" in rows["student"]["terms"]


def test_int8_export_shrinks_transformer(tmp_path):
    torch.manual_seed(0)
    network = catalogue.build_network("dino", pretrained=False, taps=(1, 2), frozen=0).eval()
    (image,) = make_example_inputs(network, 1, 64, 96)
    sizes, mattes = {}, {}
    for bits in (32, 8):
        export_onnx(network, ModelDescription(), path := tmp_path / f"{bits}.onnx", bits)
        sizes[bits] = path.stat().st_size
        mattes[bits] = Session(path, None, "cpu").run(None, {"image": image.numpy()})[0]
    assert sizes[8] < 0.35 * sizes[32]
    assert 0 < np.abs(mattes[8] - mattes[32]).mean() < 0.1 * mattes[32].std()
    float_graph = dequantize_graph(path.read_bytes())
    assert b"MatMulInteger" in path.read_bytes() and b"MatMulInteger" not in float_graph
    float_matte = Session(path, float_graph, "cpu").run(None, {"image": image.numpy()})[0]
    assert np.abs(float_matte - mattes[32]).mean() < 0.1 * mattes[32].std()
