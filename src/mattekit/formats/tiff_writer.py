"""TIFF encoder. Pillow's lacks 16-bit colour, and omits EXIF from compressed files."""

import io
from itertools import accumulate

import numpy as np
from PIL import TiffImagePlugin as tiff
from PIL import TiffTags

from mattekit.formats.deflate import compress_chunks
from mattekit.formats.output_image import OutputImage
from mattekit.imaging.arrays import PixelArray, split_rows

_DEFLATE, _HORIZONTAL_PREDICTOR, _STRAIGHT_ALPHA, _INCH, _GREY, _RGB = 8, 2, 2, 2, 1, 2


def encode_tiff(image: OutputImage) -> bytes:
    """Returns `image` as a Deflate TIFF of 8 or 16 bits, with its profile and metadata."""
    pixels = np.atleast_3d(image.pixels)
    height, width, channels = pixels.shape
    strips = split_rows(height, width, 1 << 17)
    compressed_strips = [_compress_strip(pixels[rows]) for rows in strips]
    sizes, (x_dpi, y_dpi) = tuple(map(len, compressed_strips)), image.dpi or (None, None)
    tags = {
        **image.metadata.exif,
        tiff.IMAGEWIDTH: width,
        tiff.IMAGELENGTH: height,
        tiff.BITSPERSAMPLE: (8 * pixels.itemsize,) * channels,
        tiff.SAMPLESPERPIXEL: channels,
        tiff.PHOTOMETRIC_INTERPRETATION: _GREY if channels == 1 else _RGB,
        tiff.EXTRASAMPLES: _STRAIGHT_ALPHA if channels == 4 else None,
        tiff.COMPRESSION: _DEFLATE,
        tiff.PREDICTOR: _HORIZONTAL_PREDICTOR,
        tiff.ROWSPERSTRIP: strips[0].stop,
        tiff.STRIPOFFSETS: (0, *accumulate(sizes[:-1])),  # Pillow adds the directory's length
        tiff.STRIPBYTECOUNTS: sizes,
        tiff.X_RESOLUTION: x_dpi,
        tiff.Y_RESOLUTION: y_dpi,
        tiff.RESOLUTION_UNIT: _INCH if image.dpi else None,
        tiff.ICCPROFILE: image.profile,
        tiff.XMP: image.metadata.xmp or None,
        tiff.IPTC_NAA_CHUNK: image.metadata.iptc or None,
    }
    directory = tiff.ImageFileDirectory_v2()
    directory.tagtype[tiff.IPTC_NAA_CHUNK] = TiffTags.UNDEFINED
    directory.update({tag: value for tag, value in tags.items() if value is not None})
    directory.save(file := io.BytesIO())
    return b"".join([file.getvalue(), *compressed_strips])


def _compress_strip(strip: PixelArray) -> bytes:
    differences = np.array(strip, strip.dtype.newbyteorder("<"), order="C")
    differences[:, 1:] -= strip[:, :-1]
    return b"".join(compress_chunks([differences.tobytes()]))
