"""Tokens and origins. A server "on the network" is bound to loopback and told otherwise."""

import os

import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

import mattekit.web.app  # noqa: F401  (it must bind `is_loopback` before a test replaces that)
from browsing import download_image, save_screenshot, upload_files
from mattekit.web.access import TOKEN_VARIABLE, Access
from support import composite_colours, encode_pixels, make_disc_matte

PHOTO = encode_pixels(composite_colours(make_disc_matte(40, 40, 2)))
SITE = {"origin": "https://shop.example"}


@pytest.fixture
def start_server(cli, monkeypatch, key_model):
    """Runs `serve` up to its event loop. Returns a client of its application, and its stderr."""
    apps = []
    monkeypatch.setattr("mattekit.web.server.run_server", lambda app, _: apps.append(app))

    def run(*options, token="", network=False):
        monkeypatch.setenv(TOKEN_VARIABLE, token)
        monkeypatch.setattr("mattekit.web.access.is_loopback", lambda _: not network)
        result = cli("serve", "--port", 0, "--model", key_model, *options)
        assert result.code == 0, result.err
        assert result.out.startswith("http://") and result.out.count("\n") == 1
        return TestClient(apps[-1], "http://localhost"), result.err

    return run


def post_remove(client, token=None, **headers):
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    data = {"quality": "fast"}
    return client.post("api/remove", files={"file": PHOTO}, data=data, headers=headers)


@pytest.mark.parametrize(
    ("address", "needs_token"),
    [("127.0.0.1", False), ("::1", False), ("0.0.0.0", True), ("::", True), ("192.0.2.1", True)],
)
def test_non_loopback_address_requires_token(address, needs_token):
    assert bool(Access.configure(address, "", False, ()).token) == needs_token


def test_generated_token_is_printed_and_required(start_server):
    client, printed = start_server(network=True)
    token = printed.split()[-1]
    assert token != start_server(network=True)[1].split()[-1]
    assert [post_remove(client, value).status_code for value in (None, token[1:], token)] == [
        401,
        401,
        200,
    ]
    for path, methods in client.get("openapi.json").json()["paths"].items():
        (method,) = methods
        assert client.request(method, path).status_code == (200 if path == "/health" else 401)
    assert client.get("health").json() == {"status": "ok"}


@pytest.mark.parametrize("network", [False, True])
def test_configured_token_is_required_and_not_printed(start_server, network):
    client, printed = start_server(token="s3cret\n", network=network)
    assert not printed
    assert post_remove(client).headers["www-authenticate"] == "Bearer"
    assert post_remove(client, "s3cret", host="matting.example").status_code == 200


def test_no_auth_opens_the_api(start_server):
    client, printed = start_server("--no-auth", network=True)
    assert (printed, post_remove(client).status_code) == ("", 200)


@pytest.mark.parametrize(
    ("token", "options", "cause"),
    [
        ("s3cret", ["--no-auth"], "contradicts"),
        ("two words", [], "printable ASCII"),
        ("", ["--allow-origin", "shop.example"], "like https://"),
        ("", ["--allow-origin", "https://shop.example/page"], "like https://"),
        ("", ["--subject", "cats"], "is unknown"),
    ],
)
def test_invalid_access_settings_are_rejected(cli_error, monkeypatch, token, options, cause):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    assert cause in cli_error("serve", "--port", 0, *options)


def test_only_allowed_origin_is_accepted(start_server):
    client, _ = start_server("--allow-origin", "HTTPS://Shop.example:443/")
    response = post_remove(client, **SITE)
    assert response.status_code == 200
    assert response.headers["access-control-allow-origin"] == SITE["origin"]
    assert "mattekit-notice" in response.headers["access-control-expose-headers"]
    assert post_remove(client, origin="https://other.example").status_code == 403
    assert post_remove(client, host="shop.example", **SITE).status_code == 403
    assert post_remove(start_server("--allow-origin", "*")[0], **SITE).status_code == 200


def test_cors_covers_preflight_and_rejection(start_server):
    client, _ = start_server("--allow-origin", SITE["origin"], token="s3cret")
    preflight_headers = {"access-control-request-method": "POST"}
    preflight_headers |= {"access-control-request-headers": "authorization"}
    assert client.options("api/remove", headers=SITE | preflight_headers).status_code == 200
    assert "access-control-allow-origin" in post_remove(client, **SITE).headers
    other = post_remove(client, "s3cret", origin="https://other.example")
    assert "access-control-allow-origin" not in other.headers


@pytest.fixture(scope="module")
def address(serving, key_model):
    environment = os.environ | {TOKEN_VARIABLE: "s3cret"}
    with serving("--model", key_model, "--subject", "any", env=environment) as address:
        yield address


def test_the_page_asks_for_the_token_once(page):
    field = page.get_by_role("dialog").locator("input")
    field.press("Escape")
    page.get_by_label("Fast").check()
    upload_files(page, [("a.png", PHOTO), ("b.png", PHOTO)], wait=False)
    expect(field).to_be_visible()
    field.press("Escape")
    expect(page.locator("#error")).to_have_text("a.png, b.png: The server needs its token.")
    page.get_by_role("button", name="Retry").click()
    field.fill("wrong"), field.press("Enter")
    expect(page.get_by_text("That token was rejected")).to_be_visible()
    save_screenshot(page, "token")
    field.fill(" s3cret "), field.press("Enter")
    expect(page.get_by_role("button", name="Download PNG")).to_be_enabled()
    assert download_image(page)[20, 20].tolist() == [255, 0, 0, 255]
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    expect(page.get_by_label("Any subject")).to_be_checked()
