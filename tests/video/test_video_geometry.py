"""The result has the shape in which a player shows the source."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from clips import OUTPUT_OPTIONS, make_disc_frames, replace_box, write_clip
from mattekit.video.reading import Clip
from mattekit.video.sampling import sample_frames
from support import composite_colours, load_image, make_disc_matte, save_image

SAMPLE_ENTRY_PARENTS = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1")


def measure_aspect_ratio(mask, aspect=1):
    """Returns the displayed width over height of the mask's bounding box."""
    return float(mask.any(axis=0).sum() * (aspect or 1) / mask.any(axis=1).sum())


@pytest.mark.parametrize("aspect", [Fraction(4, 3), Fraction(8, 9)], ids=float)
@pytest.mark.parametrize("name", [*OUTPUT_OPTIONS, "out"])
def test_anamorphic_video_keeps_display_aspect(cut_clip, name, aspect):
    result = cut_clip(write_clip("in.mp4", make_disc_frames(1), sample_aspect_ratio=aspect), name)
    pixels = load_image("out/in_000001.png") if name == "out" else result.pixels[0]
    stretch = 1 if name == "out" else result.aspect
    assert measure_aspect_ratio(pixels[..., 0] >= 0, stretch) == pytest.approx(
        1.5 * aspect, abs=0.02
    )


@pytest.mark.parametrize("name", OUTPUT_OPTIONS)
@pytest.mark.parametrize("background", ["back.png", "back.mp4"])
def test_background_keeps_its_aspect(cut_clip, name, background):
    circle = composite_colours(make_disc_matte(64, 192, 1, 0.4), np.array([0, 0, 255]), np.zeros(3))
    save_image(Path("back.png"), circle)
    write_clip("back.mp4", [circle[::2]], sample_aspect_ratio=Fraction(1, 2))
    write_clip("in.mp4", [composite_colours(np.zeros((64, 64)))], sample_aspect_ratio=Fraction(2))
    result = cut_clip("in.mp4", name, "--background", background)
    blue = result.pixels[0, ..., 2] > 128
    assert measure_aspect_ratio(blue, result.aspect) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("rotation", [0, 90])
def test_clean_aperture_is_applied(cut_clip, rotation):
    frame = np.full((64, 96, 3), 255, np.uint8)
    frame[..., 1], frame[..., 2] = np.arange(96) * 2, np.arange(64)[:, None] * 3
    aperture = struct.pack(">I4s8i", 40, b"clap", 40, 1, 32, 1, 10, 1, -6, 1)  # size and offset
    write_clip("in.mov", [frame], rotation=(rotation,))
    replace_box("in.mov", b"avcC", 0, lambda box: box + aperture, SAMPLE_ENTRY_PARENTS)
    visible = np.rot90(frame[10:42, 38:78], rotation // 90).astype(int)
    assert np.abs(cut_clip("in.mov", "out.mov").pixels[0, ..., :3] - visible).max() <= 4
    assert np.abs(sample_frames(Path("in.mov"))[0][1]().rgb - visible).max() <= 4


def test_matroska_crop_is_applied(cut_clip):
    data = Path(write_clip("in.mkv", make_disc_frames(1), color_range=1, colorspace=6)).read_bytes()
    offset = data.index(b"\x55\xb0")  # the colour element is replaced by PixelCropLeft
    size = 3 + data[offset + 2] - 0x80
    crop = b"\x54\xcc" + bytes([0x80 + size - 3]) + (30).to_bytes(size - 3)
    Path("in.mkv").write_bytes(data[:offset] + crop + data[offset + size :])
    result = cut_clip("in.mkv", "out.mov").pixels[0]
    assert np.abs(result[..., 3].astype(int) - make_disc_frames(1)[0][:, 30:, 0]).mean() < 3


def test_change_of_shape_is_letterboxed(cut_clip):
    parts = [
        Path(
            write_clip("part.ts", [composite_colours(make_disc_matte(*shape, 1, 0.4))] * 3)
        ).read_bytes()
        for shape in ((64, 96), (96, 64))
    ]
    Path("in.ts").write_bytes(b"".join(parts))
    result = cut_clip("in.ts", "out.mov")
    assert result.pixels.shape == (6, 64, 96, 4)
    assert measure_aspect_ratio(result.pixels[5, ..., 3] > 128) == pytest.approx(1, abs=0.06)


def test_interlaced_video_has_no_combing(tmp_path):
    with av.open(str(path := tmp_path / "in.mts"), "w") as output:
        video = output.add_stream("libx264", 25, {"flags": "+ildct", "crf": "4"})
        video.codec_context.width, video.codec_context.height = 96, 64
        for index in range(4):
            fields = np.zeros((64, 96, 3), np.uint8)
            fields[::2, : 10 + 20 * index], fields[1::2, : 20 + 20 * index] = 255, 255
            output.mux(video.encode(av.VideoFrame.from_ndarray(fields, "rgb24")))
        output.mux(video.encode(None))
    with Clip(path) as clip:
        frames = list(clip.read_frames())
    assert [frame.pts * clip.time_base * 25 for frame in frames] == [0, 1, 2, 3]
    assert np.abs(np.diff(frames[1].photo.rgb[4:-4].astype(int), axis=0)).max() < 30
