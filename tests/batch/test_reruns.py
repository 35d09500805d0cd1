"""Directory trees, reruns and the review page."""

import json
import os
import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

import mattekit
from clips import make_disc_frames, write_clip
from faults import snapshot_directory
from mattekit.batch import running
from mattekit.batch.naming import MANIFEST_NAME
from support import (
    composite_colours,
    encode_pixels,
    load_image,
    make_disc_matte,
    make_exact_trimap,
    save_image,
    write_colour_key_model,
)

PHOTO = composite_colours(make_disc_matte(softness=2))
OTHER_PHOTO = composite_colours(make_disc_matte(radius=0.1))
UP_TO_DATE = "0 new, 3 up to date, 0 failed"
OUTDATED, UPDATED = (f"0 new, 0 up to date, 0 failed, 3 {word}" for word in ("outdated", "updated"))


@pytest.fixture
def run_batch(cli, tmp_path, key_model):
    """Cuts out the tree `in`, and returns the result with its last line as `summary`."""
    for name in ("a.png", "day 1/a.png", "day 1/more/b.bmp"):
        save_image(tmp_path / "in" / name, PHOTO)

    def run_command(*options, source="in", output="out", model=key_model):
        arguments = source, "-o", output, "--model", model, "--quality=fast"
        result = cli("cutout", "-r", *arguments, *options)
        result.summary = result.err.splitlines()[-1] if result.err else ""
        return result

    return run_command


def read_outputs(directory="out"):
    files = sorted(snapshot_directory(directory).items())
    return {name: content for name, content in files if not name.endswith(MANIFEST_NAME)}


def test_tree_is_mirrored_and_rerun_reads_nothing(run_batch, monkeypatch):
    assert run_batch().summary == "3 new, 0 up to date, 0 failed"
    assert list(read_outputs()) == ["a.png", "day 1/a.png", "day 1/more/b.png"]
    expected = snapshot_directory("out")
    for module in "reruns", "naming":
        monkeypatch.setattr(f"mattekit.batch.{module}.compute_file_digest", pytest.fail)
    result = run_batch()
    assert (result.code, result.out, result.err) == (0, "", f"{UP_TO_DATE}\n")
    assert snapshot_directory("out") == expected


def test_changed_photo_is_outdated_until_update(run_batch):
    run_batch()
    changed, expected = Path("in/day 1/more/b.bmp"), read_outputs()
    status = changed.stat()
    save_image(changed, OTHER_PHOTO)  # of the same size in bytes
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.remove("out/a.png"), Path("in/day 1/a.png").touch()
    result = run_batch()
    assert (result.code, result.summary) == (1, "1 new, 1 up to date, 0 failed, 1 outdated")
    assert "b.png: is outdated: in/day 1/more/b.bmp has changed; set --update" in result.err
    assert read_outputs() == expected
    result = run_batch("--update")
    assert (result.code, result.summary) == (0, "0 new, 2 up to date, 0 failed, 1 updated")
    assert load_image("out/day 1/more/b.png")[..., 3].mean() < 15
    assert run_batch().summary == UP_TO_DATE
    assert run_batch("--overwrite").summary == "3 new, 0 up to date, 0 failed"


def test_moved_directories_stay_up_to_date(run_batch):
    run_batch()
    shutil.copytree("in", "disk/photos"), shutil.copytree("out", "results")
    assert run_batch(source="disk/photos", output="results").summary == UP_TO_DATE


@pytest.mark.parametrize(
    "option",
    ["--crop", "--largest", "--background=red", "--depth=16", "--subject=any", "--model-size=64"],
)
def test_changed_option_is_named_and_replaces_nothing(run_batch, option):
    run_batch(option)
    expected, result = read_outputs(), run_batch()
    assert (result.code, result.summary, read_outputs()) == (1, OUTDATED, expected)
    assert f"another value of {option.partition('=')[0]};" in result.err
    assert [run_batch("--update").summary, run_batch().summary] == [UPDATED, UP_TO_DATE]


def test_settings_are_stored_as_normalised_values(run_batch, key_model):
    run_batch("--canvas=40x30", "--margin=2px", "--background=white")
    entry = json.loads(Path("out", MANIFEST_NAME).read_text().splitlines()[-1])
    settings = entry["notes"][".png"]["settings"]
    assert settings.keys() == {*"version model quality subject canvas margin background".split()}  # noqa: SIM905
    options = {"canvas": (40, 30), "margin": 2, "background": (255, 255, 255), "quality": "fast"}
    results = mattekit.cutout_files("in", "out", recursive=True, model=key_model, **options)
    assert [result.status for result in results] == ["up to date"] * 3


def test_changed_model_background_or_trimap_is_detected(run_batch, tmp_path):
    model = write_colour_key_model(tmp_path / "m.onnx")
    options = "--update", "--background", save_image(tmp_path / "b.png", PHOTO)
    run_batch(*options, model=model)
    write_colour_key_model(model, size=96)
    assert run_batch(*options, model=model).summary == UPDATED
    save_image(options[-1], PHOTO[::2])
    assert run_batch(*options, model=model).summary == UPDATED

    model = write_colour_key_model(tmp_path / "t.onnx", ("image", "trimap"))
    for name in read_outputs():
        save_image(tmp_path / "trimaps" / name, make_exact_trimap(make_disc_matte()))
    options = "--update", "--trimap=trimaps"
    assert run_batch(*options, model=model).summary == UPDATED
    save_image(tmp_path / "trimaps/day 1/a.png", make_exact_trimap(make_disc_matte(radius=0.2)))
    assert run_batch(*options, model=model).out == f"{Path('out/day 1/a.png')}\n"


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_piped_background_is_compared_by_content(run_batch):
    summaries = []
    for pixels in PHOTO, PHOTO, OTHER_PHOTO:
        reader, writer = os.pipe()
        os.write(writer, encode_pixels(pixels)), os.close(writer)
        summaries.append(run_batch(f"--background=/dev/fd/{reader}").summary)
        os.close(reader)
    assert summaries[1:] == [UP_TO_DATE, OUTDATED]


def test_update_keeps_edited_and_unrecorded_files(run_batch):
    save_image(Path("out/a.png"), PHOTO[:5])
    assert "already exists" in run_batch().err
    save_image(Path("out/day 1/a.png"), PHOTO[:7])
    assert run_batch().summary == "0 new, 2 up to date, 1 failed"
    result = run_batch("--crop", "--update")
    assert result.summary == "0 new, 0 up to date, 1 failed, 1 updated, 1 outdated"
    assert "it may have been edited" in result.err
    assert [len(load_image(f"out/{name}")) for name in ("a.png", "day 1/a.png")] == [5, 7]
    assert run_batch("--crop", "--overwrite").code == 0


def test_update_keeps_result_edited_during_run(run_batch, monkeypatch):
    def encode_and_edit(image, suffix, target, encode=running.encode_image):
        save_image(target, PHOTO[:5])
        return encode(image, suffix, target)

    run_batch()
    monkeypatch.setattr(running, "encode_image", encode_and_edit)
    assert run_batch("--crop", "--update").err.count("changed during this run, and is kept") == 3
    assert len(load_image("out/a.png")) == 5


@pytest.mark.parametrize("format", ["png", "webp", "jpg", "tiff", "psd"])
def test_damaged_result_is_outdated(run_batch, format):
    """`--update` keeps a file that may be an edit in a variant that cannot be read."""
    options, path = (f"--format={format}", "--background=blue"), Path(f"out/a.{format}")
    run_batch(*options)
    truncated, has_variants = path.read_bytes()[:-200], format in ("tiff", "psd")
    for content, is_kept in (truncated, has_variants), (b"unknown", True), (b"", False):
        path.write_bytes(content)
        assert f"a.{format}: is outdated: is damaged" in run_batch(*options).err
        assert run_batch(*options, "--update").code == is_kept
        assert (path.read_bytes() == content) == is_kept


def test_sequence_with_missing_frame_is_outdated(run_batch):
    write_clip("clip.mp4", make_disc_frames(3))
    run_batch(source="clip.mp4")
    expected = read_outputs()
    os.remove("out/clip_000002.png")
    result = run_batch(source="clip.mp4")
    assert (result.code, "has 2 of its 3 frames" in result.err) == (1, True)
    assert (run_batch("--update", source="clip.mp4").code, read_outputs()) == (0, expected)
    os.rename("out/clip_000002.png", "out/clip_000009.png")
    assert "has 2 of its 3 frames" in run_batch(source="clip.mp4").err


def test_empty_result_is_counted_on_every_run(run_batch):
    save_image(Path("in/wall.png"), PHOTO * 0)
    for result in run_batch(), run_batch():
        assert (result.summary.endswith(", 1 empty"), "wall.png: " in result.err) == (True, True)


@pytest.mark.parametrize("is_written", [False, True])
def test_rerun_finishes_interrupted_write(run_batch, monkeypatch, is_written):
    def write_and_fail(*arguments, write=running.write_bytes):
        if is_written:
            write(*arguments)
        raise OSError("interrupted")

    for options, side in ((), 128), (("--canvas=40x40", "--update"), 40):
        with monkeypatch.context() as patch:
            patch.setattr(running, "write_bytes", write_and_fail)
            assert run_batch(*options).code == 1
        assert run_batch(*options).code == 0
        assert len(load_image("out/a.png")) == side


def test_failed_overwrite_keeps_record(run_batch, monkeypatch):
    run_batch()
    with monkeypatch.context() as patch:
        patch.setattr(running, "write_bytes", Mock(side_effect=OSError("disk full")))
        assert run_batch("--overwrite", "--crop").code == 1
    assert run_batch().summary == UP_TO_DATE


def test_formats_have_separate_records(run_batch):
    run_batch(), run_batch("--format=jpg", "--background=white")
    assert run_batch().summary == UP_TO_DATE
    assert list(read_outputs())[:2] == ["a.jpg", "a.png"]


def test_results_inside_tree_are_not_inputs(run_batch):
    for output in ("in/clear", "in/other", "in"):
        assert run_batch("--format=webp", output=output).err == "3 new, 0 up to date, 0 failed\n"
        assert run_batch("--format=webp", output=output).summary == UP_TO_DATE
    assert run_batch(source="in/clear/day 1/more").summary.startswith("1 new")


def test_photo_under_former_result_name_is_reported_and_protected(run_batch):
    run_batch("--format=webp", output="in")
    expected = save_image(Path("in/a.webp"), OTHER_PHOTO).read_bytes()
    result = run_batch("--format=webp", "--overwrite", output="in")
    assert "skipped 1 edited result (a.webp)" in result.err
    assert Path("in/a.webp").read_bytes() == expected


def test_directory_that_differs_in_case_moves_no_output(run_batch):
    run_batch()
    save_image(Path("in/Day 1/c.png"), PHOTO)
    assert run_batch().summary == "1 new, 3 up to date, 0 failed"


def test_manifest_of_0_3_0_is_read(cli):
    shutil.copytree(Path(__file__).parent / "stored/0.3.0", ".", dirs_exist_ok=True)
    os.rename("results", "out")
    common, expected = ("-o", "out", "--model=model.onnx", "--quality=fast"), read_outputs()
    framed = "--format=jpg", "--background=white", "--canvas=20x30", "--margin=5%", "--largest"
    result = cli("cutout", "may/a.png", *common, *framed, "--box=0,0,24,22", "--point=12,12")
    assert (result.code, result.err) == (0, "0 new, 1 up to date, 0 failed\n")
    result = cli("cutout", "june", "may", *common, "--crop")
    assert result.err.endswith("0 new, 0 up to date, 0 failed, 3 outdated, 1 empty\n")
    assert cli("cutout", "may", "clip.mp4", *common).err.endswith(
        "3 up to date, 0 failed, 1 empty\n"
    )
    assert read_outputs() == expected
    assert cli("cutout", "june", *common, "--crop", "--update").out == "out/a-png-2.png\n"


def test_review_ranks_old_and_new_results_and_escapes_names(run_batch):
    save_image(Path("in/soft.png"), composite_colours(make_disc_matte(softness=60)))
    save_image(Path("in/no one.png"), PHOTO * 0)
    run_batch()
    save_image(Path("in/a&b 'c'#.png"), composite_colours(make_disc_matte(softness=20)))
    Path("in/&lt.png").write_text("x")
    run_batch("--review", "pages/r.html")
    assert run_batch("--review", "pages/r.html").summary == "0 new, 6 up to date, 1 failed, 1 empty"
    page = Path("pages/r.html").read_text()
    titles = [Path(title).name for title in re.findall("<h2>(in.*?)</h2>", page)]
    assert titles[:3] == ["no one.png", "soft.png", "a&amp;b &#x27;c&#x27;#.png"]
    assert page.count("<img") == 12
    assert "&amp;lt.png: is not an image" in page
    assert 'href="../out/a%26b%20%27c%27%23.png"' in page


def test_review_replaces_no_other_page(run_batch):
    Path("index.html").write_text("mine")
    assert "already exists" in run_batch("--review", "index.html").err
    assert (Path("index.html").read_text(), read_outputs()) == ("mine", {})
