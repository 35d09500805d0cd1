"""External models: image-to-matte ONNX files that have no mattekit description."""

from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from mattekit.core.errors import MattekitError
from mattekit.core.files import read_bytes
from mattekit.core.validation import check_choice, require
from mattekit.imaging.arrays import Float32Array, UInt8Array, resize_image
from mattekit.runtime.description import ModelDescription
from mattekit.runtime.session import Session, format_runtime_error
from mattekit.runtime.working_size import WorkingSize

ModelInput = Literal["imagenet", "signed", "centred", "unit", "bytes"]
ModelOutput = Literal["probability", "logits", "bytes"]

MODEL_INPUT_HELP = (
    "imagenet (BiRefNet, U²-Net), signed (MODNet), centred (IS-Net), unit (0 to 1) or bytes"
)
# The mean and the standard deviation, for RGB in [0, 255].
_NORMALISATIONS: dict[str, tuple[Any, Any]] = {
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "signed": (127.5, 127.5),
    "centred": (127.5, 255),
    "unit": (0, 255),
    "bytes": (0, 1),
}
_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
_RANGE_TOLERANCE = 0.02  # for rounding, and for the overshoot of a final interpolation


class TensorEncoding(NamedTuple):
    """How an external model's input is normalised, and what its output values are."""

    input: ModelInput | None = None
    output: ModelOutput = "probability"
    parameter: str = "model"  # messages name `<parameter>_input` and `<parameter>_output`

    def validate(self) -> None:
        if self.input is not None:
            check_choice(f"`{self.parameter}_input`", self.input, get_args(ModelInput))
        check_choice(f"`{self.parameter}_output`", self.output, get_args(ModelOutput))

    def reject_settings(self, cause: str) -> None:
        """Raises an error that starts with `cause` unless both settings have their defaults."""
        names = f"`{self.parameter}_input` and `{self.parameter}_output`"
        is_default = self.input is None and self.output == "probability"
        require(is_default, f"{cause}; {names} apply to external models only")


class ExternalModel:
    """A thread-safe external model. Its pickle holds the file, but no external weight files.

    Calls run one at a time, because one can take several gigabytes.
    """

    description = ModelDescription()
    outputs = ("alpha",)
    needs_trimap = False

    def __init__(self, session: Session, encoding: TensorEncoding) -> None:
        self.path, self._session = session.path, session
        session.serialise_calls = True
        inputs = session.native.get_inputs()
        names = ", ".join(tensor.name for tensor in inputs)
        require(len(inputs) == 1, f"{self.path}: takes {names}, and not one image alone")
        self._input_name, shape, type_name = inputs[0].name, inputs[0].shape, inputs[0].type
        is_image = len(shape) == 4 and type_name in _DTYPES
        require(is_image, f"{self.path}: takes {type_name} {shape}, not a batch of images")
        self._dtype, self._channels_last = _DTYPES[type_name], shape[3] == 3 and shape[1] != 3
        self._declared_shape = shape[1:3] if self._channels_last else shape[2:]
        if encoding.input is None and self._dtype is not np.uint8:
            raise MattekitError(
                f"{self.path}: does not state its input normalisation; set "
                f"`{encoding.parameter}_input` to {MODEL_INPUT_HELP}"
            )
        self.encoding = encoding._replace(input=encoding.input or "bytes")

    def predict_alpha(self, rgb: UInt8Array, size: WorkingSize) -> Float32Array:
        """Returns the matte, (h, w) in [0, 1], at the resolution of the model's output.

        Args:
            rgb: The photo in sRGB, (H, W, 3).
            size: The input size, for the axes that the model file leaves dynamic.
        """
        lengths = zip(self._declared_shape, size.compute_shape(*rgb.shape[:2]), strict=True)
        height, width = (
            declared if isinstance(declared, int) and declared > 0 else requested
            for declared, requested in lengths
        )
        mean, std = _NORMALISATIONS[str(self.encoding.input)]
        image = (resize_image(rgb, height, width) - np.float32(mean)) / np.float32(std)
        batch = (image if self._channels_last else image.transpose(2, 0, 1))[None]
        feed = {self._input_name: np.ascontiguousarray(batch, self._dtype)}
        try:
            outputs = [np.squeeze(output) for output in self._session.run(None, feed)]
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            cause = format_runtime_error(error)
            raise MattekitError(f"{self.path}: fails at {width}×{height}: {cause}") from error
        mattes = [output for output in outputs if output.ndim == 2]
        shapes = ", ".join(str(output.shape) for output in outputs)
        require(bool(mattes), f"{self.path}: outputs {shapes}, and no single-channel matte")
        return self._decode_output(np.asarray(max(mattes, key=np.size), np.float32))

    def _decode_output(self, values: Float32Array) -> Float32Array:
        require(not np.isnan(values).any(), f"{self.path}: outputs values that are not numbers")
        if self.encoding.output == "logits":
            return 0.5 + 0.5 * np.tanh(values / 2)
        maximum = 255 if self.encoding.output == "bytes" else 1
        if np.abs(values / maximum - 0.5).max() > 0.5 + _RANGE_TOLERANCE:
            raise MattekitError(
                f"{self.path}: outputs values from {values.min():.3g} to {values.max():.3g}, "
                f"outside 0 to {maximum}; set `{self.encoding.parameter}_output` to the model's "
                "range: probability (0 to 1), logits or bytes (0 to 255)"
            )
        return np.clip(values / maximum, 0, 1)

    def limit_threads(self, threads: int) -> ExternalModel:
        """Returns the model itself: its calls do not overlap, so each keeps all its threads."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        session = self._session
        content = session.content or read_bytes(self.path)
        return _unpickle_model, (self.path, content, session.device, session.threads, self.encoding)


def _unpickle_model(
    path: Path, content: bytes, device: str, threads: int, encoding: TensorEncoding
) -> ExternalModel:
    return ExternalModel(Session(path, content, device, threads), encoding)
