"""Writes and reads synthetic test videos."""

import struct
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from av.video.reformatter import Interpolation

from support import composite_colours, make_disc_matte

EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
NTSC = Fraction(30000, 1001)
OUTPUT_OPTIONS = {"out.mov": (), "out.webm": (), "out.mp4": ("--background", "blue")}


def make_moving_disc_mattes(count, height=64, width=96, speed=2):
    """Returns the true mattes of a disc that moves right by `speed` pixels per frame."""
    return [
        np.roll(make_disc_matte(height, width, 3, 0.25), speed * index - 10, 1)
        for index in range(count)
    ]


def make_disc_frames(count, **shape):
    return [composite_colours(alpha) for alpha in make_moving_disc_mattes(count, **shape)]


def write_clip(
    path,
    frames,
    rate=NTSC,
    timestamps=None,
    tone_codec=None,
    codec="libx264",
    pixel_format="yuv444p",
    tracks=(),
    muxer=None,
    metadata=None,
    **tags,
):
    """`timestamps` are in frames. `tone_codec` names the codec of a 440 Hz tone.

    `tracks` come from `make_audio_track` and start at the first frame. `muxer` holds its options.
    """
    with av.open(str(path), "w", container_options=muxer) as output:
        output.metadata["location"] = "+48.8584+002.2945/"
        video = output.add_stream(codec, rate, {"crf": "4"} if codec == "libx264" else {})
        encoder = video.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames[0].shape[:2], pixel_format
        video.metadata.update(metadata or {})
        if "rotation" in tags:
            video.set_display_rotation(*tags.pop("rotation"))
        for name, value in tags.items():
            setattr(video.codec_context, name, value)
        audio = tone_codec and output.add_stream(tone_codec, 48_000, layout="mono")
        streams = [output.add_stream(item.codec, 48_000, layout=item.layout) for item in tracks]
        for stream, track in zip(streams, tracks, strict=True):
            stream.disposition = int(track.default)
        for timestamp, rgb in zip(timestamps or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(
                format=pixel_format,
                dst_colorspace={1: "itu709", 9: 9}.get(tags.get("colorspace"), "itu601"),
                dst_color_range=tags.get("color_range", 1),
            )
            frame.pts, frame.time_base = timestamp, 1 / Fraction(rate)
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
        if audio:
            waveform = 0.5 * np.sin(
                np.arange(int(48_000 * (timestamp + 1) / rate)) * 2 * np.pi * 440 / 48_000
            )
            audio_frame = av.AudioFrame.from_ndarray(np.float32([waveform]), "flt", "mono")
            audio_frame.sample_rate, audio_frame.pts = 48_000, 0
            output.mux(audio.encode(audio_frame) + audio.encode(None))
        for stream, track in zip(streams, tracks, strict=True):
            _write_track(output, stream, track, (timestamps or [0])[0] / Fraction(rate))
    return path


def make_beeps(seconds, *spans, frequency=1000):
    """Returns (1, samples) at 48 kHz, silent except within each (start, end) of `spans`."""
    times = np.arange(round(seconds * 48_000)) / 48_000
    is_audible = sum((start <= times) & (times < end) for start, end in spans)
    return (0.6 * np.sin(2 * np.pi * frequency * times) * is_audible)[None]


def make_audio_track(codec, samples, layout="mono", gap=(0, 0), default=False):
    """Describes a track of (channels, samples) `samples`, without the packets within `gap`."""
    return SimpleNamespace(codec=codec, samples=samples, layout=layout, gap=gap, default=default)


def _write_track(output, stream, track, start):
    for offset in range(0, track.samples.shape[1], 960):
        part = np.ascontiguousarray(track.samples[:, offset : offset + 960].T).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(part, "dbl", track.layout)
        frame.sample_rate, frame.time_base = 48_000, Fraction(1, 48_000)
        frame.pts = round(start * 48_000) + offset
        packets = stream.encode(frame)
        if not track.gap[0] <= offset / 48_000 < track.gap[1]:
            output.mux(packets)
    output.mux(stream.encode(None))


def read_audio(path, **options):
    """Returns (channels, samples) at 48 kHz, concatenated from the first timestamp on."""
    with av.open(str(path), options=options) as source:
        frames, resampler = list(source.decode(audio=0)), av.AudioResampler("dbl", rate=48_000)
        channels = frames[0].layout.nb_channels
        parts = [part.to_ndarray()[0] for item in frames for part in resampler.resample(item)]
    leading_silence = np.zeros(max(0, round(frames[0].time * 48_000)) * channels)
    return np.concatenate([leading_silence, *parts]).reshape(-1, channels).T


def find_loud_times(samples):
    """Returns the times in seconds at which the first channel's amplitude exceeds 0.3."""
    return np.flatnonzero(np.abs(samples[0]) > 0.3) / 48_000


def write_planes(path, planes, codec, pixel_format, options, **tags):
    """Writes one frame from (H, W) `planes` of 10-bit codes, bypassing the scaler."""
    height, width = planes[0].shape
    frame = av.VideoFrame(width, height, pixel_format)
    for plane, values in zip(frame.planes, planes, strict=True):
        step = 1 if plane.width == width else 2
        rows = np.zeros((plane.height, plane.line_size // 2), "<u2")
        rows[:, : plane.width] = values[::step, ::step].round()
        plane.update(rows.tobytes())
    with av.open(str(path), "w") as output:
        video = output.add_stream(
            codec, 10, options, width=width, height=height, pix_fmt=pixel_format
        )
        for name, value in tags.items():
            setattr(video.codec_context, name, value)
            if hasattr(frame, name):
                setattr(frame, name, value)
        frame.pts = 0
        output.mux(video.encode(frame) + video.encode(None))
    return path


def replace_box(path, box_type, occurrence, transform, parents):
    """Replaces an MP4 box of `box_type` by `transform(box)`. `moov` must follow the media data."""
    data = bytearray(Path(path).read_bytes())
    start = data.rindex(b"moov")
    for _ in range(occurrence + 1):
        start = data.index(box_type, start + 5) - 4
    size = int.from_bytes(data[start : start + 4])
    new_box = transform(bytes(data[start : start + size]))
    for parent in parents:
        parent_start = data.rindex(parent, 0, start) - 4
        struct.pack_into(
            ">I",
            data,
            parent_start,
            int.from_bytes(data[parent_start : parent_start + 4]) + len(new_box) - size,
        )
    Path(path).write_bytes(data[:start] + new_box + data[start + size :])


def set_edit_lists(path, spans):
    """Makes each track of a MOV or MP4 file show only these (start, end) spans, in seconds."""
    with av.open(str(path)) as source:
        scales = [stream.time_base.denominator for stream in source.streams]
    data = Path(path).read_bytes()
    movie_scale = int.from_bytes(data[data.rindex(b"mvhd") + 16 :][:4])
    for track, scale in enumerate(scales):

        def make_edit_list(old_box, scale=scale):
            delay = int.from_bytes(old_box[20:24])
            entries = [
                struct.pack(
                    ">3I", round((end - start) * movie_scale), delay + round(start * scale), 1 << 16
                )
                for start, end in spans
            ]
            header = struct.pack(">I4s2I", 16 + 12 * len(spans), b"elst", 0, len(spans))
            return header + b"".join(entries)

        replace_box(path, b"elst", track, make_edit_list, (b"moov", b"trak", b"edts"))


def read_clip(path):
    with av.open(str(path)) as source:
        stream, metadata = source.streams.video[0], source.metadata
        decoder = stream.codec_context
        if decoder.name == "vp9":  # only this decoder reads the alpha
            decoder = av.CodecContext.create("libvpx-vp9", "r")
        frames = [frame for packet in source.demux(stream) for frame in decoder.decode(packet)]
        times = [float(frame.pts * stream.time_base) for frame in frames]
        codec, aspect = stream.codec_context.codec.canonical_name, stream.sample_aspect_ratio
        has_audio = bool(source.streams.audio)
    return SimpleNamespace(
        pixels=np.array(
            [frame.to_ndarray(format="rgba", interpolation=EXACT) for frame in frames], int
        ),
        first=frames[0],
        times=times,
        codec=codec,
        aspect=aspect,
        metadata=metadata,
        waveform=read_audio(path)[0] if has_audio else None,
    )
