"""The page's tools, each of which applies to the result of the edits before it."""

import numpy as np
import pytest
from playwright.sync_api import expect

from browsing import (
    apply_tool,
    download_image,
    get_button,
    get_screen_position,
    save_screenshot,
    select_option,
    upload_files,
    wait_until_idle,
)
from support import composite_colours, encode_pixels, make_disc_matte

DISCS = np.hstack([make_disc_matte(radius=radius, softness=4) for radius in (0.2, 0.4, 0.3)])
# Points as fractions of the photo's sides: the centres of the discs, and two on the background.
LEFT, MIDDLE, RIGHT = (1 / 6, 0.5), (0.5, 0.5), (5 / 6, 0.5)
TOP_LEFT, TOP_RIGHT = (0.03, 0.1), (0.97, 0.1)


@pytest.fixture(scope="module")
def address(serving, key_model):
    with serving("--model", key_model, "--quality", "fast") as address:
        yield address


def upload_matte(page, alpha, names=("discs.png",)):
    upload_files(page, [(name, encode_pixels(composite_colours(alpha))) for name in names])


def get_opaque_points(page, points=(LEFT, MIDDLE, RIGHT)):
    """Returns those of `points` at which the downloaded result is opaque."""
    alpha = download_image(page)[..., 3]
    return [(x, y) for x, y in points if alpha[int(y * 128), int(x * 384)] > 200]


def test_clicks_and_boxes_share_one_history(page):
    expect(page.get_by_label("Fast")).to_be_checked()
    upload_matte(page, DISCS)
    apply_tool(page, "Drop part", MIDDLE)
    assert get_opaque_points(page) == [LEFT, RIGHT]
    apply_tool(page, "Pick part", MIDDLE)
    apply_tool(page, "Pick part", LEFT)
    assert get_opaque_points(page) == [LEFT, MIDDLE]

    apply_tool(page, "Box", (0.99, 1.1), (1 / 3, 0.03))
    assert get_opaque_points(page) == [MIDDLE, RIGHT]
    apply_tool(page, "Drop part", RIGHT)
    assert get_opaque_points(page) == [MIDDLE]
    save_screenshot(page, "selection")
    page.keyboard.press("Control+z")
    page.keyboard.press("Control+z")
    assert get_opaque_points(page) == [LEFT, MIDDLE]


def test_clicks_apply_to_parts_as_strokes_left_them(page):
    joined_discs = DISCS.copy()
    joined_discs[60:68, 64:192] = 1
    upload_matte(page, joined_discs)
    beside_left = (1 / 6, 0.15)
    points = (LEFT, beside_left, MIDDLE, RIGHT)
    apply_tool(page, "Pick part", LEFT)
    apply_tool(page, "Keep", LEFT, beside_left)
    assert get_opaque_points(page, points) == [LEFT, beside_left, MIDDLE]
    apply_tool(page, "Remove", (0.3, 0.3), (0.3, 0.7))
    apply_tool(page, "Pick part", MIDDLE)
    assert get_opaque_points(page, points) == [MIDDLE]

    apply_tool(page, "Keep", TOP_RIGHT)
    apply_tool(page, "Pick part", RIGHT)  # removed by the first click
    assert get_opaque_points(page, (*points, TOP_RIGHT)) == [MIDDLE, RIGHT, TOP_RIGHT]
    apply_tool(page, "Drop part", TOP_RIGHT)
    assert get_opaque_points(page, (*points, TOP_RIGHT)) == [MIDDLE, RIGHT]


def test_stroke_preserves_earlier_strokes_and_box_clears_them(page):
    upload_matte(page, DISCS)
    apply_tool(page, "Keep", TOP_LEFT)
    apply_tool(page, "Remove", MIDDLE)
    before = download_image(page)[..., 3]
    apply_tool(page, "Keep", (0.53, 0.5))  # beside the Remove stroke
    after = download_image(page)[..., 3]
    assert after[64, [192, 203]].tolist() == [0, 255]
    assert np.array_equal(after[:, :128], before[:, :128])

    apply_tool(page, "Box", (1 / 3, 0.03), (0.99, 1.1))
    alpha = download_image(page)[..., 3]
    assert not alpha[:, :128].any()
    assert alpha[64, [192, 320]].tolist() == [0, 255]


def test_missed_click_changes_nothing_and_is_reported(page):
    upload_matte(page, DISCS)
    apply_tool(page, "Drop part", LEFT)
    get_button(page, "Undo").click()
    for tool in ("Pick part", "Drop part"):
        apply_tool(page, tool, TOP_LEFT)
        wait_until_idle(page)
        expect(page.locator("#notice")).to_contain_text("hit no part")
        expect(page.locator(".badge")).to_be_empty()
        expect(page.locator("#banner")).to_be_hidden()
        expect(get_button(page, "Undo")).to_be_disabled()
        expect(get_button(page, "Redo")).to_be_enabled()
    apply_tool(page, "Pick part", TOP_LEFT)
    apply_tool(page, "Pick part", RIGHT)
    assert get_opaque_points(page) == [RIGHT]
    expect(page.locator("#notice")).to_be_hidden()
    get_button(page, "Undo").click()
    expect(get_button(page, "Undo")).to_be_disabled()


def test_each_photo_has_its_own_undo_history(page):
    corners = (TOP_LEFT, TOP_RIGHT)
    upload_matte(page, DISCS, ("a.png", "b.png"))
    apply_tool(page, "Keep", TOP_LEFT)
    apply_tool(page, "Keep", TOP_RIGHT)
    for redo_shortcut in ("Control+Shift+Z", "Control+y", "Meta+Shift+z"):
        page.keyboard.press("Control+z")
        assert get_opaque_points(page, corners) == [TOP_LEFT]
        page.keyboard.press(redo_shortcut)
        assert get_opaque_points(page, corners) == [TOP_LEFT, TOP_RIGHT]
    for name in ("Undo", "Undo", "b.png"):
        get_button(page, name).click()
    wait_until_idle(page)
    expect(get_button(page, "Redo")).to_be_disabled()
    get_button(page, "a.png").click()
    get_button(page, "Redo").click()
    assert get_opaque_points(page, corners) == [TOP_LEFT]
    apply_tool(page, "Keep", (0.03, 0.9))
    expect(get_button(page, "Redo")).to_be_disabled()


def test_only_strokes_that_intersect_photo_are_recorded(page):
    upload_matte(page, make_disc_matte(90, 60, 2))
    corners = np.s_[9, [6, 54], 3]
    apply_tool(page, "Keep", (-0.3, 0.5))
    page.mouse.move(*get_screen_position(page, 0.5, 0.1))
    page.mouse.down()
    page.keyboard.press("Escape")
    page.mouse.up()
    expect(get_button(page, "Undo")).to_be_disabled()
    select_option(page, "Keep")
    page.mouse.move(*get_screen_position(page, -0.3, 0.1))
    page.mouse.down()
    page.mouse.move(*get_screen_position(page, 1.3, 0.1))
    page.mouse.up()
    assert download_image(page)[corners].tolist() == [255, 255]
    get_button(page, "Undo").click()
    page.get_by_label("Brush").fill("4")
    apply_tool(page, "Keep", (6 / 60, 9 / 90))  # narrower than a pixel, at the corner of four
    assert download_image(page)[corners].tolist() == [255, 0]
