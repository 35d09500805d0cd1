import colorsys
import hashlib
import pickle

import numpy as np
import pytest
from torch.utils.data import DataLoader

from mattekit import MattekitError
from mattekit.data import Augmentation, CompositionDataset
from mattekit.data.augmentation import sample_augmentation
from mattekit.data.loading import LruCache
from mattekit.data.photometric import shift_hsv
from mattekit.data.pools import Foreground, ImagePools, SyntheticSource
from mattekit.data.rendering import render_sample
from mattekit.data.synthetic import FOREGROUND_TYPES
from reference_pipeline import render_reference_sample
from support import (
    composite_colours,
    make_disc_matte,
    make_smooth_colours,
    quantize_matte,
    save_image,
    write_backgrounds,
    write_cutouts,
)


@pytest.fixture
def make_dataset(tmp_path):
    directories = write_cutouts(tmp_path / "fg"), write_backgrounds(tmp_path / "bg")
    return lambda **options: CompositionDataset(*directories, **{"size": 64, "count": 12} | options)


def compute_digest(image):
    return hashlib.sha256(np.asarray(image).tobytes()).hexdigest()


@pytest.mark.parametrize("operator", ["ncf", "rcf"])
@pytest.mark.parametrize("seed", range(24))
def test_crop_matches_full_size_pipeline(operator, seed):
    rng = np.random.default_rng(seed)
    shapes = [tuple(rng.integers(50, 300, 2)) for _ in range(1 + seed % 2)]
    if seed % 4 == 1:
        shapes[1] = shapes[0]
    layers = [
        np.dstack(
            [
                make_smooth_colours(*shape, rng),
                quantize_matte(np.roll(make_disc_matte(*shape), 15 * i, 1)),
            ]
        )
        for i, shape in enumerate(shapes)
    ]
    settings = Augmentation(rotate_small=True)
    parameters = sample_augmentation(
        [Foreground.from_rgba(layer) for layer in layers], 96, settings, rng
    )
    arguments = (layers, make_smooth_colours(70, 110, rng), parameters, 96, operator, settings, rng)
    actual, expected = render_sample(*arguments), render_reference_sample(*arguments)
    # A second layer of another size is resampled once here and twice in the reference.
    tolerance = 0.002 if len(set(shapes)) == 1 else 0.02
    for name in ("image", "alpha", "trimap", "background"):
        assert np.abs(actual[name] - expected[name]).mean() < tolerance, name


@pytest.mark.parametrize("style", ["dim", "gca", "triplet", "quadruplet"])
def test_samples_satisfy_matting_equation_and_trimap(make_dataset, style):
    for sample in make_dataset(style=style):
        image, alpha, trimap = sample["image"], sample["alpha"], sample["trimap"]
        assert (image.shape, alpha.shape, trimap.shape) == ((3, 64, 64), (1, 64, 64), (1, 64, 64))
        assert all(x.dtype == np.float32 and 0 <= x.min() <= x.max() <= 1 for x in sample.values())
        assert np.allclose(
            image, alpha * sample["foreground"] + (1 - alpha) * sample["background"], atol=1e-6
        )
        assert np.allclose(alpha[trimap != 0.5], trimap[trimap != 0.5], atol=1e-4)
        assert (trimap == 0.5).any()


def test_crops_are_centred_on_unknown_region(tmp_path):
    dataset = CompositionDataset(
        write_cutouts(tmp_path, 3, 400, 500),
        size=64,
        count=40,
        augment=Augmentation(trimap=(9, 29)),
    )
    assert all(sample["trimap"][0, 32, 32] == 0.5 for sample in dataset)


@pytest.mark.parametrize("value", [0, 255])
def test_foreground_without_edge_gives_finite_samples(tmp_path, value):
    for name in "ab":
        save_image(tmp_path / "fg" / f"{name}.png", composite_colours(make_disc_matte(3, 90)))
        save_image(tmp_path / "alpha" / f"{name}.png", np.full((3, 90), value, np.uint8))
    assert all(
        np.isfinite(s["image"]).all() for s in CompositionDataset(tmp_path, size=32, count=8)
    )


def test_operator_changes_only_colours(make_dataset):
    pairs = list(zip(make_dataset(operator="ncf"), make_dataset(operator="rcf"), strict=True))
    for name in ("alpha", "trimap", "background"):
        assert all(np.array_equal(a[name], b[name]) for a, b in pairs)
    assert any(not np.allclose(a["image"], b["image"], atol=0.01) for a, b in pairs)


def test_realism_changes_only_image(make_dataset):
    clean, degraded = make_dataset()[0], make_dataset(augment=Augmentation(realism=1))[0]
    assert [name for name in clean if not np.array_equal(clean[name], degraded[name])] == ["image"]


def test_loose_only_adds_unknown_pixels(make_dataset):
    tight, loose = (
        np.stack(
            [sample["trimap"] for sample in make_dataset(augment=Augmentation(loose=probability))]
        )
        for probability in (0, 1)
    )
    assert set(loose[loose != tight]) == {0.5}


def test_scenery_changes_only_background(make_dataset):
    original, augmented = (
        make_dataset(augment=Augmentation(scenery=probability))[0] for probability in (0, 1)
    )
    changed = {name for name in original if not np.array_equal(original[name], augmented[name])}
    assert changed == {"image", "background"}


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_samples_are_independent_of_worker_count(make_dataset):
    def load_two_epochs(**options):
        dataset, digests = make_dataset(), []
        loader = DataLoader(dataset, batch_size=2, **options)
        for epoch in range(2):
            dataset.set_epoch(epoch)
            digests += [compute_digest(image) for batch in loader for image in batch["image"]]
        return digests

    expected = load_two_epochs()
    assert len(set(expected)) == 24
    assert load_two_epochs(num_workers=4) == expected
    assert (
        load_two_epochs(num_workers=1, persistent_workers=True, multiprocessing_context="spawn")
        == expected
    )


def test_sample_depends_only_on_seed_epoch_and_index(make_dataset):
    dataset = make_dataset()
    dataset.set_epoch(3)
    expected = [compute_digest(sample["image"]) for sample in dataset]
    copy = pickle.loads(pickle.dumps(dataset))
    assert [compute_digest(copy[i]["image"]) for i in range(11, -1, -1)] == expected[::-1]
    assert compute_digest(make_dataset(cache_megabytes=0).get_sample(3, 5)["image"]) == expected[5]
    assert compute_digest(make_dataset(seed=1).get_sample(3, 5)["image"]) != expected[5]


@pytest.mark.parametrize("ranks", [1, 2, 5, 12])
def test_shards_have_equal_length_and_no_duplicates(make_dataset, ranks):
    dataset = make_dataset()
    loaders = [DataLoader(dataset, sampler=dataset.shard(rank, ranks)) for rank in range(ranks)]
    digests = [compute_digest(batch["image"]) for loader in loaders for batch in loader]
    assert {len(loader) for loader in loaders} == {12 // ranks}
    expected = [compute_digest(sample["image"]) for sample in dataset][: 12 // ranks * ranks]
    assert sorted(digests) == sorted(expected)
    with pytest.raises(MattekitError, match="count 12: must be at least ranks, 13"):
        dataset.shard(0, 13)


def test_cache_respects_size_limit(make_dataset):
    dataset = make_dataset(cache_megabytes=0.12)
    for _ in dataset:
        cached_bytes = sum(value.nbytes for value in dataset.pools.cache._values.values())
        assert 0 < cached_bytes <= 0.12 * 2**20


def test_corrupt_file_is_reported_at_construction(make_dataset, tmp_path):
    path = tmp_path / "fg/fg2.png"
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(MattekitError, match=r"fg2\.png"):
        make_dataset()


def test_colours_are_estimated_for_photos_and_kept_for_foregrounds(tmp_path):
    def get_max_green(directory):
        save_image(tmp_path / directory / directory / "a.png", composite_colours(make_disc_matte()))
        save_image(tmp_path / directory / "alpha/a.png", quantize_matte(make_disc_matte()))
        rgba = CompositionDataset(tmp_path / directory, style="dim").pools.get_foreground(0).rgba
        return rgba[rgba[..., 3] > 60, 1].max()

    assert get_max_green("image") < 15
    assert get_max_green("fg") > 180


def test_shift_hsv_wraps_hue_and_reflects_value():
    colour = np.float32([[colorsys.hsv_to_rgb(350 / 360, 0.5, 0.995)]])
    hue, saturation, value = colorsys.rgb_to_hsv(
        *shift_hsv(colour, np.ones((1, 1), bool), 30, -1, 1)[0, 0]
    )
    assert (hue * 360, saturation, value) == pytest.approx((20, 0.44, 2 - 1.0055), abs=1e-3)


def test_synthetic_foregrounds_are_deterministic_and_match_type():
    def get_matte(seed):
        return ImagePools([SyntheticSource(seed)], [], LruCache(0)).get_foreground(0).rgba[..., 3]

    softness = {}
    for foreground_type in set(FOREGROUND_TYPES):
        matte = get_matte(FOREGROUND_TYPES.index(foreground_type))
        assert (matte.min(), matte.max()) == (0, 255)
        softness[foreground_type] = ((matte > 5) & (matte < 250)).sum() / (matte > 5).sum()
    assert softness["solid"] < min(softness["hair"], softness["net"], softness["glass"])
    assert softness["glass"] > 0.7
    assert np.array_equal(get_matte(0), get_matte(0))
    assert not np.array_equal(get_matte(0), get_matte(len(FOREGROUND_TYPES)))
