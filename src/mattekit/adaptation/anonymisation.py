"""Copies a photo's file without its metadata, since any block of that may hold a location."""

import re
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import ICCPROFILE, XMP, TiffImageFile

from mattekit.formats.decoding import open_image
from mattekit.formats.encoding import encode_image
from mattekit.formats.output_image import OutputImage
from mattekit.formats.reading import read_photo

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # except those inside entropy-coded data
# An application segment or a comment, unless it affects the decoded colours.
_JPEG_METADATA = re.compile(rb"(?s)\xff[\xe0-\xef\xfe]..(?!JFIF\0|ICC_PROFILE\0|Adobe)")


def remove_metadata(content: bytes, path: Path) -> tuple[bytes, str]:
    """Returns the content and the suffix of a file that decodes to the same pixels and profile.

    A file without metadata is unchanged, and a JPEG is not recompressed. Others become PNG.

    Args:
        content: The bytes of a photo's file.
        path: That file's path.
    """
    photo = read_photo(content, str(path))
    with open_image(content, str(path)) as image:
        has_metadata = _may_have_metadata(image, content)
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    if content.startswith(_JPEG_START):
        stripped = _strip_jpeg(content, orientation)
        copy = read_photo(stripped, str(path))  # EXIF may have named the colour space
        if copy.profile == photo.profile and np.array_equal(copy.rgb, photo.rgb):
            return stripped, path.suffix
    elif not (has_metadata or photo.notices):
        return content, path.suffix
    pixels = photo.rgb if photo.alpha is None else np.dstack([photo.rgb, photo.alpha])
    return encode_image(OutputImage(pixels, photo.profile)), ".png"


def _may_have_metadata(image: Image.Image, content: bytes) -> bool:
    """Returns False only if the file, whose bytes are `content`, is known to hold just an image."""
    if isinstance(image, TiffImageFile):  # the other tags include GeoTIFF's coordinates
        return not all(
            tag == ICCPROFILE or (tag < XMP and not isinstance(value, str))
            for tag, value in image.tag_v2.items()
        )
    if isinstance(image, PngImageFile):  # `text` loads the chunks that follow the pixels
        if image.text or image.private_chunks or content[-8:-4] != b"IEND":
            return True
    elif image.format in ("GIF", "JPEG2000"):  # Pillow does not report all their blocks
        return True
    return any(map(image.info.get, ("exif", "xmp", "metadata")))


def _strip_jpeg(content: bytes, orientation: object) -> bytes:
    """Also drops what follows the image, such as a motion photo's video or a second image."""
    parts, position = [_JPEG_START], len(_JPEG_START)
    if orientation in range(2, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        parts += [b"\xff\xe1", (len(payload := exif.tobytes()) + 2).to_bytes(2), payload]
    while (marker := _JPEG_MARKER.search(content, position)) and marker[0] != _JPEG_END:
        end = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
        is_metadata = _JPEG_METADATA.match(content, marker.start())
        parts.append(content[position : marker.start() if is_metadata else end])
        position = end
    return b"".join([*parts, content[position : marker.end() if marker else None]])
