"""Converts a transformer's ONNX graph to 8-bit arithmetic, for speed on a CPU.

Weights use 7 bits. Without VNNI, x86 CPUs add pairs of products in 16 bits, which 8-bit weights
could saturate, and ONNX Runtime would then switch to a slower kernel.
"""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnxruntime import quantization

from mattekit.data.samples import to_channels_first
from mattekit.data.scenes import SceneAssets, render_scene
from mattekit.imaging.arrays import Float32Array, resize_image, to_float32

_MIN_LINEAR_WEIGHTS = 50_000
# A smaller convolution gains less than the conversion of its input and output costs.
_MIN_CONV_WEIGHTS = 10_000
_CALIBRATION_COUNT, _CALIBRATION_SIZE = 24, 256


class _SceneReader(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Synthetic scenes, so that an export needs no photos and is repeatable."""

    def __init__(self) -> None:
        self._indices = iter(range(_CALIBRATION_COUNT))

    def get_next(self) -> dict[str, Float32Array] | None:
        if (index := next(self._indices, None)) is None:
            return None
        return {"image": render_test_image(0, index, _CALIBRATION_SIZE, _CALIBRATION_SIZE)}


def render_test_image(seed: int, index: int, height: int, width: int) -> Float32Array:
    """Returns a synthetic scene as a network's input, (1, 3, `height`, `width`), in [0, 1]."""
    image = render_scene(SceneAssets(), seed, index, _CALIBRATION_SIZE).image
    return to_float32(to_channels_first(resize_image(image, height, width)))[None]


def quantize_model(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns `model` with 8-bit linear layers and, if it takes only an image, convolutions.

    Linear layers measure their input's range at run time, and convolutions are calibrated. A model
    without large linear layers is returned unchanged.
    """
    shapes = {tensor.name: tensor.dims for tensor in model.graph.initializer}

    def find_nodes(op_type: str, rank: int, min_size: int) -> list[onnx.NodeProto]:
        nodes = (node for node in model.graph.node if node.op_type == op_type)
        weights = ((node, shapes.get(node.input[1], ())) for node in nodes)
        return [node for node, dims in weights if len(dims) == rank and math.prod(dims) >= min_size]

    linear_names = [node.name for node in find_nodes("MatMul", 2, _MIN_LINEAR_WEIGHTS)]
    if not linear_names:
        return model
    # Without a ReLU after it, a convolution feeds a residual stream, which needs more precision.
    activations = {node.input[0]: node for node in model.graph.node if node.op_type == "Relu"}
    conv_names = [
        name
        for node in find_nodes("Conv", 4, _MIN_CONV_WEIGHTS)
        if node.output[0] in activations
        for name in (node.name, activations[node.output[0]].name)
    ]
    quantization.quant_utils.add_pre_process_metadata(model)  # tracing has folded the constants
    options = {"per_channel": True, "reduce_range": True}
    with TemporaryDirectory() as directory:
        path = Path(directory, "quantized.onnx")
        quantization.quantize_dynamic(
            model, path, ["MatMul"], nodes_to_quantize=linear_names, **options
        )
        if conv_names and len(model.graph.input) == 1:
            model = onnx.load(path)
            quantization.quant_utils.add_pre_process_metadata(model)
            quantization.quantize_static(
                model,
                path,
                _SceneReader(),
                op_types_to_quantize=["Conv", "Relu"],
                nodes_to_quantize=conv_names,
                activation_type=quantization.QuantType.QUInt8,
                **options,
            )
        return onnx.load(path)
