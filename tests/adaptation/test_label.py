import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mattekit.adaptation.inputs import find_inputs
from mattekit.adaptation.teachers import load_teacher
from mattekit.batch.naming import MANIFEST_NAME
from mattekit.data.layouts import find_labelled_images, find_photos
from mattekit.data.loading import load_rgba
from mattekit.data.synthetic import synthesize_foreground
from mattekit.formats.reading import Photo
from support import (
    composite_colours,
    load_image,
    make_disc_matte,
    quantize_matte,
    save_image,
    write_backgrounds,
    write_external_model,
)

ALPHA = make_disc_matte(200, 240, 6)
MASK = quantize_matte(np.roll(ALPHA, 2, 1) > 0.5).astype(np.uint8)


def read_manifest(directory="out"):
    return [json.loads(line) for line in Path(directory, "labels.jsonl").read_text().splitlines()]


@pytest.fixture
def label_command(cli, tmp_path):
    save_image(tmp_path / "photos/a.png", composite_colours(ALPHA))
    save_image(tmp_path / "masks/a.png", MASK)
    return "label", "photos", "--masks", "masks", "-o", "out"


def test_rough_mask_gives_soft_matte_and_clean_foreground(cli, label_command):
    result = cli(*label_command)
    assert (result.code, "model-labelled" in result.out) == (0, True)
    alpha = load_image("out/alpha/a.png") / 255
    assert np.abs(alpha - ALPHA).mean() < 0.4 * np.abs(MASK / 255 - ALPHA).mean()
    mixed = (alpha > 0.3) & (alpha < 0.7)
    assert load_image("out/foreground/a.png")[mixed, 1].mean() < 30  # about 128 in the photo


def test_strands_are_recovered_from_smooth_mask(cli, tmp_path):
    rng = np.random.default_rng(5)
    layer = synthesize_foreground("fur", 256, rng)
    truth = layer[..., 3] / 255
    mask = quantize_matte(cv2.GaussianBlur(truth, (0, 0), 3) > 0.5).astype(np.uint8)
    save_image(
        tmp_path / "photos/a.png", composite_colours(truth, layer[..., :3], np.array([30, 60, 220]))
    )
    save_image(tmp_path / "masks/a.png", mask)
    cli("label", "photos", "--masks", "masks", "-o", "out")
    assert (
        np.abs(load_image("out/alpha/a.png") / 255 - truth).mean()
        < 0.5 * abs(mask / 255 - truth).mean()
    )


def test_teacher_labels_are_readable_by_train_and_compose(cli, tmp_path, portrait):
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image(tmp_path / "photos/rotated.jpg", np.rot90(portrait).copy(), exif=exif)
    save_image(tmp_path / "photos/inner/rotated.png", portrait[:, ::-1].copy())
    assert cli("label", "photos", "-o", "out").code == 0
    for as_foregrounds in (False, True):
        items = find_labelled_images(tmp_path / "out", foregrounds=as_foregrounds)
        assert [(item.name, item.is_foreground) for item in items] == [
            ("rotated-jpg", as_foregrounds),
            ("rotated-png", as_foregrounds),
        ]
        alpha = load_rgba(items[0])[..., 3]
        assert (alpha[90:150, 160:210].min(), alpha[10:90, 290:].max()) == (255, 0)
    write_backgrounds(tmp_path / "backgrounds")
    assert cli("compose", "out", "backgrounds", "-o", "set", "--count", 4, "--size", 64).code == 0


def test_labels_are_ranked_and_names_are_escaped(cli, label_command, tmp_path):
    save_image(tmp_path / "photos/<b>off.png", composite_colours(ALPHA))
    save_image(tmp_path / "masks/<b>off.png", np.roll(MASK, 5, 1))
    cli(*label_command)
    assert [entry["name"] for entry in read_manifest()] == ["<b>off", "a"]
    assert 1 >= read_manifest()[0]["doubt"] > 1.5 * read_manifest()[1]["doubt"] > 0
    page = Path("out/review.html").read_text()
    assert "<b>" not in page
    assert page.index("&lt;b&gt;off") < page.index("<h2>a<")


def test_mask_selects_subject_despite_teacher(cli, label_command, tmp_path, key_model):
    both = np.hstack([ALPHA, ALPHA])
    save_image(tmp_path / "photos/a.png", composite_colours(both))
    save_image(tmp_path / "masks/a.png", np.hstack([np.roll(MASK, 6, 0), 0 * MASK]))
    assert cli(*label_command, "--teacher", key_model).code == 0
    alpha = load_image("out/alpha/a.png") / 255
    assert not alpha[:, 240:].any()
    assert np.abs(alpha[:, :240] - ALPHA).mean() < 0.008


def test_rerun_keeps_corrections_and_adds_missing_files(cli, label_command, tmp_path):
    cli(*label_command)
    save_image(tmp_path / "out/alpha/a.png", MASK)
    Path("out/foreground/a.png").unlink()
    save_image(tmp_path / "photos/b.png", composite_colours(ALPHA))
    save_image(tmp_path / "masks/b.png", MASK // 255)
    assert cli(*label_command).code == 0
    assert np.array_equal(load_image("out/alpha/a.png"), MASK)
    # A binary matte implies that the foreground is the photo.
    assert np.array_equal(load_image("out/foreground/a.png"), composite_colours(ALPHA))
    assert len(find_labelled_images(Path("out"), foregrounds=True)) == len(read_manifest()) == 2

    save_image(tmp_path / "masks/a.png", np.roll(MASK, 1, 0))
    assert "--overwrite" in cli(*label_command).err
    assert np.array_equal(load_image("out/alpha/a.png"), MASK)
    assert cli(*label_command, "--overwrite").code == 1
    assert np.array_equal(load_image("out/alpha/a.png"), MASK)


def test_invalid_file_stops_no_other(cli, label_command, tmp_path):
    for name in ("unpaired", "small", "broken"):
        save_image(tmp_path / f"photos/{name}.png", composite_colours(ALPHA))
    save_image(tmp_path / "masks/small.png", MASK[:50])
    save_image(tmp_path / "masks/broken.png", MASK)
    Path("photos/broken.png").write_text("<html>")
    result = cli(*label_command)
    assert (result.code, result.err.count("\n")) == (1, 3)
    for cause in (
        "unpaired.png: has no mask",
        "small.png: is 240×50",
        "broken.png: is not an image",
    ):
        assert cause in result.err
    assert [item.name for item in find_labelled_images(Path("out"))] == ["a"]


def test_inputs_are_never_overwritten(cli, cli_error, tmp_path):
    save_image(tmp_path / "set/image/a.png", composite_colours(ALPHA))
    save_image(tmp_path / "set/alpha/a.png", MASK)
    line = cli_error("label", "set/image", "--masks", "set/alpha", "-o", "set", "--overwrite")
    assert "is an input" in line
    assert "holds the photos" in cli_error("label", "set", "-o", "set")
    assert np.array_equal(load_image("set/alpha/a.png"), MASK)


def test_labels_and_earlier_outputs_are_not_taken_for_photos(tmp_path):
    for name in ("image/a.png", "mask/a.png", "trimap/a.png", "more/b.png", "out/image/a.png"):
        save_image(tmp_path / name, MASK)
    paths = find_photos(tmp_path, excluded=[tmp_path / "out"])
    assert paths == [tmp_path / "image/a.png", tmp_path / "more/b.png"]


def test_earlier_cutouts_are_not_taken_for_photos(cli, key_model):
    options = ("--model", key_model, "--quality=fast")
    save_image(Path("photos/a.jpg"), composite_colours(ALPHA))
    transparent_corner = np.dstack([composite_colours(ALPHA), np.full_like(MASK, 255)])
    transparent_corner[:9, :9] = 0
    save_image(Path("photos/b.png"), transparent_corner)
    save_image(Path("photos/a-2.png"), composite_colours(ALPHA))
    expected = find_inputs(Path("photos"))
    assert len(expected) == 3
    for arguments in [
        ("photos/a.jpg", "-o", "photos"),
        ("photos/a.jpg", "-o", "photos/a_cutout.webp"),
        ("photos/b.png", "-o", "photos/cutouts"),
        ("photos/b.png", "-o", "photos/white", "--background=white", "--format=jpg"),
        ("photos/b.png", "-o", "photos/grey", "--only-mask"),
    ]:
        assert cli("cutout", *arguments, *options).code == 0
    Path("photos/cutouts", MANIFEST_NAME).unlink()
    assert find_inputs(Path("photos")) == expected
    assert cli("label", "photos", "-o", "out", "--teacher", key_model).code == 0
    assert sorted(line["image"] for line in read_manifest()) == ["a-2.png", "a.jpg", "b.png"]
    assert find_inputs(Path("photos/white")) == [Path("photos/white/b.jpg")]


def test_newer_manifest_is_refused(cli, cli_error, label_command):
    cli(*label_command)
    Path("out/labels.jsonl").write_text(json.dumps(read_manifest()[0] | {"version": 3}))
    assert "upgrade mattekit" in cli_error(*label_command)


IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


@pytest.mark.parametrize(
    ("normalisation", "settings"),
    [
        ("signed", {}),
        ("imagenet", IMAGENET | {"shape": (1, 3, 96, 96), "logits": True}),
        ("unit", {"mean": 0, "std": 1, "shape": ("n", 80, 112, 3)}),
        ("bytes", {"mean": 0, "std": 1 / 255}),
    ],
    ids=["like MODNet", "like BiRefNet", "channels last", "bytes"],
)
def test_external_teacher_predicts_matte(tmp_path, normalisation, settings):
    path = write_external_model(tmp_path / "t.onnx", **settings)
    photo = composite_colours(ALPHA, np.full(3, 165), np.full(3, 90))
    teacher = load_teacher(
        path, "cpu", normalisation, "logits" if "logits" in settings else "probability"
    )
    assert (
        np.abs(cv2.resize(teacher.predict(Photo(photo)).alpha, (240, 200)) - ALPHA).mean() < 0.015
    )


def test_external_teacher_needs_input_and_output_settings(cli, cli_error, label_command, tmp_path):
    teacher = "--teacher", write_external_model(tmp_path / "t.onnx", logits=True)
    assert "set --teacher-input to imagenet" in cli_error(*label_command, *teacher)
    assert "set --teacher-output" in cli(*label_command, *teacher, "--teacher-input=signed").err
    assert (
        cli(*label_command, *teacher, "--teacher-input=signed", "--teacher-output=logits").code == 0
    )


def test_unusable_teachers_are_refused(cli_error, label_command, tmp_path):
    Path("page.onnx").write_text("<html>")
    write_external_model(tmp_path / "two.onnx", inputs=2)
    causes = {"page.onnx": "not an ONNX", "two.onnx": "one image", "trimap": "needs a trimap"}
    for teacher, cause in causes.items():
        assert cause in cli_error(*label_command, "--teacher", teacher)
    assert "did you mean signed" in cli_error(
        *label_command, "--teacher", "two.onnx", "--teacher-input", "sign"
    )
    assert not Path("out").exists()
