import json
import os
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from mattekit.data.layouts import find_labelled_images
from support import (
    load_image,
    make_disc_matte,
    make_exact_trimap,
    make_smooth_colours,
    quantize_matte,
    save_image,
    write_backgrounds,
    write_cutouts,
    write_labelled_set,
)

COMMAND = ("compose", "fg", "bg", "-o", "set", "--size", 48)


@pytest.fixture(autouse=True)
def write_pools(tmp_path):
    write_cutouts(tmp_path / "fg")
    write_backgrounds(tmp_path / "bg")


def read_manifest(directory="set"):
    return [json.loads(line) for line in Path(directory, "manifest.jsonl").read_text().splitlines()]


def read_files():
    return {path: path.read_bytes() for path in Path("set").rglob("*.*")}


def test_compose_writes_manifest_and_prints_statistics(cli):
    result = cli(*COMMAND, "--count", 10, "--ordered")
    assert result.code == 0
    assert "Combinations with their twin       100.0%" in result.out
    rows = read_manifest()
    assert [list(row) for row in rows] == [["version", "name", "sources", "background"]] * 10
    assert rows[2]["sources"] == rows[0]["sources"] + rows[1]["sources"] == rows[3]["sources"][::-1]
    names = [row["name"] for row in rows]
    for directory in ("image", "alpha", "trimap", "foreground"):
        assert sorted(path.stem for path in Path("set", directory).iterdir()) == names
    assert set(np.unique(load_image("set/trimap/000000.png"))) <= {0, 128, 255}
    assert load_image("set/contact-sheet.png").any()
    assert all(item.is_foreground for item in find_labelled_images(Path("set"), foregrounds=True))


def test_existing_set_is_replaced_only_with_overwrite(cli, cli_error):
    cli(*COMMAND, "--count", 6)
    first = read_files()
    assert "--overwrite" in cli_error(*COMMAND)
    cli(*COMMAND, "--count", 3, "--seed", 1, "--overwrite")
    assert len(list(Path("set/image").iterdir())) == 3
    cli(*COMMAND, "--count", 6, "--overwrite")
    assert read_files() == first
    assert "is an input" in cli_error("compose", "set", "bg", "-o", "set", "--overwrite")
    assert read_files() == first


def test_foreign_dataset_is_never_replaced(cli_error):
    write_labelled_set(Path("set"))
    before = read_files()
    assert "not part of a composed set" in cli_error(*COMMAND, "--overwrite")
    assert read_files() == before


def test_composition_1k_matches_original_script(cli, cli_error):
    rng, root = np.random.default_rng(0), Path("Combined_Dataset/Test_set")
    alpha, foregrounds = quantize_matte(make_disc_matte(40, 50)), {}
    for name in ("z_1", "a_b"):
        foregrounds[name] = make_smooth_colours(40, 50, rng)
        save_image(root / "Adobe-licensed images/fg" / f"{name}.png", foregrounds[name])
        save_image(root / "Adobe-licensed images/alpha" / f"{name}.png", alpha)
        for i in range(20):
            save_image(
                root / "Adobe-licensed images/trimaps" / f"{name}_{i}.png",
                make_exact_trimap(make_disc_matte(40, 50, 17 + i)),
            )
    backgrounds = [
        make_smooth_colours(*((30, 70) if i == 21 else (60, 70)), rng) for i in range(40)
    ]
    for i, background in enumerate(backgrounds):
        save_image(Path(f"voc/JPEGImages/v{99 - i}.png"), background)
    (root / "test_fg_names.txt").write_bytes(b"z_1.png\r\na_b.png\r\n")
    (root / "test_bg_names.txt").write_text("".join(f"v{99 - i}.jpg\n" for i in range(40)))
    command = ("compose", "Combined_Dataset", "voc", "-o", "set", "--composition-1k")
    assert cli(*command).code == 0
    assert len(read_manifest()) == 40

    weight = alpha[..., None] / 255
    upscaled = cv2.resize(backgrounds[21], (94, 40), interpolation=cv2.INTER_CUBIC)
    for name, foreground, background in (
        ("z_1_3", "z_1", backgrounds[3]),
        ("a_b_1", "a_b", upscaled),
    ):
        expected = np.floor(weight * foregrounds[foreground] + (1 - weight) * background[:40, :50])
        assert np.array_equal(load_image(f"set/image/{name}.png"), expected)
    assert np.array_equal(
        load_image("set/trimap/a_b_5.png"), make_exact_trimap(make_disc_matte(40, 50, 22))
    )
    Path("voc/JPEGImages/v70.png").unlink()
    assert "v70" in cli_error(*command, "--overwrite")


def test_interrupted_set_rejects_other_options_or_inputs(cli, cli_error, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "mattekit.data.writing._render_contact_sheet", Mock(side_effect=KeyboardInterrupt)
        )
        assert cli(*COMMAND, "--count", 2).code == 130
    assert "unfinished" in cli_error(*COMMAND, "--count", 2, "--seed", 1)
    write_backgrounds(Path("bg"), 4)
    assert "unfinished" in cli_error(*COMMAND, "--count", 2)


def test_interrupted_set_of_earlier_release_is_continued(cli, cli_error):
    arguments = (*COMMAND, "--count", 2, "--realism", 0.3)
    assert cli(*arguments).code == 0
    expected = read_files()
    for path in [*Path("fg").iterdir(), *Path("bg").iterdir()]:
        path.write_bytes(path.read_bytes().ljust(100_000, b"\0"))  # sizes and times are hashed
        os.utime(path, (0, 0))
    Path("set/image/000001.png").unlink()
    marker = '{"version": 1, "job": "ce094d8cc35c40eb"}'  # as 0.3.0 wrote it
    Path("set/.unfinished.json").write_text(marker)
    assert "unfinished" in cli_error(*arguments, "--no-augment")
    assert cli(*arguments).code == 0
    assert read_files() == expected


def test_output_inside_backgrounds_is_not_used_as_background(cli):
    for _ in range(2):
        assert cli(*COMMAND, "-o", "bg/set", "--count", 12, "--overwrite").code == 0
        assert {row["background"] for row in read_manifest("bg/set")} == {"bg0", "bg1", "bg2"}
