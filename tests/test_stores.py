"""Each output directory survives an interruption, and the same command finishes it."""

import json
import resource
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from faults import (
    find_temporary_files,
    restore_snapshot,
    simulate_full_disks,
    simulate_kills,
    snapshot_directory,
)
from mattekit import MattekitError
from mattekit.adaptation import training_set
from mattekit.core.files import write_bytes
from mattekit.core.store import Manifest, lock_directory
from mattekit.training import loop
from mattekit.training.recipe import Budget
from support import (
    composite_colours,
    load_image,
    make_disc_matte,
    quantize_matte,
    save_image,
    write_backgrounds,
    write_cutouts,
    write_labelled_set,
)

with_all_faults = pytest.mark.parametrize("simulate_faults", [simulate_kills, simulate_full_disks])
# Training is slow, so its kills are simulated only at renames and removals.
with_write_faults = pytest.mark.parametrize(
    "simulate_faults",
    [partial(simulate_kills, allocation_filter=[False]), simulate_full_disks],
    ids=["kills", "full_disks"],
)
LABEL_COMMAND = ("label", "photos", "--masks", "masks", "-o", "out")
COMPOSE_COMMAND = ("compose", "fg", "bg", "-o", "out", "--size", 32, "--count", 2)
TINY_SETTINGS = ["data.size=64", "batch=2", "machine.precision=fp32", "machine.device=cpu"]


def add_photo(name, radius):
    alpha = make_disc_matte(40, 40, 2, radius)
    save_image(Path("photos", name), composite_colours(alpha))
    save_image(Path("masks", name).with_suffix(".png"), quantize_matte(alpha))


def check_recovery(command, simulate_faults, check_invariants=lambda: None):
    """Asserts that, after each fault, a rerun of `command` writes the files of a fault-free run."""
    initial_state = snapshot_directory("out")
    assert command().code == 0
    expected = snapshot_directory("out")
    restore_snapshot("out", initial_state)
    for _ in simulate_faults(command, "out"):
        check_invariants()
        result = command()
        assert result.code == 0, result.err
        assert snapshot_directory("out") == expected


@with_all_faults
def test_new_label_set_survives_faults(cli, simulate_faults):
    add_photo("a.png", 0.2), add_photo("b.png", 0.4)
    check_recovery(partial(cli, *LABEL_COMMAND), simulate_faults)


@with_all_faults
def test_label_update_survives_faults(cli, simulate_faults):
    add_photo("a.png", 0.2), add_photo("b.png", 0.3)
    cli(*LABEL_COMMAND)
    corrected = save_image(
        Path("out/alpha/b.png"), quantize_matte(make_disc_matte(40, 40))
    ).read_bytes()
    add_photo("a.png", 0.45)

    def check_invariants():
        assert Path("out/alpha/b.png").read_bytes() == corrected
        images = [load_image(path) for path in Path("out").glob("[ia]*/a.png")]
        assert len({np.atleast_3d(image)[..., 0].mean() > 80 for image in images}) <= 1

    check_recovery(partial(cli, *LABEL_COMMAND, "--overwrite"), simulate_faults, check_invariants)


@with_all_faults
@pytest.mark.parametrize("overwrite", [False, True])
def test_composed_set_survives_faults(cli, simulate_faults, overwrite):
    write_cutouts(Path("fg"), 2, 40, 40), write_backgrounds(Path("bg"), 1)
    if overwrite:
        cli(*COMPOSE_COMMAND, "--count", 3, "--seed", 1)
    check_recovery(
        partial(cli, *COMPOSE_COMMAND, *(["--overwrite"] if overwrite else [])), simulate_faults
    )


@pytest.fixture
def stub_export(trained_run, monkeypatch):
    """Replaces the ONNX export, which takes seconds, with a copy of an exported model."""
    traced = (trained_run / "model.onnx").read_bytes()
    monkeypatch.setattr(loop, "export_onnx", lambda _, __, path: write_bytes(path, traced))
    monkeypatch.setattr(loop, "check_exportable", lambda _: None)


@with_write_faults
def test_training_run_survives_faults(cli, recipe, stub_export, simulate_faults):
    command = partial(cli, "train", recipe, "-o", "out", "--steps", 2, "--set=batch=2")
    weights = set()
    for _ in simulate_faults(command, "out"):
        assert " 2 steps" in command().out
        assert not find_temporary_files("out")
        weights.add(Path("out/model.safetensors").read_bytes())
    assert len(weights) == 1


@with_write_faults
def test_adaption_survives_faults(cli, trained_run, key_model, stub_export, simulate_faults):
    add_photo("a.png", 0.2), add_photo("b.png", 0.4)
    options = ["--model", trained_run, "--teacher", key_model, "--teacher-size=32"]
    options += ["--minutes=0.001"]
    options += [f"--set={setting}" for setting in TINY_SETTINGS]
    command = partial(cli, "adapt", "photos", "-o", "out", *options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training_set, "Budget", lambda **_: Budget(steps=1))
        for _ in simulate_faults(command, "out"):
            result = command()
            assert "after 1 steps on 1 of the 2 photos" in result.out, result.err
            assert not find_temporary_files("out")
            names = snapshot_directory("out").keys()
            assert {"model.onnx", "model.safetensors", "report.html"} <= names


@with_write_faults
def test_study_survives_faults(cli, stub_export, simulate_faults):
    write_labelled_set(Path("people"), 3, size=40)
    settings = [*TINY_SETTINGS, "network.pretrained=false", "network.backbone=test_efficientnet"]
    options = ["--data=people", "--steps=1", "--seeds=1", "--only=cbr", "--set=network.frozen=0"]
    command = partial(
        cli, "study", "norms", "-o", "out", *options, *(f"--set={setting}" for setting in settings)
    )
    tables = set()
    for _ in simulate_faults(command, "out"):
        result = command()
        assert result.out == Path("out/table.md").read_text(), result.err
        assert not find_temporary_files("out")
        tables.add(result.out)
    assert len(tables) == 1


def test_locked_directory_rejects_second_process(cli_error, recipe, trained_run):
    add_photo("a.png", 0.2), write_cutouts(Path("fg")), write_backgrounds(Path("bg"))
    commands = [
        LABEL_COMMAND,
        COMPOSE_COMMAND,
        ("train", recipe, "-o", "out"),
        ("adapt", "photos", "-o", "out", "--model", trained_run, "--teacher", trained_run),
        ("study", "styles", "-o", "out", "--foregrounds", "fg"),
    ]
    with lock_directory(Path("out")):
        for command in commands:
            assert "another process" in cli_error(*command)
        assert list(snapshot_directory("out")) == [".lock"]


def test_concurrently_finished_run_is_kept(cli_error, recipe, trained_run, monkeypatch):
    make_objective = loop.make_objective

    def finish_concurrent_run(*arguments):
        shutil.copytree(trained_run, "out")
        return make_objective(*arguments)

    monkeypatch.setattr(loop, "make_objective", finish_concurrent_run)
    assert "seed = 0, not 1" in cli_error("train", recipe, "-o", "out", "--seed", 1)
    assert snapshot_directory("out") == snapshot_directory(trained_run)


def test_failed_append_restores_manifest(tmp_path):
    manifest, limits = Manifest(tmp_path / "m.jsonl", 1), resource.getrlimit(resource.RLIMIT_FSIZE)
    manifest.append({"name": "a"})
    before = manifest.path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 5, limits[1]))
    try:
        with pytest.raises(MattekitError, match="cannot be written"):
            manifest.append({"name": "b"})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert manifest.path.read_bytes() == before


def test_truncated_manifest_line_is_skipped(tmp_path):
    manifest, line = Manifest(tmp_path / "m.jsonl", 1), json.dumps({"version": 1, "name": "b"})
    for length in range(len(line)):
        manifest.rewrite([{"name": "a"}])
        manifest.path.write_text(manifest.path.read_text() + line[:length])
        manifest.append({"name": "c"})
        assert list(manifest.read()) == ["a", "c"]
    manifest.path.write_text("my notes\n")
    with pytest.raises(MattekitError, match="is damaged"):
        manifest.read()
