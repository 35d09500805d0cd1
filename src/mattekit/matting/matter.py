"""The Python interface for photos: `Matter`, `matte` and `cutout`."""

import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from PIL import Image

from mattekit.core.errors import MattekitError
from mattekit.core.files import ProtectedInputs, read_bytes
from mattekit.core.validation import PathLike, check_flags, require, to_path
from mattekit.core.warnings import MattekitWarning, emit_warning
from mattekit.formats.encoding import write_image
from mattekit.formats.reading import ImageSource, Photo, count_pixels, describe_source
from mattekit.imaging.arrays import Float32Array
from mattekit.matting.concurrency import allocate_cores, map_photos
from mattekit.matting.config import ModelConfig, Quality, Subject
from mattekit.matting.options import CutoutOptions, resolve_format_name
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.processing import CutoutResult, decode_photo, process_image
from mattekit.matting.selection import BoxChoice, PointChoice
from mattekit.runtime.external import ModelInput, ModelOutput
from mattekit.runtime.session import Device

type _Snapshot = tuple[str, ImageSource | Photo | MattekitError]
type _Outcome = tuple[Image.Image | MattekitError, Sequence[MattekitWarning]]


class Matter:
    """Loads models once and cuts out many photos. Thread-safe and picklable.

    A photo is a path, a file's bytes, a binary file, a PIL image, or an array: (H, W), (H, W, 3)
    or (H, W, 4), of uint8, uint16, or floats in [0, 1]. Methods report through `warnings`.

    Args:
        model: A bundled model's name, a run directory or any image-to-matte ONNX file. It
            replaces the bundled model that finds the subject, at every `quality`.
        quality: The preset that trades time for detail.
        device: The ONNX Runtime provider.
        threads: The networks' threads for one photo, or 0 for one on each core.
        subject: "auto" keeps the people if there are any, and otherwise the main subject.
        model_input: The input normalisation of an external `model`, which needs it.
        model_output: The meaning of an external `model`'s output values.
        model_size: The model's input: N for about N×N pixels, "NxN" for that square, or
            "short:N" for that short side.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        quality: Quality = "balanced",
        device: Device = "cpu",
        threads: int = 0,
        *,
        subject: Subject = "auto",
        model_input: ModelInput | None = None,
        model_output: ModelOutput = "probability",
        model_size: int | str | None = None,
    ) -> None:
        settings = subject, model_input, model_output, model_size
        self.pipeline = Pipeline.load(ModelConfig(model, quality, device, threads, *settings))

    @property
    def model_input(self) -> ModelInput | None:
        """The input normalisation of an external model."""
        return self.pipeline.model.encoding.input if self.pipeline.model else None

    def prepare(self, with_trimap: bool = False) -> None:
        """Loads now the models that the first photo would otherwise wait for."""
        self.pipeline.load_models(with_trimap)

    def matte(
        self,
        photo: ImageSource | Photo,
        trimap: ImageSource | None = None,
        *,
        box: BoxChoice | None = None,
        points: Sequence[PointChoice] | None = None,
        largest: bool = False,
    ) -> Float32Array:
        """Returns the alpha matte of the upright photo: float32, (H, W), in [0, 1].

        Args:
            photo: The photo.
            trimap: An image of the photo's size: black on the background, white on the subject,
                and grey where the model is to decide. It overrides `subject` and `quality`.
            box: (x, y, width, height) in pixels. Only the subject in this box is kept.
            points: (x, y) on each part to keep, or (x, y, "drop") on each to drop.
            largest: Whether to keep only the largest part.
        """
        options = CutoutOptions.parse({"box": box, "points": points, "largest": largest})
        return self._process_photo(photo, trimap, options).alpha

    def cutout(
        self, photo: ImageSource | Photo, trimap: ImageSource | None = None, **options: Any
    ) -> Image.Image:
        """Returns the subject in 8 bits, with straight colour in the photo's colour profile.

        The image is RGBA; with `background` it is RGB, and with `only_mask` greyscale.

        Args:
            photo: The photo.
            trimap: As for `matte`.
            options: The fields of `CutoutOptions`, except `format` and `depth`.
        """
        result = self._process_photo(photo, trimap, _parse_image_options(options))
        return result.render_image().to_image()

    def save(
        self,
        photo: ImageSource | Photo,
        path: PathLike,
        trimap: ImageSource | None = None,
        *,
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        """Writes the file that the command would.

        Args:
            photo: The photo.
            path: The output file, whose suffix selects PNG, WebP, JPEG, TIFF or PSD.
            trimap: As for `matte`.
            overwrite: Whether to replace an existing file. An input is never replaced.
            options: The fields of `CutoutOptions`.
        """
        check_flags(overwrite=overwrite)
        path = to_path("path", path)
        options["format"] = resolve_format_name(path, options.get("format"))
        parsed, sources = CutoutOptions.parse(options), (photo, trimap, options.get("background"))
        input_paths = (Path(source) for source in sources if isinstance(source, str | os.PathLike))
        ProtectedInputs(input_paths).check_output(path, overwrite)
        write_image(path, self._process_photo(photo, trimap, parsed).render_image(), overwrite)

    @overload
    def map(
        self, photos: Iterable[ImageSource], *, return_errors: Literal[False] = ..., **options: Any
    ) -> Iterator[Image.Image]: ...

    @overload
    def map(
        self, photos: Iterable[ImageSource], *, return_errors: bool, **options: Any
    ) -> Iterator[Image.Image | MattekitError]: ...

    def map(
        self, photos: Iterable[ImageSource], *, return_errors: bool = False, **options: Any
    ) -> Iterator[Image.Image | MattekitError]:
        """As the built-in `map` of `cutout` over `photos`, but on every core.

        Args:
            photos: It is read a few items ahead, and each is copied before the next is taken.
            return_errors: Whether a bad photo's error is yielded instead of raised.
            options: As for `cutout`; and `jobs`, the maximum number of concurrent photos.
        """
        check_flags(return_errors=return_errors)
        is_photo = isinstance(photos, str | bytes) or hasattr(photos, "read")
        is_photo |= (
            isinstance(photos, np.ndarray) and photos.ndim < 4 and photos.dtype.kind in "buif"
        )
        is_valid = np.iterable(photos) and not is_photo  # a dataset may have only `__getitem__`
        require(is_valid, f"photos: must be a list or iterator, not {type(photos).__name__}")
        photo_count = operator.length_hint(photos, 1000)
        worker_count, threads = allocate_cores(photo_count, options.pop("jobs", None))
        parsed, pipeline = _parse_image_options(options), self.pipeline.limit_threads(threads)

        def process_snapshot(snapshot: _Snapshot) -> _Outcome:
            name, source = snapshot
            if isinstance(source, MattekitError):
                return source, ()
            try:
                result = process_image(pipeline, source, parsed, name=name)
                return result.render_image().to_image(), result.warnings
            except MattekitError as error:
                return error.with_traceback(None), ()

        def deliver_outcome(outcome: _Outcome) -> Image.Image | MattekitError:
            value, warnings = outcome
            for warning in warnings:
                emit_warning(warning)
            if isinstance(value, MattekitError) and not return_errors:
                raise value
            return value

        snapshots = (_take_snapshot(photo, parsed) for photo in photos)
        outcomes = map_photos(process_snapshot, snapshots, operator.itemgetter(1), worker_count)
        return map(deliver_outcome, outcomes)

    def _process_photo(
        self, photo: ImageSource | Photo, trimap: ImageSource | None, options: CutoutOptions
    ) -> CutoutResult:
        result = process_image(self.pipeline, photo, options, trimap=trimap)
        for warning in result.warnings:
            emit_warning(warning)
        return result


def _parse_image_options(options: dict[str, Any]) -> CutoutOptions:
    for name in ("format", "depth"):
        require(name not in options, f"`{name}` applies to a file; call Matter.save")
    return CutoutOptions.parse(options | {"depth": 8})


def _take_snapshot(source: ImageSource, options: CutoutOptions) -> _Snapshot:
    """Returns the name and a private copy of `source`, which its owner may then reuse or close."""
    name = describe_source(source, "the photo")
    try:
        if isinstance(source, np.ndarray):
            return name, source.copy()
        if isinstance(source, str | os.PathLike) and os.path.isfile(source):
            count_pixels(source, name)  # refuses a non-image before all of it is read
            return name, read_bytes(Path(source))
        return name, source if isinstance(source, bytes) else decode_photo(source, name, options)
    except MattekitError as error:
        return name, error


def extract_model_options(options: dict[str, Any]) -> dict[str, Any]:
    """Removes the fields of `ModelConfig` from `options`, and returns them."""
    names = options.keys() & {field.name for field in fields(ModelConfig)}
    return {name: options.pop(name) for name in names}


def matte(photo: ImageSource, trimap: ImageSource | None = None, **options: Any) -> Float32Array:
    """As `Matter.matte`; `options` may include the arguments of `Matter`."""
    matter = Matter(**extract_model_options(options))
    unknown = ", ".join(options.keys() - {"box", "points", "largest"})
    require(not unknown, f"{unknown}: is not an option of matte")
    return matter.matte(photo, trimap, **options)


def cutout(photo: ImageSource, trimap: ImageSource | None = None, **options: Any) -> Image.Image:
    """As `Matter.cutout`; `options` may include the arguments of `Matter`.

    Bundled models stay loaded between calls. For any other, keep a `Matter`.
    """
    return Matter(**extract_model_options(options)).cutout(photo, trimap, **options)
