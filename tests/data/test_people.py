"""The augmentations for photos of people, and degraded mattes for the refiner."""

import cv2
import numpy as np
import pytest

from mattekit.data import CompositionDataset
from mattekit.data.augmentation import Augmentation
from mattekit.data.guides import make_degraded_trimap
from mattekit.data.layouts import find_labelled_images
from mattekit.data.loading import LruCache
from mattekit.data.photometric import degrade_image, jitter_colours
from mattekit.data.portraits import PortraitAugmentation, PortraitSamples, PortraitSet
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

SET_KEYS = ("zoom", "edges", "choke", "content", "despeckle")
DISABLED_AUGMENTATIONS = {"paste": 0, "company": 0, "empty": 0, "realism": 0}


def to_float_sample(sample):
    return {name: x / 255 if x.dtype == np.uint8 else x for name, x in sample.items()}


def make_samples(directory, backgrounds=(), count=40, **options):
    """`options` are keys of a photo set, or of the augmentation."""
    set_options = {key: options.pop(key) for key in SET_KEYS if key in options}
    photos = PortraitSet(find_labelled_images(directory), **{"zoom": (1.0, 1.2)} | set_options)
    augment = PortraitAugmentation(**DISABLED_AUGMENTATIONS | options)
    stream = PortraitSamples([photos], backgrounds, 64, augment, 0, LruCache(9))
    return [to_float_sample(stream[index]) for index in range(count)]


def make_disc_samples(directory, **options):
    return make_samples(write_labelled_set(directory, size=200), count=16, **options)


@pytest.mark.parametrize(("key", "changed_alpha"), [("bystander", 0), ("clutter", 0), ("held", 1)])
def test_distractors_change_one_region_and_keep_label(tmp_path, monkeypatch, key, changed_alpha):
    monkeypatch.setattr("mattekit.data.portraits.jitter_colours", lambda image, rng: image)
    changes = []
    for original, augmented in zip(
        make_disc_samples(tmp_path), make_disc_samples(tmp_path, **{key: 1}), strict=True
    ):
        assert np.array_equal(original["alpha"], augmented["alpha"])
        change = np.abs(original["image"] - augmented["image"]).max(0)
        assert change[original["alpha"][0] == 1 - changed_alpha].max() < 1e-6
        changes.append(change.max())
    assert np.median(changes) > 0.1


def test_choke_shrinks_label(tmp_path):
    original, eroded, more_eroded = (
        sum(sample["alpha"].sum() for sample in make_disc_samples(tmp_path, choke=pixels))
        for pixels in (0, 1.5, 3)
    )
    assert more_eroded < eroded < 0.98 * original


def test_despeckle_removes_isolated_label_pixels(tmp_path):
    alpha = np.zeros((64, 64), np.uint8)
    alpha[:, 32:] = 255
    noisy = alpha.copy()
    noisy[20, 10], noisy[20, 50] = 255, 0
    save_image(tmp_path / "image/a.png", composite_colours(alpha / 255))
    save_image(tmp_path / "alpha/a.png", noisy)
    for despeckle, expected in ((False, noisy), (True, alpha)):
        (sample,) = make_samples(tmp_path, count=1, enabled=False, despeckle=despeckle)
        assert np.array_equal(sample["alpha"][0], expected / 255)


def test_reflection_padding_never_repeats_subject(tmp_path):
    alpha = np.roll(make_disc_matte(200, 120, 2, 0.3), -20, 1)
    save_image(tmp_path / "image/a.png", composite_colours(alpha))
    save_image(tmp_path / "alpha/a.png", quantize_matte(alpha))
    for sample in make_samples(tmp_path, zoom=(0.85, 1.0)):
        assert cv2.connectedComponents((sample["alpha"][0] > 0.5).view(np.uint8))[0] == 2


def test_sideways_rotates_label_with_image(tmp_path, monkeypatch):
    monkeypatch.setattr("mattekit.data.portraits.jitter_colours", lambda image, rng: image)
    alpha = np.zeros((200, 200), np.float32)
    alpha[40:160, 90:110] = 1
    save_image(tmp_path / "image/a.png", composite_colours(alpha))
    save_image(tmp_path / "alpha/a.png", quantize_matte(alpha))

    def is_horizontal(sample):
        subject = sample["alpha"][0] > 0.99
        assert sample["image"][0][subject].min() > 0.95
        return subject.any(0).sum() > subject.any(1).sum()

    assert sum(map(is_horizontal, make_samples(tmp_path))) == 0
    assert 20 < sum(map(is_horizontal, make_samples(tmp_path, sideways=1))) < 40


def test_small_shrinks_subject(tmp_path):
    directory = write_labelled_set(tmp_path / "people")
    backgrounds = sorted(write_backgrounds(tmp_path / "bg").iterdir())
    default, small = (
        np.mean(
            [sample["alpha"] for sample in make_samples(directory, backgrounds, small=probability)]
        )
        for probability in (0, 1)
    )
    assert 0 < small < default / 4


@pytest.mark.parametrize(
    ("content", "are_people", "known"),
    [
        ("people", 1, [1, 0]),
        ("portraits", 1, [1, 1]),
        ("things", 0, [1, 1]),
        ("subjects", 1, [0, 1]),
    ],
)
def test_content_selects_labelled_outputs(tmp_path, content, are_people, known):
    for sample in make_samples(write_labelled_set(tmp_path), content=content):
        assert sample["subject"].mean() > 0.05
        assert np.array_equal(sample["alpha"], are_people * sample["subject"])
        assert sample["known"].ravel().tolist() == known


@pytest.mark.parametrize("enabled", [True, False])
def test_uncertainty_map_is_warped_with_label(tmp_path, enabled):
    write_labelled_set(tmp_path, 1)
    assert not make_samples(tmp_path, enabled=enabled)[0]["uncertainty"].any()
    save_image(tmp_path / "uncertainty/p0.png", load_image(tmp_path / "alpha/p0.png"))
    for sample in make_samples(tmp_path, enabled=enabled, sideways=0.5):
        assert sample["uncertainty"] == pytest.approx(sample["alpha"], abs=0.02)


@pytest.mark.parametrize("blur", ["defocus", "motion"])
def test_blur_softens_matte_without_leaking_transparent_colour(tmp_path, blur):
    alpha = make_disc_matte(96, 96, 0.5)
    save_image(
        tmp_path / "a.png", np.dstack([composite_colours(np.ceil(alpha)), quantize_matte(alpha)])
    )
    augment = Augmentation(enabled=False, **{blur: 1})
    sample = CompositionDataset(tmp_path, style="dim", size=64, count=1, augment=augment)[0]
    is_soft = abs(sample["alpha"][0] - 0.5) < 0.48
    assert is_soft.mean() > 0.04
    assert sample["foreground"][1][is_soft].max() < 0.01


def test_edges_centres_crops_on_outline(tmp_path):
    fractions = [
        sample["alpha"].mean() for sample in make_disc_samples(tmp_path, zoom=(8, 9), edges=True)
    ]
    assert 0.03 < min(fractions) <= max(fractions) < 0.97


def test_zoom_fits_foreground_into_crop(tmp_path):
    def measure_outline(**settings):
        augment = Augmentation(resize=0, **settings)
        dataset = CompositionDataset(tmp_path, style="dim", size=64, count=8, augment=augment)
        return np.mean([np.abs(np.diff(dataset[n]["alpha"][0])).sum() for n in range(8)])

    write_cutouts(tmp_path, 1, 600, 600)
    assert measure_outline(zoom=(1.0, 1.1)) > 1.5 * measure_outline()


@pytest.mark.parametrize("seed", range(10))
def test_degraded_trimap_approximates_matte(seed):
    alpha = make_disc_matte(128, 128, 2)
    trimap = make_degraded_trimap(alpha, np.random.default_rng(seed))
    unknown = (trimap > 0) & (trimap < 1)
    assert np.abs(trimap[unknown] - 0.5).max() <= 0.2001
    assert unknown[(alpha > 0) & (alpha < 1)].mean() > 0.8
    assert trimap[unknown & (alpha == 1)].mean() > trimap[unknown & (alpha == 0)].mean() + 0.1


def test_augmentation_keeps_dim_photo_above_black():
    rng = np.random.default_rng(0)
    dim = rng.integers(5, 21, (32, 32, 3), dtype=np.uint8)
    assert (
        min(degrade_image(jitter_colours(dim, rng), rng, 0.3).mean() for _ in range(100))
        > 0.002 * 255
    )
