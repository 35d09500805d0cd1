"""Compares imported networks with their authors' code, on the same synthetic weights.

    python benchmarks/checkpoints.py FIXTURES [NAME ...] [--onnx]

FIXTURES contains `fill.py`, which generates the weights; `image.png` and `trimap.png`; and for each
network its keys (`NAME.json`), its alpha (`NAME.npy`) and its other outputs (`NAME.heads.npz`).
"""

import argparse
import json
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import to_float32
from mattekit.imaging.trimaps import FOREGROUND, UNKNOWN, normalise_trimap
from mattekit.matting.authors_inference import predict_with_trimap
from mattekit.runtime.model import Model
from mattekit.training.export import export_model, import_checkpoint
from mattekit.training.weights import load_network
from targets import Target

TOLERANCE = 1e-4
# The fraction of pixels that must be within the tolerance; 1 by default. A threshold or a near tie
# in max pooling can resolve differently with other floating-point arithmetic.
MIN_FRACTIONS = {
    **{(name, "alpha"): 0.999 for name in ("matteformer", "mgm", "gfm")},
    **{(name, output): 0.95 for name in ("p3m", "vitae") for output in ("alpha", "detail")},
}


def compare_outputs(fixture: Path, directory: Path, with_onnx: bool) -> Iterator[Target]:
    spec, name = json.loads(fixture.read_text(encoding="utf-8")), fixture.stem
    make_state_dict = runpy.run_path(str(fixture.with_name("fill.py")))["state_dict"]
    state = make_state_dict(fixture) | (
        make_state_dict(fixture, "not_in_file") if "not_in_file" in spec else {}
    )
    checkpoint, weights, onnx = (
        directory / f"m.{suffix}" for suffix in ("pth", "safetensors", "onnx")
    )
    torch.save(
        {"state_dict": {f"module.{key}": tensor for key, tensor in state.items()}}, checkpoint
    )
    import_checkpoint(checkpoint, spec["network"], weights)
    network, _ = load_network(weights)

    rgb = np.asarray(Image.open(fixture.with_name("image.png")).convert("RGB"))
    trimap = np.asarray(Image.open(fixture.with_name("trimap.png")).convert("L"))
    arrays = {
        "image": to_float32(rgb),
        "trimap": normalise_trimap(trimap),
        "mask": np.float32(trimap == FOREGROUND),
    }
    inputs = {key: arrays[key] for key in network.inputs}
    with torch.no_grad():
        batch = (torch.tensor(np.atleast_3d(x)).permute(2, 0, 1)[None] for x in inputs.values())
        outputs = {key: value[0].numpy() for key, value in network(*batch).items()}

    def make_target(label: str, output: str, errors: np.ndarray) -> Target:
        fraction = np.mean(errors <= TOLERANCE)
        minimum = MIN_FRACTIONS.get((spec["network"], output), 1)
        detail = f"{fraction:.2%} of pixels within {TOLERANCE:g}; largest error {errors.max():.1e}"
        return Target(f"{name} {label}", fraction, detail, minimum=minimum)

    alpha, path = np.load(fixture.with_suffix(".npy")), fixture.with_suffix(".heads.npz")
    heads = dict(np.load(path)) if path.exists() else {}
    with_margin = heads.pop("alpha_with_margin", None)
    yield make_target("alpha", "alpha", abs(outputs["alpha"][0] - alpha))
    for key, expected in heads.items():
        yield make_target(key, key, abs(outputs[key][:, ::5, ::5] - expected))
    if not with_onnx:
        return
    export_model(weights, onnx)
    model = Model.load(onnx)
    yield make_target("alpha, ONNX", "alpha", abs(model(**inputs) - alpha.clip(0, 1)))
    if with_margin is not None:
        # The matte is rounded down to 8 bits, so it is up to one level below the fixture.
        deficit = with_margin[0] - predict_with_trimap(model, Photo(rgb), trimap)[::5, ::5]
        errors = np.maximum(-deficit, deficit - 1 / 255).clip(0)
        errors = errors[trimap[::5, ::5] == UNKNOWN] if model.needs_trimap else errors
        yield make_target("alpha with the margin, ONNX", "alpha", errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("fixtures", type=Path)
    parser.add_argument("names", nargs="*", help="by default, every network")
    parser.add_argument("--onnx", action="store_true", help="also export each, and compare that")
    options = parser.parse_args()
    names = options.names or sorted(path.stem for path in options.fixtures.glob("*.json"))
    if not names:
        parser.error(f"{options.fixtures} contains no fixtures")
    results = []
    for name in names:
        with TemporaryDirectory() as directory:
            for target in compare_outputs(
                options.fixtures / f"{name}.json", Path(directory), options.onnx
            ):
                print(target, flush=True)
                results.append(target.is_met)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
