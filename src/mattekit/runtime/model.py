"""Loading and running ONNX models that have a mattekit description."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mattekit.core.files import read_bytes
from mattekit.core.validation import PathLike, check_type, require
from mattekit.imaging.arrays import Float32Array, PixelArray
from mattekit.runtime.bundled import find_model_file
from mattekit.runtime.description import METADATA_KEY, ModelDescription
from mattekit.runtime.external import ExternalModel, TensorEncoding
from mattekit.runtime.session import Session

_MAX_FILE_SIZE = 2**31  # protobuf's limit, in bytes


class Model:
    """A thread-safe model. Its pickle holds the weights, so it loads on any machine."""

    encoding = TensorEncoding()  # the graph normalises its input and outputs probabilities

    def __init__(
        self,
        path: Path,
        content: bytes,
        device: str = "cpu",
        threads: int = 0,
        session: Session | None = None,
    ) -> None:
        self.path, self.content, self.device, self.threads = path, content, device, threads
        self._session = session or Session(path, content, device, threads)
        self.description = ModelDescription.from_metadata(self._session.metadata, path)
        self.outputs = tuple(tensor.name for tensor in self._session.native.get_outputs())
        self.needs_trimap = "trimap" in self.description.inputs
        inputs = tuple(tensor.name for tensor in self._session.native.get_inputs())
        require(inputs == self.description.inputs, f"{path}: its inputs contradict its description")

    @classmethod
    def load(cls, model: PathLike, device: str = "cpu", threads: int = 0) -> Model:
        """Loads `model`: a bundled model's name, a run directory or an ONNX file."""
        path = _find_onnx_file(model)
        return cls(path, read_bytes(path), device, threads)

    def limit_threads(self, threads: int) -> Model:
        """Returns a copy that uses `threads` threads for each call."""
        return Model(self.path, self.content, self.device, threads)

    def __call__(self, **inputs: PixelArray) -> Float32Array:
        """Returns the output `alpha` of `predict`."""
        return self.predict(["alpha"], **inputs)[0]

    def predict(self, outputs: Sequence[str], **inputs: PixelArray) -> list[Float32Array]:
        """As `run`, for one image: inputs are (H, W, C) or (H, W), and outputs are (H, W)."""
        batch = {name: np.atleast_3d(value)[None] for name, value in inputs.items()}
        return [output[0] for output in self.run(outputs, **batch)]

    def run(self, outputs: Sequence[str], **inputs: PixelArray) -> list[Float32Array]:
        """Returns the named `outputs`, each (N, H, W) in [0, 1].

        Args:
            outputs: Names from `self.outputs`.
            inputs: Arrays by input name, each (N, H, W, C), of uint8 or of float32 in [0, 1].
        """
        feed = {name: _to_channels_first(value) for name, value in inputs.items()}
        results = [output[:, 0] for output in self._session.run(outputs, feed)]
        is_finite = all(np.isfinite(result).all() for result in results)
        require(is_finite, f"{self.path}: outputs values that are not numbers; it is damaged")
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path, self.content, self.device, self.threads)


def load_model(
    model: PathLike, device: str, threads: int, encoding: TensorEncoding
) -> Model | ExternalModel:
    """As `Model.load`, but also loads an external model, to which alone `encoding` applies."""
    encoding.validate()
    path = _find_onnx_file(model)
    session = Session(path, None, device, threads)
    if METADATA_KEY in session.metadata:
        return Model(path, read_bytes(path), device, threads, session)
    return ExternalModel(session, encoding)


def _find_onnx_file(model: PathLike) -> Path:
    check_type("model", model, str | os.PathLike, "a name or a path")
    path = find_model_file(model, ".onnx")
    hint = "holds weights for training; `mattekit export` converts them to ONNX"
    require(path.suffix != ".safetensors", f"{path}: {hint}")
    has_valid_size = 0 < path.stat().st_size < _MAX_FILE_SIZE
    require(has_valid_size, f"{path}: is not an ONNX model: it is empty or over 2 GB")
    return path


def _to_channels_first(values: PixelArray) -> Float32Array:
    planes = values.transpose(0, 3, 1, 2).astype(np.float32, order="C", copy=False)
    return np.divide(planes, 255, out=planes) if values.dtype == np.uint8 else planes


_load_cached_model = cache(Model.load)
_loading_locks: dict[tuple[str, str, int], threading.Lock] = {}
if hasattr(os, "register_at_fork"):  # a child must not wait for a thread that it does not have
    os.register_at_fork(after_in_child=_loading_locks.clear)


def load_bundled_model(name: str, device: str = "cpu", threads: int = 0) -> Model:
    """Returns the bundled model `name`, which is loaded once even under concurrent calls."""
    with _loading_locks.setdefault((name, device, threads), threading.Lock()):
        return _load_cached_model(name, device, threads)
