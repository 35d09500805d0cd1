"""The display, the controls and the downloads agree, through delays, failures and reloads."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from browsing import (
    API_PATTERN,
    apply_tool,
    dispatch_file_event,
    download_archive,
    download_image,
    fail_requests,
    get_button,
    get_screen_position,
    hold_requests,
    save_screenshot,
    select_option,
    start_download,
    upload_files,
    wait_until_idle,
)
from support import composite_colours, encode_pixels, load_image, make_disc_matte

DISC_PIXELS = composite_colours(make_disc_matte(90, 60, 2))
PHOTO_A = ("a.png", encode_pixels(DISC_PIXELS))
PHOTO_B = ("b.png", encode_pixels(composite_colours(make_disc_matte(70, 80, 2))))
EMPTY_PHOTO = ("empty.png", encode_pixels(composite_colours(np.zeros((50, 50)))))
BLUE_IMAGE = ("blue.png", encode_pixels(np.full((8, 8, 3), (0, 0, 255), np.uint8)))
TEXT_FILE = ("notes.png", b"text")
TOP_LEFT, TOP_RIGHT = (0.1, 0.1), (0.9, 0.1)
CORNER_PIXELS = np.s_[9, [6, 54]]  # the same two points, in PHOTO_A
VIEWPORTS = {"laptop": (1366, 650), "tablet": (768, 1024), "phone": (375, 667), "low": (768, 400)}


@pytest.fixture(scope="module")
def address(serving, key_model):
    with serving("--model", key_model, "--max-megabytes", 0.1, "--quality", "fast") as address:
        yield address


def download_corner_alphas(page):
    return download_image(page)[CORNER_PIXELS][:, 3].tolist()


def get_thumbnail_names(page):
    return page.locator(".thumbnail").all_inner_texts()


def test_tools_are_disabled_while_selected_photo_loads_or_after_it_fails(page):
    def assert_tools_disabled():
        expect(page.locator("#result-image")).to_be_hidden()
        expect(get_button(page, "Download PNG")).to_be_disabled()
        page.locator("#stage").click(position={"x": 400, "y": 40})
        expect(get_button(page, "Download corrected")).to_be_disabled()

    upload_files(page, [PHOTO_A])
    select_option(page, "Keep")
    release_requests = hold_requests(page)
    upload_files(page, [PHOTO_B], wait=False)
    assert_tools_disabled()
    get_button(page, "a.png").click()
    assert download_image(page).shape == (90, 60, 4)
    release_requests()
    wait_until_idle(page)
    expect(page.get_by_role("status")).to_have_text("a.png, 60×90")
    upload_files(page, [TEXT_FILE])
    assert_tools_disabled()
    save_screenshot(page, "failed")
    get_button(page, "Remove it").click()
    assert download_image(page).shape == (70, 80, 4)
    expect(page.locator("#banner")).to_be_hidden()


def test_subject_and_quality_changes_leave_other_corrected_photos_unchanged(page):
    # The key model finds the blue disc only with the subject "any".
    pixels = composite_colours(make_disc_matte(90, 60, 2), np.array([0, 0, 255]))
    select_option(page, "People")
    upload_files(page, [(f"{stem}.png", encode_pixels(pixels)) for stem in "abc"])

    def download_centre_alphas():
        archive = download_archive(page)
        return [load_image(archive.open(name))[45, 30, 3] for name in archive.namelist()]

    apply_tool(page, "Keep", TOP_LEFT)
    corrected_matte = download_archive(page, "Download corrected").read("alpha/a.png")
    get_button(page, "b.png").click()
    select_option(page, "Any subject")
    assert download_centre_alphas() == [0, 255, 0]
    get_button(page, "Apply to 1 other photo").click()
    select_option(page, "Balanced")
    assert download_centre_alphas() == [0, 255, 255]
    assert download_archive(page, "Download corrected").read("alpha/a.png") == corrected_matte
    for name, labels in {"a.png": ("People", "Fast"), "c.png": ("Any subject", "Balanced")}.items():
        get_button(page, name).click()
        for label in labels:
            expect(page.get_by_label(label)).to_be_checked()


def test_download_uses_background_selected_at_click(page):
    upload_files(page, [PHOTO_A])
    select_option(page, "Image")
    expect(get_button(page, "Download PNG")).to_be_disabled()
    release_requests = hold_requests(page)
    upload_files(page, [BLUE_IMAGE], "Choose a background", wait=False)
    with page.expect_download() as download:
        get_button(page, "Download PNG").click()
        select_option(page, "Clear")
        release_requests()
    assert load_image(download.value.path())[0, 0].tolist() == [0, 0, 255]
    select_option(page, "Image")
    upload_files(page, [TEXT_FILE], "Change blue.png")
    expect(page.get_by_role("alert")).to_contain_text("notes.png: is not an image")
    assert download_image(page)[0, 0].tolist() == [0, 0, 255]

    dispatch_file_event(get_button(page, "Change blue.png"), "drop", EMPTY_PHOTO)
    assert download_image(page)[0, 0].tolist() == [0, 255, 0]
    assert get_thumbnail_names(page) == ["a.png"]


def test_input_files_may_be_renamed_or_overwritten_after_upload(page, tmp_path):
    for name, content in (PHOTO_A, BLUE_IMAGE):
        (tmp_path / name).write_bytes(content)
    upload_files(page, [tmp_path / "a.png"])
    select_option(page, "Image")
    upload_files(page, [tmp_path / "blue.png"], "Choose a background")
    (tmp_path / "a.png").rename(tmp_path / "c.png")
    (tmp_path / "blue.png").write_bytes(PHOTO_B[1])
    apply_tool(page, "Keep", TOP_LEFT)
    assert download_image(page)[CORNER_PIXELS].tolist() == [[0, 255, 0], [0, 0, 255]]


def test_archive_omits_and_reports_failed_photos(page):
    truncated, oversized = ("cut.png", PHOTO_A[1][:99]), ("big.png", bytes(100_001))
    upload_files(page, [truncated, PHOTO_A, oversized, PHOTO_B])
    expect(page.get_by_role("alert")).to_contain_text("big.png: is over the limit of 0.1 MB")
    get_button(page, "Dismiss").click()
    assert download_archive(page).namelist() == ["a.png", "b.png"]
    for text in ("has 2 of 4 photos", "cut.png: cannot be read", "big.png"):
        expect(page.get_by_role("alert")).to_contain_text(text)


def test_photo_has_same_untruncated_name_in_every_download(page):
    stem = "wedding-" * 12
    upload_files(page, [(f"{stem}.png", PHOTO_B[1]), (f"{stem}.jpg", PHOTO_A[1])])
    get_button(page, f"{stem}.jpg").click()
    wait_until_idle(page)
    apply_tool(page, "Keep", TOP_LEFT)
    corrected_names = download_archive(page, "Download corrected").namelist()
    assert corrected_names == [f"image/{stem}-2.png", f"alpha/{stem}-2.png"]
    assert download_archive(page).namelist() == [f"{stem}.png", f"{stem}-2.png"]
    get_button(page, f"Remove {stem}.png from the list").click()
    assert start_download(page, "Download PNG").suggested_filename == f"{stem}-2-cutout.png"


def test_removal_is_confirmed_ignores_double_click_and_can_be_undone(page):
    upload_files(page, [PHOTO_A, PHOTO_B, EMPTY_PHOTO])
    apply_tool(page, "Keep", TOP_LEFT)
    get_button(page, "Remove b.png from the list").dblclick()
    assert get_thumbnail_names(page) == ["a.png", "empty.png"]
    page.keyboard.press("Control+z")
    assert get_thumbnail_names(page) == ["a.png", "b.png", "empty.png"]

    page.once("dialog", lambda dialog: dialog.dismiss())
    get_button(page, "Remove a.png from the list").click()
    assert get_thumbnail_names(page) == ["a.png", "b.png", "empty.png"]
    page.once("dialog", lambda dialog: dialog.accept())
    for name in ("a.png", "b.png", "empty.png"):
        get_button(page, name).press("Delete")
    expect(page.locator("#welcome")).to_be_visible()
    expect(get_button(page, "Download all")).to_be_disabled()
    for name in ("empty.png", "b.png", "a.png"):
        get_button(page, f"Restore {name}").click()
    assert download_corner_alphas(page) == [255, 0]


def test_photo_near_upload_limit_accepts_strokes_and_backgrounds(page):
    noise = np.random.default_rng(0).integers(0, 256, (180, 180, 3), np.uint8)
    noise[..., 0] |= 128
    upload_files(page, [("scan.tif", encode_pixels(noise, "TIFF"))])
    apply_tool(page, "Remove", (0.5, 0.5))
    select_option(page, "Colour")
    assert download_image(page)[90, 90].tolist() == [255, 255, 255]


def test_image_progress_errors_and_downloads_are_visible_at_every_size(page):
    upload_files(page, [PHOTO_A, PHOTO_B, TEXT_FILE, ("big.png", bytes(100_001))])
    hold_requests(page)
    select_option(page, "Colour")
    for name, (width, height) in VIEWPORTS.items():
        page.set_viewport_size({"width": width, "height": height})
        page.get_by_label("Blur").scroll_into_view_if_needed()
        save_screenshot(page, f"layout-{name}")
        for selector in ("#stage", "#notice", "#cancel", "#error", "#downloads", "[value=blur]"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.98)


def test_forced_colours_mark_selected_option_and_photo(page):
    page.emulate_media(forced_colors="active")
    upload_files(page, [PHOTO_A, PHOTO_B])
    screenshot = save_screenshot(page, "forced-colours")

    def get_edge_colour(locator, x_offset):
        box = locator.bounding_box()
        return screenshot[round(box["y"] + box["height"] / 2), round(box["x"] + x_offset)].tolist()

    fast, best = page.get_by_label("Fast"), page.get_by_label("Best")
    assert get_edge_colour(fast, 4) != get_edge_colour(best, 4)
    first, second = get_button(page, "a.png"), get_button(page, "b.png")
    assert get_edge_colour(first, -2) != get_edge_colour(second, -2)


def test_error_during_stroke_does_not_move_image(page):
    page.set_viewport_size({"width": 375, "height": 667})
    upload_files(page, [PHOTO_A])
    held_routes = []
    page.route(API_PATTERN, lambda route: held_routes.append(route))
    with page.expect_request(API_PATTERN):
        apply_tool(page, "Keep", TOP_LEFT)
    stage_box = page.locator("#stage").bounding_box()
    page.mouse.move(*get_screen_position(page, *TOP_RIGHT))
    page.mouse.down()
    fail_requests(page)
    for route in held_routes:
        route.abort()
    expect(page.get_by_role("alert")).to_contain_text("a.png: The server does not respond")
    assert page.locator("#stage").bounding_box() == stage_box
    page.mouse.up()
    wait_until_idle(page)
    expect(page.locator("#result-image")).to_be_hidden()
    save_screenshot(page, "error-phone")
    page.unroute(API_PATTERN)
    assert download_corner_alphas(page) == [255, 255]
    expect(page.locator("#banner")).to_be_hidden()


def test_retry_repeats_failed_photos_and_downloads(page):
    fail_requests(page)
    upload_files(page, [PHOTO_A, PHOTO_B])
    expect(page.get_by_role("alert")).to_contain_text("a.png, b.png: The server does not respond")
    page.unroute(API_PATTERN)
    get_button(page, "Retry").click()
    wait_until_idle(page)
    expect(page.locator("#banner")).to_be_hidden()

    downloads = {
        "Download PNG": ("Colour", "a-cutout.png"),
        "Download all": ("Blur", "cutouts.zip"),
    }
    for button, (background, file_name) in downloads.items():
        fail_requests(page)
        select_option(page, background)
        get_button(page, button).click()
        expect(page.get_by_role("alert")).to_contain_text("was not downloaded")
        page.unroute(API_PATTERN)
        with page.expect_download() as download:
            get_button(page, "Retry").click()
        assert download.value.suggested_filename == file_name
        expect(page.locator("#banner")).to_be_hidden()


def test_cancel_aborts_hung_requests_and_downloads(page):
    hold_requests(page)
    upload_files(page, [PHOTO_A, PHOTO_B], wait=False)
    get_button(page, "Download all").click()
    get_button(page, "Cancel").click()
    wait_until_idle(page)
    for text in ("cutouts.zip was not downloaded", "a.png, b.png: The request was cancelled"):
        expect(page.get_by_role("alert")).to_contain_text(text)
    page.route(API_PATTERN, lambda route: route.continue_())
    assert download_archive(page, "Try again").namelist() == ["a.png", "b.png"]


def test_work_is_restored_after_reload_shared_with_other_tabs_and_deleted(page, address):
    other_tab = page.context.new_page()
    other_tab.goto(address)
    wait_until_idle(other_tab)
    page.bring_to_front()
    upload_files(page, [PHOTO_B, PHOTO_A])
    get_button(page, "a.png").click()
    select_option(page, "Any subject")
    select_option(page, "Image")
    upload_files(page, [BLUE_IMAGE], "Choose a background")
    apply_tool(page, "Keep", TOP_LEFT)
    apply_tool(page, "Keep", TOP_RIGHT)
    get_button(page, "Undo").click()
    expected = download_image(page)
    wait_until_idle(page)
    page.reload()
    assert np.array_equal(download_image(page), expected)
    assert get_thumbnail_names(page) == ["b.png", "a.png"]
    expect(page.get_by_label("Any subject")).to_be_checked()

    get_button(other_tab, "a.png").click()
    get_button(other_tab, "Redo").click()
    expect(get_button(page, "Redo")).to_be_disabled()
    other_tab.close()
    assert download_image(page)[CORNER_PIXELS].tolist() == [[0, 255, 0], [0, 255, 0]]

    page.once("dialog", lambda dialog: dialog.accept())
    get_button(page, "Delete all work from this browser").click()
    wait_until_idle(page)
    page.reload()
    wait_until_idle(page)
    expect(page.locator("#welcome")).to_be_visible()
    (database,) = page.context.storage_state(indexed_db=True)["origins"][0]["indexedDB"]
    assert [store["records"] for store in database["stores"]] == [[], [], []]


def test_leaving_needs_confirmation_when_storage_fails(page):
    page.evaluate("() => { IDBObjectStore.prototype.put = () => { throw new Error('quota') } }")
    upload_files(page, [PHOTO_A])
    expect(page.locator("#warning")).to_contain_text("storage is full or blocked")
    apply_tool(page, "Keep", TOP_LEFT)
    download_image(page)
    with page.expect_popup() as popup:
        page.get_by_role("link", name="API").click()
    expect(popup.value.get_by_role("heading", name="POST /api/remove")).to_be_visible()
    popup.value.close()
    page.on("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    assert download_corner_alphas(page) == [255, 0]


def test_slider_shows_original_until_result_changes(page):
    def get_displayed_colour():
        wait_until_idle(page)
        x, y = get_screen_position(page, 0.8, 0.8)
        return save_screenshot(page, "slider")[y, x, :3].tolist()

    upload_files(page, [PHOTO_A])
    expect(page.locator("label:has(#compare)")).to_have_text("All cut-out All original")
    page.locator("#compare").press("End")
    assert get_displayed_colour() == [0, 255, 0]
    select_option(page, "Colour")
    page.get_by_label("Which colour").fill("#0000ff")
    assert get_displayed_colour() == [0, 0, 255]
    page.locator("#compare").press("End")
    upload_files(page, [PHOTO_B])
    assert get_displayed_colour() == [0, 0, 255]
    select_option(page, "Keep")  # While editing, the original is overlaid at 30% opacity.
    assert get_displayed_colour() == pytest.approx([0, 77, 178], abs=2)


def test_empty_result_is_reported_on_stage_and_at_download(page):
    select_option(page, "People")
    upload_files(page, [EMPTY_PHOTO, PHOTO_A])
    expect(page.locator("#notice")).to_contain_text("set Subject to Any subject")
    expect(page.locator(".badge")).to_have_text(["Empty", ""])
    get_button(page, "Switch").click()
    expect(page.get_by_label("Any subject")).to_be_checked()
    expect(page.locator("#notice")).to_contain_text("No subject was found")
    select_option(page, "Colour")
    download_image(page)
    expect(page.get_by_role("alert")).to_contain_text("empty-cutout.png was downloaded, but it is")
    save_screenshot(page, "empty-result")
    apply_tool(page, "Keep", (0.5, 0.3))
    wait_until_idle(page)
    expect(page.locator("#notice")).to_be_hidden()


def test_animation_shows_single_frame_warning(page):
    frames = {"save_all": True, "append_images": [Image.new("RGB", (60, 90))]}
    upload_files(page, [("a.gif", encode_pixels(DISC_PIXELS, "GIF", **frames)), PHOTO_B])
    expect(page.locator("#warning")).to_contain_text("The photo has several frames")
    get_button(page, "b.png").click()
    wait_until_idle(page)
    expect(page.locator("#warning")).to_be_empty()
