import asyncio
import io
import select
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote, urlsplit

import cv2
import httpx
import numpy as np
import pytest
from PIL import Image
from starlette.testclient import TestClient

import mattekit
from mattekit.web import forms
from mattekit.web.access import Access
from mattekit.web.app import create_app
from mattekit.web.limits import Limits
from support import (
    composite_colours,
    encode_pixels,
    load_image,
    make_disc_matte,
    make_exact_trimap,
    quantize_matte,
)

TRUTH = make_disc_matte(200, 300, 4)
PHOTO = encode_pixels(composite_colours(TRUTH))


@pytest.fixture(scope="module")
def client(serving, key_model):
    limits = ("--max-megabytes", 2, "--max-megapixels", 1, "--queue", 10)
    with (
        serving("--model", key_model, *limits) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        yield client


def decode_response(response):
    assert (response.status_code, response.headers["content-type"]) == (200, "image/png")
    return load_image(io.BytesIO(response.content))


def post_remove(client, content=PHOTO, name="a.png", headers=None, **data):
    return client.post("api/remove", files={"file": (name, content)}, data=data, headers=headers)


@pytest.mark.parametrize("data", [{}, {"quality": "best"}, {"background": "blur"}], ids=str)
def test_response_matches_library(client, key_model, data):
    expected = mattekit.cutout(PHOTO, model=key_model, **data)
    assert np.array_equal(decode_response(post_remove(client, **data)), expected)
    assert client.base_url.host == "127.0.0.1"


@pytest.mark.parametrize(
    ("subject", "notice"), [("people", "subject=any"), ("any", "no subject was found")]
)
def test_empty_result_sets_notice_header(client, subject, notice):
    empty_photo = encode_pixels(composite_colours(np.zeros((40, 60))))
    response = post_remove(client, empty_photo, subject=subject, quality="fast")
    assert not decode_response(response)[..., 3].any()
    assert notice in response.headers["mattekit-notice"]
    assert "mattekit-notice" not in post_remove(client, subject=subject, quality="fast").headers


def test_edit_accepts_result_above_upload_limit(client):
    noise = np.random.default_rng(0).integers(0, 256, (800, 800, 4), np.uint8)
    photo, cutout = encode_pixels(noise[..., :3], "TIFF"), encode_pixels(noise)
    assert 1.9e6 < len(photo) < 2e6 < len(cutout)
    files = {"file": photo, "cutout": cutout, "backdrop": photo}
    assert decode_response(client.post("api/edit", files=files)).shape == (800, 800, 3)
    response = client.post("api/edit", files=files | {"backdrop": ("b.png", cutout)})
    assert response.status_code == 413
    assert response.json()["detail"] == "b.png: is over the limit of 2 MB"


def test_trimap_matches_library(client):
    def post_trimap(trimap):
        return client.post("api/remove", files={"file": PHOTO, "trimap": encode_pixels(trimap)})

    trimap = make_exact_trimap(TRUTH)
    trimap[:20] = 255
    assert np.array_equal(decode_response(post_trimap(trimap)), mattekit.cutout(PHOTO, trimap))
    assert "the trimap: is 300×100" in post_trimap(trimap[:100]).json()["detail"]


@pytest.mark.parametrize("data", [{}, {"om": "1"}, {"background": "red"}, {"bgc": "0,0,0,9"}])
def test_response_keeps_dpi(client, data):
    response = post_remove(
        client,
        encode_pixels(composite_colours(TRUTH), "JPEG", dpi=(300, 150)),
        quality="fast",
        **data,
    )
    assert Image.open(io.BytesIO(response.content)).info["dpi"] == pytest.approx((300, 150), 1e-3)
    assert "mattekit-warning" not in response.headers


def test_remove_supports_mask_and_backgrounds(client):
    assert np.abs(decode_response(post_remove(client, only_mask="1")) / 255 - TRUTH).mean() < 0.005
    assert decode_response(post_remove(client, background="#0040ff"))[0, 0].tolist() == [0, 64, 255]
    files = {"file": PHOTO, "backdrop": encode_pixels(np.full((5, 5, 3), 77, np.uint8))}
    assert decode_response(client.post("api/remove", files=files))[0, 0].tolist() == [77] * 3


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"files": {"file": ("a.jpg", b"<html>")}}, 400, "a.jpg: is not an image"),
        ({"files": {"file": ("a.png", PHOTO[:400])}}, 400, "a.png: cannot be read"),
        ({"files": {"file": ("a.png", b"")}}, 400, "is not an image"),
        ({"files": {"quality": (None, "fast")}}, 400, "file: this field is missing"),
        ({"files": {"file": (None, __file__)}}, 400, "must be an uploaded file"),
        ({"files": [("file", PHOTO)] * 2}, 400, "twice"),
        ({"files": {"file": PHOTO}, "params": {"crop": "1"}}, 400, "crop: is not a query"),
        ({"files": {"file": PHOTO}, "data": {"quality": "top"}}, 400, "one of fast"),
        ({"files": {"file": PHOTO}, "data": {"background": __file__}}, 400, "CSS colour"),
        ({"content": PHOTO}, 415, "multipart"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        ({"files": {"file": bytes(2_100_000)}}, 413, "limit of 2 MB"),
        (
            {"files": {"file": encode_pixels(Image.new("1", (1100, 1000)))}},
            413,
            "limit of 1 megapixels",
        ),
        ({"files": {"file": encode_pixels(Image.new("1", (20_000, 20_000)))}}, 413, "megapixels"),
    ],
)
def test_invalid_request_reports_status_and_cause(client, request_, status, cause):
    response = client.post("api/remove", **request_)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_chunked_body_is_limited(client):
    head = b'--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n'
    headers = {"content-type": "multipart/form-data; boundary=b"}
    response = client.post(
        "api/remove", content=iter([head, *[bytes(10**5)] * 30]), headers=headers
    )
    assert response.status_code == 413


def begin_upload(client, length, endpoint="remove"):
    """Sends the headers alone."""
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=20)
    lines = [f"POST /api/{endpoint} HTTP/1.1", "host: localhost", f"content-length: {length}"]
    connection.sendall(
        "\r\n".join([*lines, "content-type: multipart/form-data; boundary=b\r\n\r\n"]).encode()
    )
    return connection


def test_oversized_upload_is_rejected_from_header(client):
    with begin_upload(client, 10**10) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(("count", "length"), [(11, 1000), (3, 9 * 10**6)])
def test_full_queue_returns_503_and_recovers(client, count, length):
    connections = [begin_upload(client, length, "edit") for _ in range(count)]
    (rejected,), _, _ = select.select(connections, [], [], 20)
    assert rejected.recv(12) == b"HTTP/1.1 503"
    assert "busy" in post_remove(client).json()["detail"]
    for connection in connections:
        connection.close()
    assert any(time.sleep(0.1) or post_remove(client).status_code == 200 for _ in range(100))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "site.example"}, 403),
        ({"host": "localhost.site.example:80"}, 403),
        ({"origin": "http://site.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:8000", "origin": "http://localhost:3000"}, 403),
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, 200),
        ({"host": "[::1]:8000"}, 200),
    ],
)
def test_loopback_server_rejects_foreign_host_and_origin(client, headers, status):
    assert post_remove(client, headers=headers).status_code == status
    assert client.get("", headers=headers).status_code == status


def test_network_server_accepts_any_host_and_writes_no_file(key_model, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("disk"))
    noise = encode_pixels(np.random.default_rng(0).integers(0, 256, (800, 800, 3), np.uint8))
    app = TestClient(
        create_app(mattekit.Matter(key_model), access=Access(loopback=False)),
        "http://matting.example",
    )
    assert len(noise) > 2**20
    assert decode_response(post_remove(app, noise, quality="fast")).shape == (800, 800, 4)


def test_file_name_is_escaped_in_header(client):
    header = post_remove(client, name="../é; x=<b>'.jpg").headers["content-disposition"]
    disposition, _, name = header.partition("; filename*=UTF-8''")
    assert (disposition, unquote(name)) == ("inline", "é; x=<b>'.png")
    assert not set(name) & set(" ;=<>'/")


def test_concurrent_clients_get_their_own_results(client):
    def check_upload(index):
        truth = make_disc_matte(40 + 7 * index, 300 - 4 * index, 3, 0.2 + index / 200)
        content = encode_pixels(composite_colours(truth))
        if index % 10 == 3:
            return post_remove(client, content[:99]).status_code == 400
        return (
            np.abs(decode_response(post_remove(client, content))[..., 3] / 255 - truth).mean()
            < 0.01
        )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(check_upload, range(48)))


def test_api_reference_works_offline(client):
    form = client.get("openapi.json").json()["paths"]["/api/remove"]["post"]["requestBody"]
    assert form["content"]["multipart/form-data"]["schema"]["required"] == ["file"]
    page = client.get("docs").text
    assert "POST /api/remove" in page and "2 MB" in page and "//" not in page


def test_serve_reports_port_conflict(client, cli_error):
    assert "cannot listen" in cli_error("serve", "--port", urlsplit(str(client.base_url)).port)


def post_edit(client, matte, marks, **data):
    cutout = encode_pixels(np.dstack([composite_colours(TRUTH), quantize_matte(matte)]))
    files = {"file": PHOTO, "cutout": cutout, "marks": encode_pixels(marks)}
    return client.post("api/edit", files=files, data={"only_mask": "true", **data})


@pytest.mark.parametrize("scale", [1, 0.5])
def test_strokes_change_only_nearby_pixels(client, scale):
    matte, marks = TRUTH.copy(), np.zeros((200, 300, 4), np.uint8)
    matte[92:108, 142:158] = 0  # a hole, of which the stroke covers the middle
    matte[20:36, 20:36] = matte[160:180, 260:280] = 1  # two blobs, of which one is marked
    matte[85:115, 195:225] = 1  # a protrusion on the edge
    marks[94:106, 144:156], marks[22:34, 22:34] = (0, 255, 0, 255), (255, 0, 0, 255)
    marks[80:120, 190:230] = (0, 0, 255, 255)
    marks = cv2.resize(marks, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    result = decode_response(post_edit(client, matte, marks))
    assert np.abs(result / 255 - TRUTH)[:150].max() < 0.3
    assert np.array_equal(result[135:], quantize_matte(matte)[135:])
    assert (result[94:106, 144:156].min(), result[22:34, 22:34].max()) == (255, 0)


def test_greyscale_cutout_with_few_levels_is_not_read_as_class_mask(client):
    matte = (TRUTH > 0.5).astype(np.uint8) * 3
    files = {"file": PHOTO, "cutout": encode_pixels(matte)}
    response = client.post("api/edit", files=files, data={"only_mask": "true"})
    assert np.array_equal(decode_response(response), matte)


def test_strokes_apply_before_points(client):
    matte, marks = np.zeros((200, 300), np.float32), np.zeros((200, 300, 4), np.uint8)
    matte[80:120, 20:280], marks[:, 135:165] = 1, (255, 0, 0, 255)  # cuts one part in two
    result = decode_response(post_edit(client, matte, marks, point="50,100"))
    assert (result[90:110, 30:110].min(), result[:, 165:].max()) == (255, 0)


def test_edit_accepts_matte_and_rejects_opaque_photo(client):
    matte = quantize_matte(TRUTH)
    response = client.post("api/edit", files={"file": PHOTO, "cutout": encode_pixels(matte)})
    assert np.array_equal(decode_response(response)[..., 3], matte)
    response = client.post("api/edit", files={"file": PHOTO, "cutout": PHOTO})
    assert response.json()["detail"].startswith("cutout: is opaque")


def test_edit_rejects_unknown_field(client):
    response = post_edit(client, TRUTH, np.zeros((200, 300, 4), np.uint8), url="a.png")
    assert response.json()["detail"].startswith("url: is not a field")


def test_slow_upload_loses_its_queue_slot(key_model, monkeypatch):
    """No pause reaches the timeout, but the rate is far below the minimum."""
    monkeypatch.setattr(forms, "_UPLOAD_TIMEOUT", 1)
    app = create_app(mattekit.Matter(key_model, "fast"), Limits(queue=1))

    async def generate_body():
        yield b'--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n'
        for _ in range(500):
            yield await asyncio.sleep(0.01, b"x")

    async def post_twice():
        headers = {"content-type": "multipart/form-data; boundary=b"}
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            slow = await client.post("api/remove", content=generate_body(), headers=headers)
            return slow.status_code, (await post_remove(client)).status_code

    assert asyncio.run(post_twice()) == (408, 200)


def test_marks_with_other_aspect_ratio_are_rejected(client):
    response = post_edit(client, TRUTH, np.zeros((300, 200, 4), np.uint8))
    assert "not the shape" in response.json()["detail"]
