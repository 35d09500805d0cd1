from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from skimage import data

from mattekit import Matter
from mattekit.formats.reading import Photo
from mattekit.matting.coarse import CoarseMatte
from mattekit.matting.config import QUALITIES
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.temporal import TemporalFilter
from support import composite_colours, make_disc_matte


def filter_frames(matter, frames):
    temporal_filter = TemporalFilter(matter.pipeline.configure_for_video())
    return np.array([temporal_filter.predict_alpha(Photo(frame)) for frame in frames])


@pytest.mark.parametrize("quality", QUALITIES)
def test_sensor_noise_causes_no_flicker(portrait, quality):
    noise = np.random.default_rng(0).normal(0, 3, (8, *portrait.shape))
    frames, matter = np.clip(portrait + noise, 0, 255).astype(np.uint8), Matter(quality=quality)
    filtered, unfiltered = (
        filter_frames(matter, frames),
        [matter.matte(frame) for frame in frames[:4]],
    )
    flicker = np.abs(np.diff(filtered, axis=0)).mean()
    assert flicker < min(0.001, 0.4 * np.abs(np.diff(unfiltered, axis=0)).mean())


@pytest.mark.parametrize("quality", ["fast", "balanced"])
@pytest.mark.parametrize("speed", [0.2, 1, 6, 30])
def test_matte_does_not_lag_behind_motion(key_model, quality, speed):
    """An untextured disc on a static background, where optical flow is unreliable."""
    shifts = [np.float32([[1, 0, speed * (n - 4)], [0, 1, 0]]) for n in range(9)]
    truths = np.array(
        [cv2.warpAffine(make_disc_matte(240, 400, 3), shift, (400, 240)) for shift in shifts]
    )
    background = cv2.resize(data.rocket(), (400, 240)) * [0, 1, 1]
    frames, matter = (
        [composite_colours(truth, background=background) for truth in truths],
        Matter(key_model, quality),
    )
    mattes = (filter_frames(matter, frames), np.array([matter.matte(frame) for frame in frames]))
    filtered, unfiltered = ((m * np.arange(400)).sum((1, 2)) / m.sum((1, 2)) for m in mattes)
    assert np.abs(filtered - unfiltered).max() < 0.4  # the centres, in pixels
    assert np.abs(mattes[0] - truths).mean() < np.abs(mattes[1] - truths).mean() + 0.001


@pytest.mark.filterwarnings("ignore:.*nobody was found")
def test_cut_resets_the_filter(portrait):
    other, matter = cv2.resize(data.coffee(), portrait.shape[1::-1]), Matter(subject="people")
    other[300:] = portrait[300:]  # this part does not change, but is no longer part of a person
    mattes = filter_frames(matter, [portrait, portrait, other])
    assert np.array_equal(mattes[2], matter.matte(other))
    assert np.abs(mattes[2] - mattes[1])[320:].mean() > 0.01


@pytest.mark.parametrize("quality", ["fast", "balanced"])
@pytest.mark.parametrize(
    ("black", "gain", "has_lamp"), [(0, 1 / 12, False), (0, 1 / 12, True), (120, 1 / 10, False)]
)
def test_cut_is_detected_at_low_contrast(key_model, monkeypatch, quality, black, gain, has_lamp):
    """Only the subject differs between the two shots. The predictor undoes the low contrast."""
    background = cv2.resize(data.rocket(), (400, 240)) * [0, 1, 1]
    truths = [np.roll(make_disc_matte(240, 400, 3, 0.2), x, 1) for x in [-90] * 2 + [90] * 3]
    frames = [np.uint8(black + gain * composite_colours(t, background=background)) for t in truths]
    for frame in frames if has_lamp else ():
        frame[:30, :, 1:] = 255

    def predict(photo):
        alpha = (photo.rgb[..., 0].astype(np.float32) - black) / np.float32(255 * gain)
        return CoarseMatte.from_alpha((alpha > 0.5).astype(np.float32))

    monkeypatch.setattr(Pipeline, "load_predictor", lambda _: SimpleNamespace(predict=predict))
    monkeypatch.setattr(Pipeline, "refine_matte", lambda _, photo, coarse: coarse.alpha.copy())
    mattes = filter_frames(Matter(key_model, quality), frames)
    ious = np.minimum(mattes, truths).sum((1, 2)) / np.maximum(mattes, truths).sum((1, 2))
    assert ious.min() > 0.9
