"""Round trips through the authors' layouts. benchmarks/checkpoints.py checks their outputs."""

import json
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import mattekit
from mattekit.core.files import compute_short_digest
from mattekit.networks import catalogue
from mattekit.networks.blocks import quantize_trimap_channel
from mattekit.networks.importers import IMPORTERS, load_checkpoint
from mattekit.networks.importers.checkpoint import read_checkpoint
from mattekit.networks.importers.conversion import to_checkpoint_layout
from mattekit.networks.progressive import resize_nearest
from mattekit.networks.vitae import Attention
from mattekit.training.recipe_files import load_recipe
from mattekit.training.weights import load_network
from support import composite_colours, make_disc_matte, make_exact_trimap

# Digests of the keys and shapes that the authors' code loads, as sorted JSON.
LAYOUT_DIGESTS = {
    "indexnet": "bed70a30f9c306f3",
    "gca": "568eb8f1a35ff54d",
    "a2u": "878426e6827a40b6",
    "a2u-unshared": "78c9f79569d5dccc",
    "matteformer": "ee97378592e5f7d0",
    "mgm": "7e0242ba527b63a6",
    "gfm": "a016d28d1136b823",
    "p3m": "2c71f6460e24c296",
    "vitae": "d2f576fc8d782acc",
}
UNUSED_KEYS = {"gfm": "resnet.fc.bias", "p3m": "encoder0.0.weight", "vitae": "encoder.head.bias"}


def to_checkpoint_values(name, layout):
    """Inverts the importer's tensor conversions."""
    state = dict(layout)
    for key, tensor in layout.items():
        if name == "a2u" and key.endswith("running_mean"):
            scale = key.replace("running_mean", "weight")
            state[scale] = 1e-5 - layout[scale]
        elif key.endswith("bias_table"):
            state[key] = tensor.clone()
            state[key][169::3], state[key][170::3] = tensor[170::3], tensor[169::3]
        elif ".kqv." in key:
            query, keys, value = tensor.chunk(3)
            state[key] = torch.cat([keys, query, value])
    return state


@pytest.mark.parametrize("variant", LAYOUT_DIGESTS)
def test_checkpoint_layout_round_trip(variant, tmp_path):
    name, settings = ("a2u", {"shared": False}) if variant == "a2u-unshared" else (variant, {})
    network = catalogue.build_network(name, pretrained=False, **settings)
    layout = to_checkpoint_layout(network, IMPORTERS[name])
    shapes = {key: list(tensor.shape) for key, tensor in layout.items()}
    assert (
        compute_short_digest(json.dumps(shapes, sort_keys=True).encode()) == LAYOUT_DIGESTS[variant]
    )
    for tensor in layout.values():
        if tensor.ndim == 1:  # norms and biases are initialised to constants
            tensor.uniform_(0.5, 1)
    state = to_checkpoint_values(name, layout)
    if name in UNUSED_KEYS:
        torch.save(state | {UNUSED_KEYS[name]: torch.zeros(1)}, tmp_path / "m.pth")
    else:
        prefixed = {f"module.{key}": tensor for key, tensor in state.items()}
        torch.save({"state_dict": prefixed, "iter": 5}, tmp_path / "m.pth")
    imported, description = load_checkpoint(tmp_path / "m.pth", name)
    (tmp_path / "m.pth").unlink()
    for expected, actual in zip(
        network.state_dict().values(), imported.state_dict().values(), strict=True
    ):
        assert torch.equal(expected, actual) or (
            name == "a2u" and torch.allclose(expected, actual, 0, 1e-6)
        )
    assert description.network.get("shared", True) == settings.get("shared", True)
    assert description.network.get("as_released", True)


@pytest.fixture(scope="module")
def indexnet():
    """A state dict whose output depends on the input."""
    torch.manual_seed(0)
    network = catalogue.build_network("indexnet", pretrained=False, as_released=True)
    network.head[1].weight.data.fill_(0.02)
    torch.optim.swa_utils.update_bn([torch.rand(2, 4, 64, 64)], PredictWrapper(network))
    return to_checkpoint_layout(network, IMPORTERS["indexnet"])


class PredictWrapper(torch.nn.Sequential):
    def forward(self, x):
        return self[0].predict(x)


def test_import_writes_equivalent_onnx_and_safetensors(cli, cli_error, indexnet):
    torch.save({"state_dict": indexnet}, "m.pth.tar", _use_new_zipfile_serialization=False)
    for output in ("m.onnx", "m.safetensors"):
        assert (
            cli("import", "m.pth.tar", "--network", "indexnet", "-o", output).out == f"{output}\n"
        )
    assert "--overwrite" in cli_error(
        "import", "m.pth.tar", "--network", "indexnet", "-o", "m.onnx"
    )
    assert load_recipe("indexnet", {"start": "m.safetensors"}).network["as_released"]
    assert not load_recipe("indexnet").network["as_released"]
    network, description = load_network("m.safetensors")
    assert description.inference == "resize" and "non-commercial" in description.terms

    rgb = composite_colours(make_disc_matte(64, 96))
    trimap = make_exact_trimap(make_disc_matte(64, 96))
    inputs = (torch.tensor(np.atleast_3d(x)).float() for x in (rgb / 255, trimap // 127 / 2))
    inputs = [x.permute(2, 0, 1)[None] for x in inputs]
    with torch.no_grad():
        expected = network(*inputs)["alpha"][0, 0].clamp(0, 1)
    deficit = (expected.numpy() - mattekit.matte(rgb, trimap, model="m.onnx"))[trimap == 128]
    assert expected[trimap == 128].std() > 0.02
    assert deficit.min() > -1e-4 and deficit.max() < 1 / 255 + 1e-4


class MkdirOnUnpickle:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_import_rejects_non_tensor_files_without_running_code(cli_error):
    def get_import_error(content):
        torch.save(content, "m.pth")
        return cli_error("import", "m.pth", "--network", "a2u", "-o", "m.onnx")

    state = {"weight": torch.zeros(1)}
    assert re.search(
        r"contains numpy\S+scalar", get_import_error({"state_dict": state, "loss": np.float64(1)})
    )
    assert "m.pth: " in get_import_error({"state_dict": state, "hook": MkdirOnUnpickle()})
    for content in ([1], {}, {"state_dict": {"a": 1}}, torch.zeros(2)):
        assert "no named tensors" in get_import_error(content)
    for content in (
        b"",
        b"<html>Quota exceeded</html>",
        Path("m.pth").read_bytes()[:300],
        pickle.dumps(1),
    ):
        Path("m.pth").write_bytes(content)
        assert "m.pth: is not a" in cli_error("import", "m.pth", "--network", "a2u", "-o", "m.onnx")
    assert "cannot be read" in cli_error("import", "no.pth", "--network", "a2u", "-o", "m.onnx")
    assert os.listdir() == ["m.pth"]


def test_legacy_format_is_read_like_zip_format(cli_error):
    base = torch.rand(300)
    state = {"view": base[5:20], "base": base, "half": base.half(), "count": torch.tensor(7)}
    state |= {f"mask{index}": base > index / 99 for index in range(99)}
    torch.save(state, "m.pth", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_checkpoint(Path("m.pth")), state, rtol=0, atol=0)
    arguments = ("import", "m.pth", "--network", "a2u", "-o", "m.onnx")
    Path("m.pth").write_bytes(Path("m.pth").read_bytes()[:-2])
    assert "corrupt" in cli_error(*arguments)
    torch.save(state | {"hook": MkdirOnUnpickle()}, "m.pth", _use_new_zipfile_serialization=False)
    assert "could run code" in cli_error(*arguments)
    assert os.listdir() == ["m.pth"]


def test_import_rejects_mismatched_checkpoint(cli_error, indexnet):
    def get_import_error(state, network="indexnet", output="m.onnx"):
        torch.save(state, "m.pth")
        return cli_error("import", "m.pth", "--network", network, "-o", output)

    assert "contains indexnet, not gca" in get_import_error(indexnet, "gca")
    assert "did you mean a2u" in get_import_error({}, "a2")
    assert "must end in" in get_import_error({}, output="m.pt")
    assert "lacks index0." in get_import_error({"fc.weight": torch.zeros(1)})
    assert "lacks pred.1.weight" in get_import_error(
        {k: indexnet[k] for k in indexnet if k != "pred.1.weight"}
    )
    assert "has refine.weight" in get_import_error(indexnet | {"refine.weight": torch.zeros(1)})
    assert "has shape [3]" in get_import_error(indexnet | {"pred.1.weight": torch.zeros(3)})
    assert "not finite" in get_import_error(
        indexnet | {"pred.1.weight": indexnet["pred.1.weight"] / 0}
    )


def test_released_performer_matches_formula():
    torch.manual_seed(0)
    attention, tokens = Attention(64, 1, 1e-8), torch.randn(2, 9, 64) * 1.3
    query, key, value = attention.read(tokens).double().chunk(3, 2)
    query, key = (
        (z @ attention.directions.T.double() - z.square().sum(2, keepdim=True) / 2).exp() / 32**0.5
        for z in (query, key)
    )
    sums = (query @ key.mT).sum(2, keepdim=True)
    assert sums.min() < 1e-8 < sums.max()
    expected = attention.write((query @ key.mT @ value / (sums + 1e-8)).float())
    torch.testing.assert_close(attention(tokens), expected, atol=1e-4, rtol=0)


def test_released_indexnet_pads_before_expansion():
    default, released = (
        catalogue.build_network("indexnet", pretrained=False, **settings).encoder[2][1].eval()
        for settings in ({}, {"as_released": True})
    )
    default.bn1.bias.data.fill_(1)
    released.load_state_dict(default.state_dict())
    x = torch.rand(1, 24, 5, 5)
    torch.testing.assert_close(released(x), default(F.pad(x, (1, 1, 1, 1)))[..., 1:-1, 1:-1])
    assert not torch.allclose(released(x), default(x), atol=0.01)


def test_trimap_channel_is_quantized_to_8_bits():
    x = torch.tensor([0, 0.5, 1]).expand(1, 4, 1, 3)
    assert (quantize_trimap_channel(x)[0, 2:, 0] * 255).tolist() == [[0, 127.5, 255], [0, 128, 255]]


def test_resize_nearest_matches_pytorch():
    for side in range(32, 2100, 32):
        for old, new in ((side, 640), (640, side)):
            x = torch.arange(2.0 * old).view(1, 1, old, 2)
            assert torch.equal(resize_nearest(x, new, 3), F.interpolate(x, (new, 3)))
