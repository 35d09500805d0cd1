"""Correcting a matte with brush strokes, on a real photo with the bundled trimap model."""

import numpy as np
import pytest

import mattekit
from mattekit.formats.reading import Photo
from mattekit.matting.config import ModelConfig
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.strokes import Strokes, apply_strokes

REMOVE, KEEP, UNSURE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


@pytest.fixture(scope="module")
def correct_matte(portrait):
    """Applies lists of (window, colour) pairs to a matte, by default the portrait's."""
    refiner = Pipeline(ModelConfig()).load_trimap_refiner()
    predicted = mattekit.matte(portrait, quality="fast")

    def paint_marks(strokes):
        rgb = np.zeros_like(portrait)
        for window, colour in strokes:
            rgb[window] = colour
        return Photo(rgb)

    def correct(strokes, earlier_strokes=(), alpha=predicted):
        marks = Strokes(paint_marks(strokes), paint_marks(earlier_strokes))
        return apply_strokes(refiner, Photo(portrait), alpha, marks)

    return correct


@pytest.mark.parametrize("distant_window", [np.s_[400:448, 0:30], np.s_[0:9, 330:360]])
def test_distant_stroke_does_not_alter_correction(correct_matte, distant_window):
    hair_stroke = (np.s_[25:90, 105:150], UNSURE)
    expected = correct_matte([hair_stroke])
    alpha = correct_matte([hair_stroke, (distant_window, KEEP)])
    assert alpha[distant_window].min() == 1
    assert np.array_equal(alpha[:200, :250], expected[:200, :250])


def test_adjacent_stroke_does_not_alter_earlier_stroke(correct_matte):
    removed, kept = np.s_[280:330, 100:110], np.s_[280:330, 111:121]
    alpha = correct_matte([(removed, REMOVE)])
    assert correct_matte([(kept, KEEP)], alpha=alpha)[removed].max() > 0.5
    alpha = correct_matte([(kept, KEEP)], [(removed, REMOVE)], alpha)
    assert (alpha[removed].max(), alpha[kept].min()) == (0, 1)


def test_earlier_stroke_is_not_restored_once_its_part_is_removed(correct_matte, portrait):
    earlier, kept = np.s_[20:40, 300:310], np.s_[20:40, 330:340]
    empty = np.zeros(portrait.shape[:2], np.float32)
    assert not correct_matte([(kept, KEEP)], [(earlier, KEEP)], empty)[earlier].any()
