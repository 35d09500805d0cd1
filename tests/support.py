"""Synthetic inputs for the tests: models, mattes, images and datasets."""

import io
import os
import struct
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from mattekit.runtime.description import ModelDescription

RED, GREEN = np.array([255, 0, 0]), np.array([0, 255, 0])
TINY_RECIPE = """
base = "assn-light"
batch = 4
[network]
backbone = "test_efficientnet"
pretrained = false
frozen = 0
bottleneck = 16
semantic = [16, 8]
[data]
size = 64
sets = [{ path = "people" }]
[optimizer]
rate = 1e-2
[budget]
steps = 60
[export]
size = 64
[machine]
device = "cpu"
precision = "fp32"
"""
TRAIN_COMMAND = [sys.executable, "-m", "mattekit", "train"]
SINGLE_THREAD_ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1"}


def write_colour_key_model(
    path, inputs=("image",), outputs=("alpha", "subject"), **description_fields
):
    """Writes a model whose `alpha` is the red channel, and `subject` the larger of red and blue.

    The optional output `soft` is the blue channel.
    """
    shapes = {"image": ["n", 3, "h", "w"], "trimap": ["n", 1, "h", "w"]}
    nodes = [
        helper.make_node("Split", ["image"], ["alpha", "green", "soft"], axis=1, num_outputs=3),
        helper.make_node("Max", ["alpha", "soft"], ["subject"]),
    ]
    graph = helper.make_graph(
        nodes,
        "key",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name]) for name in inputs],
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, shapes["trimap"]) for n in outputs],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    description = ModelDescription(
        **{"network": {"name": "key"}, "inputs": inputs, "size": 128} | description_fields
    )
    helper.set_model_props(model, description.to_metadata())
    onnx.save(model, path)
    return path


def write_external_model(path, shape=(1, 3, "h", "w"), mean=0.5, std=0.5, logits=False, inputs=1):
    """Writes a model with no description, which segments bright pixels of normalised input."""
    is_channels_last = shape[-1] == 3
    nodes = [
        helper.make_node(
            "Transpose", ["x0"], ["x"], perm=[0, 3, 1, 2] if is_channels_last else range(4)
        )
    ]
    nodes.append(helper.make_node("Conv", ["x", "weight", "bias"], ["y"]))
    nodes.append(helper.make_node("Identity" if logits else "Sigmoid", ["y"], ["matte"]))
    weight = np.broadcast_to(np.float32(std) * 40 / 3, 3).reshape(1, 3, 1, 1)
    bias = np.float32([40 * (np.mean(mean) - 0.5)])
    graph = helper.make_graph(
        nodes,
        "foreign",
        [helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, shape) for n in range(inputs)],
        [helper.make_tensor_value_info("matte", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weight.copy(), "weight"), numpy_helper.from_array(bias, "bias")],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path
    )
    return path


def make_disc_matte(height=128, width=128, softness=16.0, radius=0.3):
    """Returns a centred disc whose edge falls from 1 to 0 over `softness` pixels."""
    y, x = np.ogrid[:height, :width]
    distance = np.hypot(y - height / 2, x - width / 2)
    return np.clip((radius * min(height, width) - distance) / softness + 0.5, 0, 1).astype(
        np.float32
    )


def composite_colours(alpha, foreground=RED, background=GREEN):
    return np.round(alpha[..., None] * foreground + (1 - alpha[..., None]) * background).astype(
        np.uint8
    )


def quantize_matte(alpha):
    return np.round(alpha * 255).astype(np.uint8)


def make_exact_trimap(alpha):
    """Returns the trimap whose unknown region is exactly where 0 < `alpha` < 1."""
    return np.select([alpha == 0, alpha == 1], [0, 255], 128).astype(np.uint8)


def save_image(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **options)
    return path


def load_image(path):
    with Image.open(path) as image:
        return np.asarray(image)


def encode_pixels(pixels, format="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(content := io.BytesIO(), format, **options)
    return content.getvalue()


def write_labelled_set(directory, count=6, labels="alpha", size=72):
    """Writes images of a reddish disc on a greenish background, and their mattes."""
    rng = np.random.default_rng(0)
    for index in range(count):
        alpha = np.roll(
            make_disc_matte(size, size, 4, rng.uniform(0.2, 0.35)), rng.integers(-8, 9, 2), (0, 1)
        )
        foreground, background = (
            RED * 0.7 + rng.integers(70, size=3),
            GREEN * 0.7 + rng.integers(70, size=3),
        )
        save_image(
            directory / "image" / f"p{index}.png", composite_colours(alpha, foreground, background)
        )
        save_image(directory / labels / f"p{index}.png", quantize_matte(alpha))
    return directory


def write_cutouts(directory, count=4, height=96, width=96):
    """Writes RGBA discs with smooth colours, each at a different offset."""
    rng = np.random.default_rng(1)
    for index in range(count):
        alpha = np.roll(make_disc_matte(height, width, 10), rng.integers(-15, 16, 2), (0, 1))
        save_image(
            directory / f"fg{index}.png",
            np.dstack([make_smooth_colours(height, width, rng), quantize_matte(alpha)]),
        )
    return directory


def write_backgrounds(directory, count=3):
    rng = np.random.default_rng(2)
    for index in range(count):
        save_image(directory / f"bg{index}.png", make_smooth_colours(80 + 30 * index, 120, rng))
    return directory


def make_smooth_colours(height, width, rng):
    corners = Image.fromarray(rng.integers(30, 226, (4, 4, 3), dtype=np.uint8))
    return np.asarray(corners.resize((width, height), Image.Resampling.BILINEAR))


def make_icc_profile(name, gamma):
    """Returns a matrix ICC profile; `name` is "p3", "adobe" or "grey"."""
    primaries = {
        "p3": [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)],
        "adobe": [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)],
    }

    def encode_xyz(values):
        return struct.pack(">3i", *(round(value * 65536) for value in values))

    white = encode_xyz((0.9642, 1, 0.8249))
    curve = b"curv\0\0\0\0" + struct.pack(">IHxx", 1, round(gamma * 256))
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white}
    if name == "grey":
        tags[b"kTRC"] = curve
    for channel, primary in zip((b"r", b"g", b"b"), primaries.get(name, ()), strict=False):
        tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + encode_xyz(primary), channel + b"TRC": curve}
    table, body = struct.pack(">I", len(tags)), b""
    for tag, content in tags.items():
        table += tag + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(content))
        body += content
    colour_model = b"GRAY" if name == "grey" else b"RGB "
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x",
        128 + len(table + body),
        0x02100000,
        b"mntr",
        colour_model,
        b"XYZ ",
        b"acsp",
    )
    return (header + white).ljust(128, b"\0") + table + body
