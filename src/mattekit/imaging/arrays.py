"""Array type aliases, conversions and resizing. Images are (H, W) or (H, W, C)."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# OpenCV's type stubs lose the element type, so these aliases are documentation only.
UInt8Array = NDArray[Any]  # uint8, 0 to 255
Float32Array = NDArray[Any]  # float32, 0 to 1
BoolArray = NDArray[Any]  # bool
PixelArray = NDArray[Any]  # uint8 or uint16; (H, W), (H, W, 3) or straight-alpha (H, W, 4)

MAX_PIXELS = 150_000_000


def to_float32(values: UInt8Array) -> Float32Array:
    """Converts uint8 `values` of any shape to float32 in [0, 1]."""
    return np.divide(values, np.float32(255), dtype=np.float32)


def to_uint8(values: Float32Array) -> UInt8Array:
    """Rounds `values` in [0, 1] to uint8. Values above 1 saturate at 255."""
    return cv2.convertScaleAbs(values, alpha=255.0).reshape(values.shape)


def quantize_values(values: Float32Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Rounds `values` in [0, 1] to the full range of `dtype`, which is uint8 or uint16."""
    if dtype == np.uint8:
        return to_uint8(values)
    return np.rint(values.clip(0, 1) * np.float32(0xFFFF)).astype(np.uint16)


def resize_image(image: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Resizes `image`, by area averaging to shrink and bilinearly to enlarge."""
    if image.shape[:2] == (height, width):
        return image
    # Exact halving is several times faster than area averaging by any other ratio.
    while (
        image.shape[0] >= 2 * height and image.shape[1] >= 2 * width and min(image.shape[:2]) > 256
    ):
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    is_shrinking = height < image.shape[0] or width < image.shape[1]
    interpolation = cv2.INTER_AREA if is_shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=interpolation)


def resize_image_fast(image: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Like `resize_image`, but bilinear after halving: about 3× faster, with slight aliasing."""
    if image.shape[0] < height or image.shape[1] < width:
        return resize_image(image, height, width)
    while image.shape[0] > 2 * height or image.shape[1] > 2 * width:
        next_height = max(height, -(-len(image) // 2))
        next_width = max(width, -(-image.shape[1] // 2))
        image = cv2.resize(image, (next_width, next_height))
    return image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def limit_side(image: NDArray[Any], max_side: int) -> NDArray[Any]:
    """Shrinks `image` if either side exceeds `max_side` pixels."""
    scale = min(1.0, max_side / max(image.shape[:2]))
    return resize_image(image, *(max(1, round(side * scale)) for side in image.shape[:2]))


def limit_area(image: NDArray[Any], size: float) -> NDArray[Any]:
    """Shrinks `image` if its area exceeds `size`² pixels."""
    return resize_image(image, *compute_limited_shape(image.shape, size))


def compute_limited_shape(shape: tuple[int, ...], size: float) -> tuple[int, int]:
    """Returns the (height, width) that `limit_area` produces from an image of `shape`."""
    scale = min(1.0, size / (shape[0] * shape[1]) ** 0.5)
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def resize_to_cover(image: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Centre-crops `image` to the aspect ratio of (height, width), and resizes it to that."""
    scale = min(image.shape[0] / height, image.shape[1] / width)
    crop_height, crop_width = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (image.shape[0] - crop_height) // 2, (image.shape[1] - crop_width) // 2
    return resize_image(image[top : top + crop_height, left : left + crop_width], height, width)


def compute_working_shape(
    height: int, width: int, size: int, multiple: int = 32
) -> tuple[int, int]:
    """Returns a (height, width) of about `size`² pixels, with sides divisible by `multiple`.

    It keeps the aspect ratio of `height` and `width`, up to 16:1.
    """
    ratio = min(max(height / width, 1 / 16), 16) ** 0.5
    working_height = max(1, round(size * ratio / multiple)) * multiple
    return working_height, max(1, round(size * size / working_height / multiple)) * multiple


def split_rows(height: int, width: int, pixel_count: int = 1 << 20) -> list[slice]:
    """Returns row slices of about `pixel_count` pixels each, to bound peak memory."""
    row_count = max(1, pixel_count // width)
    return [slice(top, min(top + row_count, height)) for top in range(0, height, row_count)]
