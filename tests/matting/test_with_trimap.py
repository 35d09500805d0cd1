import numpy as np
import pytest
from PIL import Image

import mattekit
from mattekit.data.loading import LruCache
from mattekit.data.pools import ImagePools, SyntheticSource
from mattekit.imaging.trimaps import make_trimap
from support import (
    composite_colours,
    load_image,
    make_disc_matte,
    make_exact_trimap,
    make_smooth_colours,
    save_image,
    write_colour_key_model,
)


def test_tiled_result_matches_whole_image(tmp_path):
    model = write_colour_key_model(tmp_path / "m.onnx", ("image", "trimap"), size=100)
    alpha = make_disc_matte(401, 523, 90)
    assert mattekit.matte(
        composite_colours(alpha), trimap=make_exact_trimap(alpha), model=model
    ) == pytest.approx(alpha, abs=0.003)


@pytest.mark.parametrize("seed", [90_000, 90_001, 90_002])
def test_bundled_trimap_model_mattes_synthetic_hair(seed):
    rgba = ImagePools([SyntheticSource(seed)], [], LruCache(1)).get_foreground(0).rgba
    truth = rgba[..., 3] / np.float32(255)
    trimap = make_trimap(truth, 15, 15)
    photo = composite_colours(
        truth, rgba[..., :3], make_smooth_colours(*truth.shape, np.random.default_rng(0))
    )
    alpha, unknown = mattekit.matte(photo, trimap=trimap), trimap == 128
    assert np.abs(alpha - truth)[unknown].mean() < 0.45 * np.abs(0.5 - truth)[unknown].mean()
    assert np.array_equal(alpha[~unknown], trimap[~unknown] / 255)


@pytest.mark.parametrize("softness", [30, 150, 400])
def test_wide_soft_edge_is_preserved(tmp_path, softness):
    model = write_colour_key_model(tmp_path / "m.onnx", ("image", "trimap"), size=192, reach=48)
    truth = make_disc_matte(600, 700, softness)
    alpha = mattekit.matte(composite_colours(truth), trimap=make_exact_trimap(truth), model=model)
    assert np.abs(alpha - truth).max() < 0.03  # what is this near to opaque may become known
    assert np.abs(alpha - truth).mean() < 0.002


def test_wide_unknown_region_finds_edge():
    rng, truth = np.random.default_rng(3), make_disc_matte(900, 900, 2, 0.25)
    photo = composite_colours(
        truth,
        make_smooth_colours(900, 900, rng) // 3,
        255 - make_smooth_colours(900, 900, rng) // 3,
    )
    assert (
        np.abs(
            mattekit.matte(photo, trimap=make_exact_trimap(make_disc_matte(900, 900, 300, 0.28)))
            - truth
        ).mean()
        < 0.005
    )


@pytest.mark.parametrize("shape", [(1, 1), (17, 3000), (200, 150)])
@pytest.mark.parametrize("value", [0, 128, 255])
def test_constant_trimap_is_supported(shape, value):
    photo = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    alpha = mattekit.matte(photo, trimap=np.full(shape, value, np.uint8))
    assert alpha.shape == shape
    assert 0 <= alpha.min() <= alpha.max() <= 1
    assert value == 128 or (alpha == value / 255).all()


def test_trimaps_pair_by_stem_with_the_upright_photo(cli, cli_error, tmp_path):
    truth, exif = make_disc_matte(96, 128)[:, 20:], Image.Exif()
    exif[0x0112] = 6
    save_image(
        tmp_path / "in/a.jpg",
        np.rot90(composite_colours(truth)),
        exif=exif,
        quality=98,
        subsampling=0,
    )
    save_image(tmp_path / "in/b.jpg", composite_colours(truth))
    save_image(
        tmp_path / "trimaps/a.png",
        np.where(make_exact_trimap(truth) == 128, 102, make_exact_trimap(truth)),
    )
    result = cli("cutout", "in", "--trimap", "trimaps", "--only-mask")
    assert (result.code, "b.jpg: has no trimap" in result.err) == (1, True)
    assert np.abs(load_image("cutouts/a.png") / 255 - truth).mean() < 0.02
    save_image(tmp_path / "small.png", make_exact_trimap(truth)[:50])
    assert "small.png: is 108×50" in cli_error("cutout", "in/b.jpg", "--trimap", "small.png")
