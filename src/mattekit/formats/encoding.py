"""Output image formats and their encoders."""

import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.extras import require_extra
from mattekit.core.files import write_bytes
from mattekit.core.validation import check_choice
from mattekit.formats.output_image import OutputImage
from mattekit.formats.png_writer import encode_png
from mattekit.formats.tiff_writer import encode_tiff
from mattekit.imaging.arrays import PixelArray


@dataclass(frozen=True)
class Format:
    name: str  # also the default suffix
    media_type: str
    bits: int  # the maximum per channel
    transparent: bool = True


PNG, PSD = Format("png", "image/png", 16), Format("psd", "image/vnd.adobe.photoshop", 16)
WEBP, JPEG = Format("webp", "image/webp", 8), Format("jpg", "image/jpeg", 8, transparent=False)
TIFF = Format("tiff", "image/tiff", 16)
FORMATS = {format.name: format for format in (PNG, WEBP, JPEG, TIFF, PSD)}
_FORMATS_BY_ALIAS = FORMATS | {"jpeg": JPEG, "tif": TIFF}
OUTPUT_SUFFIXES = tuple(f".{name}" for name in _FORMATS_BY_ALIAS)


def get_format_by_name(name: str) -> Format:
    """Returns the format `name`, in any letter case. Raises if it is unknown or not installed."""
    name = name.lower() if isinstance(name, str) else name
    check_choice("format", name, tuple(_FORMATS_BY_ALIAS))
    if _FORMATS_BY_ALIAS[name] is PSD:
        require_extra("psd", "PSD")
    return _FORMATS_BY_ALIAS[name]


def get_format_by_suffix(path: Path) -> Format:
    """As `get_format_by_name`, for the suffix of `path`."""
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        supported, suffix = ", ".join(OUTPUT_SUFFIXES), path.suffix or "a name without a suffix"
        raise MattekitError(f"{path}: mattekit writes {supported}, not {suffix}")
    return get_format_by_name(path.suffix[1:])


def encode_image(
    image: OutputImage | PixelArray, suffix: str = ".png", name: object = "the result"
) -> bytes:
    """Returns the bytes of an image file.

    Args:
        image: An OutputImage, or uint8 pixels of shape (H, W), (H, W, 3) or (H, W, 4).
        suffix: One of OUTPUT_SUFFIXES, which selects the format.
        name: The prefix of error messages.
    """
    output_image = image if isinstance(image, OutputImage) else OutputImage(image)
    try:
        return _encode_as(output_image, _FORMATS_BY_ALIAS[suffix.lower().removeprefix(".")])
    except (OSError, ValueError, struct.error) as error:  # such as WebP's 16,383 pixels a side
        raise MattekitError(f"{name}: cannot be written: {format_error(error)}") from error


def write_image(path: Path, image: OutputImage | PixelArray, overwrite: bool = True) -> None:
    """Writes `image` atomically, in the format that the suffix of `path` names."""
    write_bytes(path, encode_image(image, path.suffix, path), overwrite)


def _encode_as(output_image: OutputImage, format: Format) -> bytes:
    if format is PSD:
        from mattekit.formats.psd import encode_psd

        return encode_psd(output_image)
    if format in (PNG, TIFF):
        return encode_png(output_image) if format is PNG else encode_tiff(output_image)
    image, metadata = output_image.to_image(), output_image.metadata
    options: dict[str, Any] = dict(image.info)  # type: ignore[arg-type]
    if format is WEBP:
        options |= {"format": "WEBP", "lossless": True, "exact": True, "method": 1}
        options["quality"] = 0  # the lossless effort: 1/4 of the time for 1/8 more bytes
        if output_image.dpi:  # WebP has no resolution field
            options["exif"] = metadata.encode_exif(output_image.dpi)
    else:
        options |= {"format": "JPEG", "quality": 95, "subsampling": 0}
        if metadata.iptc:
            segment = b"Photoshop 3.0\0" + metadata.encode_iptc_resource()
            options["extra"] = b"\xff\xed" + struct.pack(">H", len(segment) + 2) + segment
    image.save(content := io.BytesIO(), **options)
    return content.getvalue()
