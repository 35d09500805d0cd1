"""Encodes output frames, and the clip's audio, into a video container."""

from dataclasses import replace
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from mattekit.imaging.arrays import PixelArray
from mattekit.video.audio import AudioWriter
from mattekit.video.colour import LIMITED_RANGE, convert_to_frame
from mattekit.video.demuxing import Packet
from mattekit.video.reading import Clip, Frame


class _Encoder(NamedTuple):
    codec: str
    pixel_format: str
    options: dict[str, str]


# A fixed quantiser of 2, in FFmpeg's units of 118. Without it the encoder searches for one.
_PRORES = {"global_quality": str(2 * 118)}
_VP9 = {"crf": "22", "b": "0", "deadline": "good", "cpu-used": "5", "row-mt": "1"}
_ENCODERS = {  # by suffix, and by whether the frames have alpha
    (".mov", True): _Encoder("prores_ks", "yuva444p10le", {"profile": "4444", **_PRORES}),
    (".mov", False): _Encoder("prores_ks", "yuv422p10le", {"profile": "hq", **_PRORES}),
    (".webm", True): _Encoder("libvpx-vp9", "yuva420p", _VP9),
    (".webm", False): _Encoder("libvpx-vp9", "yuv420p", _VP9),
    (".mp4", False): _Encoder("libx264", "yuv420p", {"crf": "17", "preset": "veryfast"}),
}
# The greatest depth of each output. The libvpx in PyAV's wheels is built for 8 bits.
MAX_BIT_DEPTHS = {".mov": 10, ".mp4": 10, ".webm": 8, ".png": 16}


class VideoWriter:
    """Creates its streams at the first frame, which gives the size, depth and colour space."""

    def __init__(self, clip: Clip, output: OutputContainer, suffix: str) -> None:
        self._clip, self._output, self._suffix = clip, output, suffix
        self._scaler = VideoReformatter()
        self._pending_audio: list[Packet] = []
        self._durations: dict[int, int] = {}  # by pts; encoders drop them
        self._stream: Any = None

    def write_frame(self, pixels: PixelArray, frame: Frame) -> None:
        """Encodes `pixels`, the result for `frame`: (H, W) or (H, W, 3 or 4), uint8 or uint16."""
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
        if not self._stream:
            self._create_streams(pixels, frame)
        pixel_format = self._stream.codec_context.pix_fmt
        converted = convert_to_frame(pixels, self._scaler, pixel_format, self._colour_tags)
        converted.pts, converted.time_base = frame.pts, self._clip.time_base
        self._durations[frame.pts] = frame.duration
        self._encode_frame(converted)

    def write_audio(self, packet: Packet) -> None:
        (self._audio.write_packet if self._stream else self._pending_audio.append)(packet)

    def flush(self) -> None:
        self._encode_frame(None)
        self._audio.flush()

    def _create_streams(self, pixels: PixelArray, frame: Frame) -> None:
        height, width, channel_count = pixels.shape
        codec, pixel_format, options = _ENCODERS[self._suffix, channel_count == 4]
        if codec == "libx264":
            pixel_format = "yuv444p" if height % 2 or width % 2 else pixel_format  # 4:2:0 is even
            pixel_format += "10le" if pixels.dtype == np.uint16 else ""
        self._colour_tags = frame.colour_tags.get_output_tags()
        if codec == "prores_ks":  # which has no full range
            self._colour_tags = replace(self._colour_tags, range=LIMITED_RANGE)
        self._stream = self._output.add_stream(codec, self._clip.frame_rate, options)
        self._stream.metadata.update(self._clip.timecode_tags)
        context = self._stream.codec_context
        context.width, context.height, context.pix_fmt = width, height, pixel_format
        context.time_base = self._stream.time_base = self._clip.time_base
        context.sample_aspect_ratio = frame.pixel_aspect
        self._colour_tags.apply_to(context)
        self._audio = AudioWriter(self._clip, self._output, self._suffix)
        for packet in self._pending_audio:
            self._audio.write_packet(packet)

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._output.mux(packet)
