"""The page from upload to download, with the bundled models."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from skimage import data

import mattekit
from browsing import (
    apply_tool,
    dispatch_file_event,
    download_archive,
    download_image,
    get_button,
    get_screen_position,
    save_screenshot,
    select_option,
    upload_files,
    wait_until_idle,
)
from mattekit.data.layouts import find_labelled_images
from mattekit.data.loading import load_rgba
from support import encode_pixels, load_image

EXIF_ORIENTATION = 0x112


@pytest.fixture(scope="module")
def address(serving):
    with serving() as address:
        yield address


def convert_to_fractions(x, y):
    """Converts pixel coordinates of the 360×448 portrait."""
    return x / 360, y / 448


def test_page_cuts_out_compares_and_replaces_background(page, portrait):
    save_screenshot(page, "empty")
    expect(page.get_by_label("Auto")).to_be_checked()
    rotated = Image.fromarray(np.rot90(portrait))
    exif = rotated.getexif()
    exif[EXIF_ORIENTATION] = 6
    upload_files(page, [("eileen.png", encode_pixels(rotated, exif=exif))], "Drop, paste or pick")
    assert np.array_equal(download_image(page), mattekit.cutout(portrait))
    save_screenshot(page, "result")

    select_option(page, "Colour")
    page.get_by_label("Which colour").fill("#2060c0")
    wait_until_idle(page)
    x, y = get_screen_position(page, *convert_to_fractions(330, 30))
    assert save_screenshot(page, "colour")[y, x, :3].tolist() == [32, 96, 192]
    assert download_image(page)[30, 330].tolist() == [32, 96, 192]
    page.mouse.move(page.locator("#divider").bounding_box()["x"] + 22, y)
    page.mouse.down()
    page.mouse.move(x + 30, y)
    page.mouse.up()
    displayed_colour = save_screenshot(page, "original")[y, x, :3]
    assert np.abs(displayed_colour - portrait[30, 330].astype(int)).max() < 25

    page.get_by_label("How much of the original").fill("0")
    select_option(page, "Image")
    upload_files(page, [("rocket.png", encode_pixels(data.rocket()))], "Choose a background")
    expected = mattekit.cutout(portrait, background=data.rocket())
    assert np.abs(download_image(page) - np.asarray(expected, int)).mean() < 0.1
    select_option(page, "Blur")
    select_option(page, "Best")
    expected = mattekit.cutout(portrait, background="blur", quality="best")
    assert np.abs(download_image(page) - np.asarray(expected, int)).mean() < 0.1

    wait_until_idle(page)
    anchor = convert_to_fractions(150, 30)
    position = get_screen_position(page, *anchor)
    page.mouse.dblclick(*position)
    assert page.locator("#result-image").bounding_box()["width"] > 1500
    assert get_screen_position(page, *anchor) == pytest.approx(position, abs=3)
    save_screenshot(page, "zoom")


def test_dropped_pasted_and_chosen_photos_download_as_one_archive(page, portrait):
    for event_type in ("drop", "paste"):
        file = (f"{event_type}.png", encode_pixels(portrait[::4, ::4]))
        dispatch_file_event(page.locator("body"), event_type, file)
    stem = '<img src=x onerror="oops()">é'
    files = [
        (f"{stem}.txt", b"no"),
        (f"{stem}.png", encode_pixels(portrait)),
        ("DROP.jpg", encode_pixels(portrait[::2, ::2], "JPEG")),
    ]
    upload_files(page, files)
    expect(page.get_by_role("alert")).to_contain_text("<img src=x onerror=")
    expect(page.get_by_role("alert")).to_contain_text("is not an image")
    get_button(page, f"{stem}.png").click()
    expect(page.get_by_role("status")).to_have_text(f"{stem}.png, 360×448")
    save_screenshot(page, "several")
    archive = download_archive(page)
    heights = {name: len(load_image(archive.open(name))) for name in archive.namelist()}
    sanitised_name = "_img src=x onerror=_oops()__é.png"
    assert heights == {"drop.png": 112, "paste.png": 112, sanitised_name: 448, "DROP-2.png": 224}


def test_strokes_correct_matte_and_export_as_training_set(page, portrait, tmp_path):
    upload_files(
        page, [("a.png", encode_pixels(portrait)), ("b.png", encode_pixels(portrait[:99]))]
    )
    uncorrected = download_image(page)
    for tool, (x, y) in {"Keep": (320, 40), "Remove": (110, 300), "Unsure": (140, 40)}.items():
        apply_tool(page, tool, convert_to_fractions(x, y), convert_to_fractions(x, y + 30))
    wait_until_idle(page)
    save_screenshot(page, "brush")
    alpha = download_image(page)[..., 3]
    stroke_pixels = np.s_[[55, 315], [320, 110]]
    assert uncorrected[..., 3][stroke_pixels].tolist() == [0, 255]
    assert alpha[stroke_pixels].tolist() == [255, 0]
    assert not np.array_equal(alpha[30:80, 130:150], uncorrected[30:80, 130:150, 3])

    download_archive(page, "Download corrected").extractall(tmp_path)
    (labelled_image,) = find_labelled_images(tmp_path)
    assert np.array_equal(load_rgba(labelled_image), np.dstack([portrait, alpha]))
    get_button(page, "Undo").click()
    page.keyboard.press("Control+z")
    assert download_image(page)[..., 3][stroke_pixels].tolist() == [255, 255]
    get_button(page, "Undo").click()
    assert np.array_equal(download_image(page), uncorrected)


def test_page_works_by_keyboard_at_phone_width(page, portrait):
    def press_until_focused(selector, key="Tab"):
        for _ in range(25):
            page.keyboard.press(key)
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"{key} never focuses {selector}")

    page.set_viewport_size({"width": 340, "height": 700})
    with page.expect_file_chooser() as chooser:
        press_until_focused("#add-photos")
        page.keyboard.press("Enter")
    chooser.value.set_files(
        {"name": "a" * 90 + ".png", "mimeType": "", "buffer": encode_pixels(portrait)}
    )
    wait_until_idle(page)
    save_screenshot(page, "keyboard")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    press_until_focused("[name=tool]")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    press_until_focused("#stage", "Shift+Tab")
    fitted_width = page.locator("#result-image").bounding_box()["width"]
    for key in ("Space", "Shift+ArrowDown", "Space", "+"):
        page.keyboard.press(key)
    zoomed_width = page.locator("#result-image").bounding_box()["width"]
    assert zoomed_width == pytest.approx(1.5 * fitted_width, abs=1)
    press_until_focused("#download-photo")
    assert download_image(page)[[250, 130], 180, 3].tolist() == [0, 255]
