"""Writes model files. An ONNX file describes itself, and takes any size and batch."""

import copy
import io
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.utils import parametrize

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.files import write_bytes
from mattekit.core.validation import require
from mattekit.networks import catalogue
from mattekit.networks.base import Network
from mattekit.networks.importers import load_checkpoint
from mattekit.runtime.description import ModelDescription
from mattekit.runtime.session import Session
from mattekit.training.quantization import quantize_model, render_test_image
from mattekit.training.weights import load_network, save_network

Bits = Literal[8, 16, 32]

_TOLERANCES = {32: 1e-3, 16: 1e-2, 8: 3e-2}


class _ExportWrapper(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(*inputs)
        return tuple(outputs[name].clamp(0, 1) for name in self.network.exports)


def make_example_inputs(
    network: Network, batch_size: int, height: int, width: int
) -> tuple[Tensor, ...]:
    """Returns a smooth random image and any trimap or mask that `network` takes.

    Each is (`batch_size`, C, `height`, `width`), in [0, 1]. The trimap has all three regions.
    """
    noise = torch.rand(batch_size, 4, 9, 9, generator=torch.Generator().manual_seed(0))
    smooth = nn.functional.interpolate(noise, (height, width), mode="bilinear")
    trimap = (smooth[:, 3:] * 3).floor().clamp(0, 2) / 2
    inputs = {"image": smooth[:, :3].contiguous(), "trimap": trimap, "mask": trimap.floor()}
    return tuple(inputs[name] for name in network.inputs)


def export_model(model: str | Path, path: Path, size: int | None = None, bits: Bits = 32) -> None:
    """Writes a trained network to a model file.

    Args:
        model: A run, a `.safetensors` file or a bundled model.
        path: An `.onnx` file for inference, or a `.safetensors` file for training.
        size: The working size in pixels. Default: the model's.
        bits: The precision of the weights; see `export_onnx`.
    """
    write_model = _select_writer(path, bits)
    network, description = load_network(model)
    write_model(network, description if size is None else replace(description, size=size))


def import_checkpoint(checkpoint: Path, network: str, path: Path) -> None:
    """Converts the published `checkpoint` of the named `network` to the model file `path`."""
    _select_writer(path, 32)(*load_checkpoint(checkpoint, network))


def _select_writer(path: Path, bits: Bits) -> Callable[[Network, ModelDescription], None]:
    if path.suffix.lower() == ".onnx":
        return partial(export_onnx, path=path, bits=bits)
    require(path.suffix.lower() == ".safetensors", f"{path}: must end in .onnx or .safetensors")
    require(bits != 8, f"{path}: 8 bits are too few to train from; use 16 bits, or .onnx")
    return partial(save_network, path=path, half=bits == 16)


def export_onnx(
    network: Network, description: ModelDescription, path: Path, bits: Bits = 32
) -> None:
    """Writes `path` if the graph matches PyTorch at a size and batch that it was not traced at.

    Args:
        network: The network.
        description: The metadata to store.
        path: The ONNX file.
        bits: 16 stores float16 weights, and keeps float32 arithmetic. 8 also quantises the large
            layers of a transformer.
    """
    module = _ExportWrapper(network).eval()
    with _translate_export_errors(f"{path}: not written"):
        model = _trace_module(module)
        if bits == 8:
            model = quantize_model(model)
        if bits < 32:
            _convert_weights_to_float16(model.graph)
        onnx.helper.set_model_props(model, description.to_metadata())
        content = model.SerializeToString()
        difference = _measure_export_error(module, content, path, bits)
    if not difference <= _TOLERANCES[bits]:
        raise MattekitError(
            f"{path}: not written; ONNX differs from PyTorch by {difference:.3g} on average"
        )
    write_bytes(path, content)


def check_exportable(settings: Mapping[str, Any]) -> None:
    """Raises unless the network with these `[network]` `settings` can be exported and run."""
    _try_export(json.dumps(settings))


@cache  # a study trains one network many times
def _try_export(settings_json: str) -> None:
    network = catalogue.build_from_settings(json.loads(settings_json), pretrained=False)
    module = _ExportWrapper(network).eval()
    with _translate_export_errors("training not started"):
        # The difference is ignored, since an untrained network's may overflow.
        _measure_export_error(
            module, _trace_module(module).SerializeToString(), Path("the trial export")
        )


@contextmanager
def _translate_export_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MattekitError(f"{prefix}; {format_error(error)}") from error
    except Exception as error:  # those of the tracer and ONNX Runtime share no narrower base
        raise MattekitError(
            f"{prefix}; PyTorch {torch.__version__} cannot export this network to ONNX "
            f"({format_error(error)[:200]}); try another version of PyTorch, or another backbone"
        ) from error


def _trace_module(module: _ExportWrapper) -> onnx.ModelProto:
    network, dynamic_axes = module.network, {0: "batch", 2: "height", 3: "width"}
    # The tracing exporter takes seconds, where the one built on torch.export takes minutes to
    # reason about dynamic sizes. Tracing can fix a size silently, which the later check detects.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _fold_parametrizations(module),
            make_example_inputs(network, 2, 90, 125),
            traced := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(network.inputs),
            output_names=list(network.exports),
            dynamic_axes=dict.fromkeys([*network.inputs, *network.exports], dynamic_axes),
            opset_version=18,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[1].dim_value = 1
    return model


def _fold_parametrizations(module: nn.Module) -> nn.Module:
    """Returns a copy of `module` with its spectral norms precomputed, so the graph omits them."""
    module = copy.deepcopy(module)
    for layer in [layer for layer in module.modules() if parametrize.is_parametrized(layer)]:
        # `remove_parametrizations` would alter a class that the copy shares with the original.
        chain = layer.get_submodule("parametrizations.weight")
        chain.get_parameter("original").data = chain()
        chain.add_module("0", nn.Identity())
    return module


def _convert_weights_to_float16(graph: onnx.GraphProto) -> None:
    """ONNX Runtime folds these casts away when it loads the file."""
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        is_large = values.dtype == np.float32 and values.size > 256 and not name.endswith("_scale")
        if is_large and np.abs(values).max() < 6e4:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)


def _measure_export_error(
    module: _ExportWrapper, content: bytes, path: Path, bits: Bits = 32
) -> float:
    """Returns the mean absolute difference between the ONNX file `content` and `module`."""
    inputs = make_example_inputs(module.network, 1, 150, 101)
    if bits == 8:  # on noise a trained network is uncertain, which amplifies rounding errors
        inputs = (torch.from_numpy(render_test_image(1, 0, 150, 101)), *inputs[1:])
    feed = {name: x.numpy() for name, x in zip(module.network.inputs, inputs, strict=True)}
    outputs = np.stack(Session(path, content, "cpu").run(None, feed))
    with torch.no_grad():
        return float((torch.from_numpy(outputs) - torch.stack(module(*inputs))).abs().mean())
