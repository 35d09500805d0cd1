"""`subject="auto"`. For the colour key model, people are red and any subject is red or blue."""

import numpy as np
import pytest
from skimage import data

import mattekit
from mattekit.matting.subject_choice import resembles_scenery
from mattekit.runtime.model import Model
from support import composite_colours, make_disc_matte, save_image, write_colour_key_model

BLUE = np.array([0, 0, 255])
LEFT_DISC = np.pad(make_disc_matte(700, 400, 2), ((0, 0), (0, 400)))
RIGHT_DISC = LEFT_DISC[:, ::-1]
OBJECT_PHOTO = composite_colours(RIGHT_DISC, BLUE)


@pytest.fixture
def model_calls(monkeypatch):
    """The (file stem, input pixel count) of each call of a network that takes no trimap."""
    calls, run = [], Model.run

    def record_call(model, outputs, **inputs):
        if not model.needs_trimap:
            calls.append((model.path.stem, inputs["image"].size // 3))
        return run(model, outputs, **inputs)

    monkeypatch.setattr(Model, "run", record_call)
    return calls


@pytest.mark.parametrize("quality", ["fast", "best"])
@pytest.mark.parametrize("has_person", [True, False])
def test_auto_keeps_people_or_else_main_subject(key_model, model_calls, quality, has_person):
    photo = composite_colours(LEFT_DISC * has_person, background=OBJECT_PHOTO)
    alpha = mattekit.matte(photo, model=key_model, quality=quality)
    assert np.abs(alpha - (LEFT_DISC if has_person else RIGHT_DISC)).mean() < 0.01
    assert len(model_calls) == {"fast": 1, "best": 2}[quality]
    assert max(pixel_count for _, pixel_count in model_calls) < 200**2  # no search pass


def test_roi_pass_keeps_subject_of_first_pass(key_model):
    """The red spot is negligible in the photo, but not in the region of interest."""
    disc = make_disc_matte(700, 800, 2, 0.12)
    photo = composite_colours(disc, BLUE)
    photo[335:365, 385:415] = 255, 0, 0
    assert np.abs(mattekit.matte(photo, model=key_model) - disc).mean() < 0.003


@pytest.mark.parametrize("has_figure", [True, False])
def test_scenery_does_not_end_search_for_people(key_model, has_figure):
    wall, figure = np.zeros((2, 800, 800), np.float32)
    wall[:, :300], figure[400:440, 600:630] = 1, has_figure
    photo = composite_colours(figure, background=composite_colours(wall, BLUE))
    alpha = mattekit.matte(photo, model=key_model)
    assert np.abs(alpha - (figure if has_figure else wall)).mean() < 0.005


def test_batch_names_fallbacks_only_among_people(cli, tmp_path, key_model):
    for name, photo in (
        ("mixed/a", composite_colours(LEFT_DISC)),
        ("mixed/b", OBJECT_PHOTO),
        ("things/c", OBJECT_PHOTO),
    ):
        save_image(tmp_path / f"{name}.png", photo[::4, ::4])
    options = "--model", key_model, "--quality=fast"
    assert "1 photo (b.png): nobody was found" in cli("cutout", "mixed", *options).err
    assert cli("cutout", "things", *options).err == "1 new, 0 up to date, 0 failed\n"


def test_fast_runs_teacher_only_without_people(portrait, model_calls):
    mattekit.matte(portrait, quality="fast")
    assert [name for name, _ in model_calls] == ["student"]
    assert mattekit.matte(data.coffee(), quality="fast").mean() > 0.1
    assert [name for name, _ in model_calls] == ["student", "student", "teacher"]


def test_model_without_subject_output_has_no_fallback(tmp_path, model_calls):
    model = write_colour_key_model(tmp_path / "own.onnx", outputs=("alpha",))
    assert not mattekit.matte(OBJECT_PHOTO, model=model, quality="fast").any()
    assert [name for name, _ in model_calls] == ["own"]


def test_mostly_semi_transparent_subject_resembles_scenery():
    matte = np.zeros((100, 100), np.float32)
    matte[20:80, 20:80], matte[40:60, 40:60] = 0.6, 1
    assert resembles_scenery(matte)
    assert not resembles_scenery(matte.round())
