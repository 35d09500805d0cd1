import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from clips import write_clip
from mattekit.batch import running
from mattekit.batch.naming import MANIFEST_NAME
from mattekit.core import files
from mattekit.formats.reading import read_photo
from mattekit.matting import concurrency, output
from support import (
    composite_colours,
    encode_pixels,
    load_image,
    make_disc_matte,
    save_image,
    write_colour_key_model,
)

PHOTO = composite_colours(make_disc_matte())


def list_names(directory):
    return sorted(path.name for path in Path(directory).iterdir() if path.name != MANIFEST_NAME)


@pytest.fixture
def key_options(key_model):
    """Options under which the matte is exactly the red channel."""
    return "--model", str(key_model), "--quality", "fast"


@pytest.fixture
def run_with_one_failure(cli):
    """Runs a batch in which one file must fail and the others not, and returns its line."""

    def run(*arguments):
        result = cli(*arguments)
        line, summary = result.err.splitlines()
        assert (result.code, summary.partition(", ")[2]) == (1, "0 up to date, 1 failed")
        return line

    return run


def test_directory_input_skips_other_files(cli, tmp_path, key_options):
    for name in ("a.JPG", "b.c.webp", "é ü.png", ".hidden.png", "inner/d.png"):
        save_image(tmp_path / "in" / name, PHOTO)
    for name in ("._a.JPG", "notes.txt", "Thumbs.db"):
        (tmp_path / "in" / name).write_text("x")
    result = cli("cutout", "in", "-o", "out", *key_options)
    assert (result.code, result.err) == (
        0,
        "mattekit: in: skipped 1 subdirectory (inner); --recursive includes subdirectories\n"
        "3 new, 0 up to date, 0 failed\n",
    )
    assert list_names("out") == ["a.png", "b.c.png", "é ü.png"]
    assert result.out.splitlines() == [str(Path("out", name)) for name in list_names("out")]
    assert load_image("out/a.png").shape == (128, 128, 4)


def test_only_mask_writes_8_bit_greyscale(cli, tmp_path, key_model):
    save_image(tmp_path / "a.png", PHOTO)
    cli("cutout", "a.png", "--only-mask", "--model", key_model, "--quality", "fast")
    mask = load_image("cutouts/a.png")
    assert (mask.shape, mask.dtype) == ((128, 128), np.uint8)
    assert np.abs(mask / 255 - make_disc_matte()).max() < 0.05


def test_bad_file_does_not_stop_batch(run_with_one_failure, tmp_path, key_options):
    save_image(tmp_path / "in/a.png", PHOTO), save_image(tmp_path / "in/c.png", PHOTO)
    (tmp_path / "in/b\n\x1b[2J.png").write_text("x")
    assert r"b\n\x1b[2J.png" in run_with_one_failure("cutout", "in", "-o", "out", *key_options)
    assert list_names("out") == ["a.png", "c.png"]


def test_inputs_with_same_stem_get_distinct_outputs(cli, tmp_path):
    sources = ["x/a.jpg", "x/a.png", "x/a-png.png", "y/A.png"]
    for index, name in enumerate(sources):
        save_image(tmp_path / name, PHOTO[: 100 + index])
    assert cli("cutout", "x", "y", "x/a.jpg", "-o", "out").code == 0
    assert len({name.lower() for name in list_names("out")}) == 4
    assert sorted(len(load_image(path)) for path in Path("out").glob("*.png")) == [
        100,
        101,
        102,
        103,
    ]


def test_existing_output_requires_overwrite(cli, cli_error, tmp_path):
    save_image(tmp_path / "a.png", PHOTO)
    Path("out.png").write_text("mine")
    assert "--overwrite" in cli_error("cutout", "a.png", "-o", "out.png")
    assert Path("out.png").read_text() == "mine"
    assert cli("cutout", "a.png", "-o", "out.png", "--overwrite").code == 0
    assert load_image("out.png").shape[2] == 4


@pytest.mark.parametrize(
    "arguments",
    [
        ("-o", "a.png"),
        ("-o", "."),
        ("-o", "link.png"),
        ("-o", "b.png", "--background", "b.png"),
        ("-o", "b.png", "--trimap", "b.png"),
    ],
)
def test_overwrite_never_replaces_input(cli_error, tmp_path, arguments):
    expected = [save_image(tmp_path / name, PHOTO).read_bytes() for name in ("a.png", "b.png")]
    os.link("a.png", "link.png")
    assert "is an input" in cli_error("cutout", "a.png", "--overwrite", *arguments)
    assert [Path(name).read_bytes() for name in ("a.png", "b.png")] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("gone.png",), "gone.png: cannot be read: No such file"),
        (("empty",), "empty: contains no images"),
        (("a.png", "-o", "out.jpg"), "JPEG holds no transparency"),
        (("a.png", "-o", "out.mp4"), "not .mp4"),
        (("a.png", "-o", "out.xcf"), "not .xcf"),
        (("a.png", "--format", "jpg"), "JPEG holds no transparency"),
        (("a.png", "--format", "gif"), "format gif"),
        (("a.png", "-o", "out.png", "--format", "webp"), "contradicts --format webp"),
        (("a.png", "--format", "webp", "--depth", "16"), "webp holds 8 bits"),
        (("a.png", "--format", "psd", "--only-mask"), "PSD holds the photo"),
        (("a.png", "--margin", "5"), "need --crop or --canvas"),
        (("a.png", "--crop", "--margin", "-5"), "margin -5"),
        (("a.png", "--canvas", "800"), "must be WxH"),
        (("a.png", "--canvas", "99999x99999"), "over the limit"),
        (("a.png", "--canvas", "90x90", "--margin", "50%"), "leaves no room"),
        (("a.png", "--box", "1,2,3"), "must be X,Y,W,H"),
        (("a.png", "--box", "500,0,9,9"), "a.png: is 128×128; box 500,0,9,9 is outside"),
        (("a.png", "--point", "128,0"), "point 128,0 is outside"),
        (("a.png", "--review", "b.png"), "takes a name in .html"),
        (("a.png", "--model-input", "unit"), "--model is not set"),
        (("a.png", "--model", "student", "--model-input", "unit"), "normalises its own input"),
        (("a.png", "-o", "out.EXR"), "not .EXR"),
        (("a.png", "--subject", "dogs"), "subject dogs"),
        (("a.png", "b.png", "-o", "out.png"), "takes one input"),
        (("a.png", "-o", "b.png/c.png"), "cannot be written"),
        (("a.png", "--background", "whte"), "whte: is neither a colour"),
        (("a.png", "--background", "#ffffff80"), "opaque"),
        (("a.png", "--background", "red", "--only-mask"), "cannot be combined"),
        (("a.png", "--quality", "superb"), "quality superb"),
        (("a.png", "--device", "directml"), "DmlExecutionProvider"),
        (("a.png", "--model", "empty"), "not a finished run"),
        (("a.png", "--model", "studnet"), "bundled: edges, student"),
        (("a.png", "--model", "trimap"), "needs a trimap"),
        (("a.png", "--trimap", "b.png", "--model", "student"), "takes no trimap"),
    ],
)
def test_invalid_arguments_report_cause_and_write_nothing(cli_error, tmp_path, arguments, cause):
    (
        save_image(tmp_path / "a.png", PHOTO),
        save_image(tmp_path / "b.png", PHOTO),
        Path("empty").mkdir(),
    )
    assert cause in cli_error("cutout", *arguments)
    assert list_names(".") == ["a.png", "b.png", "empty"]


@pytest.mark.parametrize("file_type", ["html", "empty", "truncated", "external", "newer", "pickle"])
def test_invalid_model_file_reports_cause(cli_error, tmp_path, key_model, file_type):
    save_image(tmp_path / "a.png", PHOTO)
    external = onnx.load(key_model)
    del external.metadata_props[:]
    content, cause = {
        "html": (b"<!doctype html><title>Sign in</title>", "not an ONNX model"),
        "empty": (b"", "not an ONNX model"),
        "truncated": (key_model.read_bytes()[:90], "not an ONNX model"),
        "pickle": (b"cos\nmkdir\n(S'unpickled'\ntR.", "not an ONNX model"),
        "external": (external.SerializeToString(), "set --model-input"),
        "newer": (
            write_colour_key_model(tmp_path / "m.onnx", version=2).read_bytes(),
            "upgrade mattekit",
        ),
    }[file_type]
    Path("m.onnx").write_bytes(content)
    message = cli_error("cutout", "a.png", "--model", "m.onnx", "--quality", "fast")
    assert "m.onnx" in message
    assert cause in message
    assert list_names(".") == ["a.png", "m.onnx"]


def test_interrupted_write_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), files.write_atomically(tmp_path / "a.png") as partial:
        partial.write_bytes(b"half")
        raise KeyboardInterrupt
    assert list_names(tmp_path) == []


def test_stdin_input_writes_png_to_stdout(tmp_path, portrait):
    command = [sys.executable, "-m", "mattekit", "cutout", "-"]
    result = subprocess.run(
        command,
        input=encode_pixels(portrait, "JPEG"),
        capture_output=True,
        cwd=tmp_path,
        check=True,
    )
    assert read_photo(result.stdout).alpha.shape == portrait.shape[:2]
    assert (result.stderr, list_names(tmp_path)) == (b"", [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_bar_leaves_stdout_to_results(tmp_path):
    save_image(tmp_path / "in/a.png", PHOTO), save_image(tmp_path / "in/b.png", PHOTO)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "mattekit", "cutout", "in", "-o", "out"]
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, cwd=tmp_path, check=True
    )
    assert b"Cutting out 100%" in os.read(screen, 65536)
    assert result.stdout.split() == [b"out/a.png", b"out/b.png"]


def test_photos_run_concurrently_and_report_in_order(cli, tmp_path, monkeypatch):
    barrier, encode = threading.Barrier(2, timeout=30), running.encode_image
    monkeypatch.setattr(concurrency, "get_cpu_count", lambda: 2)
    monkeypatch.setattr(running, "encode_image", lambda *args: (barrier.wait(), encode(*args))[1])
    for name, side in zip("abcd", (400, 40, 300, 30), strict=True):
        save_image(tmp_path / f"in/{name}.png", composite_colours(make_disc_matte(side, side)))
    assert cli("cutout", "in", "-o", "out").out.split() == [f"out/{name}.png" for name in "abcd"]
    assert [len(load_image(f"out/{name}.png")) for name in "abcd"] == [400, 40, 300, 30]


def test_concurrently_written_output_is_kept(cli_error, tmp_path, key_options, monkeypatch):
    save_image(tmp_path / "a.png", PHOTO)
    render = output.render_cutout
    monkeypatch.setattr(
        output,
        "render_cutout",
        lambda *arguments: (Path("out.png").write_text("theirs"), render(*arguments))[1],
    )
    assert "already exists" in cli_error("cutout", "a.png", "-o", "out.png", *key_options)
    assert Path("out.png").read_text() == "theirs"


@pytest.mark.parametrize(("error", "cause"), [(KeyError(7), "KeyError"), (MemoryError(), "memory")])
def test_unexpected_exception_does_not_stop_batch(
    run_with_one_failure, tmp_path, key_options, monkeypatch, error, cause
):
    def render(photo, *rest, original=output.render_cutout):
        if photo.shape[0] == 100:
            raise error
        return original(photo, *rest)

    monkeypatch.setattr(output, "render_cutout", render)
    save_image(tmp_path / "in/a.png", PHOTO[:100]), save_image(tmp_path / "in/b.png", PHOTO)
    message = run_with_one_failure("cutout", "in", "-o", "out", *key_options)
    assert "a.png" in message
    assert cause in message
    assert list_names("out") == ["b.png"]


def test_empty_result_prints_warning(cli, tmp_path, key_options):
    (
        save_image(tmp_path / "in/person.png", PHOTO),
        save_image(tmp_path / "in/wall.png", composite_colours(make_disc_matte() * 0)),
    )
    result = cli("cutout", "in", "-o", "out", "--subject=people", *key_options)
    assert (result.code, list_names("out")) == (0, ["person.png", "wall.png"])
    line, summary = result.err.splitlines()
    assert summary == "2 new, 0 up to date, 0 failed, 1 empty"
    assert "wall.png: nobody was found" in line
    assert "no subject" in cli("cutout", "in/wall.png", "--subject", "any", *key_options).err


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tiff", "avif"])
def test_unused_frames_print_warning(cli, tmp_path, key_options, suffix):
    other_frames = [Image.fromarray(composite_colours(make_disc_matte(radius=0.1)))]
    save_image(tmp_path / f"moving.{suffix}", PHOTO, save_all=True, append_images=other_frames)
    save_image(tmp_path / "still.png", PHOTO)
    for arguments in [f"moving.{suffix}"], ["still.png", "--background", f"moving.{suffix}"]:
        result = cli("cutout", *arguments, *key_options)
        assert (result.code, result.err.count("\n")) == (0, 1)
        assert f"moving.{suffix}: has several frames" in result.err


@pytest.mark.parametrize(("suffix", "warning_count"), [("gif", 0), ("tiff", 1)])
def test_video_background_warns_of_pages_only(cli, tmp_path, key_options, suffix, warning_count):
    write_clip(tmp_path / "a.mp4", [PHOTO] * 2)
    background = save_image(
        tmp_path / f"b.{suffix}", PHOTO, save_all=True, append_images=[Image.new("RGB", (128, 128))]
    )
    result = cli("cutout", "a.mp4", "--background", background, *key_options)
    assert (result.code, result.err.count("several frames")) == (0, warning_count)


def test_skipped_media_warning_omits_named_paths(cli, cli_error, tmp_path, key_options):
    save_image(tmp_path / "in/a.png", PHOTO), save_image(tmp_path / "in/more/b.png", PHOTO)
    Path("in/out").mkdir(), Path("in/a.CR3").touch(), Path("in/b.mp4").touch()
    assert cli("cutout", "in", "in/more", "-o", "in/out", *key_options).err == (
        "mattekit: in: skipped 1 unsupported file (a.CR3) and 1 video (b.mp4)\n"
        "2 new, 0 up to date, 0 failed\n"
    )
    assert "contains no images; skipped 1 subdirectory (in)" in cli_error("cutout", ".")


def test_output_name_with_dot_is_directory(cli, tmp_path, key_options):
    save_image(tmp_path / "a.png", PHOTO)
    for directory in "shoot.2024", "x.psd/":
        assert cli("cutout", "a.png", "-o", directory, *key_options).code == 0
        assert list_names(directory) == ["a.png"]


@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.tif", "out.webp"])
@pytest.mark.parametrize("options", [("--only-mask",), ("--background", "white")], ids=str)
def test_output_keeps_dpi(cli, tmp_path, key_options, name, options):
    save_image(tmp_path / "a.jpg", PHOTO, dpi=(300, 150))
    assert cli("cutout", "a.jpg", "-o", name, *options, *key_options).code == 0
    assert read_photo(name).dpi == pytest.approx((300, 150), abs=0.1)


def run_process(*arguments, **options):
    command = [sys.executable, "-m", "mattekit", "cutout", *arguments]
    return subprocess.run(command, stderr=subprocess.PIPE, **options)


def test_unencodable_names_are_escaped(tmp_path, key_options):
    save_image(tmp_path / "in/写真.png", PHOTO), save_image(tmp_path / "in/照片.png", PHOTO)
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = run_process("in", *key_options, cwd=tmp_path, env=env, stdout=subprocess.PIPE)
    assert (process.returncode, process.stdout.count(b"\\u")) == (0, 4)
    assert list_names(tmp_path / "cutouts") == ["写真.png", "照片.png"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_stdout_reports_error(key_options):
    with open("/dev/full", "wb") as full:
        process = run_process("-", *key_options, input=encode_pixels(PHOTO), stdout=full)
    assert process.returncode == 1
    assert (
        process.stderr == b"mattekit: standard output: cannot be written: No space left on device\n"
    )


def test_closed_stdout_does_not_stop_batch(tmp_path, key_options):
    for name in "abc":
        save_image(tmp_path / f"in/{name}.png", PHOTO)
    reader, writer = os.pipe()
    os.close(reader)
    process = run_process("in", *key_options, cwd=tmp_path, stdout=writer)
    os.close(writer)
    assert (process.returncode, process.stderr.count(b"mattekit:")) == (1, 1)
    assert b"standard output: cannot be written" in process.stderr
    assert list_names(tmp_path / "cutouts") == ["a.png", "b.png", "c.png"]
