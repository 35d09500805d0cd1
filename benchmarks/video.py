"""Flicker, error in motion and frame rate, beside Robust Video Matting (RVM) with its state.

Usage: python benchmarks/video.py RVM SET CLIP...
RVM is its MobileNetV3 ONNX file. SET holds image/ and alpha/. The CLIPs are from fixed cameras.
"""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from accuracy import Case, load_set
from mattekit import Matter
from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import Float32Array, UInt8Array, limit_side, to_float32
from mattekit.matting.temporal import TemporalFilter
from mattekit.video.reading import Clip
from peers import load_rvm
from targets import Target

_FRAME_COUNT, _PHOTO_COUNT, _NOISE_SIGMA = 16, 13, 3
System = Callable[[], Callable[[UInt8Array], Float32Array]]  # returns a predictor for a new video


def simulate_clip(
    case: Case, amplitude: float, rng: np.random.Generator
) -> tuple[list[UInt8Array], Float32Array]:
    """Returns noisy frames of the photo, swaying by `amplitude` pixels, and their true mattes."""
    layers = limit_side(np.dstack([case.image, case.truth]), 640)
    frames, truths = [], []
    for index in range(_FRAME_COUNT):
        shift = [[1, 0, amplitude * np.sin(index / 3)], [0, 1, amplitude / 3 * np.sin(index / 2)]]
        shifted = cv2.warpAffine(
            layers, np.float32(shift), layers.shape[1::-1], borderMode=cv2.BORDER_REFLECT
        )
        noisy = shifted[..., :3] + rng.normal(0, _NOISE_SIGMA, shifted[..., :3].shape)
        frames.append(noisy.round().clip(0, 255).astype(np.uint8))
        truths.append(to_float32(shifted[..., 3]))
    return frames, np.array(truths)


def predict_mattes(system: System, frames: Sequence[UInt8Array]) -> Float32Array:
    return np.array([*map(system(), frames)])


def measure_system(
    system: System, cases: Sequence[Case], clips: Sequence[list[UInt8Array]]
) -> list[float]:
    rng, synthetic_errors, clip_flicker, seconds = np.random.default_rng(0), [], [], 0.0
    for case in cases:
        still = predict_mattes(system, simulate_clip(case, 0, rng)[0])
        frames, truths = simulate_clip(case, 24, rng)
        error = predict_mattes(system, frames) - truths
        differences = np.diff(still, axis=0), error, np.diff(error, axis=0)
        synthetic_errors.append([abs(values).mean() for values in differences])
    for frames in clips:
        start = time.perf_counter()
        mattes = predict_mattes(system, frames)
        seconds += time.perf_counter() - start
        for index in range(1, len(frames)):
            change = cv2.absdiff(frames[index], frames[index - 1]).max(2)
            is_static = cv2.dilate(cv2.blur(change, (3, 3)), np.ones((15, 15), np.uint8)) < 6
            clip_flicker.append(
                abs(mattes[index] - mattes[index - 1])[is_static].sum() / is_static.size
            )
    frame_rate = sum(map(len, clips)) / seconds
    return [*np.mean(synthetic_errors, axis=0), np.mean(clip_flicker), frame_rate]


def start_filter(matter: Matter) -> Callable[[UInt8Array], Float32Array]:
    temporal_filter = TemporalFilter(matter.pipeline.configure_for_video())
    return lambda rgb: temporal_filter.predict_alpha(Photo(rgb))


def main(rvm_file: str, directory: str, *clip_paths: str) -> bool:
    rvm, cases, clips = load_rvm(Path(rvm_file)), load_set(Path(directory)), []
    for path in clip_paths:
        with Clip(Path(path)) as clip:
            clips.append([frame.photo.rgb for frame in clip.read_frames()])
    systems: dict[str, System] = {
        "fast": partial(start_filter, Matter(quality="fast")),
        "balanced": partial(start_filter, Matter()),
        "balanced, frame by frame": lambda: Matter().matte,
        "RVM": lambda: partial(rvm, state=[]),
    }
    print(f"{'':25}Still: flicker  Swaying: MAD  its change  Clips: flicker  frames a second")
    rows = {}
    for name, system in systems.items():
        rows[name] = measure_system(system, cases[:: -(-len(cases) // _PHOTO_COUNT)], clips)
        *errors, speed = rows[name]
        print(f"{name:25}", *(f"{value:13.5f}" for value in errors), f"{speed:13.1f}", flush=True)
    still, swaying, _, clip_flicker, speed = rows["balanced"]
    targets = [
        Target("flicker on stills", still, "balanced", maximum=0.001),
        Target("MAD when swaying", swaying, "balanced", maximum=0.0055),
        Target("flicker on the clips", clip_flicker, "balanced", maximum=0.0002),
        Target("frame rate over RVM's", speed / rows["RVM"][-1], "balanced", 1.5),
    ]
    print(*targets, sep="\n")
    return all(target.is_met for target in targets)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
