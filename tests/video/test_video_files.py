"""The output files: their frames, audio, timestamps, orientation, colour and errors."""

import os
import signal
import subprocess
import sys
import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from clips import OUTPUT_OPTIONS, make_disc_frames, make_moving_disc_mattes, read_clip, write_clip
from mattekit.batch.naming import MANIFEST_NAME
from mattekit.core.errors import MattekitError
from mattekit.matting import output
from mattekit.matting.matter import Matter
from mattekit.video import cut_video, frame_path
from mattekit.video.reading import Clip
from mattekit.video.sampling import sample_frames
from support import composite_colours, load_image, make_disc_matte, save_image

for_each_container = pytest.mark.parametrize("name", OUTPUT_OPTIONS)


def list_files(directory):
    """Returns all file names, including hidden ones, except the manifest's."""
    return sorted(set(os.listdir(directory)) - {MANIFEST_NAME})


@pytest.mark.parametrize(("name", "codec"), [("out.mov", "prores"), ("out.webm", "vp9")])
def test_alpha_is_straight_and_background_is_erased(cut_clip, name, codec):
    result = cut_clip(write_clip("in.mp4", make_disc_frames(8)), name)
    truth, alpha = np.array(make_moving_disc_mattes(8)), result.pixels[..., 3] / 255
    assert result.codec == codec
    assert np.abs(alpha - truth).mean() < 0.01
    assert result.pixels[..., 1][truth == 0].mean() < 3
    assert result.pixels[..., 0][truth == 1].mean() > 240
    assert not any("48.8" in value for value in result.metadata.values())
    assert (
        np.abs(cut_clip(name, "again.mov", "--model=student").pixels[..., 3][alpha == 0]).max() == 0
    )


@for_each_container
@pytest.mark.parametrize(
    ("source", "tone"), [("in.mp4", "aac"), ("in.mov", "pcm_s16le"), ("in.mkv", "libopus")]
)
def test_audio_and_variable_frame_rate_are_kept(cut_clip, name, source, tone):
    ticks = [0, 1, 2, 5, 6, 7, 13, 14, 15, 16, 22, 23]
    before = read_clip(write_clip(source, make_disc_frames(12), timestamps=ticks, tone_codec=tone))
    after = cut_clip(source, name)
    assert np.diff(after.times) == pytest.approx(np.diff(before.times), abs=1.1e-3)
    assert after.times[0] == pytest.approx(before.times[0], abs=0.03)
    assert len(after.waveform) == pytest.approx(len(before.waveform), abs=2100)
    pitch = np.abs(np.fft.rfft(after.waveform)).argmax() * 48_000 / len(after.waveform)
    assert pitch == pytest.approx(440, abs=3)


@pytest.mark.parametrize("name", ["out.mov", "out.mp4"])
def test_ntsc_frame_rate_stays_exact(cut_clip, name):
    cut_clip(write_clip("in.mp4", make_disc_frames(10)), name)
    with av.open(name) as result:
        assert result.streams.video[0].average_rate == Fraction(30000, 1001)


@pytest.mark.parametrize(
    ("name", "options"), [*OUTPUT_OPTIONS.items(), ("o.mov", ("--only-mask",))], ids=str
)
def test_odd_sizes_are_kept(cut_clip, name, options):
    result = cut_clip(
        write_clip("in.mp4", make_disc_frames(3, height=51, width=77)), name, *options
    )
    assert result.pixels.shape == (3, 51, 77, 4)


@pytest.mark.parametrize("rotation", [(90,), (180,), (-90,), (0, True), (90, True)], ids=str)
def test_rotation_tag_is_applied_and_removed(cut_clip, rotation):
    truth = np.roll(make_disc_matte(64, 96, 3, 0.2), (-14, -25), (0, 1))
    write_clip(
        "in.mp4",
        [composite_colours(truth)] * 2,
        rotation=rotation,
        sample_aspect_ratio=Fraction(4, 3),
    )
    result, upright = cut_clip("in.mp4", "out.mov"), np.rot90(truth, rotation[0] // 90)
    upright = upright[:, ::-1] if rotation[1:] else upright
    assert result.first.rotation == 0
    assert np.abs(result.pixels[0, ..., 3] / 255 - upright).mean() < 0.01
    assert result.aspect == (Fraction(3, 4) if rotation[0] % 180 else Fraction(4, 3))


@for_each_container
@pytest.mark.parametrize(("matrix", "colour_range"), [(1, 1), (1, 2), (6, 1), (6, 2), (2, 1)])
def test_colours_and_their_tags_are_kept(cut_clip, name, matrix, colour_range):
    frame = composite_colours(
        make_disc_matte(64, 96, 2, 0.4), np.array([252, 120, 8]), np.array([0, 90, 40])
    )
    write_clip("in.mp4", [frame] * 2, colorspace=matrix, color_range=colour_range)
    result = cut_clip("in.mp4", name)
    assert np.abs(result.pixels[1, 32, 48, :3] - [252, 120, 8]).max() <= 3
    assert result.first.colorspace == matrix
    assert (result.first.color_range == 2) == (colour_range == 2 and name != "out.mov")
    if name == "out.mp4":
        assert np.abs(result.pixels[1, 2, 2, :3] - [0, 0, 255]).max() <= 3


@pytest.mark.parametrize(("transfer", "white", "grey"), [(18, 191, 97), (16, 148, 97)])
def test_hdr_becomes_standard_range(tmp_path, transfer, white, grey):
    """The codes are BT.2408's for reference white and for a grey card."""
    frame = np.full((64, 64, 3), white, np.uint8)
    frame[:32] = grey
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    with Clip(write_clip(tmp_path / "in.mov", [frame], pixel_format="yuv420p10le", **tags)) as clip:
        result = next(clip.read_frames())
    assert result.photo.rgb[[5, 60], 5].tolist() == [
        pytest.approx([108] * 3, abs=5),
        pytest.approx([244] * 3, abs=3),
    ]
    assert result.colour_tags.get_output_tags().transfer == 1


def test_png_sequence_leaves_no_stale_frames(cut_clip, cli_error):
    assert (
        cut_clip(write_clip("in.mp4", make_disc_frames(5)), "out").split()[-1]
        == "out/in_000005.png"
    )
    assert (
        np.abs(load_image("out/in_000003.png")[..., 3] / 255 - make_moving_disc_mattes(5)[2]).mean()
        < 0.01
    )
    write_clip("in.mp4", make_disc_frames(2))
    save_image(Path("out/in_000004.png"), make_disc_frames(1)[0])  # retouched
    assert "--overwrite" in cli_error("cutout", "in.mp4", "-o", "out")
    cut_clip("in.mp4", "out", "--overwrite", "--only-mask")
    assert list_files("out") == ["in_000001.png", "in_000002.png"]
    assert load_image("out/in_000001.png").ndim == 2


def test_background_video_loops_at_its_own_rate(cut_clip):
    grey_frames = [np.full((30, 30, 3), value, np.uint8) for value in (40, 120, 200)]
    write_clip("back.mkv", grey_frames, rate=10)
    write_clip("in.mp4", make_disc_frames(9), rate=20)
    corner = cut_clip("in.mp4", "out.mp4", "--background", "back.mkv").pixels[:, 2, 90, 0]
    assert corner == pytest.approx([40, 40, 120, 120, 200, 200, 40, 40, 120], abs=4)


def test_image_and_blur_backgrounds(cut_clip):
    save_image(Path("back.png"), np.full((9, 9, 3), 200, np.uint8))
    write_clip("in.mp4", make_disc_frames(2))
    assert cut_clip("in.mp4", "a.mp4", "--background=back.png").pixels[0, 2, 90, 0] in range(
        197, 204
    )
    assert cut_clip("in.mp4", "b.mp4", "--background=blur").pixels[0, 2, 90, 1] > 230


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.mp4 -o out.mp4", "use .mov, .webm"),
        ("in.mp4 -o out.avi", "becomes .mov, .webm, .mp4"),
        ("in.mp4 -o out.png", "PNGs in a directory"),
        ("in.mp4 -o -", "PNGs in a directory"),
        ("in.mp4 -o out.mov --trimap a.png", "not videos"),
        ("in.mp4 -o out.mov --crop", "--crop is for photos"),
        ("in.mp4 -o out.mov --largest", "--largest is for photos"),
        ("in.mp4 --format webp", "--format is for photos"),
        ("in.mp4 -o out.mov --box 900,0,9,9", "is outside"),
        ("in.mp4 -o in.mp4 --background red --overwrite", "is an input"),
        ("in.mp4 -o text.mp4 --background text.mp4 --overwrite", "is an input"),
        ("in.mp4 -o out.mp4 --background text.mp4", "text.mp4: cannot be read as a video"),
        ("a.png -o out.mov", "not .mov"),
        ("a.png -o out.png --background in.mp4", "background for videos only"),
        ("text.mp4 -o out.mov", "cannot be read as a video"),
        ("list.mp4 -o out.mov", "cannot be read as a video"),
        ("absent.mp4 -o out.mov", "No such file"),
        ("sound.mp4 -o out.mov", "sound.mp4: "),
        ("cut.mov -o out.mov", "cut.mov: cannot be read"),
    ],
)
def test_invalid_arguments_give_one_line_and_no_output(cli_error, arguments, cause):
    write_clip("in.mp4", make_disc_frames(2))
    save_image(Path("a.png"), make_disc_frames(1)[0])
    Path("text.mp4").write_text("<html>")
    Path("list.mp4").write_text("ffconcat version 1.0\nfile in.mp4\n")
    Path("cut.mov").write_bytes(Path("in.mp4").read_bytes()[:900])
    with wave.open("sound.mp4", "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert cause in cli_error("cutout", *arguments.split())
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_partial_download_is_refused(cli_error, key_model):
    complete = Path(write_clip("in.mkv", make_disc_frames(40), rate=5)).read_bytes()
    Path("in.mkv").write_bytes(complete[: len(complete) // 2])
    assert "is incomplete" in cli_error("cutout", "in.mkv", "-o", "out.mov", "--model", key_model)
    assert os.listdir() == ["in.mkv"]


@pytest.mark.parametrize("name", ["out/a.mov", "out"])
def test_interrupted_run_leaves_no_files(cli, monkeypatch, key_model, name):
    frames, render = iter(range(5)), output.render_cutout

    def render_until_interrupt(*arguments):
        if next(frames, None) is None:
            raise KeyboardInterrupt
        return render(*arguments)

    monkeypatch.setattr(output, "render_cutout", render_until_interrupt)
    assert cli(
        "cutout", write_clip("in.mp4", make_disc_frames(30)), "-o", name, "--model", key_model
    ).code
    assert os.listdir("out") == []


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["a.mov", "a.png"])
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_next_run_removes_files_of_killed_run(tmp_path, key_model, name, signal_name):
    source, directory = write_clip(tmp_path / "in.mp4", make_disc_frames(3)), tmp_path / "out"
    code = "import signal, sys; from mattekit import Matter; from mattekit.video import cut_video;"
    code += "cut_video(*sys.argv[1:3], Matter(sys.argv[3], 'fast'),"
    code += f"on_progress=lambda *_: signal.raise_signal(signal.{signal_name}))"
    process = subprocess.run([sys.executable, "-c", code, source, directory / name, key_model])
    assert process.returncode == -getattr(signal, signal_name)
    assert bool(os.listdir(directory)) == (signal_name == "SIGKILL")
    cut_video(source, directory / name, Matter(key_model, "fast"))
    assert not list(directory.glob(".*"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_does_not_grow_with_clip_length(tmp_path, key_model):
    code = "import atexit, mattekit.cli; atexit.register(lambda: print(open('/proc/self/status')"
    code += ".read())); mattekit.cli.main()"
    peaks, frames = [], make_disc_frames(30, height=240, width=320)
    for repeats in (1, 10):
        source = write_clip(tmp_path / "in.mp4", frames * repeats, tone_codec="aac")
        options = ["-o", tmp_path / f"{repeats}.mp4", "--only-mask", "--quality=fast"]
        command = [sys.executable, "-c", code, "cutout", source, *options, "--model", key_model]
        status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peaks.append(int(status.partition("VmHWM:")[2].split()[0]) / 1024)
    assert peaks[1] < peaks[0] + 20  # the frames alone would add 60 MB


def test_sampled_frames_are_evenly_spaced(tmp_path):
    grey_frames = [np.full((32, 32, 3), 4 * number, np.uint8) for number in range(60)]
    samples = sample_frames(write_clip(tmp_path / "in.mp4", grey_frames, rate=24, gop_size=12))
    assert [int(read().rgb[0, 0, 0]) for _, read in samples] == pytest.approx(
        range(0, 240, 12), abs=2
    )


@pytest.mark.parametrize("name", ["out/a.mov", "out/a.png"])
def test_output_created_during_run_is_not_replaced(tmp_path, key_model, name):
    source, target = write_clip(tmp_path / "in.mp4", make_disc_frames(2)), tmp_path / name
    other = target if target.suffix == ".mov" else frame_path(target, 2)
    with pytest.raises(MattekitError, match="already exists"):
        cut_video(
            source, target, Matter(key_model, "fast"), on_progress=lambda *_: other.write_text("x")
        )
    assert os.listdir(target.parent) == [other.name] and other.read_text() == "x"


def test_sequence_is_redone_only_after_a_change(cut_clip):
    assert len(cut_clip(write_clip("in.mp4", make_disc_frames(3)), "out").split()) == 3
    assert cut_clip("in.mp4", "out") == ""
    os.remove("out/in_000003.png")
    assert len(cut_clip("in.mp4", "out", "--overwrite").split()) == 3
    cut_clip(write_clip("in.mp4", make_disc_frames(2)), "out", "--update")
    assert list_files("out") == ["in_000001.png", "in_000002.png"]
    complete = load_image("out/in_000001.png")[..., 3]
    middle = round(np.nonzero(complete)[1].mean())
    cut_clip("in.mp4", "out", "--box", f"{middle},0,999,999", "--update")
    half = load_image("out/in_000001.png")[..., 3]
    assert not half[:, :middle].any()
    assert np.abs(half[:, middle:] / 255 - complete[:, middle:] / 255).mean() < 0.02


def test_rerun_finishes_partly_renamed_sequence(cut_clip, cli_error, key_model):
    command = (
        "cutout",
        write_clip("in.mp4", make_disc_frames(3)),
        "-o",
        "out",
        "--model",
        key_model,
    )
    replace = os.replace

    def fail_at_second_frame(source, target):
        if target.name == "in_000002.png":
            raise OSError(28, "No space left on device")
        replace(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", fail_at_second_frame)
        assert "No space" in cli_error(*command, "--quality=fast")
    cut_clip("in.mp4", "out")
    assert list_files("out") == [f"in_00000{number}.png" for number in (1, 2, 3)]
    Path("out", MANIFEST_NAME).unlink()
    assert "already exists" in cli_error(*command)


@pytest.mark.parametrize(("subject_indices", "warning_count"), [((), 1), ((0,), 0), ((2,), 0)])
def test_warning_only_if_every_frame_is_empty(cli, key_model, subject_indices, warning_count):
    frames = [
        make_disc_frames(1)[0] if n in subject_indices else composite_colours(np.zeros((64, 96)))
        for n in range(3)
    ]
    write_clip("in.mp4", frames)
    result = cli("cutout", "in.mp4", "-o", "out.mov", "--model", key_model, "--quality=fast")
    assert result.code == 0
    assert result.err.count("\n") == result.err.count("in.mp4: nobody was found") == warning_count


@pytest.mark.parametrize("name", ["back.gif", "back.webp", "back.png"])
def test_animated_background_loops(cut_clip, name):
    first, *rest = (Image.new("RGB", (8, 8), colour) for colour in ("red", "lime", "blue"))
    first.save(name, save_all=True, append_images=rest, duration=[100, 200, 100], loop=0)
    result = cut_clip(
        write_clip("in.mp4", make_disc_frames(6), rate=10), "out.mp4", "--background", name
    )
    assert result.pixels[:, 2, 90, :3].argmax(axis=1).tolist() == [0, 1, 1, 2, 0, 1]
