"""HDR, bit depth and wide gamuts."""

from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

from clips import make_disc_frames, replace_box, write_clip, write_planes
from mattekit.matting.temporal import TemporalFilter
from mattekit.video.colour import ColourTags, convert_to_srgb
from mattekit.video.reading import Clip
from support import composite_colours, load_image, make_disc_matte

PQ, HLG = 16, 18
COLOURS = np.array([[200, 30, 30], [30, 190, 40], [30, 40, 200], [200, 180, 20], [190, 40, 180]])
# From BT.709, in linear light: BT.2087's matrix, and the one to Display P3.
FROM_BT709 = {
    9: np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]),
    12: np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]),
}
LUMA = np.array([0.2627, 0.678, 0.0593])


def encode_hdr_planes(pixels, transfer, primaries=9):
    """Returns BT.2100's Y'CbCr for standard-range pixels, with white at 203 nits."""
    light = (pixels / 255) ** 2.4
    nits = 203 * light @ FROM_BT709[primaries].T
    if transfer == PQ:
        power = (nits / 1e4) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = nits / 1000 * (0.203 * light @ FROM_BT709[9].T @ LUMA)[..., None] ** (-0.2 / 1.2)
        high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)
    luma = signal @ LUMA
    chroma = (signal[..., 2] - luma) / 1.8814, (signal[..., 0] - luma) / 1.4746
    return [64 + 876 * luma, *(512 + 896 * plane for plane in chroma)]


def read_first_photo(path):
    with Clip(path) as clip:
        return next(clip.read_frames()).photo


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize(
    ("pixel_format", "width", "primaries"),
    [("yuv420p10le", 80, 9), ("yuv420p10le", 79, 9), ("yuv444p10le", 80, 12)],
)
def test_hdr_preserves_saturated_colours(tmp_path, transfer, pixel_format, width, primaries):
    bars = np.broadcast_to(COLOURS.repeat(16, axis=0)[:width], (16, width, 3))
    tags = {"colorspace": 9, "color_primaries": primaries, "color_trc": transfer}
    planes = encode_hdr_planes(bars, transfer, primaries)
    path = write_planes(tmp_path / "in.mkv", planes, "ffv1", pixel_format, {}, **tags)
    assert np.abs(read_first_photo(path).rgb[8, 8::16] - COLOURS).max() <= 5


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_preserves_alpha(tmp_path, transfer):
    alpha = np.broadcast_to(np.repeat([0, 512, 1023], 16), (16, 48))
    planes = [*encode_hdr_planes(np.broadcast_to(COLOURS[0], (16, 48, 3)), transfer), alpha]
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    path = tmp_path / "in.mov"
    write_planes(path, planes, "prores_ks", "yuva444p10le", {"profile": "4444"}, **tags)
    photo = read_first_photo(path)
    assert photo.alpha[8, 8::16].tolist() == [0, 128, 255]
    assert np.abs(photo.rgb[8, 40] - COLOURS[0]).max() <= 5


@pytest.mark.parametrize("primaries", FROM_BT709)
def test_wide_gamut_is_converted_for_pngs_and_backgrounds(cut_clip, primaries):
    def encode_colour(colour):
        light = FROM_BT709[primaries] @ ((np.array(colour) / 255 + 0.055) / 1.055) ** 2.4
        return 255 * (1.055 * light ** (1 / 2.4) - 0.055)

    frame = composite_colours(
        make_disc_matte(64, 96, 2, 0.4), encode_colour([255, 130, 60]), np.zeros(3)
    )
    write_clip("in.mp4", [frame], colorspace=1, color_primaries=primaries, color_trc=1)
    cut_clip("in.mp4", "out")
    assert load_image("out/in_000001.png")[32, 48, :3].tolist() == pytest.approx(
        [255, 130, 60], abs=4
    )
    result = cut_clip("in.mp4", "out.mp4", "--background", "rgb(40,200,60)")
    assert result.first.color_primaries == primaries
    assert result.pixels[0, 2, 2, :3] == pytest.approx(encode_colour([40, 200, 60]), abs=4)


@pytest.mark.parametrize(
    ("name", "tags", "notice"),
    [
        ("out.webm", {"pixel_format": "yuv420p10le"}, "10 bits were reduced to 8 bits"),
        ("out.mov", {"pixel_format": "yuv444p12le"}, "12 bits were reduced to 10 bits"),
        ("out.mov", {"color_trc": HLG}, "HDR was tone-mapped to standard range, in 8 bits"),
        ("out.mov", {"pixel_format": "yuv420p10le"}, None),
        ("out.mov", {}, None),
    ],
)
def test_loss_of_depth_is_reported(cli, key_model, name, tags, notice):
    write_clip("in.mkv", make_disc_frames(2), codec="ffv1", **tags)
    result = cli("cutout", "in.mkv", "-o", name, "--model", key_model, "--quality=fast")
    assert (result.code, result.err) == (0, f"mattekit: in.mkv: {notice}\n" if notice else "")


def write_ramp(first_code, **tags):
    """Writes in.mov: 64 consecutive 10-bit grey levels, each 8 pixels wide."""
    luma = np.broadcast_to(first_code + np.arange(64).repeat(8), (32, 512))
    planes = [luma, *np.full((2, 32, 512), 512)]
    write_planes("in.mov", planes, "libx264", "yuv444p10le", {"qp": "0"}, **tags)
    return luma[0, 4::8]


@pytest.fixture
def cut_ramp(cut_clip, monkeypatch):
    def predict_opaque(temporal_filter, photo, *_):
        return np.ones(photo.shape, np.float32)

    monkeypatch.setattr(TemporalFilter, "predict_alpha", predict_opaque)
    return lambda *arguments: cut_clip("in.mov", *arguments)


@pytest.mark.parametrize(("colour_range", "first_code"), [(1, 64), (1, 877), (2, 960)])
@pytest.mark.parametrize("name", ["out.mov", "out.mp4"])
def test_10_bit_codes_are_preserved(cut_ramp, name, colour_range, first_code):
    expected = write_ramp(first_code, color_range=colour_range)
    if (name, colour_range) == ("out.mov", 2):  # ProRes has only the limited range
        expected = 64 + expected * 876 / 1023
    frame = cut_ramp(name).first.reformat(format="yuv444p10le")
    actual = np.frombuffer(frame.planes[0], "<u2").reshape(32, -1)[16, 4:512:8]
    assert len(np.unique(actual)) > 32  # 8 bits would give at most 20
    assert np.abs(actual - expected).mean() < 0.8


@pytest.mark.parametrize("primaries", [1, 9])
def test_10_bit_video_gives_16_bit_pngs(cut_ramp, primaries):
    codes = write_ramp(877, color_primaries=primaries, sample_aspect_ratio=Fraction(2))
    cut_ramp("out")
    actual = cv2.imread("out/in_000001.png", cv2.IMREAD_UNCHANGED)[16, 8::16]
    assert np.abs(actual[:, :3].T - (codes - 64) * 65535 / 876).max() < 20
    assert actual[:, 3].min() == 65535


def test_depth_8_gives_8_bit_h264(cut_ramp):
    write_ramp(500)
    assert cut_ramp("out.mp4", "--background=blue", "--depth=8").first.format.name == "yuv420p"


@pytest.mark.parametrize("primaries", FROM_BT709)
def test_16_bit_gamut_conversion_matches_8_bit(primaries):
    tags, rgb = ColourTags(primaries=primaries), np.uint8(COLOURS[None] // 2 + 50)
    actual = convert_to_srgb(rgb * np.uint16(257), tags) / 257
    assert np.abs(actual - convert_to_srgb(rgb, tags)).max() <= 1.5


def test_unsupported_matrix_is_refused(cli_error, key_model):
    write_clip("in.mp4", make_disc_frames(1), colorspace=14)
    assert "ICtCp" in cli_error("cutout", "in.mp4", "-o", "out.mov", "--model", key_model)


def test_prores_has_high_psnr(cut_clip, portrait):
    image = portrait[:128, 100:228].copy()
    image[..., 0] = 255  # opaque for the colour-key model
    source = write_clip("in.mkv", [image], codec="ffv1")
    result = cut_clip(source, "out.mov").pixels[0, ..., :3]
    error = np.square(result - read_first_photo(Path(source)).rgb).mean()
    assert 10 * np.log10(255**2 / error) > 48


def test_dolby_vision_profile_5_is_refused(cli_error, key_model):
    record = b"\0\0\0\x20dvcC" + bytes([1, 0, 5 << 1, 0b1101]).ljust(24, b"\0")
    parents = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1")
    replace_box(
        write_clip("in.mp4", make_disc_frames(1)), b"avcC", 0, lambda box: box + record, parents
    )
    assert "Dolby Vision" in cli_error("cutout", "in.mp4", "-o", "out.mov", "--model", key_model)
