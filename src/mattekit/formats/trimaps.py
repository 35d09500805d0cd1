"""Reads trimaps from files and arrays."""

import numpy as np

from mattekit.core.errors import MattekitError
from mattekit.formats.reading import ImageSource, describe_source, read_greyscale, read_photo
from mattekit.imaging.arrays import UInt8Array
from mattekit.imaging.trimaps import BACKGROUND, FOREGROUND, UNKNOWN, quantize_trimap


def read_trimap(source: ImageSource) -> UInt8Array:
    """Reads a painted or saved trimap as (H, W) uint8 with only the values 0, 128 and 255."""
    if isinstance(source, np.ndarray) and _is_quantized(source):
        return np.ascontiguousarray(source)
    name = describe_source(source, "the trimap")
    photo = read_photo(source, name, is_colour=False)
    if photo.alpha is not None:
        raise MattekitError(
            f"{name}: is partly transparent, which could mean unknown or background; "
            "paint those parts grey or black"
        )
    grey = read_greyscale(photo, name)
    if 0 < grey.max() <= 3:
        raise MattekitError(
            f"{name}: holds class numbers up to {grey.max()}, whose order is unknown; "
            "use black for background, grey for unknown and white for foreground"
        )
    return quantize_trimap(grey)


def _is_quantized(values: UInt8Array) -> bool:
    if values.ndim != 2 or values.dtype != np.uint8 or not values.size:
        return False
    return bool(((values == BACKGROUND) | (values == UNKNOWN) | (values == FOREGROUND)).all())
