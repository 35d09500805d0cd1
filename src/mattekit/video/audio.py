"""Writes a clip's audio: remuxed where that is exact, and otherwise transcoded."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.container import OutputContainer

from mattekit.core.errors import MattekitError
from mattekit.video.demuxing import Packet, to_fraction, translate_ffmpeg_errors
from mattekit.video.reading import Clip
from mattekit.video.timeline import SYNC_TOLERANCE

# The codecs that players expect in each container. PCM is always transcoded, which is
# lossless and trims it to the sample.
_MPEG4_CODECS = {"aac", "mp3", "ac3", "eac3", "alac"}
_REMUXED_CODECS = {".mp4": _MPEG4_CODECS, ".mov": _MPEG4_CODECS, ".webm": {"opus", "vorbis"}}
# The layout of each channel count in AAC and Opus, and the other layouts that AAC can describe.
_LAYOUTS = dict(enumerate(("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1"), 1))
_AAC_LAYOUTS = {"2.1", "3.1", "4.0", "4.1", "6.0", "6.1(back)", "7.0"}
_BIT_RATE_PER_CHANNEL = 80_000


class AudioWriter:
    """Adds a track to `output` for each audio track of `clip` that can be decoded."""

    def __init__(self, clip: Clip, output: OutputContainer, suffix: str) -> None:
        self._tracks: dict[int, _Remuxer | _Transcoder] = {}
        # Phones add a spatial track in a proprietary codec beside the standard track.
        sources = [stream for stream in clip.audio_streams if stream.codec_context is not None]
        if clip.audio_streams and not sources:
            raise MattekitError(f"{clip.path}: its audio is in a codec that cannot be decoded")
        for source in sources:
            decoder = source.codec_context
            if not decoder.sample_rate or not decoder.layout.nb_channels:
                continue  # a broadcast can list a track that it never sends
            is_supported = decoder.codec.canonical_name in _REMUXED_CODECS[suffix]
            track: _Remuxer | _Transcoder
            if is_supported and source.index not in clip.timeline.edited_audio:
                track = _Remuxer(source, output)
            else:
                track = _Transcoder(clip, source, output, suffix)
            track.stream.disposition = source.disposition.value
            if source.language:
                track.stream.metadata["language"] = source.language
            self._tracks[source.index] = track

    def write_packet(self, packet: Packet) -> None:
        if track := self._tracks.get(packet.stream_index):
            track.write_packet(packet)

    def flush(self) -> None:
        for track in self._tracks.values():
            track.write_packet(None)


class _Remuxer:
    def __init__(self, source: av.AudioStream, output: OutputContainer) -> None:
        self._output = output
        self.stream: Any = output.add_stream_from_template(source)

    def write_packet(self, packet: Packet | None) -> None:
        if packet is not None:
            packet.stream = self.stream
            self._output.mux(packet)


class _Transcoder:
    """Encodes a track without gaps from time 0: gaps become silence, and overlaps are dropped."""

    def __init__(
        self, clip: Clip, source: av.AudioStream, output: OutputContainer, suffix: str
    ) -> None:
        self._path, self._output, self._decoder = clip.path, output, source.codec_context
        self._sample_rate, self._layout = self._decoder.sample_rate, self._decoder.layout
        self._time_base = to_fraction(source.time_base, Fraction(1, self._sample_rate))
        self._channel_count = self._layout.nb_channels
        if suffix == ".mp4" and self._channel_count not in _LAYOUTS:
            cause = f"its {self._channel_count} audio channels do not fit in MP4; use .mov"
            raise MattekitError(f"{clip.path}: {cause}")
        self.stream = _add_encoder(self._decoder, output, suffix)
        self._output_layout = self.stream.codec_context.layout
        end = clip.timeline.audio_ends.get(source.index)
        self._end_sample = None if end is None else round(end * self._sample_rate)
        self._sample_count = 0  # written so far
        self._resampler, self._input_format = av.AudioResampler(), ("", "", 0)

    def write_packet(self, packet: Packet | None) -> None:
        """Transcodes `packet`. None flushes the decoder and the encoder."""
        for frame in self._decode_packet(packet):
            if frame.pts is not None:
                start = round(frame.pts * self._time_base * self._sample_rate)
            else:
                start = self._sample_count
            samples, gap = self._resample_frame(frame), start - self._sample_count
            if abs(gap) > SYNC_TOLERANCE * self._sample_rate or not self._sample_count:
                for offset in range(0, gap, self._sample_rate):
                    length = min(self._sample_rate, gap - offset)
                    self._encode_samples(np.zeros((length, self._channel_count)))
                samples = samples[max(0, -gap) :]
            if self._end_sample is not None:
                samples = samples[: max(0, self._end_sample - start)]
            self._encode_samples(samples)
        if packet is None:
            self._output.mux(self.stream.encode(None))

    def _decode_packet(self, packet: Packet | None) -> list[av.AudioFrame]:
        with translate_ffmpeg_errors(self._path, "read"):
            try:
                return self._decoder.decode(packet)
            except av.InvalidDataError:
                if self._sample_count:  # a broadcast recording may begin inside a packet
                    raise
                return []

    def _resample_frame(self, frame: av.AudioFrame) -> np.ndarray:
        """Returns float64 (samples, channels) at the track's initial rate and layout."""
        input_format = frame.format.name, frame.layout.name, frame.sample_rate
        if input_format != self._input_format:
            has_same_count = frame.layout.nb_channels == self._channel_count
            layout = frame.layout if has_same_count else self._layout
            self._resampler = av.AudioResampler("dbl", layout, self._sample_rate)
            self._input_format = input_format
        parts = [part.to_ndarray()[0] for part in self._resampler.resample(frame)]
        return np.concatenate([np.empty(0), *parts]).reshape(-1, self._channel_count)

    def _encode_samples(self, samples: np.ndarray) -> None:
        if not len(samples):
            return
        if (self._layout.name, self._output_layout.name) == ("6.1(back)", "6.1"):
            samples = samples[:, [0, 1, 2, 3, 6, 4, 5]]  # the rear centre goes before the pair
        # Under the encoder's own layout the channels are kept as they are, not mixed.
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "dbl", self._output_layout)
        frame.sample_rate, frame.time_base = self._sample_rate, Fraction(1, self._sample_rate)
        frame.pts = self._sample_count
        self._sample_count += len(samples)
        self._output.mux(self.stream.encode(frame))


def _add_encoder(source: av.AudioCodecContext, output: OutputContainer, suffix: str) -> Any:
    """Adds a stream with as many channels as `source`: PCM in MOV, AAC in MP4 and Opus in WebM."""
    channel_count, name = source.layout.nb_channels, source.layout.name
    default_layout = _LAYOUTS.get(channel_count, f"{channel_count} channels")
    if suffix == ".mov":
        layout = default_layout if channel_count <= 2 else source.layout
        return output.add_stream(_select_pcm_codec(source), source.sample_rate, layout=layout)
    if suffix == ".mp4":
        stream = output.add_stream(
            "aac", 48_000, layout=name if name in _AAC_LAYOUTS else default_layout
        )
    else:
        # FFmpeg's default mapping swaps the channels of 5.0 and 6.1. Past 8 there is no layout.
        family = 255 if channel_count > 8 else 1 if channel_count in (5, 7) else -1
        options = {"mapping_family": str(family)}
        stream = output.add_stream("libopus", 48_000, options, layout=default_layout)
    stream.codec_context.bit_rate = _BIT_RATE_PER_CHANNEL * channel_count
    return stream


def _select_pcm_codec(source: av.AudioCodecContext) -> str:
    """Returns the PCM codec of a lossless source's depth. A lossy source gets 16 bits."""
    name, sample_format = source.name, source.format and source.format.packed.name
    if name.startswith(("pcm_s32", "pcm_f32", "pcm_f64")):
        return f"{name[:7]}le"
    return "pcm_s24le" if sample_format == "s32" else "pcm_s16le"
