"""Converts between a video's colour space and RGB, and tone-maps HDR."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from av import VideoFrame
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from mattekit.formats.colour_spaces import (
    BT709,
    HLG,
    PQ,
    ColourSpace,
    compute_rgb_to_xyz_matrix,
    linear_to_srgb,
    srgb_to_linear,
)
from mattekit.formats.hdr import apply_tone_mapping
from mattekit.formats.profiles import convert_colours
from mattekit.imaging.arrays import PixelArray, UInt8Array, quantize_values

# The codes of ITU-T H.273, and FFmpeg's for the range.
_RGB, _BT709, _BT2020 = 0, 1, 9
LIMITED_RANGE, _FULL_RANGE = 1, 2
_SWSCALE_MATRICES = {1: 1, 4: 4, 5: 5, 6: 5, 7: 7, 9: 9, 10: 9}
UNSUPPORTED_MATRICES = {8: "YCgCo", 11: "YDzDx", 14: "ICtCp", 15: "IPT", 16: "YCgCo", 17: "YCgCo"}
_WIDE_GAMUTS = (_BT2020, 11, 12)  # 11 and 12 are P3. Standard definition's is close to BT.709's
_ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_WHITE_LEVEL = 255 << 8  # in swscale's 16-bit RGB, unless decoded from the full range


@dataclass(frozen=True)
class ColourTags:
    """A video's colour tags, and swscale's code for the matrix that they imply."""

    tagged_matrix: int = _BT709
    primaries: int = _BT709
    transfer: int = _BT709
    range: int = LIMITED_RANGE
    matrix: int = Colorspace.ITU709

    @classmethod
    def from_frame(cls, frame: VideoFrame) -> ColourTags:
        """As in players, an untagged matrix is BT.2020 for HDR, BT.709 for HD, and else BT.601."""
        is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
        default_matrix: int = Colorspace.ITU709 if is_hd else Colorspace.ITU601
        if frame.color_trc in (PQ, HLG):
            default_matrix = _SWSCALE_MATRICES[_BT2020]
        matrix = _SWSCALE_MATRICES.get(frame.colorspace, default_matrix)
        is_full_range = frame.color_range == _FULL_RANGE or frame.format.name.startswith("yuvj")
        codes = (frame.colorspace, frame.color_primaries, frame.color_trc)
        return cls(*codes, _FULL_RANGE if is_full_range else LIMITED_RANGE, matrix)

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @property
    def profile(self) -> bytes | None:
        """The ICC profile of the result of `convert_to_rgb`. None stands for sRGB and BT.709."""
        is_wide_gamut = self.primaries in _WIDE_GAMUTS
        return _make_icc_profile(self.primaries) if is_wide_gamut and not self.is_hdr else None

    def get_output_tags(self) -> ColourTags:
        """Returns these tags, except that HDR becomes BT.709 and RGB gets BT.709's matrix."""
        if self.is_hdr:
            return ColourTags()
        if self.tagged_matrix == _RGB:
            return ColourTags(primaries=self.primaries if self.profile else _BT709)
        return self

    def apply_to(self, target: Any) -> None:
        """Sets the tags of a frame or a codec context."""
        target.colorspace, target.color_range = self.tagged_matrix, self.range
        target.color_primaries, target.color_trc = self.primaries, self.transfer


def get_bit_depth(frame: VideoFrame) -> int:
    return max(component.bits for component in frame.format.components)


def convert_to_rgb(frame: VideoFrame, scaler: VideoReformatter) -> UInt8Array:
    """Returns (H, W, 3), or (H, W, 4) if the frame has alpha. HDR is tone-mapped to BT.709."""
    tags, components = ColourTags.from_frame(frame), frame.format.components
    has_alpha = frame.format.has_palette or any(component.is_alpha for component in components)
    if not tags.is_hdr:
        return _reformat_frame(frame, scaler, "rgba" if has_alpha else "rgb24")
    signal = _reformat_frame(frame, scaler, "gbrap16le" if has_alpha else "gbrp16le")
    code = tags.primaries if tags.primaries in (_BT709, *_WIDE_GAMUTS) else _BT2020
    primaries = ColourSpace.from_cicp(code, tags.transfer).primaries
    rgb = apply_tone_mapping(
        signal[..., :3], tags.transfer, primaries, gamma=2.4, max_code=_WHITE_LEVEL
    )
    return np.dstack([rgb, (signal[..., 3] >> 8).astype(np.uint8)]) if has_alpha else rgb


def convert_to_rgb16(frame: VideoFrame, scaler: VideoReformatter) -> PixelArray:
    """Returns (H, W, 3) uint16, in [0, 65535], from a standard-range frame of over 8 bits."""
    is_yuv = len(frame.format.components) >= 3 and not frame.format.is_rgb
    white_level = 0x10000 - (1 << max(0, 16 - get_bit_depth(frame)))  # swscale shifts the codes
    if is_yuv and ColourTags.from_frame(frame).range == LIMITED_RANGE:
        white_level = _WHITE_LEVEL
    return _scale_colours(_reformat_frame(frame, scaler, "gbrp16le"), 0xFFFF / white_level)


def convert_to_frame(
    pixels: PixelArray, scaler: VideoReformatter, pixel_format: str, tags: ColourTags
) -> VideoFrame:
    """Returns a tagged frame for an encoder.

    Args:
        pixels: RGB or RGBA, (H, W, 3) or (H, W, 4), uint8 or uint16.
        scaler: Caches the conversion from one call to the next.
        pixel_format: The encoder's. It has 10 bits if `pixels` has 16.
        tags: The colour space to convert to.
    """
    source_format = "rgba" if pixels.shape[2] == 4 else "rgb24"
    if pixels.dtype == np.uint16:
        source_format = "gbrap16le" if pixels.shape[2] == 4 else "gbrp16le"
        pixels = _scale_colours(pixels, _WHITE_LEVEL / 0xFFFF)
    rgb = VideoFrame.from_ndarray(pixels, source_format)
    frame = scaler.reformat(
        rgb, None, None, pixel_format, tags.matrix, tags.matrix, _ACCURATE, _FULL_RANGE, tags.range
    )
    tags.apply_to(frame)
    return frame


def convert_to_srgb(rgb: PixelArray, tags: ColourTags) -> PixelArray:
    """Returns (H, W, 3) uint8 or uint16 `rgb`, converted from `tags.profile` at the same depth."""
    if rgb.dtype == np.uint8:
        return convert_colours(rgb, tags.profile, None)
    primaries = ColourSpace.from_cicp(tags.primaries, _BT709).primaries
    matrix = np.linalg.solve(*map(compute_rgb_to_xyz_matrix, (BT709, primaries)))
    light = cv2.transform(srgb_to_linear(rgb / np.float32(0xFFFF)), matrix)
    return quantize_values(linear_to_srgb(light.clip(0, 1)), rgb.dtype)


def _reformat_frame(frame: VideoFrame, scaler: VideoReformatter, pixel_format: str) -> np.ndarray:
    """16 bits must be planar: with interpolated chroma, swscale's packed output is wrong."""
    tags = ColourTags.from_frame(frame)
    matrix = tags.matrix
    rgb = scaler.reformat(
        frame, None, None, pixel_format, matrix, matrix, _ACCURATE, tags.range, _FULL_RANGE
    )
    return np.ascontiguousarray(rgb.to_ndarray())


def _scale_colours(pixels: PixelArray, gain: float) -> PixelArray:
    """Multiplies the colour channels, with rounding and saturation. Alpha is unchanged."""
    return cv2.multiply(pixels, (gain, gain, gain, 1))  # type: ignore[call-overload]


@cache
def _make_icc_profile(primaries: int) -> bytes | None:
    return ColourSpace.from_cicp(primaries, _BT709).to_icc_profile()
