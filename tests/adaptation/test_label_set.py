"""What a second run of `label` keeps, adds and redoes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from faults import snapshot_directory
from mattekit.adaptation import migration
from mattekit.adaptation.label_set import LabelSet
from mattekit.adaptation.pseudo_labels import Labeller
from mattekit.adaptation.teachers import load_teacher
from releases import LABEL_COMMAND, RELEASES, extract_release
from support import composite_colours, load_image, make_disc_matte, quantize_matte, save_image

LABEL = ("label", "photos", "--masks", "masks", "-o", "out")
CORRECTED = quantize_matte(make_disc_matte(48, 48, 9))


def add_photo(name, radius=0.3):
    alpha = make_disc_matte(48, 48, 2, radius)
    save_image(Path("photos", name), composite_colours(alpha))
    save_image(Path("masks", name).with_suffix(".png"), quantize_matte(alpha))


def read_manifest():
    return [json.loads(line) for line in Path("out/labels.jsonl").read_text().splitlines()]


def snapshot_images():
    return {name: content for name, content in snapshot_directory("out").items() if "/" in name}


def list_changed_images(before):
    after = snapshot_images()
    return sorted(
        name for name in after.keys() | before.keys() if after.get(name) != before.get(name)
    )


@pytest.fixture
def run_label(cli):
    add_photo("a.png")
    add_photo("b.png", 0.2)
    assert cli(*LABEL).code == 0
    return lambda *options: cli(*LABEL, *options)


@pytest.mark.parametrize("directory", ["photos", "masks"])
def test_only_label_with_changed_input_is_redone(run_label, cli_error, directory):
    save_image(Path("out/alpha/b.png"), CORRECTED)
    before, inode = snapshot_images(), Path("out/image/b.png").stat().st_ino
    save_image(Path(directory, "a.png"), np.roll(load_image(Path(directory, "a.png")), 2, 0))
    assert f"{directory}/a.png: has changed" in cli_error(*LABEL)
    assert list_changed_images(before) == []
    assert run_label("--overwrite").code == 0
    assert {Path(name).stem for name in list_changed_images(before)} == {"a"}
    assert "alpha/a.png" in list_changed_images(before)
    assert Path("out/image/b.png").stat().st_ino == inode


@pytest.mark.parametrize("file", ["alpha/a.png", "alpha/a.tif", "foreground/a.png", "image/a.png"])
def test_corrected_file_survives_change_of_photo(run_label, cli_error, file):
    Path("out", file).with_suffix(".png").unlink()
    save_image(Path("out", file), CORRECTED)
    before = snapshot_images()
    assert run_label("--overwrite").code == 0
    add_photo("a.png", 0.4)
    assert f"{file} has been corrected" in cli_error(*LABEL, "--overwrite")
    assert list_changed_images(before) == []
    Path("out", file).unlink()
    assert run_label("--overwrite").code == 0
    assert load_image("out/alpha/a.png").mean() > 110


def test_overwrite_with_new_models_redoes_only_uncorrected_mattes(run_label, key_model):
    save_image(Path("out/alpha/b.png"), CORRECTED)
    before = snapshot_images()
    result = run_label("--teacher", key_model)
    assert (result.code, "set --overwrite" in result.err, list_changed_images(before)) == (
        0,
        True,
        [],
    )
    assert run_label("--teacher", key_model, "--overwrite").code == 0
    assert {line["name"]: "key" in line["labelled_by"] for line in read_manifest()} == {
        "a": True,
        "b": False,
    }
    assert np.array_equal(load_image("out/alpha/b.png"), CORRECTED)


def test_matte_saved_during_run_is_kept(run_label, cli_error, monkeypatch):
    def save_correction(photo, matte):
        save_image(Path("out/alpha/a.png"), CORRECTED)
        return photo

    add_photo("a.png", 0.4)
    monkeypatch.setattr("mattekit.adaptation.label_set.estimate_foreground", save_correction)
    assert "corrected during this run" in cli_error(*LABEL, "--overwrite")
    assert np.array_equal(load_image("out/alpha/a.png"), CORRECTED)


@pytest.mark.parametrize("release", RELEASES)
def test_label_set_of_earlier_release_is_extended(cli, release):
    extract_release(release)
    shutil.move("labels", "out")
    before, command = snapshot_images(), [*LABEL_COMMAND, "-o", "out"]
    for part in ("image", "alpha"):
        shutil.copy(f"people/{part}/p0.png", f"people/{part}/new.png")
    assert cli(*command).code == 0
    assert {Path(name).stem for name in list_changed_images(before)} == {"new"}
    assert [line["version"] for line in read_manifest()] == [2] * 5
    shutil.copy("people/image/p2.png", "people/image/p1.png")
    result = cli(*command, "--overwrite")
    is_protected = release == "0.2.0"  # which recorded no digests of its mattes
    assert ("p1.png may have been corrected" in result.err) == is_protected
    assert ("alpha/p1.png" in list_changed_images(before)) != is_protected


def test_version_1_digest_is_converted_if_models_are_unchanged(cli):
    """The stored digest covers the edge model that 0.3.0 bundled, so its digest is injected."""
    extract_release("0.3.0")
    labeller = Labeller(load_teacher("key.onnx"))
    labeller.fingerprint = migration._EDGE_MODEL_DIGESTS[1] + labeller.fingerprint[64:]
    photos = sorted(Path("people/image").iterdir())
    masks = {photo: Path("people/alpha", photo.name) for photo in photos}
    with LabelSet.open_locked(Path("labels")) as labels:
        assert list(labels.add_photos(photos, labeller, masks)) == [None] * 4
    assert not labels.outdated
    assert all(r.models == labeller.identity and not r.digest for r in labels.ranked)


def test_lost_manifest_line_is_restored(run_label):
    save_image(Path("out/alpha/b.png"), CORRECTED)
    before = snapshot_images()
    Path("out/labels.jsonl").write_text('{"version": 1, "na')
    assert run_label("--overwrite").code == 0
    assert (sorted(line["name"] for line in read_manifest()), list_changed_images(before)) == (
        ["a", "b"],
        [],
    )
    add_photo("b.png", 0.4)
    assert run_label("--overwrite").code == 1
    assert list_changed_images(before) == []


def test_foreign_mattes_are_never_replaced(cli_error):
    add_photo("a.png")
    save_image(Path("out/alpha/a.png"), CORRECTED)
    assert "was not made from" in cli_error(*LABEL, "--overwrite")
    assert list(snapshot_directory("out")) == ["alpha/a.png"]


def test_names_survive_duplicate_stems_and_moves(cli):
    add_photo("may/a.png")
    cli(*LABEL)
    before = snapshot_images()
    add_photo("june/a.png", 0.45)
    assert cli(*LABEL).code == 0
    assert {Path(name).stem for name in list_changed_images(before)} == {"a-png"}
    assert load_image("out/alpha/a-png.png").mean() > 2 * load_image("out/alpha/a.png").mean()
    before = snapshot_images()
    shutil.move("photos", "moved")
    assert cli("label", "moved", *LABEL[2:]).code == 0
    assert list_changed_images(before) == []


def test_mask_is_not_shared_across_directories(run_label, cli_error):
    save_image(Path("photos/june/a.png"), composite_colours(make_disc_matte(48, 48)))
    assert "june/a.png: has no mask of the same stem in masks/june" in cli_error(*LABEL)


def test_new_photo_with_deleted_photos_stem_gets_its_own_label(run_label):
    Path("photos/a.png").unlink()
    add_photo("a.jpg")
    assert run_label("--overwrite").code == 0
    assert sorted(snapshot_directory("out/image")) == ["a-jpg.jpg", "a.png", "b.png"]
