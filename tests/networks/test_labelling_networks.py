"""The options of the two large labelling networks, and the teacher's additional outputs."""

import onnx
import torch

from mattekit.networks import catalogue
from mattekit.networks.token_clustering import cluster_tokens
from mattekit.runtime.description import ModelDescription
from mattekit.runtime.model import Model
from mattekit.training.export import export_onnx
from mattekit.training.objectives import make_objective
from mattekit.training.recipe_files import load_recipe
from mattekit.training.weights import load_initial_weights, save_network

SMALL_SETTINGS = {"pretrained": False, "taps": (1,), "subject": True, "soft_region": True}


def test_segmenter_exports_every_output(tmp_path):
    network = catalogue.build_network("dino", third_backbone="sam2_hiera_tiny", **SMALL_SETTINGS)
    export_onnx(network, ModelDescription(), tmp_path / "m.onnx")  # which compares it with PyTorch
    assert Model.load(tmp_path / "m.onnx").outputs == ("alpha", "subject", "soft", "subject_soft")


def test_clustered_transformer_exports_at_any_size(tmp_path):
    network = catalogue.build_network(
        "dino", **SMALL_SETTINGS | {"taps": (1, 2), "cluster_after": 1}
    )
    token_counts = []
    for block in network.transformer.blocks:
        block.register_forward_hook(lambda _, __, output: token_counts.append(output.shape[1]))
    network.eval()(torch.rand(1, 3, 70, 128))
    assert token_counts == [1 + 48, 1 + 12]
    export_onnx(network, ModelDescription(), tmp_path / "m.onnx", bits=8)  # compares with PyTorch
    operators = {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
    assert {"MatMulInteger", "QuantizeLinear"} <= operators


def test_token_clusters_follow_an_edge_inside_a_cell():
    tokens = torch.eye(2)[(torch.arange(8) < 3).long().repeat(8)][None]
    centres, weights = cluster_tokens(tokens, 8, 8)
    assert (weights @ centres - tokens).abs().max() < 0.01


def test_each_output_learns_only_from_labels_that_determine_it():
    network = catalogue.build_network("dino", **SMALL_SETTINGS)
    objective = make_objective(load_recipe("dino"), torch.device("cpu"))
    image, matte = torch.rand(2, 3, 64, 64), torch.rand(2, 1, 64, 64)
    for known in ([1.0, 0.0], [0.0, 1.0], [1.0, 1.0]):
        network.zero_grad()
        batch = {"alpha": matte, "subject": matte, "known": torch.tensor(known).view(1, 2, 1, 1)}
        sum(objective(network(image), batch, 0).values()).backward()
        for head in (network.head, network.soft_head, network.coarse_head):
            for gradient, is_known in zip(head.bias.grad.chunk(2), known, strict=True):
                assert gradient.all() if is_known else not gradient.any()


def test_initial_weights_load_without_transformer_branch(tmp_path):
    large = catalogue.build_network(
        "trimap-light", transformer="vit_small_patch14_dinov2", pretrained=False
    )
    save_network(large.eval(), ModelDescription(), tmp_path / "large.safetensors")
    pruned = catalogue.build_network("trimap-light").eval()
    load_initial_weights(pruned, str(tmp_path / "large.safetensors"))
    inputs = torch.rand(1, 3, 64, 64), torch.full((1, 1, 64, 64), 0.5)
    with torch.no_grad():
        assert not torch.equal(large(*inputs)["alpha"], pruned(*inputs)["alpha"])
        large.branch.read[1].weight.zero_()
        assert torch.equal(large(*inputs)["alpha"], pruned(*inputs)["alpha"])
