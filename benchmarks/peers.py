"""Runs and times the systems that mattekit is compared with."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mattekit.core.parallel import get_cpu_count
from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image, to_float32

type TimedFunction = Callable[..., tuple[Any, float]]  # returns its result and elapsed seconds

_RVM_SIDE, _ISNET_SIDE = 512, 1024


def add_timer(function: Callable[..., Any]) -> TimedFunction:
    """Wraps `function` so that it returns its result and the elapsed seconds."""

    def run_timed(*arguments: Any) -> tuple[Any, float]:
        start = time.perf_counter()
        return function(*arguments), time.perf_counter() - start

    return run_timed


def _create_session(path: Path) -> Any:
    import onnxruntime  # after mattekit, which disables its telemetry

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_cpu_count()
    # Spinning threads would slow down the system that is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def _make_batch(image: UInt8Array) -> Float32Array:
    """Converts `image`, (H, W, 3), to (1, 3, H, W) in [0, 1]."""
    return to_float32(np.ascontiguousarray(image.transpose(2, 0, 1)[None]))


def load_rvm(path: Path) -> Callable[..., Float32Array]:
    """Returns Robust Video Matting, downsampling to 512 pixels, from the ONNX file `path`.

    The function maps an (H, W, 3) image to its (H, W) matte. For a video, pass the same list,
    initially empty, as `state` with every frame: it holds the recurrent state.
    """
    session, initial_state = _create_session(path), [np.zeros((1, 1, 1, 1), np.float32)] * 4

    def predict_alpha(image: UInt8Array, state: list[Float32Array] | None = None) -> Float32Array:
        ratio = min(1, _RVM_SIDE / max(image.shape))
        inputs = {"src": _make_batch(image), "downsample_ratio": np.float32([ratio])}
        inputs |= {f"r{level}i": tensor for level, tensor in enumerate(state or initial_state, 1)}
        if state is None:
            return session.run(["pha"], inputs)[0][0, 0]
        alpha, *state[:] = session.run(["pha", "r1o", "r2o", "r3o", "r4o"], inputs)
        return alpha[0, 0]

    return predict_alpha


def load_isnet(path: Path) -> Callable[[UInt8Array], Float32Array]:
    """Returns IS-Net at 1024×1024, with `centred` input, from the ONNX file `path`.

    The function maps an (H, W, 3) image to its (H, W) matte. The output is only resized.
    """
    session = _create_session(path)
    input_name, output_name = session.get_inputs()[0].name, session.get_outputs()[0].name

    def predict_alpha(image: UInt8Array) -> Float32Array:
        batch = _make_batch(resize_image(image, _ISNET_SIDE, _ISNET_SIDE)) - 0.5
        (alpha,) = session.run([output_name], {input_name: batch})
        return resize_image(alpha[0, 0], *image.shape[:2])

    return predict_alpha


@contextmanager
def start_peer_process(interpreter: Path) -> Iterator[TimedFunction]:
    """Runs peer_process.py in `interpreter`, which has MediaPipe and PyMatting.

    Yields a function of a method's name, an image, and the method's guide: nothing for
    "mediapipe", a trimap for "closed_form", or a matte for "foreground". All are uint8.
    """
    script, pipe = Path(__file__).with_name("peer_process.py"), subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(
            [interpreter, script, directory], stdin=pipe, stdout=pipe, text=True
        ) as process,
    ):

        def call_peer(
            method: str, image: UInt8Array, guide: UInt8Array | int = 0
        ) -> tuple[Float32Array, float]:
            np.savez(Path(directory, "input.npz"), image=image, guide=guide)
            print(method, file=process.stdin, flush=True)
            if not (seconds := process.stdout.readline()):
                raise SystemExit(f"{interpreter}: could not run {method}; see its error above")
            return np.load(Path(directory, "output.npy")), float(seconds)

        yield call_peer
