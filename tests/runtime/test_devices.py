import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from mattekit.core.errors import MattekitError
from mattekit.runtime import session
from mattekit.runtime.bundled import find_model_file
from mattekit.runtime.dequantization import dequantize_graph
from mattekit.runtime.session import Session

INT8_OPERATORS = {"DynamicQuantizeLinear", "MatMulInteger"}
RNG = np.random.default_rng(0)
WEIGHTS, SCALES = RNG.integers(-127, 128, (8, 8), np.int8), RNG.random(8, np.float32)
X = RNG.normal(size=(2, 5, 8)).astype(np.float32)


@pytest.fixture
def requested_providers(monkeypatch):
    """Substitutes the CPU for every provider, and lists the providers that sessions request."""
    session_class, requested = onnxruntime.InferenceSession, []

    def create_cpu_session(model, options, providers, **others):
        requested.append(providers)
        native = session_class(model, options, ["CPUExecutionProvider"], **others)
        native.get_providers = lambda: [name for name, _ in providers]
        return native

    monkeypatch.setattr(onnxruntime, "InferenceSession", create_cpu_session)
    names = [provider.name for provider in session.PROVIDERS.values()]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: names)
    return requested


def make_int8_linear_layer():
    """Returns a model whose weights have no zero point, as 0.2.0 exported them."""
    graph = helper.make_graph(
        [
            helper.make_node("DynamicQuantizeLinear", ["x"], ["x8", "step", "zero"]),
            helper.make_node("MatMulInteger", ["x8", "w", "zero"], ["sums"]),
            helper.make_node("Cast", ["sums"], ["wide"], to=TensorProto.FLOAT),
            helper.make_node("Mul", ["step", "scale"], ["both"]),
            helper.make_node("Mul", ["wide", "both"], ["y"]),
        ],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, X.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, X.shape)],
        [numpy_helper.from_array(WEIGHTS, "w"), numpy_helper.from_array(SCALES, "scale")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {"note": "kept"})
    return model


@pytest.mark.parametrize("source", ["content", "file", "external weights"])
def test_accelerator_dequantizes_and_cpu_does_not(requested_providers, tmp_path, source):
    path, external = tmp_path / "m.onnx", source == "external weights"
    onnx.save(make_int8_linear_layer(), path, save_as_external_data=external, size_threshold=0)
    content = path.read_bytes() if source == "content" else None
    errors = {}
    for device in ("cpu", "cuda"):
        model = Session(path, content, device)
        errors[device] = np.abs(model.run(None, {"x": X})[0] - X @ (WEIGHTS * SCALES)).max()
        assert model.metadata == {"note": "kept"}
    assert errors["cuda"] < 1e-3 < errors["cpu"] < 5


def test_dequantized_teacher_has_no_int8_node():
    content = find_model_file("teacher", ".onnx").read_bytes()
    before, after = onnx.load_from_string(content), onnx.load_from_string(dequantize_graph(content))
    assert {node.op_type for node in before.graph.node} >= INT8_OPERATORS
    assert not {node.op_type for node in after.graph.node} & INT8_OPERATORS
    onnx.checker.check_model(after)


@pytest.mark.parametrize(
    ("device", "provider"),
    [
        ("cuda", ("CUDAExecutionProvider", {"cudnn_conv_algo_search": "HEURISTIC"})),
        ("coreml", ("CoreMLExecutionProvider", {"ModelFormat": "MLProgram"})),
    ],
)
def test_session_passes_provider_options(requested_providers, key_model, device, provider):
    Session(key_model, None, device)
    assert requested_providers == [[provider]]


def test_cuda_libraries_are_preloaded_first(requested_providers, key_model, monkeypatch, capsys):
    session._preload_cuda_libraries.cache_clear()
    monkeypatch.setattr(
        onnxruntime, "preload_dlls", lambda: print(f"{len(requested_providers)} sessions")
    )
    Session(key_model, None, "cuda"), Session(key_model, None, "cuda")
    assert capsys.readouterr() == ("", "0 sessions\n")


def test_damaged_int8_file_reports_error(requested_providers):
    with pytest.raises(MattekitError, match=r"m\.onnx: is not an ONNX model"):
        Session(Path("m.onnx"), make_int8_linear_layer().SerializeToString()[:-40], "cuda")


@pytest.mark.parametrize(
    ("device", "package"),
    [("cuda", "onnxruntime-gpu[cuda,cudnn]"), ("directml", "onnxruntime-directml")],
)
def test_missing_provider_names_package(monkeypatch, device, package):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(MattekitError, match=re.escape(f'`pip install "{package}"`')):
        session.check_device(device)
