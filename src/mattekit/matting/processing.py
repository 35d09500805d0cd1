"""`process_image`: the one path from a photo to its cut-out, for every interface."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from mattekit.core.warnings import EmptyResultWarning, InformationLossWarning, MattekitWarning
from mattekit.formats.encoding import WEBP
from mattekit.formats.output_image import OutputImage
from mattekit.formats.reading import (
    ImageSource,
    Photo,
    check_same_size,
    describe_source,
    read_photo,
)
from mattekit.formats.trimaps import read_trimap
from mattekit.imaging.arrays import Float32Array
from mattekit.imaging.framing import Window
from mattekit.matting.options import CutoutOptions
from mattekit.matting.output import render_output
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.selection import check_points, clip_box, select_parts
from mattekit.matting.strokes import Strokes, apply_strokes
from mattekit.matting.temporal import TemporalFilter
from mattekit.matting.trimap_matting import solve_trimap
from mattekit.matting.uncertainty import compute_uncertainty


@dataclass(frozen=True)
class CutoutResult:
    photo: Photo
    options: CutoutOptions
    alpha: Float32Array  # (H, W), in [0, 1]
    uncertainty: float  # in [0, 1]; 1 if the matte is empty, and otherwise 0 for a video's frame
    warnings: tuple[MattekitWarning, ...]
    is_fallback: bool = False  # "auto" found no people, and kept the main subject

    @property
    def is_empty(self) -> bool:
        return any(isinstance(warning, EmptyResultWarning) for warning in self.warnings)

    def render_image(self) -> OutputImage:
        """Runs the remaining stages: foreground colour, framing and background."""
        return render_output(self.photo, self.alpha, self.options)


def process_image(
    pipeline: Pipeline,
    source: ImageSource | Photo,
    options: CutoutOptions,
    *,
    name: str | None = None,
    trimap: ImageSource | None = None,
    matte: Float32Array | None = None,
    temporal_filter: TemporalFilter | None = None,
    strokes: Strokes | None = None,
    adjust_matte: Callable[[Photo, Float32Array], Float32Array] | None = None,
) -> CutoutResult:
    """Decodes, predicts, refines, and applies strokes, selection and adjustments, in that order.

    Args:
        pipeline: The models.
        source: The photo.
        options: The selection, and how the result is rendered.
        name: The photo's name in messages. Default: that of `source`.
        trimap: A trimap of the photo's size, which is solved instead of predicting the subject.
        matte: A finished matte, (H, W) in [0, 1], which replaces prediction and refinement.
        temporal_filter: The state of the video that the photo is the next frame of.
        strokes: Brush strokes, which correct the matte.
        adjust_matte: Maps the photo and its selected matte to the final matte.
    """
    name = name or describe_source(source, "the photo")
    if isinstance(source, Photo) or matte is not None:
        photo = decode_photo(source, name, options)
    else:
        with ThreadPoolExecutor(1) as pool:  # the first photo is decoded while the models load
            decoding = pool.submit(decode_photo, source, name, options)
            pipeline.load_models(with_trimap=trimap is not None, with_fallback=False)
        photo = decoding.result()
    check_points(options.points, photo.shape, name)
    window = clip_box(options.box, photo.shape, name)

    empty_cause, uncertainty, is_fallback = "the result is empty", 0.0, False
    if matte is not None:
        check_same_size("the matte", matte.shape, name, photo.shape)
        alpha = matte[window].copy()
    elif trimap is not None:
        regions = read_trimap(trimap)
        check_same_size(describe_source(trimap, "the trimap"), regions.shape, name, photo.shape)
        refiner, regions = pipeline.load_trimap_refiner(), np.ascontiguousarray(regions[window])
        alpha = solve_trimap(refiner, crop_opaque_photo(photo, window), regions)
        uncertainty = compute_uncertainty(alpha)
    else:
        alpha, uncertainty, is_fallback = _predict_alpha(pipeline, photo, window, temporal_filter)
        empty_cause = pipeline.describe_empty_matte()
    alpha = photo.clip_to_source_alpha(_pad_alpha(alpha, window, photo.shape))

    if strokes is not None:
        alpha = apply_strokes(pipeline.load_trimap_refiner(), photo, alpha, strokes)
    if options.points and alpha.max() >= 0.5:
        empty_cause = "the result is empty, because `points` drops every part of the subject"
    alpha = select_parts(alpha, options.points, options.largest, name)
    if adjust_matte:
        alpha = adjust_matte(photo, alpha)

    losses = list(photo.notices)
    if options.format is WEBP and photo.metadata.iptc:
        losses.append("has IPTC data, which WebP cannot hold")
    warnings: list[MattekitWarning] = [InformationLossWarning(name, cause) for cause in losses]
    if alpha.max() < 0.5:
        warnings.append(EmptyResultWarning(name, empty_cause))
        uncertainty = 1.0
    return CutoutResult(photo, options, alpha, uncertainty, tuple(warnings), is_fallback)


def decode_photo(source: ImageSource | Photo, name: str, options: CutoutOptions) -> Photo:
    """Decodes `source`, with its 16-bit values and its metadata if `options` needs them."""
    with_rgb16 = not options.only_mask and (options.depth or options.format.bits) == 16
    return read_photo(source, name, with_rgb16=with_rgb16, with_metadata=options.keep_metadata)


def crop_opaque_photo(photo: Photo, window: Window = np.s_[:, :]) -> Photo:
    """Returns the `window` of `photo` as networks see it: opaque, with hidden colours erased."""
    rgb = np.ascontiguousarray(photo.fill_transparent_pixels()[window])
    return Photo(rgb, None, photo.profile)


def _predict_alpha(
    pipeline: Pipeline, photo: Photo, window: Window, temporal_filter: TemporalFilter | None
) -> tuple[Float32Array, float, bool]:
    """Returns the refined matte of the `window` of `photo`, its uncertainty and `is_fallback`."""
    crop = crop_opaque_photo(photo, window)
    predictor = pipeline.load_box_predictor(photo, window)
    if temporal_filter:
        return temporal_filter.predict_alpha(crop, predictor), 0.0, False
    coarse = predictor.predict(crop)
    alpha = pipeline.refine_matte(crop, coarse)
    return alpha, compute_uncertainty(alpha, coarse.alpha), coarse.is_fallback


def _pad_alpha(alpha: Float32Array, window: Window, shape: tuple[int, int]) -> Float32Array:
    if alpha.shape == shape:
        return alpha
    padded = np.zeros(shape, np.float32)
    padded[window] = alpha
    return padded
