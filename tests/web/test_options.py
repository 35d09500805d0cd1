"""The API's fields for choosing and framing the subject give what Python gives."""

import io

import numpy as np
import pytest
from fastapi.testclient import TestClient

from mattekit import Matter
from mattekit.web.app import create_app
from mattekit.web.limits import Limits
from support import (
    composite_colours,
    encode_pixels,
    load_image,
    make_disc_matte,
    write_external_model,
)

ALPHA = np.hstack(
    [make_disc_matte(radius=0.2), make_disc_matte(radius=0.4), make_disc_matte(radius=0.3)]
)
PHOTO = encode_pixels(composite_colours(ALPHA))


def post_photo(matter, endpoint="remove", files=(), **data):
    client = TestClient(create_app(matter, Limits(megapixels=1)), "http://localhost")
    return client.post(
        f"/api/{endpoint}", data=data, files={"file": ("a.png", PHOTO), **dict(files)}
    )


@pytest.fixture(scope="module")
def matter(key_model):
    return Matter(key_model, "fast")


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("png", {"points": ["64,64", "320,64"], "crop": True, "margin": "5%"}),
        ("jpg", {"largest": True, "canvas": "90x120", "background": "white"}),
        ("tiff", {"box": "0,0,192,128", "crop": True, "margin": 9, "depth": 16}),
        ("webp", {"only_mask": True, "points": ["192,64,drop"]}),
        ("psd", {"keep_metadata": True}),
    ],
)
def test_response_matches_saved_file(matter, tmp_path, format, options):
    matter.save(PHOTO, path := tmp_path / f"a.{format}", **options)
    fields = {"point" if key == "points" else key: value for key, value in options.items()}
    response = post_photo(matter, format=format, **fields)
    assert response.content == path.read_bytes()
    assert response.headers["content-disposition"].endswith(path.name)
    assert response.headers["content-type"].endswith(
        {"jpg": "jpeg", "psd": "shop"}.get(format, format)
    )


def test_edit_selects_parts(matter):
    edited = post_photo(matter, "edit", {"cutout": post_photo(matter).content}, largest=True)
    expected = np.asarray(matter.cutout(PHOTO, largest=True))
    assert np.array_equal(load_image(io.BytesIO(edited.content))[..., 3], expected[..., 3])


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"canvas": "2000x2000"}, 413, "limit of 1 megapixels"),
        ({"crop": True, "margin": 9000}, 413, "limit of 1 megapixels"),
        ({"format": "jpg"}, 400, "JPEG holds no transparency"),
        ({"box": "left"}, 400, "must be X,Y,W,H"),
        ({"point": "2,2"}, 400, "touches no part"),
    ],
)
def test_invalid_option_reports_cause(matter, fields, status, cause):
    response = post_photo(matter, **fields)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)


def test_external_model_serves_rembg_request(tmp_path):
    matter = Matter(
        write_external_model(tmp_path / "m.onnx", mean=0.7), "fast", model_input="signed"
    )
    response = post_photo(matter, model="u2net")
    assert np.array_equal(load_image(io.BytesIO(response.content)), matter.cutout(PHOTO))
