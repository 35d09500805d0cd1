"""Rewrites a dynamically quantised ONNX graph to multiply in float32.

GPU providers have no kernels for its 8-bit nodes, and would leave them to the CPU.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message_factory  # type: ignore[import-untyped]

# The few fields of onnx.proto that are edited here, so that the `onnx` package is not needed.
# Protobuf carries all other fields, the weights among them, through unchanged.
_SCHEMA: dict[str, list[tuple[str, int, str | None]]] = {
    "Node": [("input", 1, None), ("output", 2, None), ("op_type", 4, None)],
    "Graph": [("node", 1, "Node")],
    "Model": [("graph", 7, "Graph")],
}
_REPEATED = ("input", "output", "node")


def dequantize_graph(content: bytes) -> bytes:
    """Returns the ONNX file `content` with a float `MatMul` for each 8-bit linear layer.

    `export --int8` writes such a layer as

        x8, x_scale, x_zero = DynamicQuantizeLinear(x)
        y = Cast(MatMulInteger(x8, w8, x_zero, w_zero)) * (x_scale * w_scale)

    which becomes `y = MatMul(x, DequantizeLinear(w8, w_scale, w_zero))`.
    """
    model = _create_model_class().FromString(content)
    nodes = model.graph.node
    producers = {name: node for node in nodes for name in node.output}

    def find_producer(node: Any, index: int, op_type: str) -> Any:
        """Returns the node that produces input `index` of `node`, if it has `op_type`."""
        producer = node and producers.get(node.input[index])
        return producer if producer and producer.op_type == op_type else None

    bypassed = set()
    for node in [node for node in nodes if node.op_type == "Mul"]:
        cast, scales = find_producer(node, 0, "Cast"), find_producer(node, 1, "Mul")
        product = find_producer(cast, 0, "MatMulInteger")
        quantizer = find_producer(product, 0, "DynamicQuantizeLinear")
        if not (quantizer and scales and scales.input[0] == quantizer.output[1]):
            continue
        bypassed |= {cast.output[0], scales.output[0], quantizer.output[0]}
        product.op_type = "DequantizeLinear"
        product.input[:] = [product.input[1], scales.input[1], *product.input[3:]]
        node.op_type = "MatMul"
        node.input[:] = [quantizer.input[0], product.output[0] + ".float"]
        product.output[0] = node.input[1]  # a new name, as the old one may be declared int32

    used_tensors: set[str] = set()
    for index in reversed(range(len(nodes))):
        outputs = nodes[index].output
        if outputs[0] in bypassed and used_tensors.isdisjoint(outputs):
            del nodes[index]
        else:
            used_tensors.update(nodes[index].input)
    return model.SerializeToString()


@cache
def _create_model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="partial_onnx.proto")
    field_types = descriptor_pb2.FieldDescriptorProto
    for message, fields in _SCHEMA.items():
        descriptor = file.message_type.add(name=message)
        for name, number, nested in fields:
            descriptor.field.add(
                name=name,
                number=number,
                label=field_types.LABEL_REPEATED
                if name in _REPEATED
                else field_types.LABEL_OPTIONAL,
                type=field_types.TYPE_MESSAGE if nested else field_types.TYPE_STRING,
                type_name=nested,
            )
    return message_factory.GetMessages([file])["Model"]
