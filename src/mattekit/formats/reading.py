"""Decodes photos and mattes to upright 8-bit arrays."""

import os
from dataclasses import dataclass, field, replace
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mattekit.core.errors import MattekitError
from mattekit.formats import profiles, tiff_reader
from mattekit.formats.decoding import HEIF_SUFFIXES, check_pixel_limit, decode_rgb16, open_image
from mattekit.formats.hdr import apply_tone_mapping
from mattekit.formats.header import Dpi, apply_orientation, get_tagged_colour_space, read_header
from mattekit.formats.mattes import (
    decode_class_mask,
    expand_binary_mask,
    extract_matte,
    narrow_integers,
)
from mattekit.formats.metadata import ImageMetadata, read_metadata
from mattekit.imaging.arrays import Float32Array, UInt8Array, to_float32, to_uint8

IMAGE_SUFFIXES = (
    HEIF_SUFFIXES
    | {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".tif", ".tiff"}
    | {".bmp", ".gif", ".jp2", ".pgm", ".ppm"}
)
MULTI_FRAME_NOTICE = "has several frames or pages; only one was used"

ImageSource = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray


@dataclass(frozen=True)
class Photo:
    """A decoded image in 8 bits."""

    rgb: UInt8Array  # (H, W, 3), upright
    alpha: UInt8Array | None = None  # (H, W), or None if every pixel is opaque
    profile: bytes | None = None  # the ICC profile of `rgb`; None for sRGB
    dpi: Dpi | None = None
    notices: tuple[str, ...] = ()  # messages about data that decoding discarded
    # These two are read only on request.
    rgb16: NDArray[Any] | None = None  # (H, W, 3) uint16, if the source has 16 bits
    metadata: ImageMetadata = field(default_factory=ImageMetadata)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rgb.shape[0], self.rgb.shape[1]

    def fill_transparent_pixels(self) -> UInt8Array:
        """Returns `rgb` with grey where alpha is 0, so hidden colours cannot affect a result."""
        if self.alpha is None:
            return self.rgb
        return np.where(self.alpha[..., None] == 0, np.uint8(128), self.rgb)

    def clip_to_source_alpha(self, matte: Float32Array) -> Float32Array:
        """Clips (H, W) `matte` in [0, 1] to the photo's alpha channel, in place."""
        return matte if self.alpha is None else np.minimum(matte, to_float32(self.alpha), out=matte)

    def to_srgb(self) -> UInt8Array:
        """Returns `rgb` converted to sRGB."""
        return profiles.convert_colours(self.rgb, self.profile, None)


def describe_source(source: ImageSource | Photo, default: str = "the image") -> str:
    """Returns the path of `source` for use in messages, or `default` if it has none."""
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(path) if isinstance(path, str | os.PathLike) else default


def read_photo(
    source: ImageSource | Photo,
    name: str | None = None,
    *,
    is_colour: bool = True,
    with_rgb16: bool = False,
    with_metadata: bool = False,
) -> Photo:
    """Decodes `source`.

    Args:
        source: A path, a file's bytes, a binary file, a PIL image, or an array of shape (H, W),
            (H, W, 3) or (H, W, 4) and type uint8, uint16, bool, or float in [0, 1].
        name: The prefix of error messages. Defaults to the path.
        is_colour: False for opacities or class indices: no colour space is applied, and small
            integers keep their values at any bit depth.
        with_rgb16: Whether to fill `Photo.rgb16`.
        with_metadata: Whether to fill `Photo.metadata`.
    """
    if isinstance(source, Photo):
        return source
    name = name or describe_source(source)
    if isinstance(source, np.ndarray):
        photo = _convert_array(source, name, is_colour)
        if with_rgb16 and source.dtype == np.uint16:
            values = np.broadcast_to(np.atleast_3d(source)[..., :3], photo.rgb.shape)
            return replace(photo, rgb16=values)
        return photo
    with open_image(source, name) as image:
        return _decode_photo(image, name, is_colour, image is not source, with_rgb16, with_metadata)


def count_pixels(source: ImageSource, name: str | None = None) -> int:
    """Returns the pixel count of `source` from its header, without decoding it."""
    with open_image(source, name or describe_source(source)) as image:
        return image.width * image.height


def read_greyscale(source: ImageSource | Photo, name: str | None = None) -> UInt8Array:
    """Reads a grey image, an alpha channel or a single-colour mask on black as (H, W) uint8.

    The values are returned as stored. For a user-supplied matte, call `read_matte`.
    """
    name = name or describe_source(source)
    photo = read_photo(source, name, is_colour=False)
    return extract_matte(photo.rgb, photo.alpha, name)


def read_matte(
    source: ImageSource, name: str | None = None, is_prediction: bool = False
) -> UInt8Array:
    """Reads a matte or mask as (H, W) uint8 opacities. See `decode_class_mask` for class masks."""
    name = name or describe_source(source)
    photo = read_photo(source, name, is_colour=False)
    matte = extract_matte(photo.rgb, photo.alpha, name)
    if matte is photo.alpha:
        return expand_binary_mask(matte)
    return decode_class_mask(matte, name, is_prediction)


def check_same_size(
    name: str, shape: tuple[int, ...], other_name: str, other_shape: tuple[int, ...]
) -> None:
    """Raises an error that names both images unless their shapes have equal (H, W)."""
    if shape[:2] != other_shape[:2]:
        raise MattekitError(
            f"{name}: is {shape[1]}×{shape[0]}, "
            f"but {other_name} is {other_shape[1]}×{other_shape[0]}"
        )


def _decode_photo(
    image: Image.Image,
    name: str,
    is_colour: bool,
    is_owned: bool,
    with_rgb16: bool,
    with_metadata: bool,
) -> Photo:
    """Decodes `image`. Unless `is_owned`, it is the caller's, and is not modified."""
    tiff_reader.prepare_planar_tiff(image)
    file, format = getattr(image, "fp", None), image.format or ""
    header = read_header(image)
    high_depth_file = (
        file if is_owned and header.bits > 8 and image.mode in ("RGB", "RGBA") else None
    )
    if with_metadata and format == "TIFF":
        metadata, metadata_notices = read_metadata(image)  # loading releases the file
    image.load()
    if with_metadata and format != "TIFF":
        metadata, metadata_notices = read_metadata(image)
    colour_space = get_tagged_colour_space(image, header) if is_colour else None
    notices = [MULTI_FRAME_NOTICE] if header.is_multi_frame and is_owned else []
    profile = image.info.get("icc_profile") if is_colour and not colour_space else None
    if profile and not profiles.get_colour_model(profile):
        notices.append("has a damaged colour profile, which was ignored")

    upright = apply_orientation(image)
    if is_owned and upright is not image:
        image.im = upright.im  # frees the untransposed pixels
    if header.colour_key is not None:
        upright = upright if is_owned else upright.copy()
        upright.info["transparency"] = header.colour_key
    photo = _convert_pil_image(upright, name, profile, is_colour)

    if colour_space and colour_space.hdr:
        if high_depth_file and format in ("PNG", "HEIF"):
            values = decode_rgb16(high_depth_file, format)
        else:
            values = photo.rgb * np.uint16(257)
        photo = replace(
            photo, rgb=apply_tone_mapping(values, colour_space.hdr, colour_space.primaries)
        )
        notices.append("is HDR, and was tone-mapped to 8-bit sRGB")
    else:
        photo = replace(photo, profile=colour_space.to_icc_profile()) if colour_space else photo
        if with_rgb16 and header.bits == 16 and upright.mode.startswith("I"):
            photo = replace(photo, rgb16=_convert_grey16(upright, profile))
        elif with_rgb16 and header.bits == 16 and high_depth_file and format in ("PNG", "TIFF"):
            photo = replace(
                photo, rgb16=_validate_rgb16(decode_rgb16(high_depth_file, format), photo)
            )
        if header.bits > 8 and photo.rgb16 is None:
            notices.append(f"has {header.bits} bits a channel, which became 8")
    if with_metadata:
        photo = replace(photo, metadata=metadata)
        notices += metadata_notices
    if not is_colour and high_depth_file and format in ("PNG", "TIFF") and not photo.rgb.any():
        values = narrow_integers(decode_rgb16(high_depth_file, format), name)  # the low bytes
        photo = replace(photo, rgb=np.ascontiguousarray(values))
    return replace(photo, dpi=header.dpi, notices=tuple(notices))


def _convert_grey16(image: Image.Image, profile: bytes | None) -> NDArray[Any]:
    """Returns (H, W, 3) uint16, interpolating a grey `profile` between its 256 levels."""
    values = tiff_reader.read_grey_values(image).astype(np.uint16)
    if profile and profiles.get_colour_model(profile) == "GRAY":
        levels = np.arange(256, dtype=np.uint8)
        ramp = profiles.convert_to_srgb(Image.fromarray(levels[None]), profile)
        curve = np.asarray(ramp)[0, :, 1]
        lookup_table = np.interp(np.arange(65536) / 257, levels, curve * 257.0)
        values = np.rint(lookup_table).astype(np.uint16)[values]
    return np.broadcast_to(values[..., None], (*values.shape, 3))


def _validate_rgb16(values: NDArray[Any], photo: Photo) -> NDArray[Any] | None:
    """Returns `values` if they match `photo.rgb`, which fails for premultiplied alpha."""
    if values.dtype != np.uint16 or values.shape != photo.rgb.shape:
        return None
    values = np.ascontiguousarray(values)
    error = cv2.norm(cv2.convertScaleAbs(values, alpha=1 / 257), photo.rgb, cv2.NORM_INF)
    return values if error <= 1 else None


def _convert_pil_image(
    image: Image.Image, name: str, profile: bytes | None, is_colour: bool
) -> Photo:
    colour_model = profiles.get_colour_model(profile)
    alpha = None
    if image.mode.startswith(("I", "F")):
        values = tiff_reader.read_grey_values(image)
        if "transparency" in image.info:
            alpha = np.where(values == image.info["transparency"], 0, 255).astype(np.uint8)
        values = values if is_colour else narrow_integers(values, name)
        if values.dtype.kind == "i" and values.min() >= 0 and values.max() <= 0xFFFF:
            # Pillow holds some 16-bit files, and NumPy's default integers, in 32 bits.
            values = values.astype(np.uint16 if values.max() > 255 else np.uint8)
        image = Image.fromarray(_convert_to_uint8(values, name))
    elif image.has_transparency_data:
        image = image.convert("LA") if image.mode == "La" else image
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
    if colour_model == "GRAY" and image.mode != "CMYK":
        image = profiles.convert_to_srgb(image.convert("L"), profile or b"")
    elif colour_model == "CMYK" == image.mode:
        image = profiles.convert_to_srgb(image, profile or b"")
    rgb = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    if colour_model == "RGB" and profile and not profiles.can_convert_to(profile):
        rgb, profile = profiles.convert_colours(rgb, profile, None), None
    return Photo(rgb, _drop_opaque_alpha(alpha), profile if colour_model == "RGB" else None)


def _convert_array(array: np.ndarray, name: str, is_colour: bool) -> Photo:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise MattekitError(f"{name}: has shape {array.shape}, not H×W, H×W×3 or H×W×4")
    if array.dtype.kind not in "buif":
        raise MattekitError(f"{name}: holds {array.dtype} values, not numbers")
    check_pixel_limit(array.shape[0], array.shape[1], name)
    array = _convert_to_uint8(array if is_colour else narrow_integers(array, name), name)
    rgb = array.repeat(3, axis=2) if array.shape[2] == 1 else np.ascontiguousarray(array[..., :3])
    alpha = np.ascontiguousarray(array[..., 3]) if array.shape[2] == 4 else None
    return Photo(rgb, _drop_opaque_alpha(alpha))


def _drop_opaque_alpha(alpha: UInt8Array | None) -> UInt8Array | None:
    return None if alpha is None or alpha.min() == 255 else alpha


def _convert_to_uint8(values: np.ndarray, name: str) -> UInt8Array:
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind == "b":
        return values.astype(np.uint8) * np.uint8(255)
    if values.dtype.kind == "u" and values.dtype.itemsize == 2:
        return to_uint8(np.divide(values, np.float32(0xFFFF), dtype=np.float32))
    if values.dtype.kind == "f" and values.min() >= -1e-3 and values.max() <= 1.001:
        return to_uint8(np.ascontiguousarray(values, dtype=np.float32))
    raise MattekitError(
        f"{name}: has {values.dtype} values from {values.min():g} to {values.max():g}; "
        "use 8 or 16 unsigned bits, or floats from 0 to 1"
    )
