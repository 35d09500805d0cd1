import json
import os
import shutil
from pathlib import Path

import pytest

from mattekit.batch.naming import MANIFEST_NAME, OutputManifest
from mattekit.core.errors import MattekitError

MANIFEST = Path("out", MANIFEST_NAME)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(*paths, content=None):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content or str(path))


def copy_files(*paths, output="out", is_copy_of=None):
    """Runs a batch whose outputs are copies of its inputs, and returns their names."""
    directory, sources = Path(output), [Path(path) for path in paths]
    manifest, existing = OutputManifest(directory), [path.name for path in directory.glob("[!.]*")]
    names = manifest.assign_names(sources, existing, is_copy_of)
    for source, name in zip(sources, names, strict=True):
        write_files(directory / name, content=source.read_text())
        manifest.record_owner(source, name)
    return names


def test_inputs_with_one_stem_get_suffix_and_number():
    write_files(*(sources := ["x/a.jpg", "x/a.png", "x/a-png.png", "y/A.png", "y/b.png"]))
    assert copy_files(*sources) == ["a-jpg", "a-png-2", "a-png", "A-png-3", "b"]
    assert copy_files(*sources[::-1]) == ["b", "A-png-3", "a-png", "a-png-2", "a-jpg"]


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("earlier", [["m/a.jpg"], ["m/a.jpg", "o/a.jpg"], ["m/a.jpg", "m/a.png"]])
def test_later_input_with_same_stem_changes_no_name(earlier, has_manifest):
    """Without a manifest, only outputs that hold a copy of their input can be matched."""

    def is_copy_of(source, name):
        return Path("out", name).exists() and Path("out", name).read_text() == source.read_text()

    write_files(*earlier, "j/a.jpg")
    expected = copy_files(*earlier)
    if not has_manifest:
        MANIFEST.unlink()
    added, *names = copy_files("j/a.jpg", *earlier, is_copy_of=None if has_manifest else is_copy_of)
    assert names == expected
    assert added not in expected
    assert [copy_files(path)[0] for path in ("j/a.jpg", *earlier)] == [added, *expected]


def test_same_stem_in_separate_run_gets_new_name():
    write_files("m/a.jpg", "j/a.jpg")
    assert copy_files("m/a.jpg") + copy_files("j/a.jpg") == ["a", "a-jpg"]


def test_names_survive_edits_moves_and_working_directory():
    write_files("s/m/a.jpg", "s/m/b.jpg", "s/o/a.jpg")
    assert copy_files("s/m/a.jpg", "s/m/b.jpg", "s/o/a.jpg") == ["a-jpg", "b", "a-jpg-2"]
    write_files("s/o/a.jpg", content="edited")
    os.chdir("s/o")
    assert copy_files("a.jpg", output="../../out") == ["a-jpg-2"]
    os.chdir("../..")
    shutil.move("s", "t")
    assert copy_files("t/o/a.jpg", "t/m/a.jpg", "t/m/b.jpg") == ["a-jpg-2", "a-jpg", "b"]
    write_files("t/m/a.jpg", content="edited after the move")
    assert copy_files("t/m/a.jpg") == ["a-jpg"]


def test_shared_file_does_not_merge_directories():
    write_files("m/a.jpg", "j/a.jpg"), write_files("m/logo.png", "j/logo.png", content="logo")
    assert copy_files("m/a.jpg", "m/logo.png") == ["a", "logo"]
    assert copy_files("j/a.jpg", "j/logo.png") == ["a-jpg", "logo"]


def test_output_of_deleted_input_keeps_its_name():
    write_files("a.jpg"), copy_files("a.jpg")
    write_files("a.png"), os.remove("a.jpg")
    assert copy_files("a.png") == ["a-png"]


def test_name_of_deleted_output_is_free():
    write_files("m/a.jpg", "j/a.jpg")
    copy_files("m/a.jpg"), os.remove("out/a")
    assert copy_files("j/a.jpg") == ["a"]
    assert copy_files("m/a.jpg", "j/a.jpg") == ["a-jpg", "a"]


def test_manifest_holds_no_name_and_rerun_appends_nothing():
    write_files("client/secret.jpg"), copy_files("client/secret.jpg")
    content = MANIFEST.read_text()
    assert "client" not in content and "secret" not in content
    copy_files("client/secret.jpg")
    assert MANIFEST.read_text() == content


def test_damaged_lines_affect_no_other_entry():
    write_files("m/a.jpg", "j/a.jpg", "o/a.jpg")
    expected = copy_files("m/a.jpg", "o/a.jpg")
    MANIFEST.write_bytes(b"\0\0\n" + MANIFEST.read_bytes() + b'{"version": 2, "out')
    assert copy_files("j/a.jpg", "m/a.jpg", "o/a.jpg") == ["a-jpg-3", *expected]
    assert copy_files("j/a.jpg") == ["a-jpg-3"]


def test_newer_manifest_is_rejected():
    write_files(MANIFEST, content=json.dumps({"version": 3}))
    with pytest.raises(MattekitError, match="upgrade mattekit"):
        copy_files("a.jpg")


def test_concurrent_runs_merge_records_and_keep_owner():
    write_files("m/a.jpg", "j/a.jpg")
    source, (first, second, third) = Path("m/a.jpg"), map(OutputManifest, [Path("out")] * 3)
    for manifest, suffix in (first, ".png"), (second, ".webp"):
        with manifest.lock_entry(source, "a") as write_entry:
            write_entry({suffix: {"empty": False}})
    with pytest.raises(MattekitError, match="a concurrent run gave the name a"):
        third.record_owner(Path("j/a.jpg"), "a")
    assert OutputManifest(Path("out")).get_records("a", source).keys() == {".png", ".webp"}
