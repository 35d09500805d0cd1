"""Operations on layers: (H, W, 4) uint8 RGBA arrays with premultiplied colour."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mattekit.data.scenes.geometry import Array, Size


def get_size(image: Array) -> Size:
    return image.shape[1], image.shape[0]


def get_alpha(layer: Array) -> Array:
    return cv2.extractChannel(layer, 3)


def create_layer(size: Size) -> Array:
    return np.zeros((size[1], size[0], 4), np.uint8)


def clip_to_uint8(values: ArrayLike) -> Array:
    return np.clip(values, 0, 255).astype(np.uint8)


def fill_image(size: Size, colour: ArrayLike) -> Array:
    """Returns an RGB image of one `colour`."""
    return cv2.repeat(clip_to_uint8(colour).reshape(1, 1, 3), size[1], size[0])


def multiply_image(image: Array, gain: Array, unit: float = 255.0) -> Array:
    """Multiplies every channel of `image` by the (H, W) uint8 `gain`, divided by `unit`."""
    return cv2.multiply(image, cv2.merge([gain] * image.shape[2]), scale=1 / unit)


def apply_mask(image: Array, mask: Array) -> Array:
    """Returns the layer with the colours of the RGB `image` and the alpha `mask`."""
    return multiply_image(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), mask)


def blur_image(image: Array, sigma: float) -> Array:
    """Applies a Gaussian blur, at a reduced resolution if `sigma` is large."""
    if sigma < 3:
        return cv2.GaussianBlur(image, (0, 0), max(sigma, 0.1))
    width, height = get_size(image)
    factor = 2 if sigma < 6 else 4
    size = max(1, width // factor), max(1, height // factor)
    reduced = cv2.GaussianBlur(cv2.resize(image, size), (0, 0), sigma / factor)
    return cv2.resize(reduced, (width, height))


def crop_to_alpha(layer: Array) -> Array:
    left, top, width, height = cv2.boundingRect(get_alpha(layer))
    return layer[top : top + max(height, 2), left : left + max(width, 2)]


def resize_to_fit(layer: Array, max_width: float, max_height: float) -> Array:
    """Scales `layer` to the largest size within the limits, keeping its aspect ratio."""
    scale = min(max_width / layer.shape[1], max_height / layer.shape[0])
    size = max(2, round(layer.shape[1] * scale)), max(2, round(layer.shape[0] * scale))
    if scale >= 0.7:
        return cv2.resize(layer, size)
    # INTER_AREA is several times faster at an integer ratio.
    doubled = cv2.resize(
        layer if scale > 0.25 else blur_image(layer, 0.25 / scale), (2 * size[0], 2 * size[1])
    )
    return cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)


def rotate_layer(layer: Array, degrees: float) -> Array:
    """Rotates `layer` anticlockwise, and crops the result to its alpha."""
    width, height = get_size(layer)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    size = np.abs(matrix[:, :2]) @ (width, height) + 4
    matrix[:, 2] += (size - (width, height)) / 2
    return crop_to_alpha(cv2.warpAffine(layer, matrix, (int(size[0]), int(size[1]))))


def composite_layer(canvas: Array, layer: Array, left: float = 0, top: float = 0) -> None:
    """Composites `layer` onto the RGB or RGBA `canvas` in place, clipped to the canvas."""
    left, top = round(left), round(top)
    rows = slice(max(0, -top), max(0, canvas.shape[0] - top))
    layer = layer[rows, max(0, -left) : max(0, canvas.shape[1] - left)]
    if layer.size:
        target = canvas[max(0, top) :, max(0, left) :][: layer.shape[0], : layer.shape[1]]
        colour = layer if canvas.shape[2] == 4 else cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)
        target[:] = cv2.add(multiply_image(target, ~get_alpha(layer)), colour)


def composite_quad(canvas: Array, layer: Array, corners: Array) -> None:
    """Maps `layer` onto four `corners`, clockwise from its top left, and composites it."""
    origin = np.maximum(np.floor(corners.min(0)) - 1, 0)
    size = (np.minimum(corners.max(0) + 2, get_size(canvas)) - origin).astype(int)
    if size.min() > 0:
        width, height = get_size(layer)
        source = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32) - 0.5
        matrix = cv2.getPerspectiveTransform(source, (corners - origin).astype(np.float32))
        composite_layer(canvas, cv2.warpPerspective(layer, matrix, size.tolist()), *origin)
