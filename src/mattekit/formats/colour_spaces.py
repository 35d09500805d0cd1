"""RGB colour spaces that a file specifies by tags instead of an ICC profile."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue, as in PNG's cHRM

_D65 = (0.3127, 0.3290)
BT709 = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
BT2020 = (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SMPTE_C = (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)

# The code points of ITU-T H.273 (CICP). 0 and 2 are unspecified, and treated as sRGB.
PQ, HLG = 16, 18
_PRIMARIES = {
    0: BT709,
    1: BT709,
    2: BT709,
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: _SMPTE_C,
    7: _SMPTE_C,
    9: BT2020,
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0}
_SRGB_TRANSFERS = (0, 1, 2, 6, 7, 13, 14, 15)  # browsers show the video curves as sRGB too

_D50 = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


@dataclass(frozen=True)
class ColourSpace:
    """Primaries and a transfer function. The default is sRGB."""

    primaries: Chromaticities = BT709
    gamma: float | None = None  # None for the sRGB curve
    hdr: int | None = None  # PQ or HLG, which overrides `gamma`

    @classmethod
    def from_cicp(cls, primaries: int, transfer: int) -> ColourSpace:
        """Returns the colour space of two H.273 codes. Raises ValueError if unsupported."""
        if primaries not in _PRIMARIES or transfer not in (*_GAMMAS, *_SRGB_TRANSFERS, PQ, HLG):
            raise ValueError(
                f"its colour space (CICP primaries {primaries}, transfer {transfer}) "
                "is not supported; save it as sRGB"
            )
        hdr = transfer if transfer in (PQ, HLG) else None
        return cls(_PRIMARIES[primaries], _GAMMAS.get(transfer), hdr)

    def to_icc_profile(self) -> bytes | None:
        """Returns a matrix profile (ICC.1:2001-04) for a non-HDR space, or None for sRGB."""
        if self == ColourSpace():
            return None
        encoded = np.linspace(0, 1, 1024)
        linear = srgb_to_linear(encoded) if self.gamma is None else encoded**self.gamma
        curve = struct.pack(">4s4xI", b"curv", len(encoded))
        curve += np.rint(linear * 65535).astype(">u2").tobytes()
        title = b"Colour space of the original photo\0\0"
        tags = {
            b"desc": struct.pack(">4s4xI", b"desc", len(title)) + title + bytes(80),
            b"cprt": b"text\0\0\0\0No copyright\0\0\0\0",
            b"wtpt": _encode_xyz_tag(_D50),
        }
        matrix = compute_rgb_to_xyz_matrix(self.primaries)
        for channel, primary in zip((b"r", b"g", b"b"), matrix.T, strict=True):
            tags |= {channel + b"XYZ": _encode_xyz_tag(primary), channel + b"TRC": curve}
        table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
        for tag, content in tags.items():
            table += struct.pack(">4sII", tag, start + len(body), len(content))
            body += content
        header = struct.pack(
            ">I4xI12s3H6x4s28x", start + len(body), 0x02400000, b"mntrRGB XYZ ", 2001, 1, 1, b"acsp"
        )
        return (header + _encode_xyz_tag(_D50)[8:]).ljust(128, b"\0") + table + body


ADOBE_RGB = ColourSpace((*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256)


def compute_rgb_to_xyz_matrix(primaries: Chromaticities) -> NDArray[Any]:
    """Returns the (3, 3) matrix from linear RGB to XYZ, Bradford-adapted to D50."""
    x, y = np.reshape(primaries, (4, 2)).T
    white, colours = np.hsplit(np.array([x, y, 1 - x - y]), [1])
    white = white[:, 0] / y[0]
    gains = (_BRADFORD @ _D50) / (_BRADFORD @ white)
    adaptation = np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD)
    return np.asarray(adaptation @ (colours * np.linalg.solve(colours, white)))


def srgb_to_linear(encoded: NDArray[Any]) -> NDArray[Any]:
    """Decodes the sRGB transfer function. Input and output are in [0, 1]."""
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(linear: NDArray[Any]) -> NDArray[Any]:
    """Encodes with the sRGB transfer function. Input and output are in [0, 1]."""
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _encode_xyz_tag(xyz: NDArray[Any]) -> bytes:
    return b"XYZ \0\0\0\0" + np.rint(xyz * 65536).astype(">i4").tobytes()
