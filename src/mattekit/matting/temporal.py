"""The temporal filter: the predictor runs on key frames, and two averages suppress flicker."""

from dataclasses import dataclass

import cv2
import numpy as np

from mattekit.formats.reading import Photo
from mattekit.imaging.arrays import (
    Float32Array,
    PixelArray,
    UInt8Array,
    compute_limited_shape,
    compute_working_shape,
    resize_image,
    resize_image_fast,
)
from mattekit.imaging.sampling import IndexArray
from mattekit.matting.coarse import CoarseMatte
from mattekit.matting.pipeline import Pipeline
from mattekit.matting.predictors import Predictor

_FLOW_SIDE, _MOTION_SIDE = 192, 288
_COARSE_HISTORY_WEIGHT, _FINAL_HISTORY_WEIGHT = 0.65, 0.9  # the maxima
# Colour thresholds are in grey levels at this contrast or more, and shrink with a lower one.
_FULL_CONTRAST, _MIN_CONTRAST = 128, 12
_MAX_RESIDUAL = 20  # above it, the flow has lost track of a pixel
_CUT_FRACTION = 0.3  # if more of a frame is untracked, a new shot has begun
_KEY_FRAME_FRACTION = 0.002  # if more is untracked outside the subject, a key frame is due
_MIN_DIFFERENCE = 1 / 512  # smaller ones are not averaged, so that alpha returns to exactly 0


@dataclass(frozen=True)
class _KeyFrame:
    flow_image: UInt8Array
    coarse: CoarseMatte
    gain: np.float32  # 1 or more; scales colour differences to _FULL_CONTRAST


class TemporalFilter:
    """Predicts the mattes of one video's frames, in order.

    The coarse matte is warped from the last key frame along the optical flow, and averaged with
    the next key frame's. Edges are refined in every frame, and averaged only in static regions.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._predictor = pipeline, pipeline.load_predictor()
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._flow.setFinestScale(1)
        self._key_frame: _KeyFrame | None = None
        self._key_frame_age = 0  # in frames
        self._history: tuple[Float32Array, Float32Array] | None = None  # an image and its matte

    def predict_alpha(self, photo: Photo, predictor: Predictor | None = None) -> Float32Array:
        """Returns the matte, (H, W) in [0, 1], of the next frame.

        Args:
            photo: The opaque frame.
            predictor: Replaces the pipeline's predictor for this frame.
        """
        image = resize_image_fast(photo.rgb, *compute_limited_shape(photo.shape, _MOTION_SIDE))
        flow_image = resize_image(image, *compute_working_shape(*photo.shape, _FLOW_SIDE))
        coarse = self._predict_coarse(predictor or self._predictor, photo, flow_image)
        alpha = self._pipeline.refine_matte(photo, coarse)
        blurred = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 1.2)
        return self._average_static_regions(blurred, alpha).copy()

    def _predict_coarse(
        self, predictor: Predictor, photo: Photo, flow_image: UInt8Array
    ) -> CoarseMatte:
        self._key_frame_age += 1
        if (tracked := self._warp_key_frame(flow_image)) is None:
            coarse, self._history = predictor.predict(photo), None
        else:
            warped, residual = tracked
            is_outside = resize_image(warped.alpha, *residual.shape) < 0.99
            is_tracked = ((residual > _MAX_RESIDUAL) & is_outside).mean() < _KEY_FRAME_FRACTION
            if is_tracked and self._key_frame_age < self._pipeline.preset.key_interval:
                return warped
            coarse = predictor.predict(photo)
            confidence = _ramp_down(_dilate_map(residual, 5), 6, 16)
            weight = _COARSE_HISTORY_WEIGHT * resize_image(confidence, *coarse.alpha.shape)
            pairs = zip(coarse, warped.resize(*weight.shape), strict=True)
            coarse = CoarseMatte(*(_blend_maps(*pair, weight) for pair in pairs))
        self._key_frame = _KeyFrame(flow_image, coarse, _compute_gain(flow_image, coarse.alpha))
        self._key_frame_age = 0
        return coarse

    def _warp_key_frame(self, flow_image: UInt8Array) -> tuple[CoarseMatte, Float32Array] | None:
        """Returns the key frame's matte in this frame, and the colour residual; None at a cut."""
        if (key_frame := self._key_frame) is None:
            return None
        images = flow_image, key_frame.flow_image
        current, previous = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images)
        flow = self._flow.calc(current, previous, None)  # type: ignore[call-overload]
        difference = _compute_difference(flow_image, _warp_image(key_frame.flow_image, flow))
        residual = cv2.blur(difference.astype(np.float32), (3, 3)) * key_frame.gain
        if (residual > _MAX_RESIDUAL).mean() > _CUT_FRACTION:
            return None
        shape = key_frame.coarse.alpha.shape
        flow = resize_image(flow, *shape) * np.divide(shape, residual.shape, dtype=np.float32)[::-1]
        return CoarseMatte(*cv2.split(_warp_image(cv2.merge([*key_frame.coarse]), flow))), residual

    def _average_static_regions(self, image: Float32Array, alpha: Float32Array) -> Float32Array:
        """Averages `image` as it does `alpha`, so that slow drift accumulates and is detected."""
        if self._history and self._key_frame:
            previous_image, previous_alpha = self._history
            change = _compute_difference(image, previous_image) * self._key_frame.gain
            static = np.dstack([_ramp_down(_dilate_map(change, side), 2.5, 6) for side in (5, 41)])
            image += (previous_image - image) * (_FINAL_HISTORY_WEIGHT * static[..., :1])
            weights = resize_image(static * np.float32(_FINAL_HISTORY_WEIGHT), *alpha.shape)
            indices, differences = _find_differences(alpha, previous_alpha)
            narrow_weight, wide_weight = weights.reshape(-1, 2)[indices].T
            # Near motion a large change of alpha may be real, though the colour does not show it.
            weight = np.maximum(wide_weight, narrow_weight * _ramp_down(abs(differences), 0.3, 0.6))
            alpha = _add_at_indices(alpha, indices, differences * weight)
        self._history = image, alpha
        return alpha


def _compute_gain(image: UInt8Array, alpha: Float32Array) -> np.float32:
    """Measures contrast around the subject, so that a lamp or a letterbox bar does not raise it."""
    is_near_subject = _dilate_map(resize_image(alpha, *image.shape[:2]), 9) > 0.5
    colours = image[is_near_subject] if is_near_subject.any() else image.reshape(-1, 3)
    contrast = np.ptp(np.percentile(colours, [5, 95], axis=0), axis=0).max()
    return np.float32(_FULL_CONTRAST / np.clip(contrast, _MIN_CONTRAST, _FULL_CONTRAST))


def _ramp_down(values: Float32Array, start: float, end: float) -> Float32Array:
    """Returns 1 up to `start`, falling linearly to 0 at `end`."""
    return np.clip((end - values) / np.float32(end - start), 0, 1)


def _compute_difference(first: PixelArray, second: PixelArray) -> PixelArray:
    red, green, blue = cv2.split(cv2.absdiff(first, second))
    return cv2.max(cv2.max(red, green), blue)


def _dilate_map(values: Float32Array, side: int) -> Float32Array:
    return cv2.dilate(values, np.ones((side, side), np.uint8))


def _blend_maps(
    current: Float32Array, previous: Float32Array, weight: Float32Array
) -> Float32Array:
    indices, differences = _find_differences(current, previous)
    return _add_at_indices(current, indices, differences * weight.take(indices))


def _find_differences(
    current: Float32Array, previous: Float32Array
) -> tuple[IndexArray, Float32Array]:
    indices = np.flatnonzero(cv2.absdiff(previous, current) > _MIN_DIFFERENCE)
    return indices, previous.take(indices) - current.take(indices)


def _add_at_indices(values: Float32Array, indices: IndexArray, terms: Float32Array) -> Float32Array:
    result = values.copy()
    result.reshape(-1)[indices] += terms
    return result


def _warp_image(image: PixelArray, flow: Float32Array) -> PixelArray:
    grid = flow + np.indices(flow.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
    return cv2.remap(image, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
