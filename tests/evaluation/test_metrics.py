"""The golden values come from the benchmarks' own scripts, run on this fixture."""

import numpy as np
import pytest
from scipy import ndimage

from mattekit import MattekitError
from mattekit.evaluation import score
from reference_metrics import compute_reference_scores

Y, X = np.mgrid[:96, :128]


def make_disc(centre_x, centre_y, radius, softness):
    return np.clip(
        255 * (radius * radius - (X - centre_x) ** 2 - (Y - centre_y) ** 2) // softness, 0, 255
    ).astype(np.uint8)


TRUTH = make_disc(60, 48, 36, 700)
PREDICTION = np.maximum(make_disc(63, 46, 35, 500), make_disc(112, 16, 12, 200))
SQUARED_DISTANCE = (X - 60) ** 2 + (Y - 48) ** 2
TRIMAP = np.select(
    [SQUARED_DISTANCE <= 400, (SQUARED_DISTANCE >= 1764) & (X < 96)], [255, 0], 128
).astype(np.uint8)
ALL_UNKNOWN = np.full_like(TRIMAP, 128)


@pytest.mark.parametrize(
    ("protocol", "predicted", "trimap", "expected"),
    [
        ("unknown", PREDICTION, TRIMAP, (0.627627, 0.0289332, 0.759277, 0.638600)),
        ("unknown", PREDICTION // 2, ALL_UNKNOWN, (1.58273, 0.0561139, 0.762973, 1.80138)),
        ("unknown", PREDICTION * 0, ALL_UNKNOWN, (2.96767, 0.211692, 1.36296, 2.94177)),
        ("whole", PREDICTION, TRIMAP, (0.627627, 0.0168212, 0.802318, 0.638600)),
        ("whole", PREDICTION // 2, None, (1.58273, 0.0561139, 0.578566, 1.80138)),
        ("whole", PREDICTION * 0, None, (2.96767, 0.211692, 1.44917, 2.94177)),
    ],
)
def test_score_matches_golden_values(protocol, predicted, trimap, expected):
    for form in (predicted, predicted / 255):
        scores = score(form, TRUTH, trimap, protocol)
        assert [scores[key] for key in ("sad", "mse", "grad", "conn")] == pytest.approx(
            expected, rel=1e-5
        )


def test_region_scores_match_golden_values():
    scores = score(PREDICTION, TRUTH, TRIMAP)
    assert (scores["mad"], scores["sad_t"]) == pytest.approx((0.0510765, 0.627627), rel=1e-5)
    assert scores["sad_fg"] == scores["sad_bg"] == 0


def test_only_unknown_protocol_overwrites_known_regions():
    corrupted = np.where(TRIMAP == 128, PREDICTION, 255 - TRIMAP)
    corrupted_scores, clean_scores = (
        score(matte, TRUTH, TRIMAP, "unknown") for matte in (corrupted, PREDICTION)
    )
    assert all(
        corrupted_scores[key] == pytest.approx(clean_scores[key])
        for key in ("sad", "mse", "grad", "conn")
    )
    whole = score(corrupted, TRUTH, TRIMAP)
    assert (whole["sad_fg"], whole["sad_bg"]) == pytest.approx((1.257, 3.887))
    assert whole["sad"] == pytest.approx(whole["sad_fg"] + whole["sad_bg"] + whole["sad_t"])


def test_score_accepts_other_grey_and_empty_unknown_region():
    grey_trimap = np.where(TRIMAP == 128, 102, TRIMAP)
    assert score(PREDICTION, TRUTH, grey_trimap, "unknown") == score(
        PREDICTION, TRUTH, TRIMAP, "unknown"
    )
    assert score(PREDICTION, TRUTH, 0 * TRIMAP, "unknown")["mse"] == 0


@pytest.mark.parametrize("seed", range(40))
def test_score_matches_scipy_reference(seed):
    rng = np.random.default_rng(seed)
    predicted, truth = rng.choice(
        np.uint8([0, 51, 102, 153, 200, 255, 255]), (2, *rng.integers(7, 30, 2))
    )
    if seed % 2:  # a few large shapes, with empty space around them
        predicted, truth = (
            np.pad(ndimage.zoom(matte[:7, :7], 5, order=1), ((30, 3), (0, 40)))
            for matte in (predicted, truth)
        )
    trimap = np.select([truth > 220, truth < 30], [255, 0], 128).astype(np.uint8)
    assert score(predicted, truth, trimap) == pytest.approx(
        compute_reference_scores(predicted, truth, trimap), rel=2e-5
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((PREDICTION.astype(float), TRUTH), "from 0 to 1"),
        ((PREDICTION.tolist(), TRUTH), "prediction: must be a NumPy array, not list"),
        ((PREDICTION, None), "truth: must be a NumPy array"),
        ((PREDICTION.astype(str), TRUTH), "from 0 to 1"),
        ((PREDICTION * 0j, TRUTH), "from 0 to 1"),
        ((PREDICTION, TRIMAP // 127), "class numbers"),
        ((PREDICTION, TRUTH, TRIMAP.tolist()), "not list"),
        ((PREDICTION, TRUTH, None, TRIMAP), "protocol: must be one of"),
    ],
)
def test_score_rejects_invalid_arguments(arguments, cause):
    with pytest.raises(MattekitError, match=cause):
        score(*arguments)
