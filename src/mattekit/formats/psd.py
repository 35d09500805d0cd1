"""Photoshop documents, through psd-tools. It needs the [psd] extra."""

import io
from pathlib import Path

import numpy as np
from psd_tools import PSDImage
from psd_tools.api.layers import PixelLayer
from psd_tools.constants import Compression, Resource
from psd_tools.psd.image_resources import ImageResource, ResoulutionInfo

from mattekit.formats.metadata import EXIF_PREFIX
from mattekit.formats.output_image import OutputImage
from mattekit.formats.reading import Photo, read_photo

_MAX_SIDE = 30_000


def encode_psd(image: OutputImage) -> bytes:
    """Encodes `image.layers`, with (H, W, 3) `image.pixels` as the flattened composite."""
    if max(image.pixels.shape[:2]) > _MAX_SIDE:
        raise ValueError(f"PSD holds at most {_MAX_SIDE} pixels a side")
    document = PSDImage.fromarray(image.pixels)
    for layer in image.layers:
        pixel_layer = PixelLayer.fromarray(layer.pixels, document, layer.name)
        if layer.mask is not None:
            pixel_layer.create_mask_from_array(layer.mask)
    metadata, resolution = image.metadata, None
    if image.dpi:
        x_dpi, y_dpi = (round(dpi * 65536) for dpi in image.dpi)  # in fixed point
        resolution = ResoulutionInfo(x_dpi, 1, 1, y_dpi, 1, 1).tobytes()
    exif = metadata.encode_exif(image.dpi).removeprefix(EXIF_PREFIX) if metadata.exif else None
    for key, content in {
        Resource.ICC_PROFILE: image.profile,
        Resource.RESOLUTION_INFO: resolution,
        Resource.EXIF_DATA_1: exif,
        Resource.XMP_METADATA: metadata.xmp,
        Resource.IPTC_NAA: metadata.iptc,
    }.items():
        if content:
            document.image_resources[key] = ImageResource(key=key, data=content)
    document.low_level.write(file := io.BytesIO())  # `save` would composite the layers again
    return file.getvalue()


def read_composite(path: Path) -> Photo:
    """Reads the flattened composite that the PSD at `path` stores beside its layers."""
    document = PSDImage.open(path)
    composite, row_count = document.low_level.image_data, document.channels * document.height
    if composite.compression == Compression.RLE:  # psd-tools pads truncated rows with black
        row_sizes = np.frombuffer(composite.data, ">u2", row_count)
        if len(composite.data) < row_sizes.nbytes + row_sizes.sum():
            raise ValueError("it is truncated")
    image = document.topil()
    if image is None:
        raise ValueError("it holds no composite")
    return read_photo(image, str(path))
