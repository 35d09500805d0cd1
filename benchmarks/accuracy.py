"""Error and time of every system on the same photos, interleaved photo by photo."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mattekit import Matter
from mattekit.evaluation import score
from mattekit.formats.reading import read_greyscale, read_photo
from mattekit.imaging.arrays import UInt8Array, resize_to_cover, to_float32, to_uint8
from mattekit.imaging.compositing import composite_uint8
from mattekit.imaging.foreground import estimate_foreground
from mattekit.matting.config import QUALITIES
from peers import TimedFunction, add_timer
from targets import Target

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference_metrics import compute_reference_scores

type ScoreTable = dict[str, dict[str, float]]  # each system's mean of each metric

ANY_SUBJECT_SETS = ("subjects", "cars", "renders", "objects")
_DECIMALS = {"mad": 4, "sad": 2, "sad_t": 1, "sad_fg": 1, "sad_bg": 1, "grad": 2, "ms": 0}
_MAX_ERRORS = {  # by set, then by system and metric
    "portraits": {
        ("fast", "mad"): 0.008,
        ("balanced", "mad"): 0.0052,
        ("best", "mad"): 0.0042,
        ("best", "sad_t"): 6.5,
        ("best", "grad"): 11.5,
        ("trimap", "sad"): 4.6,
    },
    "scenes": {("balanced", "mad"): 0.019},
    "subjects": {("balanced", "mad"): 0.021, ("auto", "mad"): 0.03},
    "cars": {("balanced", "mad"): 0.005},
    "renders": {("balanced", "mad"): 0.008},
    "objects": {("trimap", "sad"): 4.3},
}
_MAX_TIME_RATIOS = {"fast": 1 / 6, "balanced": 0.7, "best": 6}  # relative to RVM


@dataclass(frozen=True)
class Case:
    image: UInt8Array  # (H, W, 3)
    truth: UInt8Array  # (H, W)
    trimap: UInt8Array | None  # (H, W)


def load_set(directory: Path) -> list[Case]:
    """Reads image/, alpha/ and the optional trimap/ of `directory`, in name order."""
    cases = []
    for path in sorted((directory / "image").iterdir()):
        trimap_path = directory / "trimap" / f"{path.stem}.png"
        trimap = read_greyscale(trimap_path) if trimap_path.exists() else None
        truth = read_greyscale(directory / "alpha" / f"{path.stem}.png")
        cases.append(Case(read_photo(path).rgb, truth, trimap))
    return cases


def compare_systems(
    systems: Mapping[str, TimedFunction], cases: Sequence[Case], with_trimap: bool = False
) -> ScoreTable:
    """Prints and returns each system's mean errors and milliseconds, after one warm-up call.

    Args:
        systems: Functions from an image to its matte, by name.
        cases: The photos and their ground truth.
        with_trimap: Whether the systems also take the trimap, and only its unknown region counts.
    """
    rows: dict[str, list[dict]] = {name: [] for name in systems}
    protocol = "unknown" if with_trimap else "whole"
    for case in [cases[0], *cases]:
        inputs = (case.image, case.trimap) if with_trimap else (case.image,)
        for name, predict_alpha in systems.items():
            alpha, seconds = predict_alpha(*inputs)
            scores = score(to_uint8(alpha.clip(0, 1)), case.truth, case.trimap, protocol)
            rows[name].append(scores | {"ms": 1000 * seconds})
    table = {}
    for name, (warm_up_row, *measured_rows) in rows.items():
        metrics = [metric for metric in _DECIMALS if warm_up_row[metric] is not None]
        table[name] = {key: float(np.mean([row[key] for row in measured_rows])) for key in metrics}
        cells = (f"{key} {value:.{_DECIMALS[key]}f} " for key, value in table[name].items())
        print(f"  {name:12}", *cells, flush=True)
    return table


def compare_levels(
    set_name: str, cases: Sequence[Case], peers: Mapping[str, TimedFunction]
) -> ScoreTable:
    """Compares every quality level with `peers`.

    The levels use `subject="any"` if `set_name` is in `ANY_SUBJECT_SETS`, and otherwise the
    default. The set "subjects" also gets the row "auto", which has the default options.
    """
    options = {"subject": "any"} if set_name in ANY_SUBJECT_SETS else {}
    matters = {quality: Matter(quality=quality, **options) for quality in QUALITIES}
    if set_name == "subjects":
        matters["auto"] = Matter()
    systems = {name: add_timer(matter.matte) for name, matter in matters.items()}
    return compare_systems({**systems, **peers}, cases)


def compare_trimap_solvers(cases: Sequence[Case], call_peer: TimedFunction) -> ScoreTable:
    """Compares the bundled trimap model with PyMatting's closed form."""
    systems = {"trimap": add_timer(Matter().matte), "PyMatting": partial(call_peer, "closed_form")}
    return compare_systems(systems, cases, with_trimap=True)


def check_errors(set_name: str, tables: Mapping[str, ScoreTable]) -> Iterator[Target]:
    """Yields the error targets of `set_name`, for the systems that `tables` include."""
    rows = {system: row for table in tables.values() for system, row in table.items()}
    for (system, metric), maximum in _MAX_ERRORS.get(set_name, {}).items():
        if system in rows:
            yield Target(f"{system}, {metric}", rows[system][metric], set_name, maximum=maximum)


def check_level_times(table: ScoreTable) -> Iterator[Target]:
    """Yields each level's time relative to RVM's, from a table of `compare_levels`."""
    rvm_ms = table["RVM"]["ms"]
    for quality, maximum in _MAX_TIME_RATIOS.items():
        level_ms = table[quality]["ms"]
        detail = f"{level_ms:.1f} ms against {rvm_ms:.1f}"
        yield Target(f"{quality}, time ratio to RVM", level_ms / rvm_ms, detail, maximum=maximum)


def check_trimap_ratios(table: ScoreTable) -> Iterator[Target]:
    """Yields error and time relative to PyMatting's, from a table of `compare_trimap_solvers`."""
    for metric, label, maximum in (("sad", "SAD", 1), ("ms", "time", 1 / 4)):
        value, peer_value = table["trimap"][metric], table["PyMatting"][metric]
        name, detail = (
            f"trimap, {label} ratio to PyMatting",
            f"{value:.4g} against {peer_value:.4g}",
        )
        yield Target(name, value / peer_value, detail, maximum=maximum)


def measure_foreground(cases: Sequence[Case], call_peer: TimedFunction) -> Iterator[Target]:
    """Compares foreground estimation with PyMatting's, after one warm-up call.

    Each photo is composited over the next, so its own pixels are the true foreground colour.
    """
    pairs, rows = list(zip(cases, [*cases[1:], cases[0]], strict=True)), []
    for case, next_case in [pairs[0], *pairs]:
        background = resize_to_cover(next_case.image[::-1].copy(), *case.truth.shape)
        image, alpha = composite_uint8(case.image, case.truth, background), to_float32(case.truth)
        foreground, seconds = add_timer(estimate_foreground)(image, alpha)
        peer_foreground, peer_seconds = call_peer("foreground", image, case.truth)
        weight, expected = (alpha * (alpha < 1))[..., None] / 1000, to_float32(case.image)
        errors = [
            (abs(estimate - expected) * weight).sum()
            for estimate in (foreground / 255, peer_foreground)
        ]
        rows.append([1000 * seconds, 1000 * peer_seconds, *errors])
    mean_ms, peer_ms, error, peer_error = np.mean(rows[1:], axis=0)
    detail = f"{mean_ms:.0f} ms against {peer_ms:.0f}"
    yield Target("foreground, speedup over PyMatting", peer_ms / mean_ms, detail, minimum=5)
    detail = f"SAD weighted by alpha, {error:.3f} against {peer_error:.3f}"
    yield Target("foreground, error ratio to PyMatting", error / peer_error, detail, maximum=1.1)


def measure_scoring(cases: Sequence[Case]) -> Iterator[Target]:
    """Compares `score` with the tests' SciPy reference, on `cases` that have trimaps."""
    matter, durations, differences = Matter(), [], []
    for case in cases:
        arguments = (to_uint8(matter.matte(case.image)), case.truth, case.trimap)
        scores, seconds = add_timer(score)(*arguments)
        reference_scores, reference_seconds = add_timer(compute_reference_scores)(*arguments)
        durations.append((seconds, reference_seconds))
        differences += [
            abs(scores[metric] - expected) / max(expected, 1e-9)
            for metric, expected in reference_scores.items()
        ]
    mean_ms, reference_ms = 1000 * np.mean(durations, axis=0)
    detail = f"{mean_ms:.0f} ms against {reference_ms:.0f}"
    yield Target("eval, speedup over SciPy", reference_ms / mean_ms, detail, minimum=5)
    yield Target("eval, relative difference from SciPy", max(differences), "maximum", maximum=1e-4)
