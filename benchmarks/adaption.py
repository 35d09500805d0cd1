"""Compares `adapt` in low light with the paper's method alone, and with brightening.

Usage: python benchmarks/adaption.py DATA OUTPUT [--minutes M] [--seeds N] [--shift dim|dark]
DATA is the directory that docs/model-card.md describes. Finished runs in OUTPUT are reused.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

import mattekit
from mattekit.adaptation.pseudo_labels import Labeller
from mattekit.adaptation.teachers import load_teacher
from mattekit.formats.encoding import write_image
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, UInt8Array, to_float32
from shifts import LabelledPhoto, darken_photo, dim_photo, load_unseen_photos
from targets import Target

SHIFTS = {"dim": dim_photo, "dark": darken_photo}
ADAPTION_PHOTO_COUNT = 50  # to adapt on; the others are scored, and each seed draws its own split


def compute_mads(
    cases: Sequence[LabelledPhoto], matte: Callable[[UInt8Array], Float32Array]
) -> NDArray[np.float64]:
    """Returns each photo's MAD."""
    return np.array([abs(matte(rgb) - to_float32(truth)).mean() for rgb, truth in cases], float)


def brighten_photo(rgb: UInt8Array) -> UInt8Array:
    """Raises the highlights to a normal photo's level, by a gain of at most six."""
    gain = np.clip(200 / max(np.percentile(rgb, 99.5), 1), 1, 6)
    return cv2.convertScaleAbs(rgb, alpha=float(gain))


def score_baselines(
    cases: Sequence[LabelledPhoto], daylight: Sequence[LabelledPhoto]
) -> dict[str, NDArray[np.float64]]:
    student = mattekit.Matter(quality="fast", subject="people")
    labeller = Labeller(load_teacher("teacher"))
    brighter = [(brighten_photo(rgb), truth) for rgb, truth in cases]
    models = {
        "student": student.matte,
        "teacher": lambda rgb: labeller.label_photo(Photo(rgb)).alpha,
    }
    variants = {"": cases, ", brightened": brighter, ", in daylight": daylight}
    return {
        name + variant: compute_mads(variants[variant], models[name])
        for name in models
        for variant in variants
    }


def run_benchmark(data: Path, output: Path, shift: str, minutes: float, seed_count: int) -> Target:
    """Prints each method's MAD for every seed."""
    cases, daylight = load_unseen_photos(data, SHIFTS[shift]), load_unseen_photos(data, None)
    unadapted, mads_by_method = score_baselines(cases, daylight), dict[str, list[float]]()
    for seed in range(seed_count):
        order = np.random.default_rng(seed).permutation(len(cases))
        training_indices, test_indices = np.split(order, [ADAPTION_PHOTO_COUNT])
        photos = output / f"photos-{seed}"
        for index in training_indices:
            write_image(photos / f"{index}.png", cases[index][0])
        seed_mads = {name: values[test_indices] for name, values in unadapted.items()}
        for recipe in ("adapt-paper", "adapt"):
            run = output / f"{recipe}-{seed}"
            result = mattekit.adapt(photos, run, minutes=minutes, recipe=recipe, seed=seed)
            print(f"{run}: {result.summary}", file=sys.stderr)
            for name, model, test_cases in (
                (recipe, run, cases),
                (f"{recipe}, before validation", run / "training", cases),
                (f"{recipe}, in daylight", run, daylight),
            ):
                matter = mattekit.Matter(model, "fast", subject="people")
                seed_mads[name] = compute_mads(
                    [test_cases[index] for index in test_indices], matter.matte
                )
        for name, values in seed_mads.items():
            mads_by_method.setdefault(name, []).append(values.mean())
    for name, means in mads_by_method.items():
        print(f"{shift}, {name}: MAD {np.mean(means):.4f}, from", *(f"{m:.4f}" for m in means))
    before, after, teacher_mad = (
        np.mean(mads_by_method[name]) for name in ("student", "adapt", "teacher")
    )
    closed, detail = (before - after) / (before - teacher_mad), f"MAD {before:.4f} to {after:.4f}"
    return Target(f"{shift}, fraction of the gap to the teacher", closed, detail, minimum=0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shift", choices=SHIFTS, default="dim")
    options = parser.parse_args()
    output = options.output / options.shift
    target = run_benchmark(options.data, output, options.shift, options.minutes, options.seeds)
    print(target)
    sys.exit(not target.met)
