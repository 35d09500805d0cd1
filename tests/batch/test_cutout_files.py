"""Batches from Python."""

from pathlib import Path

import pytest

import mattekit
from support import composite_colours, load_image, make_disc_matte, save_image

PHOTO = composite_colours(make_disc_matte())


@pytest.fixture
def options(tmp_path, monkeypatch, key_model):
    monkeypatch.chdir(tmp_path)
    save_image(Path("in/a.png"), PHOTO), save_image(Path("in/wall.png"), PHOTO * 0)
    Path("in/bad.png").write_text("x")
    return {"model": key_model, "quality": "fast"}


def test_cutout_files_reports_results_warnings_and_progress(options, capsys):
    fractions = []
    with pytest.warns(mattekit.EmptyResultWarning, match=r"wall\.png: no subject") as caught:
        results = mattekit.cutout_files(
            Path("in"), "out", crop=True, on_progress=lambda f, _: fractions.append(f), **options
        )
    assert caught[0].filename == __file__
    assert [(result.status, result.is_empty) for result in results] == [
        ("new", False),
        ("failed", False),
        ("new", True),
    ]
    assert (load_image(*results[0].written) == mattekit.cutout(PHOTO, crop=True, **options)).all()
    assert fractions == pytest.approx([1 / 3, 2 / 3, 1])
    assert capsys.readouterr() == ("", "")
    (result,) = mattekit.cutout_files(["in/a.png"], "out", **options)
    assert str(result.error).endswith("of `crop`; set `update=True` to replace it")


@pytest.mark.parametrize(
    "arguments",
    [{"inputs": 3}, {"output": 3}, {"jobs": 0}, {"update": "yes"}, {"corp": True}, {"review": 1}],
    ids=str,
)
def test_cutout_files_rejects_invalid_argument_before_any_work(options, arguments):
    with pytest.raises(mattekit.MattekitError, match=next(iter(arguments))):
        mattekit.cutout_files(**{"inputs": "in", "output": "out"} | options | arguments)
    assert not Path("out").exists()
