"""The inference steps of imported models, against reference versions of the authors' code."""

import json
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest
from skimage.transform import resize

import mattekit
from mattekit.adaptation.teachers import load_teacher
from mattekit.formats.reading import Photo
from mattekit.matting.authors_inference import predict_portrait, predict_with_trimap
from mattekit.runtime.description import ModelDescription
from mattekit.runtime.model import Model
from support import (
    composite_colours,
    make_disc_matte,
    make_exact_trimap,
    make_smooth_colours,
    quantize_matte,
    save_image,
    write_colour_key_model,
)

RGB = make_smooth_colours(200, 301, np.random.default_rng(0))
TRIMAP = make_exact_trimap(make_disc_matte(200, 301, 60))


class Recorder(SimpleNamespace):
    """A mock model that records its inputs. `outputs` maps float inputs to named outputs."""

    def __init__(self, inference, outputs, inputs=("image", "trimap")):
        description = ModelDescription(inputs=inputs, inference=inference)
        super().__init__(description=description, needs_trimap="trimap" in inputs, seen=[])
        self.outputs = outputs

    def __call__(self, **inputs):
        return self.predict(["alpha"], **inputs)[0]

    def predict(self, names, **inputs):
        floats = [np.float32(x / 255 if x.dtype == np.uint8 else x) for x in inputs.values()]
        self.seen.append(floats)
        return [self.outputs(*floats)[name] for name in names]


def quantize_expected(alpha):
    return np.where(TRIMAP == 128, np.floor(alpha * 255), TRIMAP) / 255


@pytest.mark.parametrize(
    ("inference", "padding"), [("mirror", [(0, 8), (0, 3)]), ("margin", [(32, 56), (32, 51)])]
)
def test_mirror_padding_is_cropped_and_matte_is_floored(inference, padding):
    model = Recorder(inference, lambda image, trimap: {"alpha": image[..., 0] * 0.999})
    alpha = predict_with_trimap(model, Photo(RGB), TRIMAP)
    ((image, trimap),) = model.seen
    np.testing.assert_allclose(image, np.pad(RGB / 255, [*padding, (0, 0)], "reflect"), atol=1e-6)
    np.testing.assert_array_equal(trimap, np.pad(TRIMAP // 127 / 2, padding, "reflect"))
    np.testing.assert_allclose(alpha, quantize_expected(RGB[..., 0] / 255 * 0.999), atol=1e-6)


def test_indexnet_matte_is_resized_before_clipping():
    raw = np.random.default_rng(0).uniform(-1, 2, (224, 320)).astype(np.float32)
    model = Recorder("resize", lambda image, trimap: {"unclipped": 0.5 + raw / 16})
    alpha = predict_with_trimap(model, Photo(RGB), TRIMAP)
    ((image, trimap),) = model.seen
    assert (image.shape, set(np.unique(trimap))) == ((224, 320, 3), {0, 0.5, 1})
    expected = quantize_expected(
        cv2.resize(raw, (301, 200), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    )
    assert np.mean(abs(alpha - expected) < 1e-6) > 0.999


@pytest.mark.parametrize(
    ("inference", "shapes"),
    [("hybrid-3-2", [(64, 96), (96, 128)]), ("hybrid-2-1", [(96, 128), (192, 288)])],
)
def test_hybrid_inference_fuses_two_scales(inference, shapes):
    def outputs(image):
        classes = np.float32(make_exact_trimap(make_disc_matte(*image.shape[:2], 9)) // 127 / 2)
        return {"classes": classes, "detail": image[..., 1].copy()}

    noisy = RGB + np.random.default_rng(0).integers(25, size=RGB.shape, dtype=np.uint8)
    model = Recorder(inference, outputs, ("image",))
    alpha = predict_portrait(model, Photo(noisy))
    small, large = (resize(noisy, shape) for shape in shapes)
    np.testing.assert_allclose(model.seen[0][0], small, atol=1e-4)
    classes = resize(outputs(small)["classes"].astype(float), RGB.shape[:2]).round(9)
    expected = np.where(classes % 1 == 0, classes, resize(large[..., 1], RGB.shape[:2]))
    assert np.mean(abs(alpha - expected) < 1e-4) > 0.999
    assert predict_portrait(model, Photo(RGB[:1, :1])).shape == (1, 1)


def test_mgm_keeps_largest_component_unless_trimap_is_given():
    mask = np.zeros(TRIMAP.shape, np.uint8)
    mask[10:90, 10:90] = mask[150:160, 200:210] = 255
    mask[100:110, 10:20] = 127
    model = Recorder("margin", lambda image, mask: {"alpha": mask}, ("image", "mask"))
    assert predict_portrait(model, Photo(RGB), mask).sum() == 6400
    assert predict_with_trimap(model, Photo(RGB), np.where(mask == 127, 128, mask)).sum() == 6500


def test_eval_reports_count_of_oversized_photos(cli, tmp_path):
    inputs = ("image", "trimap")
    model = write_colour_key_model(tmp_path / "m.onnx", inputs, inference="margin", size=32)
    for name, side in (("small", 64), ("large", 65)):
        save_image(Path(f"set/image/{name}.png"), composite_colours(make_disc_matte(side, side)))
        save_image(Path(f"set/alpha/{name}.png"), quantize_matte(make_disc_matte(side, side)))
        save_image(Path(f"set/trimap/{name}.png"), make_exact_trimap(make_disc_matte(side, side)))
    result = json.loads(cli("eval", "--model", model, "set", "--json").out)
    assert result["mean"]["sad"] == 0
    assert result["notes"] == [f"{model}: too large to run as its authors do: 1 of the photos."]


def test_matte_with_trimap_applies_inference_steps(tmp_path, monkeypatch):
    shapes, run = [], mattekit.runtime.model.Model.run

    def record_shapes(self, outputs, **inputs):
        shapes.append(inputs["image"].shape[1:3])
        return run(self, outputs, **inputs)

    monkeypatch.setattr(mattekit.runtime.model.Model, "run", record_shapes)
    model = write_colour_key_model(
        tmp_path / "m.onnx", ("image", "trimap"), inference="margin", size=128
    )
    np.testing.assert_allclose(
        mattekit.matte(RGB, TRIMAP, model=model), quantize_expected(RGB[..., 0] / 255), atol=1e-6
    )
    assert shapes == [(288, 384)]


def test_matte_and_teacher_apply_hybrid_inference(tmp_path):
    path = tmp_path / "m.onnx"
    model = onnx.load(
        write_colour_key_model(path, outputs=("alpha", "green", "soft"), inference="hybrid-2-1")
    )
    for number, name in ((1, "detail"), (2, "classes")):
        model.graph.node.append(
            onnx.helper.make_node("Identity", [model.graph.output[number].name], [name])
        )
        model.graph.output[number].name = name
    onnx.save(model, path)
    expected = predict_portrait(Model.load(path), Photo(RGB))
    assert abs(expected - RGB[..., 1] / 255).max() < 0.02
    for quality in ("fast", "best"):
        np.testing.assert_array_equal(mattekit.matte(RGB, model=path, quality=quality), expected)
    np.testing.assert_array_equal(load_teacher(path).predict(Photo(RGB)).alpha, expected)


def test_description_without_inference_key_has_default():
    assert ModelDescription.from_metadata({"mattekit": '{"version": 1}'}, "m").inference == "none"
