"""Frames and audio keep the times at which a player presents them."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from clips import (
    OUTPUT_OPTIONS,
    find_loud_times,
    make_audio_track,
    make_beeps,
    make_disc_frames,
    read_audio,
    set_edit_lists,
    write_clip,
)

for_each_container = pytest.mark.parametrize("name", OUTPUT_OPTIONS)


def make_numbered_frames(count):
    """Returns opaque frames whose green channel encodes their index."""
    return [np.full((32, 32, 3), (255, 8 * number, 0), np.uint8) for number in range(count)]


def read_frame_numbers(result):
    return np.round(result.pixels[:, 16, 16, 1] / 8).tolist()


def write_numbered_clip(name, count, *tracks, start=0, **options):
    ticks = range(10 * start, 10 * start + count)
    return write_clip(name, make_numbered_frames(count), 10, ticks, tracks=tracks, **options)


@for_each_container
@pytest.mark.parametrize(
    ("source", "codec"), [("in.mts", "aac"), ("in.mkv", "libopus"), ("in.mov", "pcm_s16le")]
)
def test_start_time_becomes_zero(cut_clip, name, source, codec):
    result = cut_clip(
        write_numbered_clip(
            source, 5, make_audio_track(codec, make_beeps(0.5, (0.2, 0.3))), start=601
        ),
        name,
    )
    with av.open(name) as video:
        assert video.duration / 1e6 == pytest.approx(0.5, abs=0.08)
    assert result.times[0] < 0.04
    assert find_loud_times(read_audio(name))[0] - result.times[0] == pytest.approx(0.2, abs=0.01)


@for_each_container
@pytest.mark.parametrize(
    ("source", "codec"),
    [("in.mkv", "libopus"), ("in.mkv", "aac"), ("in.mkv", "pcm_s16le"), ("in.ts", "ac3")],
)
def test_audio_after_gap_stays_in_sync(cut_clip, name, source, codec):
    track = make_audio_track(codec, make_beeps(1.5, (1.2, 1.3)), gap=(0.3, 0.8))
    muxer = {"pes_payload_size": "0"} if source.endswith(".ts") else None
    result = cut_clip(write_numbered_clip(source, 15, track, muxer=muxer), name)
    assert find_loud_times(read_audio(name))[0] - result.times[0] == pytest.approx(1.2, abs=0.025)


@for_each_container
@pytest.mark.parametrize("second_start", [0, 500])
@pytest.mark.parametrize(("source", "codec"), [("in.ts", "aac"), ("in.mts", "mp2")])
def test_concatenated_transport_streams_play_in_sequence(
    cut_clip, name, source, codec, second_start
):
    track = make_audio_track(codec, make_beeps(1, (0.5, 0.6)))
    parts = [
        Path(write_numbered_clip(source, 10, track, start=start)).read_bytes()
        for start in (2, second_start)
    ]
    Path(source).write_bytes(b"".join(parts))
    result, loud_times = cut_clip(source, name), find_loud_times(read_audio(name))
    assert read_frame_numbers(result) == [*range(10)] * 2
    assert np.diff(result.times) == pytest.approx(0.1, abs=0.06)
    assert loud_times[0] == pytest.approx(result.times[5], abs=0.035)
    assert loud_times[loud_times > 1][0] == pytest.approx(result.times[15], abs=0.035)


def test_concatenated_recordings_may_differ_in_channel_count(cut_clip):
    mono = make_beeps(1, (0.5, 0.6))
    tracks = (
        make_audio_track("mp2", mono.repeat(2, axis=0), "stereo"),
        make_audio_track("mp2", 1.4 * mono),
    )
    Path("in.ts").write_bytes(
        b"".join(Path(write_numbered_clip("a.ts", 10, t)).read_bytes() for t in tracks)
    )
    result, loud_times = cut_clip("in.ts", "out.mov"), find_loud_times(read_audio("out.mov"))
    assert loud_times[loud_times > 1][0] == pytest.approx(result.times[15], abs=0.035)


def test_concatenation_with_different_stream_ids_is_refused(cli_error, key_model):
    parts = [
        Path(write_numbered_clip("a.ts", 5, muxer={"mpegts_start_pid": pid})).read_bytes()
        for pid in ("256", "300")
    ]
    Path("in.ts").write_bytes(b"".join(parts))
    assert "joins videos" in cli_error("cutout", "in.ts", "-o", "out.mov", "--model", key_model)


def test_recording_may_begin_between_key_frames(cut_clip):
    data = Path(
        write_numbered_clip(
            "in.ts", 20, make_audio_track("aac", make_beeps(2, (0, 2))), gop_size=10
        )
    ).read_bytes()
    with av.open("in.ts") as source:
        start = [packet.pos for packet in source.demux(video=0)][3]
    Path("in.ts").write_bytes(data[start:])
    assert read_frame_numbers(cut_clip("in.ts", "out.mov"))[-10:] == [*range(10, 20)]


@for_each_container
@pytest.mark.parametrize("codec", ["aac", "pcm_s16le"])
@pytest.mark.parametrize(
    ("spans", "expected_numbers", "beep_time"),
    [
        ([(1.5, 2.2)], [*range(15, 22)], 0.3),
        ([(0.2, 0.5), (1.5, 2.2)], [2, 3, 4, *range(15, 22)], 0.6),
    ],
)
def test_edit_list_is_applied(cut_clip, name, codec, spans, expected_numbers, beep_time):
    sound = make_beeps(3, (0, 0.18), (0.53, 1.48), (1.8, 1.9), (2.22, 3))
    set_edit_lists(write_numbered_clip("in.mov", 30, make_audio_track(codec, sound)), spans)
    assert read_frame_numbers(cut_clip("in.mov", name)) == expected_numbers
    assert find_loud_times(read_audio(name))[0] == pytest.approx(beep_time, abs=0.03)
    stored = find_loud_times(read_audio(name, ignore_editlist="1"))
    assert stored[-1] - stored[0] == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("name", ["out.mov", "out.webm"])
def test_edit_list_is_applied_to_fragmented_file(cut_clip, name):
    track = make_audio_track("aac", make_beeps(2, (0, 0.95), (1.3, 1.4)))
    write_numbered_clip(
        "in.mp4", 20, track, start=-1, muxer={"movflags": "frag_keyframe+delay_moov"}
    )
    assert read_frame_numbers(cut_clip("in.mp4", name)) == [*range(10, 20)]
    stored = find_loud_times(read_audio(name, ignore_editlist="1"))
    assert stored[[0, -1]] == pytest.approx([0.3, 0.4], abs=0.02)


def test_concatenated_matroska_files_keep_all_audio(cut_clip):
    track = make_audio_track("libopus", make_beeps(1, (0.5, 0.6)))
    Path("in.mkv").write_bytes(Path(write_numbered_clip("in.mkv", 10, track)).read_bytes() * 2)
    result, loud_times = cut_clip("in.mkv", "out.mov"), find_loud_times(read_audio("out.mov"))
    assert loud_times[loud_times > 1][0] == pytest.approx(result.times[15], abs=0.035)


@for_each_container
@pytest.mark.parametrize(
    "layout", ["3.0", "quad", "4.0", "5.0", "5.1(side)", "6.1", "6.1(back)", "7.1"]
)
def test_audio_channels_are_not_mixed(cut_clip, name, layout):
    channels = av.AudioLayout(layout).channels
    pitches = [60 if channel.name == "LFE" else 300 * n for n, channel in enumerate(channels, 1)]
    samples = np.vstack([make_beeps(0.3, (0, 1), frequency=pitch) for pitch in pitches])
    cut_clip(write_numbered_clip("in.mov", 3, make_audio_track("pcm_s32le", samples, layout)), name)
    result = read_audio(name)
    actual = np.abs(np.fft.rfft(result)).argmax(axis=1) * 48_000 / result.shape[1]
    with av.open(name) as written:
        speakers = next(written.decode(audio=0)).layout.channels
    if layout.startswith("6.1"):  # its two forms put the rear centre before or after the pair
        actual, pitches = (
            move_rear_centre_last(actual, speakers),
            move_rear_centre_last(pitches, channels),
        )
    assert actual == pytest.approx(pitches, abs=5)


def move_rear_centre_last(values, channels):
    index = [channel.name for channel in channels].index("BC")
    return [*values[:index], *values[index + 1 :], values[index]]


def test_sixteen_channels_are_kept_or_refused(cut_clip, cli_error, key_model):
    write_numbered_clip(
        "in.mov", 1, make_audio_track("pcm_s16le", np.zeros((16, 4800)), "16 channels")
    )
    for name in ("out.mov", "out.webm"):
        cut_clip("in.mov", name)
        assert len(read_audio(name)) == 16
    command = ("cutout", "in.mov", "-o", "out.mp4", "--only-mask", "--model", key_model)
    assert "16 audio channels" in cli_error(*command)


@pytest.mark.parametrize(
    ("source", "codec", "name"),
    [
        *(
            ("in.mov", f"pcm_{sample_format}", "out.mov")
            for sample_format in ("s16be", "s24le", "s32le", "f32le")
        ),
        ("in.mkv", "flac", "out.mov"),
        ("in.mp4", "aac", "out.mp4"),
        ("in.mkv", "libopus", "out.webm"),
    ],
)
def test_audio_is_exact_where_the_container_allows(cut_clip, source, codec, name):
    cut_clip(write_numbered_clip(source, 5, make_audio_track(codec, make_beeps(0.5, (0, 1)))), name)
    assert np.array_equal(read_audio(name), read_audio(source))


def test_disabled_track_stays_disabled(cut_clip):
    sound = make_beeps(0.2, (0, 1))
    write_numbered_clip(
        "in.mov", 2, make_audio_track("aac", sound), make_audio_track("aac", sound, default=True)
    )
    cut_clip("in.mov", "out.mov")
    with av.open("out.mov") as result:
        assert [stream.disposition.value for stream in result.streams.audio] == [0, 1]
    data = bytearray(Path("in.mov").read_bytes())
    data[data.rindex(b"tkhd") + 7] &= ~1
    Path("muted.mov").write_bytes(data)
    assert cut_clip("muted.mov", "silent.mov").waveform is None


@pytest.mark.parametrize("fraction", [0.5, 0.8, 0.97])
@pytest.mark.parametrize(
    ("source", "codec", "audio", "muxer"),
    [
        ("in.mp4", "libx264", "aac", {"movflags": "faststart"}),
        ("in.mp4", "libx264", "aac", {"movflags": "frag_keyframe+empty_moov"}),
        ("in.mkv", "libx264", "aac", {}),
        ("in.webm", "libvpx", "libopus", {"live": "1"}),
        ("in.avi", "mpeg4", "pcm_s16le", {}),
        ("in.avi", "libx264", "mp3", {}),
        ("in.ts", "libx264", "aac", {}),
        ("in.m2ts", "libx264", "ac3", {}),
        ("in.mpg", "mpeg2video", "mp2", {}),
        ("in.vob", "mpeg2video", "ac3", {}),
        ("in.wmv", "wmv2", "mp2", {}),
    ],
)
def test_truncated_file_is_refused(
    cut_clip, cli_error, key_model, source, codec, audio, muxer, fraction
):
    tracks = [make_audio_track(audio, make_beeps(0.4, (0.2, 0.3)))]
    options = {"codec": codec, "pixel_format": "yuv420p", "muxer": muxer, "gop_size": 4}
    data = Path(write_clip(source, make_disc_frames(10), 25, tracks=tracks, **options)).read_bytes()
    if fraction == 0.5:
        complete = cut_clip(source, "complete.mov")
        assert np.diff(complete.times) == pytest.approx([0.04] * 9, abs=1e-3)
        assert find_loud_times(read_audio("complete.mov"))[0] == pytest.approx(0.2, abs=0.06)
    Path(source).write_bytes(data[: int(len(data) * fraction) - 1])
    assert source in cli_error("cutout", source, "-o", "out.mov", "--model", key_model)
    assert not Path("out.mov").exists()


def test_transport_stream_truncated_between_packets_is_refused(cli_error, key_model):
    noise = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
    data = Path(write_clip("in.ts", list(noise))).read_bytes()
    Path("in.ts").write_bytes(data[: -5 * 188])
    options = ("--model", key_model, "--quality=fast")
    assert "in.ts" in cli_error("cutout", "in.ts", "-o", "out.mov", *options)


@for_each_container
@pytest.mark.parametrize(
    ("source", "rate", "timecode"),
    [
        ("in.mov", 25, "10:02:03:04"),
        ("in.mov", 50, "10:02:03:47"),
        ("in.mp4", Fraction(30000, 1001), "01:01:00;02"),
        ("in.mkv", Fraction(24000, 1001), "23:59:59:23"),
    ],
)
def test_timecode_and_reel_name_are_kept(cut_clip, name, source, rate, timecode):
    def read_tags(path):
        with av.open(path) as container:
            tags = [item for stream in container.streams for item in stream.metadata.items()]
        return {key.lower(): value for key, value in tags}

    metadata = {"timecode": timecode, "reel_name": "A001C002"}
    write_clip(source, make_numbered_frames(3), rate, tone_codec="aac", metadata=metadata)
    assert len(cut_clip(source, name).times) == 3
    assert read_tags(name)["timecode"] == timecode
    if "mp4" not in source + name:  # which has no field for it
        assert read_tags(name)["reel_name"] == "A001C002"


@for_each_container
@pytest.mark.parametrize("timecode", ["morning", "01:00:00;00"])
def test_invalid_timecode_does_not_fail(cut_clip, name, timecode):
    write_clip("in.mkv", make_numbered_frames(3), 25, metadata={"timecode": timecode})
    assert read_frame_numbers(cut_clip("in.mkv", name)) == [0, 1, 2]
