"""Predicting inside a box, with the context around it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mattekit.formats.reading import Photo
from mattekit.imaging.framing import Window
from mattekit.matting.coarse import CoarseMatte
from mattekit.matting.predictors import Predictor

_CONTEXT_MARGIN = 0.5  # on each side, as a fraction of the square root of the box's area


@dataclass(frozen=True)
class BoxPredictor:
    """Predicts the crop of a box, and fills gaps in its people from a second pass on a wider crop.

    A network sees too little of the scene in a tight crop, and can leave a person semi-transparent.
    The wider crop cannot replace it: it has less resolution, and may have another main subject.
    """

    predictor: Predictor
    people_predictor: Predictor
    photo: Photo  # the whole photo
    window: Window  # the box, with explicit bounds

    def predict(self, photo: Photo) -> CoarseMatte:
        """Returns the coarse matte of `photo`, which is the opaque crop of `self.window`."""
        coarse = self.predictor.predict(photo)
        people = self._predict_people_in_context(coarse.alpha.shape)
        is_same_subject = np.minimum(coarse.alpha, people.alpha).sum() >= coarse.alpha.sum() / 2
        if not is_same_subject:
            return coarse
        is_gap = people.alpha > coarse.alpha
        planes = zip(people, coarse, strict=True)
        return CoarseMatte(*(np.where(is_gap, *pair) for pair in planes))

    def _predict_people_in_context(self, shape: tuple[int, ...]) -> CoarseMatte:
        """Returns the box's part of the wider crop's matte, resampled to `shape`."""
        rows, columns = self.window
        box_size = np.array([columns.stop - columns.start, rows.stop - rows.start])
        margin = round(_CONTEXT_MARGIN * math.sqrt(box_size.prod()))
        top, left = max(0, rows.start - margin), max(0, columns.start - margin)
        context_window = np.s_[top : rows.stop + margin, left : columns.stop + margin]
        rgb = np.ascontiguousarray(self.photo.fill_transparent_pixels()[context_window])
        alpha, soft = self.people_predictor.predict(Photo(rgb, None, self.photo.profile))

        # The erosion leaves the edges to the pass that has more resolution.
        alpha = cv2.erode(alpha, np.ones((3, 3), np.uint8))
        # The map from output pixel centres to those of `alpha`, in (x, y) order.
        context_scale = np.divide(alpha.shape, rgb.shape[:2])[::-1]
        step = context_scale * box_size / shape[::-1]
        origin = context_scale * (columns.start - left, rows.start - top) + (step - 1) / 2
        matrix = np.column_stack([np.diag(step), origin])
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        alpha, soft = (
            cv2.warpAffine(plane, matrix, shape[::-1], flags=flags, borderMode=border)
            for plane in (alpha, soft)
        )
        return CoarseMatte(alpha, soft)
