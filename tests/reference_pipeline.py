"""A literal implementation of GCA's pipeline: every step on whole images, and the crop last.

The tests compare the crop-only renderer with it, and benchmarks/composition.py times both.
"""

import cv2
import numpy as np

from mattekit.data.rendering import OPERATORS, postprocess_sample
from mattekit.imaging.trimaps import make_trimap


def render_reference_sample(layers, background, parameters, size, operator, settings, rng):
    height, width = layers[0].shape[:2]
    resized = [
        cv2.resize(array, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        for array in layers
    ]
    floats = [layer.astype(np.float32) / 255 for layer in resized]
    colour, alpha = floats[0][..., :3], floats[0][..., 3:]
    if len(layers) == 2:
        colour, alpha = OPERATORS[operator](colour, alpha, floats[1][..., :3], floats[1][..., 3:])
    canvas = parameters.canvas[::-1]
    colour, alpha = (
        cv2.warpAffine(
            np.ascontiguousarray(array), parameters.matrix[:2], canvas, flags=cv2.INTER_NEAREST
        )
        for array in (colour, alpha)
    )
    trimap = make_trimap(alpha, *parameters.erosions)
    background = cv2.resize(background, canvas, interpolation=cv2.INTER_CUBIC)
    top, left = parameters.corner
    crop = np.s_[top : top + size, left : left + size]
    background_crop = background[crop].astype(np.float32) / 255
    return postprocess_sample(
        np.ascontiguousarray(colour[crop]),
        alpha[crop],
        trimap[crop],
        background_crop,
        parameters,
        settings,
        rng,
    )
