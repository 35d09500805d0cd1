"""Requests as rembg's clients send them."""

import io

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, grey_opening
from starlette.testclient import TestClient

from mattekit.matting.matter import Matter
from mattekit.web.app import create_app
from support import composite_colours, encode_pixels, load_image, make_disc_matte, make_exact_trimap

TRUTH = make_disc_matte(60, 80, 6)
PHOTO = encode_pixels(composite_colours(TRUTH))
DEFAULTS = {"model": "u2net", "a": "False", "af": 240, "ab": 10, "ae": 10, "om": "0", "ppm": "no"}
DEFAULTS |= {"dc": "false", "vm": "false"}


@pytest.fixture(scope="module")
def post_remove(key_model):
    client = TestClient(create_app(Matter(key_model)), "http://localhost")

    def post(query=None, photo=PHOTO, **data):
        data = {"quality": "fast"} | data
        return client.post("api/remove", files={"file": photo}, data=data, params=query)

    return post


def decode_response(response):
    assert response.status_code == 200, response.text
    return load_image(io.BytesIO(response.content))


def test_default_and_empty_values_change_nothing(post_remove):
    expected = decode_response(post_remove())
    assert np.array_equal(
        decode_response(post_remove({"bgc": "", "extras": "{}"}, **DEFAULTS)), expected
    )
    assert np.array_equal(decode_response(post_remove(**dict.fromkeys(DEFAULTS, ""))), expected)


def test_unknown_fields_and_dc_change_nothing(post_remove):
    response = post_remove({"url": "a.png"}, dc="true", future_option="x")
    assert np.array_equal(decode_response(response), decode_response(post_remove()))


def test_om_overrides_a_and_bgc(post_remove):
    matte = decode_response(post_remove())[..., 3]
    assert np.array_equal(
        decode_response(post_remove({"bgc": "1,2,3,255"}, om="True", a="true")), matte
    )
    assert np.array_equal(decode_response(post_remove({"om": "1"})), matte)
    assert decode_response(post_remove({"om": "1"}, om="false")).ndim == 3


@pytest.mark.parametrize("bgc", ["0,0,255", "0, 0, 255, 255", "0,0,255,128", "0,0,255,0"])
def test_bgc_is_composited_with_its_opacity(post_remove, bgc):
    opacity = [*map(int, bgc.split(",")), 255][3]
    alpha, result = (
        decode_response(post_remove())[..., 3] / 255,
        decode_response(post_remove({"bgc": bgc})),
    )
    assert result[0, 0].tolist() == [0, 0, 255, opacity]
    assert result[30, 40].tolist() == [255, 0, 0, 255]
    assert np.abs(result[..., 3] - (255 * alpha + opacity * (1 - alpha))).max() <= 1


def test_ppm_opens_blurs_and_thresholds(post_remove):
    photo = composite_colours(TRUTH)
    photo[:, 5] = 255, 0, 0
    matte, mask = (
        decode_response(post_remove(photo=encode_pixels(photo), om=1, ppm=ppm)) for ppm in (0, 1)
    )
    cross = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    smooth = gaussian_filter(grey_opening(matte, footprint=cross).astype(float), 2)
    assert matte[:, 5].min() > 127
    assert np.array_equal(mask[abs(smooth - 127) > 2], 255 * (smooth >= 127)[abs(smooth - 127) > 2])


def test_a_and_vm_run_trimap_model(post_remove):
    matte = decode_response(post_remove(om=1))
    trimap = make_exact_trimap(np.select([matte < 50, matte > 200], [0, 1], 0.5))
    expected = np.asarray(Matter().cutout(PHOTO, trimap))
    assert np.array_equal(decode_response(post_remove(a=1, af=200, ab=50, ae=0)), expected)
    assert np.array_equal(decode_response(post_remove(vm=1, af=200, ab=50, ae=0)), expected)
    assert not np.array_equal(decode_response(post_remove(a=1, af=200, ab=50, ae=9)), expected)
    assert decode_response(post_remove(a=1, ae=1000)).shape == expected.shape


@pytest.mark.parametrize(
    ("data", "notice"),
    [
        ({}, "no subject"),
        ({"model": "u2net_human_seg"}, "nobody"),
        ({"model": "ben3"}, "no subject"),
        ({"model": "isnet-general-use"}, "no subject"),
        ({"model": "u2net", "subject": "people"}, "nobody"),
    ],
)
def test_model_name_selects_subject(post_remove, data, notice):
    response = post_remove(photo=encode_pixels(composite_colours(0 * TRUTH)), **data)
    assert response.headers["mattekit-notice"].startswith(notice)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("model", value) for value in ("sam", "u2net_custom", __file__)),
        *(("bgc", value) for value in ("red", "1,2", "0,0,256")),
        ("extras", '{"model_path": "a.onnx"}'),
        ("om", "maybe"),
        ("af", "256"),
        ("ae", "-1"),
    ],
)
def test_unsupported_value_is_rejected(post_remove, key, value):
    for response in (post_remove({key: value}), post_remove(**{key: value})):
        assert response.status_code == 400
        assert response.json()["detail"].startswith(f"{key}: ")
