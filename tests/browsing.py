"""User actions on the web page. Screenshots are written to out/screenshots."""

import io
import zipfile
from pathlib import Path

from playwright.sync_api import expect

from support import load_image

SCREENSHOT_DIRECTORY = Path(__file__).parents[1] / "out/screenshots"
TIMEOUT_MS = 60_000
API_PATTERN = "**/api/*"

_DISPATCH_FILE_EVENT = """(target, [type, name, bytes]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([new Uint8Array(bytes)], name, {type: "image/png"}));
    const event = new Event(type, {bubbles: true, cancelable: true});
    target.dispatchEvent(Object.assign(event, {dataTransfer: transfer, clipboardData: transfer}));
}"""


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def select_option(page, label):
    page.get_by_label(label, exact=True).check()


def wait_until_idle(page):
    """Waits until no request or storage write is in progress, and the images are decoded."""
    expect(page.locator("#workspace")).to_have_attribute("aria-busy", "false", timeout=TIMEOUT_MS)
    page.evaluate("Promise.allSettled([...document.images].map((image) => image.decode()))")


def upload_files(page, files, button="Add photos", wait=True):
    """Chooses `files`, which are paths or (name, bytes) pairs, in the chooser of `button`."""
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    if not isinstance(files[0], Path):
        files = [{"name": name, "mimeType": "image/png", "buffer": data} for name, data in files]
    chooser.value.set_files(files)
    if wait:
        wait_until_idle(page)


def dispatch_file_event(target, event_type, file):
    """Dispatches a "drop" or "paste" event with `file`, a (name, bytes) pair, on a locator."""
    name, content = file
    target.evaluate(_DISPATCH_FILE_EVENT, [event_type, name, list(content)])


def start_download(page, button):
    control = page.get_by_role("button", name=button)
    expect(control).to_be_enabled(timeout=TIMEOUT_MS)  # Unlike `click`, `press` does not wait.
    with page.expect_download(timeout=TIMEOUT_MS) as download:
        control.press("Enter")
    return download.value


def download_image(page, button="Download PNG"):
    return load_image(start_download(page, button).path())


def download_archive(page, button="Download all"):
    return zipfile.ZipFile(io.BytesIO(start_download(page, button).path().read_bytes()))


def get_screen_position(page, x, y):
    """Returns the viewport coordinates of the point at fractions `x` and `y` of the photo."""
    box = page.locator("#result-frame").bounding_box()
    return round(box["x"] + x * box["width"]), round(box["y"] + y * box["height"])


def apply_tool(page, tool, start, end=None):
    """Clicks at `start`, or drags from there to `end`. Both are (x, y) fractions of the photo."""
    select_option(page, tool)
    page.mouse.move(*get_screen_position(page, *start))
    page.mouse.down()
    if end:
        page.mouse.move(*get_screen_position(page, *end), steps=3)
    page.mouse.up()


def hold_requests(page):
    """Delays every API request until the returned function is called."""
    held_routes = []
    page.route(API_PATTERN, lambda route: held_routes.append(route))

    def release_requests():
        page.route(API_PATTERN, lambda route: route.continue_())
        for route in held_routes:
            route.continue_()

    return release_requests


def fail_requests(page):
    """Simulates a server outage, until `page.unroute(API_PATTERN)`."""
    page.route(API_PATTERN, lambda route: route.abort())


def save_screenshot(page, name):
    """Returns the pixels of the viewport."""
    return load_image(io.BytesIO(page.screenshot(path=SCREENSHOT_DIRECTORY / f"{name}.png")))
