"""The three quality levels, and the choice of subject."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import pytest
from skimage import data

import mattekit
from mattekit.matting.config import QUALITIES
from mattekit.runtime.model import load_bundled_model
from mattekit.runtime.session import Session
from support import composite_colours, make_disc_matte, quantize_matte, write_colour_key_model

parametrize_quality = pytest.mark.parametrize("quality", QUALITIES)


@parametrize_quality
def test_portrait_matte_is_saturated(portrait, quality):
    alpha = mattekit.matte(portrait, quality=quality)
    assert (alpha.dtype, alpha.min(), alpha.max()) == (np.float32, 0, 1)
    assert min(alpha[90:150, 160:210].min(), alpha[280:330, 80:130].mean()) > 0.98
    assert not (alpha[10:90, 290:].any() or alpha[10:130, :50].any())


@parametrize_quality
@pytest.mark.parametrize("name", ["coffee", "rocket", "brick"])
def test_photo_without_people_gives_empty_matte(name, quality):
    assert mattekit.matte(getattr(data, name)(), quality=quality, subject="people").mean() < 0.002


@parametrize_quality
@pytest.mark.parametrize("change", ["grey", "dim", "small"])
def test_degraded_photo_gives_similar_matte(portrait, quality, change):
    expected = mattekit.matte(portrait, quality=quality)
    if change == "small":
        canvas = cv2.resize(data.rocket(), (1200, 900))
        canvas[452:, 100:460] = portrait
        alpha = mattekit.matte(canvas, quality=quality)[452:, 100:460]
    else:
        photo = portrait // 4 if change == "dim" else cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY)
        alpha = mattekit.matte(photo, quality=quality)
    assert np.abs(alpha - expected)[:320].mean() < 0.03  # below, a helmet may count or not


@parametrize_quality
@pytest.mark.parametrize("shape", [(1, 1), (17, 3000), (2500, 3), (63, 65)])
def test_matte_supports_extreme_shapes(key_model, quality, shape):
    alpha = np.zeros(shape, np.float32)
    alpha[shape[0] // 2 :, shape[1] // 2 :] = 1
    matte = mattekit.matte(composite_colours(alpha), quality=quality, model=key_model)
    assert matte.shape == shape
    assert np.abs(matte - alpha).mean() < 0.15


@pytest.mark.parametrize("quality", ["balanced", "best"])
def test_refiner_recovers_thin_strands(key_model, quality):
    """The key model sees 128×128 pixels of a photo with 25 times as many."""
    rng, canvas = np.random.default_rng(0), quantize_matte(make_disc_matte(1280, 1280, 2))
    for angle in rng.uniform(0, 2 * np.pi, 150):
        ends = [(r * np.cos(a), r * np.sin(a)) for r, a in ((375, angle), (402, angle + 0.06))]
        cv2.line(canvas, *(np.array(ends) + 640).astype(int).tolist(), 255, 3)
    truth = cv2.resize(canvas, (640, 640), interpolation=cv2.INTER_AREA) / np.float32(255)
    fast, refined = (
        np.abs(
            mattekit.matte(composite_colours(truth), model=key_model, quality=level) - truth
        ).mean()
        for level in ("fast", quality)
    )
    assert refined < 0.6 * fast


@parametrize_quality
def test_subject_selects_model_output(key_model, quality):
    left = np.pad(make_disc_matte(200, 200, 2), ((0, 0), (0, 200)))
    photo = composite_colours(left[:, ::-1], np.array([0, 0, 255]), composite_colours(left))
    for subject, truth in {"people": left, "any": left + left[:, ::-1]}.items():
        alpha = mattekit.matte(photo, quality=quality, model=key_model, subject=subject)
        assert np.abs(alpha - truth).mean() < 0.01


def test_missing_subject_output_is_rejected(tmp_path, portrait):
    model = write_colour_key_model(tmp_path / "m.onnx", outputs=("alpha",))
    with pytest.raises(mattekit.MattekitError, match=r"m\.onnx: has no output for subject any"):
        mattekit.matte(portrait, model=model, subject="any")


def test_unknown_quality_is_rejected(portrait):
    with pytest.raises(mattekit.MattekitError, match="did you mean balanced"):
        mattekit.matte(portrait, quality="balance")


@parametrize_quality
def test_thread_count_does_not_change_matte(portrait, quality):
    single, multiple = (mattekit.Matter(None, quality, threads=n).matte(portrait) for n in (1, 3))
    assert np.abs(single - multiple).max() < 1e-3


def test_int8_products_do_not_saturate(tmp_path):
    helper, tensor_types = onnx.helper, onnx.TensorProto
    graph = helper.make_graph(
        [helper.make_node("MatMulInteger", ["x", "weights"], ["sums"])],
        "products",
        [helper.make_tensor_value_info("x", tensor_types.UINT8, [8, 64])],
        [helper.make_tensor_value_info("sums", tensor_types.INT32, [8, 32])],
        [onnx.numpy_helper.from_array(np.full((64, 32), 127, np.int8), "weights")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    session = Session(tmp_path / "products.onnx", model.SerializeToString(), "cpu")
    (sums,) = session.run(None, {"x": np.full((8, 64), 255, np.uint8)})
    assert (sums == 64 * 255 * 127).all()


def test_concurrent_loads_share_bundled_model():
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: load_bundled_model("student", "cpu", 7), range(4))
    assert all(model is first for model in others)
