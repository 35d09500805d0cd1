"""Each stage, with test models whose expected output is exact."""

import cv2
import numpy as np
import pytest

import mattekit
from mattekit.formats.reading import Photo
from mattekit.matting.coarse import CoarseMatte, predict_coarse_mattes
from mattekit.matting.predictors import create_predictor
from mattekit.matting.refinement import Band, Refinement, Refiner, refine_band, refine_to_full_size
from mattekit.matting.tiles import Tiling
from mattekit.matting.upsampling import upsample_matte
from mattekit.runtime.model import Model
from mattekit.runtime.working_size import WorkingSize
from support import composite_colours, make_disc_matte, write_colour_key_model

BAND = Band(5, 5, Tiling(64, 8))


@pytest.fixture(scope="module")
def refiner(tmp_path_factory):
    path = tmp_path_factory.mktemp("refiner") / "key.onnx"
    return Refiner(Model.load(write_colour_key_model(path, ("image", "trimap"))))


@pytest.mark.parametrize("seed", range(30))
def test_tile_interiors_cover_mask(seed):
    rng, tiling = np.random.default_rng(seed), Tiling(64, 8)
    mask = rng.random(rng.integers(1, 300, 2)) < 10 ** rng.uniform(-4, 0)
    alpha = np.zeros(mask.shape, np.float32)
    tiling.blend_predictions(
        alpha, mask, lambda windows: [alpha[w] + 1 for w in windows], 2, 3 * 64**2
    )
    assert alpha[mask] == pytest.approx(1, abs=1e-6)


def test_tiles_cover_only_band():
    unknown = abs(make_disc_matte(3000, 3000, 20, 0.45) - 0.5) < 0.5
    assert (
        len(Tiling(128, 16).compute_windows(unknown, unknown.shape)) * 128**2 < 0.25 * unknown.size
    )


def test_small_image_needs_one_tile():
    assert Tiling(64, 8).compute_windows(np.ones((60, 64), bool), (60, 64)) == [np.s_[0:60, 0:64]]


def test_tile_blending_is_continuous():
    alpha = np.zeros((64, 600), np.float32)

    def predict_levels(windows):
        return [np.full_like(alpha[w], w[1].start // 32 % 2) for w in windows]

    Tiling(64, 16).blend_predictions(alpha, np.ones(alpha.shape, bool), predict_levels)
    assert np.ptp(alpha) == 1
    assert np.abs(np.diff(alpha)).max() <= 2 / 16


def test_refiner_corrects_shifted_outline(refiner):
    truth = make_disc_matte(900, 1200, 1.5)
    coarse = CoarseMatte.from_alpha(
        cv2.GaussianBlur(np.roll(cv2.resize(truth, (400, 300)), 1, 1), (0, 0), 1)
    )
    plan = Refinement("", 512, BAND, BAND, 1)
    alpha = refine_to_full_size(refiner, Photo(composite_colours(truth)), coarse, plan)
    assert np.abs(alpha - truth).max() < 0.025


def test_refiner_is_limited_to_band_and_soft_region(refiner):
    body, soft = make_disc_matte(256, 256, 1.5, 0.2), np.zeros((256, 256), np.float32)
    truth = body.copy()
    truth[10:60, 128] = truth[200:250, 128] = 0.6
    soft[8:80, 120:136] = 1
    alpha = refine_band(refiner, Photo(composite_colours(truth)), CoarseMatte(body, soft), BAND)
    assert np.abs(alpha - truth)[:190].max() < 0.025
    assert not alpha[190:].any()


@pytest.mark.parametrize("mirror", [False, True])
def test_soft_region_aligns_with_photo(tmp_path, mirror):
    model = Model.load(write_colour_key_model(tmp_path / "m.onnx", outputs=("alpha", "soft")))
    rgb = np.zeros((64, 64, 3), np.uint8)
    rgb[:, :20, 0] = rgb[:, 20:30, 2] = 255
    (coarse,) = predict_coarse_mattes(model, Photo(rgb), WorkingSize(64), mirror=mirror)
    assert np.dstack([*coarse]) == pytest.approx(rgb[..., ::2] / 255)


def test_roi_pass_resolves_small_subject(key_model):
    truth, model = np.roll(make_disc_matte(600, 800, 1.5, 0.06), 200, 1), Model.load(key_model)
    photo = Photo(composite_colours(truth))
    first, second = (
        create_predictor(model, "people", None, area).predict(photo) for area in (0, 1)
    )
    before, after = (
        np.abs(coarse.resize(600, 800).alpha - truth).sum() for coarse in (first, second)
    )
    assert after < 0.5 * before


def test_search_pass_finds_distant_figure(key_model):
    truth = np.zeros((800, 800), np.float32)
    truth[402:405, 402:405] = 1
    peaks = {
        quality: mattekit.matte(
            composite_colours(truth), model=key_model, model_size=32, quality=quality
        ).max()
        for quality in ("fast", "balanced")
    }
    assert peaks["fast"] == 0
    assert peaks["balanced"] > 0.5


def test_upsampling_restores_detail():
    truth = make_disc_matte(600, 800, 1.2)
    rgb = composite_colours(truth, np.array([200, 150, 90]), np.array([40, 90, 160]))
    small, matte = (cv2.resize(plane, (400, 300)) for plane in (rgb, truth))
    blurred = np.abs(cv2.resize(matte, (800, 600)) - truth).sum()
    assert np.abs(upsample_matte(rgb, small, matte) - truth).sum() < 0.2 * blurred
