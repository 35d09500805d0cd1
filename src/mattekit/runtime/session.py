"""ONNX Runtime sessions, and the devices that they run on."""

import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import onnxruntime

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.files import read_bytes
from mattekit.core.parallel import get_cpu_count
from mattekit.core.validation import check_choice

Device = Literal["cpu", "cuda", "coreml", "directml"]
_EXTERNAL_DATA_DIRECTORY = "session.model_external_initializers_file_folder_path"


class Provider(NamedTuple):
    name: str
    package: str  # the pip requirement that includes the provider
    platform: str
    options: Mapping[str, str] = {}


PROVIDERS = {
    "cpu": Provider("CPUExecutionProvider", "onnxruntime", "any system"),
    "cuda": Provider(
        "CUDAExecutionProvider",
        "onnxruntime-gpu[cuda,cudnn]",
        "Linux or Windows with an NVIDIA driver",
        # The default benchmarks every algorithm for each input shape, and shapes vary here.
        {"cudnn_conv_algo_search": "HEURISTIC"},
    ),
    # The default format, NeuralNetwork, has no LayerNormalization.
    "coreml": Provider(
        "CoreMLExecutionProvider", "onnxruntime", "macOS 12 or later", {"ModelFormat": "MLProgram"}
    ),
    "directml": Provider("DmlExecutionProvider", "onnxruntime-directml", "Windows"),
}


def check_device(device: str) -> None:
    """Raises if `device` is unknown, or the installed ONNX Runtime has no provider for it."""
    check_choice("device", device, tuple(PROVIDERS))
    provider = PROVIDERS[device]
    if provider.name not in onnxruntime.get_available_providers():
        raise MattekitError(
            f"device {device}: this ONNX Runtime build has no {provider.name}; on "
            f"{provider.platform}, run `pip uninstall onnxruntime` and then "
            f'`pip install "{provider.package}"`'
        )


def format_runtime_error(error: Exception) -> str:
    """Returns the message of an ONNX Runtime `error` without its status code prefix."""
    return format_error(error).rpartition(" : ")[2]


class Session:
    """An `onnxruntime.InferenceSession` that is safe across `os.fork`.

    Args:
        path: The model file.
        content: The file's bytes. If None, `path` is read, with any external weight files.
        device: A key of `PROVIDERS`.
        threads: The threads for one call, or 0 for one on each core.
    """

    def __init__(self, path: Path, content: bytes | None, device: str, threads: int = 0) -> None:
        check_device(device)
        self.path, self.content, self.device, self.threads = path, content, device, threads
        self.serialise_calls = device == "directml"  # whose sessions are not thread-safe
        self._lock = threading.RLock()
        self._native: onnxruntime.InferenceSession | None = None
        self.metadata: Mapping[str, str] = self.native.get_modelmeta().custom_metadata_map
        _sessions.add(self)

    @property
    def native(self) -> onnxruntime.InferenceSession:
        with self._lock:
            self._native = self._native or self._create_native()
            return self._native

    def run(self, outputs: Sequence[str] | None, inputs: Mapping[str, Any]) -> list[Any]:
        """As `onnxruntime.InferenceSession.run`."""
        with self._lock if self.serialise_calls else nullcontext():
            return self.native.run(outputs, inputs)

    def _create_native(self) -> onnxruntime.InferenceSession:
        provider, options = PROVIDERS[self.device], onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads or get_cpu_count()
        options.log_severity_level = 4  # failures are raised as exceptions
        # A memory pattern is cached for each input shape, which would grow without bound.
        options.enable_mem_pattern = False
        # Models run in turn, and spinning threads would occupy the cores that the next one needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Without this, x86 CPUs that lack VNNI add 8-bit products in 16 bits, where they saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
        if self.device == "cuda":
            _preload_cuda_libraries()
        content = self.content
        original = b"" if self.device == "cpu" else content or read_bytes(self.path)
        try:
            if b"MatMulInteger" in original:
                from mattekit.runtime.dequantization import dequantize_graph  # a slow import

                if content is None:
                    directory = str(self.path.absolute().parent)
                    options.add_session_config_entry(_EXTERNAL_DATA_DIRECTORY, directory)
                content = dequantize_graph(original)
                # The weights are then dequantised once, on loading.
                options.add_session_config_entry("session.disable_quant_qdq", "1")
            providers = [(provider.name, dict(provider.options))]
            native = onnxruntime.InferenceSession(
                content or self.path, options, providers, enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise MattekitError(
                f"{self.path}: is not an ONNX model that can run here: "
                f"{format_runtime_error(error)}"
            ) from error
        if provider.name not in native.get_providers():
            raise MattekitError(
                f"device {self.device}: ONNX Runtime could not start it; it needs "
                f"{provider.package} on {provider.platform}"
            )
        return native


@cache
def _preload_cuda_libraries() -> None:
    """Loads the CUDA and cuDNN libraries that pip installed, which are not on the loader's path."""
    with redirect_stdout(sys.stderr):  # it prints its warnings, and stdout may carry an image
        onnxruntime.preload_dlls()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _reset_sessions_after_fork() -> None:
    """Leaks each native session: its destructor would join threads that the child does not have."""
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session._native))
        session._native, session._lock = None, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_sessions_after_fork)
