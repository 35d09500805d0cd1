import numpy as np
import pytest

from mattekit.imaging.compositing import (
    combine_ncf,
    combine_rcf,
    composite_float32,
    composite_uint8,
)
from mattekit.imaging.foreground import estimate_foreground
from mattekit.imaging.push_pull import inpaint_push_pull
from support import composite_colours, make_disc_matte, make_smooth_colours


def make_random_layers(seed):
    rng = np.random.default_rng(seed)
    colours = rng.random((3, 9, 7, 3), dtype=np.float32)
    return *colours, *np.clip(rng.uniform(-0.3, 1.3, (2, 9, 7, 1)), 0, 1).astype(np.float32)


@pytest.mark.parametrize("seed", range(20))
def test_rcf_equals_sequential_compositing(seed):
    top, bottom, background, top_alpha, bottom_alpha = make_random_layers(seed)
    expected = composite_float32(
        top, top_alpha, composite_float32(bottom, bottom_alpha, background)
    )
    assert composite_float32(
        *combine_rcf(top, top_alpha, bottom, bottom_alpha), background
    ) == pytest.approx(expected, abs=1e-5)
    assert composite_float32(
        *combine_ncf(top, top_alpha, bottom, bottom_alpha), background
    ) != pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("operator", [combine_ncf, combine_rcf])
@pytest.mark.parametrize("seed", range(10))
def test_layer_order_changes_colour_but_not_alpha(operator, seed):
    top, bottom, _, top_alpha, bottom_alpha = make_random_layers(seed)
    first, second = (
        operator(top, top_alpha, bottom, bottom_alpha),
        operator(bottom, bottom_alpha, top, top_alpha),
    )
    assert np.array_equal(first[1], second[1])
    assert not np.allclose(first[0], second[0])


def test_only_ncf_leaks_hidden_colour():
    parts = np.float32([1, 0, 0]), np.float32([0.5]), np.float32([0, 0, 1]), np.float32([0])
    assert combine_rcf(*parts)[0] == pytest.approx([1, 0, 0], abs=1e-5)
    assert combine_ncf(*parts)[0] == pytest.approx([0.5, 0, 0.5])


def test_composite_uint8_rounds_to_nearest():
    foreground, background = np.random.default_rng(0).integers(
        256, size=(2, 16, 16, 3), dtype=np.uint8
    )
    alpha = np.arange(256, dtype=np.uint8).reshape(16, 16)
    assert np.array_equal(
        composite_uint8(foreground, alpha, background),
        composite_colours(alpha / 255, foreground, background),
    )


def test_push_pull_keeps_known_colours_and_fills_every_pixel():
    colours = np.random.default_rng(0).random((37, 90, 3), dtype=np.float32)
    weight = np.zeros((37, 90), np.float32)
    colours[:, :5], weight[:, :5] = (0.2, 0.4, 0.6), 1
    assert inpaint_push_pull(colours, weight) == pytest.approx(
        np.tile([0.2, 0.4, 0.6], (37, 90, 1)), abs=1e-4
    )
    assert np.isfinite(inpaint_push_pull(colours, 0 * weight)).all()


@pytest.mark.parametrize(("size", "softness"), [(160, 6), (700, 30), (1700, 60)])
def test_foreground_colour_is_recovered(size, softness):
    rng = np.random.default_rng(size)
    foreground, background = (
        make_smooth_colours(size, size, rng),
        make_smooth_colours(size, size, rng),
    )
    alpha = make_disc_matte(size, size, softness)
    photo, soft = composite_colours(alpha, foreground, background), (alpha > 0) & (alpha < 1)
    estimate = estimate_foreground(photo, alpha)

    def compute_error(colours):
        return (np.abs(colours.astype(int) - foreground) * alpha[..., None])[soft].mean()

    assert compute_error(estimate) < 0.4 * compute_error(photo)
    assert np.array_equal(estimate[~soft], photo[~soft])
