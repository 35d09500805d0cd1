"""The subprocess of peers.py, which runs in the peers' environment and imports no mattekit.

Each line on stdin names a method. It reads DIRECTORY/input.npz and writes DIRECTORY/output.npy,
and its elapsed seconds are printed to stdout.
"""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np


@cache
def load_selfie_model() -> Any:
    import mediapipe

    return mediapipe.solutions.selfie_segmentation.SelfieSegmentation(model_selection=0)


def prepare_call(method: str, image: np.ndarray, guide: np.ndarray) -> Callable[[], np.ndarray]:
    """Binds `method` to its converted inputs, so that loading and conversion are not timed."""
    if method == "mediapipe":
        model = load_selfie_model()
        return lambda: model.process(image).segmentation_mask
    from pymatting import estimate_alpha_cf, estimate_foreground_ml

    solver = {"closed_form": estimate_alpha_cf, "foreground": estimate_foreground_ml}[method]
    return partial(solver, image / 255, guide / 255)


def main(directory: Path) -> None:
    for line in sys.stdin:
        with np.load(directory / "input.npz") as arrays, redirect_stdout(sys.stderr):
            run_method = prepare_call(line.strip(), arrays["image"], arrays["guide"])
            start = time.perf_counter()
            result = run_method()
            seconds = time.perf_counter() - start
        np.save(directory / "output.npy", np.asarray(result, np.float32))
        print(seconds, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
