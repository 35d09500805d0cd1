"""`Matter.map`, `Matter.save`, and arguments of the wrong type."""

import inspect
import itertools
import threading

import numpy as np
import pytest
from PIL import Image, ImageSequence

import mattekit
from mattekit.matting import concurrency, output
from mattekit.video import cut_video
from support import composite_colours, encode_pixels, make_disc_matte, save_image

PHOTO = composite_colours(make_disc_matte())


@pytest.fixture
def matter(key_model, monkeypatch):
    monkeypatch.setattr(concurrency, "get_cpu_count", lambda: 2)
    return mattekit.Matter(key_model, "fast")


def test_map_runs_concurrently_and_keeps_order(matter, monkeypatch):
    photos = [composite_colours(make_disc_matte(side, side)) for side in (300, 40, 200, 30)]
    expected = [matter.cutout(photo, crop=True) for photo in photos]
    barrier, render = threading.Barrier(2, timeout=30), output.render_cutout
    monkeypatch.setattr(
        output, "render_cutout", lambda *arguments: (barrier.wait(), render(*arguments))[1]
    )
    assert list(matter.map(map(encode_pixels, photos), crop=True)) == expected


def test_map_takes_dataset_without_iter_method(matter):
    class Dataset:
        def __getitem__(self, index):
            return [PHOTO, PHOTO][index]

    assert list(matter.map(Dataset())) == [matter.cutout(PHOTO)] * 2


def test_map_bounds_read_ahead(matter):
    counter = itertools.count()
    assert next(matter.map(PHOTO for _ in counter)).mode == "RGBA"
    assert next(counter) < 10


def test_map_raises_or_returns_errors_in_order(matter):
    results = matter.map(photos := [PHOTO, "gone.png", PHOTO])
    next(results)
    with pytest.raises(mattekit.MattekitError, match=r"gone\.png"):
        next(results)
    errors = [isinstance(result, ValueError) for result in matter.map(photos, return_errors=True)]
    assert errors == [False, True, False]


@pytest.mark.filterwarnings("error::mattekit.InformationLossWarning")
@pytest.mark.parametrize("source_type", ["array", "PIL image", "file", "path"])
def test_map_copies_each_item_before_generator_resumes(matter, tmp_path, source_type):
    photos = [composite_colours(make_disc_matte(radius=0.1 * factor)) for factor in (1, 2, 3, 4)]
    first, *others = map(Image.fromarray, photos)
    pages = save_image(tmp_path / "pages.tiff", first, save_all=True, append_images=others)

    def generate_sources():
        buffer = np.empty_like(PHOTO)
        with Image.open(pages) as image:
            for page in ImageSequence.Iterator(image):
                buffer[:], path = np.asarray(page), save_image(tmp_path / "a.png", np.asarray(page))
                with path.open("rb") as file:
                    yield {"array": buffer, "PIL image": page, "file": file}.get(source_type, path)

    assert list(matter.map(generate_sources())) == [*map(matter.cutout, photos)]


def test_map_yields_results_before_generator_error(matter):
    def generate_photos():
        yield from [PHOTO] * 3
        raise OSError("the source failed")

    results = matter.map(generate_photos())
    assert [next(results).mode for _ in range(3)] == ["RGBA"] * 3
    with pytest.raises(OSError, match="the source failed"):
        next(results)


def test_map_with_one_job_runs_on_calling_thread(matter, monkeypatch):
    threads, render = set(), output.render_cutout
    monkeypatch.setattr(
        output, "render_cutout", lambda *args: threads.add(threading.get_ident()) or render(*args)
    )
    list(matter.map([PHOTO] * 3, jobs=1))
    assert threads == {threading.get_ident()}


def test_each_method_warns_of_empty_result(matter, tmp_path):
    for call in (
        lambda: matter.matte(PHOTO * 0),
        lambda: matter.cutout(PHOTO * 0),
        lambda: matter.save(PHOTO * 0, tmp_path / "a.png", format="png"),
        lambda: list(matter.map([PHOTO, PHOTO * 0])),
    ):
        with pytest.warns(mattekit.EmptyResultWarning, match="no subject was found") as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(mattekit.EmptyResultWarning, match="`points` drops every part"):
        matter.matte(PHOTO, points=[(64, 64, "drop")])


def test_cutout_warns_of_lost_bit_depth(matter):
    with pytest.warns(mattekit.InformationLossWarning, match="16 bits"):
        matter.cutout(encode_pixels(PHOTO[..., 0] * np.uint16(257)))


def test_save_matches_command_and_protects_files(cli, tmp_path, matter, key_model):
    photo = save_image(tmp_path / "a.png", PHOTO, dpi=(300, 300))
    cli("cutout", photo, "-o", "b.tif", "--canvas=50x60", "--model", key_model, "--quality=fast")
    matter.save(photo, "c.tif", canvas=(50, 60))
    assert (tmp_path / "c.tif").read_bytes() == (tmp_path / "b.tif").read_bytes()
    assert matter.cutout(photo).info["dpi"] == pytest.approx((300, 300), abs=0.1)
    with pytest.raises(mattekit.MattekitError, match="already exists"):
        matter.save(photo, "c.tif")
    with pytest.raises(mattekit.MattekitError, match="is an input"):
        matter.save(photo, photo, overwrite=True)


@pytest.mark.parametrize(
    "options",
    [
        *({name: 3} for name in ("quality", "subject", "device", "model", "background", "crop")),
        *({name: [None]} for name in ("quality", "device", "box", "points", "canvas", "trimap")),
        {"model_size": [512]},
        {"model": "student", "model_input": 1},
        {"box": (0, 0, float("nan"), 5)},
        {"points": (5, 5)},
        {"points": "5,5"},
        {"largest": "no"},
        {"corp": True},
        {"depth": 16},
        {"crop": True, "margin": 0.1},
    ],
    ids=str,
)
def test_invalid_option_type_raises_mattekit_error(key_model, options):
    with pytest.raises(mattekit.MattekitError):
        mattekit.cutout(PHOTO, **{"model": key_model, "quality": "fast", **options})


def test_invalid_argument_type_raises_mattekit_error(matter):
    for call in (
        lambda: mattekit.Matter(threads="2"),
        lambda: matter.matte(None),
        lambda: matter.matte(np.array([["a"]])),
        lambda: matter.map("photos"),
        lambda: matter.map(PHOTO),
        lambda: matter.map(None),
        lambda: matter.save(PHOTO, None),
        lambda: matter.save(PHOTO, "a.png", depth="16"),
        lambda: matter.save(PHOTO, "a.png", format="webp"),
        lambda: matter.map([PHOTO], jobs=0),
        lambda: mattekit.matte(PHOTO, crop=True),
        lambda: cut_video(None, "a.mov"),
        lambda: cut_video("a.mp4", "a.mov", "fast"),
        lambda: mattekit.cutout_files("a.png", "a\0b"),
        lambda: mattekit.video.frame_path("a.png", "1"),
        lambda: mattekit.data.Augmentation(scale=2),
        lambda: mattekit.data.Augmentation(enabled="no"),
        lambda: mattekit.data.CompositionDataset(synthetic=4, style=None),
        lambda: mattekit.data.CompositionDataset(synthetic=4, textures=3),
        lambda: mattekit.data.grow_hair(PHOTO, np.random.default_rng(0)),
        lambda: mattekit.data.grow_hair(np.zeros((8, 8, 4), np.uint8), 0),
    ):
        with pytest.raises(mattekit.MattekitError):
            call()


@pytest.mark.parametrize("name", ["train", "adapt", "label", "load_network", "register_network"])
def test_signature_can_be_inspected(name):
    assert inspect.signature(getattr(mattekit, name)).parameters
