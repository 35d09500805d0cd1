"""ICC profile conversions. A profile of `None` means sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from mattekit.imaging.arrays import UInt8Array

_MODES = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}


def _parse_profile(profile: bytes | None) -> ImageCms.ImageCmsProfile:
    if profile is None:
        return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    return ImageCms.ImageCmsProfile(io.BytesIO(profile))


@lru_cache(maxsize=8)
def get_colour_model(profile: bytes | None) -> str:
    """Returns "RGB", "CMYK", "GRAY" and so on, or "" for a damaged `profile`."""
    if not isinstance(profile, bytes) or len(profile) < int.from_bytes(profile[:4]):
        return ""
    try:
        colour_model = str(_parse_profile(profile).profile.xcolor_space).strip()
        if colour_model in _MODES:
            _build_transform(profile, None, _MODES[colour_model])  # parses and validates the tags
    except OSError, ValueError, ImageCms.PyCMSError:
        return ""
    return colour_model


@lru_cache(maxsize=8)
def can_convert_to(profile: bytes) -> bool:
    """Returns false for an input-only `profile`, such as a scanner's or a camera's."""
    intent, direction = ImageCms.Intent.PERCEPTUAL, ImageCms.Direction.OUTPUT
    return bool(_parse_profile(profile).profile.is_intent_supported(intent, direction))


@lru_cache(maxsize=8)
def _build_transform(
    source: bytes | None, target: bytes | None, mode: str
) -> ImageCms.ImageCmsTransform:
    # Without its one-pixel cache a transform can be shared between threads.
    flags = ImageCms.Flags.NOCACHE
    return ImageCms.buildTransform(
        _parse_profile(source), _parse_profile(target), mode, "RGB", flags=flags
    )


def convert_to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Converts a grey or CMYK `image` to sRGB, since an RGB result cannot embed its `profile`."""
    return _build_transform(profile, None, image.mode).apply(image)


def convert_colours(rgb: UInt8Array, source: bytes | None, target: bytes | None) -> UInt8Array:
    """Converts (H, W, 3) uint8 `rgb` from the profile `source` to the profile `target`."""
    if source == target:
        return rgb
    return np.asarray(_build_transform(source, target, "RGB").apply(Image.fromarray(rgb)))
