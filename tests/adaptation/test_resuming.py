"""What resumes an adaption, including the real ones that earlier releases wrote."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from mattekit.adaptation import migration
from mattekit.adaptation.identity import extract_changes
from mattekit.adaptation.pseudo_labels import Labeller
from mattekit.training import recipe_files
from mattekit.training.run import RunDirectory
from releases import (
    FINISHED_ADAPTION_COMMAND,
    INTERRUPTED_ADAPTION_COMMAND,
    RELEASES,
    extract_release,
)

RESUME_COMMAND = [*INTERRUPTED_ADAPTION_COMMAND, "--set=machine.checkpoint_minutes=9"]


@pytest.fixture(params=RELEASES)
def release(request, cli, monkeypatch):
    extract_release(request.param)
    monkeypatch.setattr(Labeller, "label_photo", lambda *_: pytest.fail("the teacher ran again"))
    return request.param


def read_record(directory):
    return json.loads(Path(directory, "adaption.json").read_text())


def read_optimizer_settings():
    return RunDirectory(Path("interrupted/training")).read_recipe().optimizer


def test_interrupted_adaption_resumes_with_stored_recipe(cli, release):
    expected = read_optimizer_settings()
    assert expected.retain == {"0.2.0": 0.25, "0.3.0": 0.5}[release]
    result = cli(*RESUME_COMMAND)
    assert (result.code, "MAD went from" in result.out) == (0, True), result.err
    assert read_optimizer_settings() == expected
    record = read_record("interrupted")
    assert record["version"] == 2
    assert record["job"]["settings"] == {"batch": 2, "data": {"size": 64}}
    assert cli(*RESUME_COMMAND).out == result.out


@pytest.mark.parametrize("is_migrated", [False, True])
def test_finished_adaption_refuses_changed_command(cli, cli_error, release, is_migrated):
    summary = read_record("finished")["verdict"]["summary"]
    assert "MAD went from" in summary
    if is_migrated:
        assert summary in cli(*FINISHED_ADAPTION_COMMAND).out
    expected = read_record("finished")
    shutil.copytree("people/image", "fewer")
    Path("fewer/p0.png").unlink()
    changes = {
        "--seed=1": "settings",
        "--set=optimizer.rate=5e-4": "settings",
        "--recipe=adapt": "recipe" if is_migrated else "settings",
        "--teacher-size=96": "teacher",
        "--minutes=3": "minutes",
        "--model=student": "model",
        "--check=people": "check mattes",
    }
    for option, key in changes.items():
        assert f"was started with other {key};" in cli_error(*FINISHED_ADAPTION_COMMAND, option)
    assert "other photos" in cli_error("adapt", "fewer", *FINISHED_ADAPTION_COMMAND[2:])
    assert read_record("finished") == expected


def test_changed_built_in_recipe_blocks_no_resume(cli, tmp_path, monkeypatch):
    extract_release("0.3.0")
    expected = cli(*FINISHED_ADAPTION_COMMAND)
    recipes = shutil.copytree(recipe_files._RECIPE_DIRECTORY, tmp_path / "recipes")
    with (recipes / "adapt-paper.toml").open("a") as file:
        file.write("\n[budget]\nsteps = 7\n")
    monkeypatch.setattr(recipe_files, "_RECIPE_DIRECTORY", recipes)
    result = cli(*FINISHED_ADAPTION_COMMAND)
    assert (result.code, result.out) == (0, expected.out)


def test_new_key_at_its_default_is_not_a_change():
    @dataclass
    class Entry:
        path: str = ""
        new_key: int = 1

    @dataclass
    class Settings:
        sets: tuple = ()
        network: dict = field(default_factory=lambda: {"width": 4, "new_key": 1})

    settings = Settings((Entry("a"),), {"width": 8, "new_key": 1})
    assert extract_changes(settings, Settings()) == {
        "sets": [{"path": "a"}],
        "network": {"width": 8},
    }


def test_replaced_bundled_student_ends_without_weight_averaging(cli, monkeypatch):
    extract_release("0.2.0")
    former_student = read_record("interrupted")["job"]["model weights"]
    monkeypatch.setattr(migration, "_STUDENT_DIGESTS", (former_student,))
    result = cli(*RESUME_COMMAND, "--model=student")
    assert (result.code, "MAD went from" in result.out) == (0, True), result.err
    assert read_optimizer_settings().retain == 0
