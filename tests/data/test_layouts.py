import re

import numpy as np
import pytest

from mattekit import MattekitError
from mattekit.data.image_files import find_images
from mattekit.data.layouts import LabelledImage, find_labelled_images, find_photos, split_holdout
from mattekit.data.loading import LruCache, check_files, load_rgba
from mattekit.data.portraits import PortraitAugmentation, PortraitSamples, PortraitSet
from support import (
    composite_colours,
    make_disc_matte,
    quantize_matte,
    save_image,
    write_labelled_set,
)

ALPHA = quantize_matte(make_disc_matte(24, 32, 4))
PHOTO = composite_colours(ALPHA / 255)
RGBA = np.dstack([PHOTO, ALPHA])

# For each dataset: an image, its label, and files that training must ignore.
LAYOUTS = {
    "plain": ("image/a.jpg", "alpha/a.png", ["trimap/a.png"]),
    "masks": ("Images/a.jpg", "Masks/a.png", []),
    "P3M-10k": (
        "P3M-10k/train/blurred_image/p_1.jpg",
        "P3M-10k/train/mask/p_1.png",
        ["P3M-10k/validation/P3M-500-P/blurred_image/v.jpg"],
    ),
    "P3M-500-NP": ("original_image/p.jpg", "mask/p.png", ["trimap/p.png"]),
    "PPM-100": ("image/1_o.jpg", "matte/1_o.jpg", []),
    "RealWorldPortrait-636": (
        "image/a.jpg",
        "alpha/a.png",
        ["segmask/a.png", "detailmap/a_cloud_trimap.jpg"],
    ),
    "AISegment": (
        "clip_img/18/clip_00/18-03.jpg",
        "matting/18/matting_00/18-03.png",
        ["clip_img/18/clip_00/18-04.jpg", "matting/18/._matting_00/x.png"],
    ),
    "Deep Automatic": (
        "dataset/training/00001.png",
        "dataset/training/00001_matte.png",
        ["dataset/testing/00002.png"],
    ),
    "Adobe": (
        "Combined_Dataset/Training_set/Adobe-licensed images/fg/a_b.jpg",
        "Combined_Dataset/Training_set/Adobe-licensed images/alpha/a_b.jpg",
        ["Combined_Dataset/Test_set/Adobe-licensed images/fg/t.png"],
    ),
    "Distinctions-646": ("Train/FG/a.png", "Train/GT/a.png", ["Test/FG/t.png", "Test/GT/t.png"]),
    "AIM-500": ("original/o_1.jpg", "mask/o_1.png", ["trimap/o_1.png", "usr/o_1.png"]),
    "AM-2k": ("train/original/m_0.jpg", "train/mask/m_0.png", ["validation/original/v.jpg"]),
    "alphamatting.com": (
        "input_training_lowres/GT01.png",
        "gt_training_lowres/GT01.png",
        ["trimap_training_lowres/Trimap1/GT01.png"],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_published_layouts_are_recognised(tmp_path, name):
    image, label, ignored = LAYOUTS[name]
    save_image(tmp_path / image, PHOTO)
    save_image(
        tmp_path / label, RGBA if name == "AISegment" else np.dstack([ALPHA] * 3), quality=100
    )
    for other in ignored:
        save_image(tmp_path / other, PHOTO)
    (item,) = find_labelled_images(tmp_path)
    assert (item.image, item.label) == (tmp_path / image, tmp_path / label)
    assert item.is_foreground == (name in ("Adobe", "Distinctions-646"))
    assert np.abs(load_rgba(item)[..., 3].astype(int) - ALPHA).max() <= 2


def test_both_adobe_subsets_are_listed(tmp_path):
    for subset in ("Adobe-licensed images", "Other"):
        for directory in ("fg", "alpha"):
            save_image(tmp_path / "Training_set" / subset / directory / f"{subset}.png", ALPHA)
    assert len(find_labelled_images(tmp_path)) == 2


def test_explicit_directories_and_cutouts_are_loaded(tmp_path):
    for name, pixels in {"x": PHOTO, "y": ALPHA, "z": RGBA}.items():
        save_image(tmp_path / name / "a.png", pixels)
    for (item,) in (
        find_labelled_images(tmp_path / "x", tmp_path / "y"),
        find_labelled_images(tmp_path / "z"),
    ):
        assert np.array_equal(load_rgba(item), RGBA)
    with pytest.raises(MattekitError, match=r"a\.png: has no transparency"):
        check_files(find_labelled_images(tmp_path / "x"))
    with pytest.raises(MattekitError, match="no labelled images"):
        find_labelled_images(tmp_path)


def test_missing_or_mismatched_label_is_reported(tmp_path):
    write_labelled_set(tmp_path)
    save_image(tmp_path / "alpha/p1.png", ALPHA)
    with pytest.raises(MattekitError, match=r"p1\.png: is 32×24"):
        check_files(find_labelled_images(tmp_path))
    (tmp_path / "alpha/p2.png").unlink()
    with pytest.raises(MattekitError, match=r"p2\.png: has no file of the same stem"):
        find_labelled_images(tmp_path)


def test_holdout_split_depends_only_on_names(tmp_path):
    items = [LabelledImage(f"{index:04d}", tmp_path, None) for index in range(40)]
    training, held_out = split_holdout(items, 0.1)
    assert [item.name for item in held_out] == ["0004", "0014", "0025", "0033"]
    assert set(training) == set(items) - set(held_out)
    assert set(split_holdout(items[::-1], 0.1)[1]) == set(held_out)


def test_portrait_crops_keep_image_and_matte_aligned(tmp_path):
    sets = [PortraitSet(find_labelled_images(write_labelled_set(tmp_path)), zoom=(0.9, 1.4))]
    samples = PortraitSamples(
        sets, [], 64, PortraitAugmentation(company=0, realism=0), 0, LruCache(9)
    )
    correlations = []
    for index in range(30):
        sample = samples[index]
        redness = sample["image"][0] / 255 - sample["image"][1] / 255
        if redness.std() > 0.05:  # some samples are converted to greyscale
            correlations.append(np.corrcoef(redness.ravel(), sample["alpha"].ravel())[0, 1])
    assert len(correlations) > 20
    assert np.median(correlations) > 0.97
    assert len({samples[index]["image"].tobytes() for index in range(30)}) == 30


@pytest.mark.parametrize("name", LAYOUTS)
def test_find_photos_excludes_dataset_labels(tmp_path, name):
    image, label, ignored = LAYOUTS[name]
    annotations = [path for path in ignored if re.search("trimap|segmask|usr", path)]
    for file in (image, label, *annotations):
        save_image(tmp_path / file, PHOTO)
    assert find_photos(tmp_path) == [tmp_path / image]


def test_find_photos_checks_content_outside_known_layouts(tmp_path):
    photos = ["a.jpg", "a_mask.jpg", "b.jpg", "GT/car.jpg", "alpha/a.jpg"]
    for name in photos:
        save_image(tmp_path / name, PHOTO)
    for name in ("b_alpha.png", "c_matte.png", "Masks/b.png"):
        save_image(tmp_path / name, ALPHA)
    assert find_photos(tmp_path) == [tmp_path / name for name in photos]


def test_symlinks_are_followed_without_duplicates(tmp_path):
    for name in ("photos/a.png", "photos/real/b.png", "elsewhere/c.png", "beside.png"):
        save_image(tmp_path / name, PHOTO)
    links = {
        "photos/real/back": "..",
        "photos/real/out": "../..",
        "photos/alias": "real",
        "photos/itself": "itself",
        "photos/one": "../elsewhere",
        "photos/two": "../elsewhere",
        "elsewhere/home": "../photos",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    expected = [tmp_path / "photos" / name for name in ("a.png", "one/c.png", "real/b.png")]
    assert find_photos(tmp_path / "photos") == find_images(tmp_path / "photos") == expected
