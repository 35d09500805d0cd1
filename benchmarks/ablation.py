"""The error of the pipeline with each stage disabled in turn.

Usage: python benchmarks/ablation.py SET, where SET holds portraits: image/, alpha/ and trimap/.
"""

import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from accuracy import Case, load_set
from mattekit import Matter
from mattekit.evaluation import score
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, resize_image, to_uint8
from mattekit.matting import refinement, trimap_matting
from mattekit.matting.coarse import CoarseMatte
from mattekit.matting.config import Quality


def print_scores(label: str, cases: Sequence[Case], mattes: Iterable[Float32Array]) -> None:
    """Prints the mean errors of `mattes`, which has one (H, W) matte for each of `cases`."""
    rows = [
        score(to_uint8(matte), case.truth, case.trimap, "whole")
        for case, matte in zip(cases, mattes, strict=True)
    ]
    means = {key: np.mean([row[key] for row in rows]) for key in ("mad", "sad_t", "grad")}
    print(f"{label:42}", *(f"{key} {value:.4g} " for key, value in means.items()), flush=True)


def ablate_level(quality: Quality, cases: Sequence[Case]) -> None:
    pipeline, photos = Matter(quality=quality).pipeline, [Photo(case.image) for case in cases]
    predictor = pipeline.load_predictor()
    coarse_mattes = [predictor.predict(photo) for photo in photos]
    variants = {
        "every stage": coarse_mattes,
        "no region of interest": map(replace(predictor, roi_below=0).predict, photos),
        "no soft region": (CoarseMatte.from_alpha(coarse.alpha) for coarse in coarse_mattes),
    }
    for name, variant in variants.items():
        print_scores(
            f"{quality}, {name}", cases, map(pipeline.refine_matte, photos, variant, strict=True)
        )
    unrefined_mattes = (
        resize_image(coarse.alpha, *photo.shape)
        for photo, coarse in zip(photos, coarse_mattes, strict=True)
    )
    print_scores(f"{quality}, no refiner", cases, unrefined_mattes)
    with patch.object(
        refinement, "upsample_matte", lambda rgb, _, alpha: resize_image(alpha, *rgb.shape[:2])
    ):
        mattes = map(pipeline.refine_matte, photos, coarse_mattes, strict=True)
        print_scores(f"{quality}, no guided upsampling", cases, mattes)


def ablate_trimap(cases: Sequence[Case]) -> None:
    matter = Matter()
    variants = {
        "every stage": nullcontext(),
        "no coarse to fine": patch.object(trimap_matting, "_compute_distance", np.zeros_like),
        "no closed-form correction": patch.object(trimap_matting, "correct_levels"),
    }
    for name, patcher in variants.items():
        with patcher:
            mattes = (matter.matte(case.image, case.trimap) for case in cases)
            print_scores(f"trimap, {name}", cases, mattes)


def main(set_directory: Path) -> None:
    cases = load_set(set_directory)
    for quality in ("balanced", "best"):
        ablate_level(quality, cases)
    ablate_trimap(cases)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
