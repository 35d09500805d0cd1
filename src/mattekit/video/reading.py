"""Decodes a video into the RGB frames that a player shows, interleaved with its audio packets."""

import heapq
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from mattekit.core.errors import InputTooLargeError, MattekitError
from mattekit.formats.reading import Photo, read_photo
from mattekit.imaging.arrays import PixelArray
from mattekit.video.colour import (
    UNSUPPORTED_MATRICES,
    ColourTags,
    convert_to_rgb,
    convert_to_rgb16,
    get_bit_depth,
)
from mattekit.video.deinterlacing import Deinterlacer
from mattekit.video.demuxing import (
    Packet,
    describe_stream,
    get_format_name,
    is_default_stream,
    open_container,
    read_timecode_tags,
    to_fraction,
    translate_ffmpeg_errors,
)
from mattekit.video.geometry import (
    apply_display_matrix,
    compute_display_shape,
    letterbox_image,
    parse_crop,
)
from mattekit.video.timeline import Timeline, read_packets, scan_timeline
from mattekit.video.truncation import make_truncation_error

MAX_FRAME_PIXELS = 36_000_000  # 8K fits
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's native ones drop alpha
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_THUMBNAIL_FLAGS = av.stream.Disposition.attached_pic | av.stream.Disposition.timed_thumbnails


@dataclass(frozen=True)
class Frame:
    photo: Photo  # all frames of a clip have one size
    pts: int  # this and the duration are in the clip's `time_base`
    duration: int
    colour_tags: ColourTags  # of the file
    bit_depth: int  # of the file
    pixel_aspect: Fraction  # a pixel's width over its height


class Clip:
    """An open video, to be read once. Use it in a `with` statement.

    Args:
        path: The file.
        square_pixels: Whether to stretch anamorphic frames to their display shape.
        with_rgb16: Whether to fill `Photo.rgb16` for standard-range frames of over 8 bits.
    """

    def __init__(self, path: Path, square_pixels: bool = False, with_rgb16: bool = False) -> None:
        self.path, self._square_pixels, self._with_rgb16 = path, square_pixels, with_rgb16
        self.container = open_container(path)
        try:
            self.stream = self._select_video_stream()
            description = describe_stream(self.container, self.stream.index)
            if re.search(r"^ +DOVI configuration record: .* profile: 5,", description, re.M):
                raise MattekitError(f"{path}: Dolby Vision profile 5 is not supported")
        except MattekitError:
            self.container.close()
            raise
        self.time_base = to_fraction(self.stream.time_base, Fraction(1, 1000))
        self.frame_rate = to_fraction(self.stream.guessed_rate or self.stream.average_rate, 25)
        self._frame_duration = max(1, round(1 / (self.frame_rate * self.time_base)))
        self._header_shape = self.stream.codec_context.height, self.stream.codec_context.width
        self._crop = parse_crop(description, *self._header_shape)
        self._pixel_aspects = {self._header_shape: to_fraction(self.stream.sample_aspect_ratio)}
        self._canvas: tuple[int, int, Fraction] | None = None  # height, width and pixel aspect
        self._scaler, self._scaler16 = VideoReformatter(), VideoReformatter()
        self.timecode_tags = read_timecode_tags(self.container, self.stream)

    def __enter__(self) -> Clip:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    @cached_property
    def audio_streams(self) -> list[av.AudioStream]:
        """The audio tracks, unless the file disables all of them."""
        streams = list(self.container.streams.audio)
        can_disable = get_format_name(self.container) == "mov" and is_default_stream(self.stream)
        return [] if can_disable and not any(map(is_default_stream, streams)) else streams

    @cached_property
    def timeline(self) -> Timeline:
        """The first access scans the file, and raises MattekitError if it is truncated."""
        audio = [stream.index for stream in self.audio_streams if stream.codec_context]
        return scan_timeline(self.path, self.stream.index, audio)

    def read_frames_and_audio(self) -> Iterator[Frame | Packet]:
        """Yields all frames and audio packets in order, with timestamps that start at 0."""
        packets = self.timeline.retime_packets(read_packets(self.container))
        with translate_ffmpeg_errors(self.path, "read"):
            for item in self._decode_packets(packets, start=0):
                if isinstance(item, av.VideoFrame):
                    yield self._convert_frame(item)
                elif isinstance(item.stream, av.AudioStream):
                    yield item

    def read_frames(self) -> Iterator[Frame]:
        return (item for item in self.read_frames_and_audio() if isinstance(item, Frame))

    def read_frame_at(self, seconds: float) -> Frame | None:
        """Seeks to the frame `seconds` after the first. Returns None past the last frame."""
        start = (self.stream.start_time or 0) + round(seconds / self.time_base)
        with translate_ffmpeg_errors(self.path, "read"):
            if seconds:
                self.container.seek(start, stream=self.stream)
            for item in self._decode_packets(read_packets(self.container), start):
                if isinstance(item, av.VideoFrame):
                    return self._convert_frame(item)
        return None

    def _select_video_stream(self) -> av.VideoStream:
        streams = self.container.streams.video
        videos = [stream for stream in streams if not stream.disposition & _THUMBNAIL_FLAGS]
        stream = max(videos, key=is_default_stream, default=None)
        if stream is None or stream.codec_context is None:
            raise MattekitError(f"{self.path}: holds no video that can be decoded")
        decoder = stream.codec_context
        self._check_frame_size(decoder.height, decoder.width)
        decoder.thread_type = "SLICE"  # frame threading leaves corrupt data unreported
        return stream

    def _check_frame_size(self, height: int, width: int) -> None:
        if height * width > MAX_FRAME_PIXELS:
            limit = f"{MAX_FRAME_PIXELS // 10**6} megapixels"
            raise InputTooLargeError(f"{self.path}: {width}×{height} is over the limit of {limit}")

    @cached_property
    def _decoder(self) -> Any:
        native = self.stream.codec_context
        has_alpha = "alpha_mode" in map(str.lower, self.stream.metadata)
        if not (has_alpha and native.name in _ALPHA_DECODERS):
            return native
        decoder = av.CodecContext.create(_ALPHA_DECODERS[native.name], "r")
        for tag in _COLOUR_TAGS:
            setattr(decoder, tag, getattr(native, tag))
        return decoder

    def _decode_packets(
        self, packets: Iterable[Packet], start: int
    ) -> Iterator[av.VideoFrame | Packet]:
        """Yields progressive frames with increasing pts from `start`, and all other packets."""
        deinterlacer, last_pts = Deinterlacer(), None
        for item in self._decode_raw_frames(packets):
            if not isinstance(item, av.VideoFrame):
                yield item
                continue
            pts, duration = item.pts, item.duration or self._frame_duration
            if pts is None or (last_pts is not None and pts <= last_pts):
                pts = start if last_pts is None else last_pts + self._frame_duration
            if pts + duration > start:
                item.pts = last_pts = max(pts, start)
                item.duration = pts + duration - last_pts
                yield from deinterlacer.filter_frame(item)
        yield from deinterlacer.filter_frame(None)

    def _decode_raw_frames(self, packets: Iterable[Packet]) -> Iterator[av.VideoFrame | Packet]:
        frames: list[av.VideoFrame] = []
        has_key_frame, format_name = False, get_format_name(self.container)
        # These files hold only dts, which is out of order once frames are reordered.
        needs_reordering = format_name in ("avi", "asf") and self._decoder.name in ("h264", "hevc")
        pending_pts: list[int] = []

        def assign_timestamps(frames: list[av.VideoFrame]) -> Iterator[av.VideoFrame]:
            for frame in frames:
                frame.pts = heapq.heappop(pending_pts) if pending_pts else frame.pts
                yield frame

        for packet in packets:
            if packet.stream is not self.stream:
                yield packet
                continue
            has_key_frame |= packet.is_keyframe
            if needs_reordering and has_key_frame and packet.pts is not None:
                heapq.heappush(pending_pts, packet.pts)
            try:
                frames = self._decoder.decode(packet)
            except av.InvalidDataError:
                if has_key_frame:  # a broadcast recording may begin between key frames
                    raise
                frames = []
            yield from assign_timestamps(frames)
        flushed = self._decoder.decode(None)
        # A transport stream that is cut between two of its packets shows no other sign.
        if format_name == "mpegts" and any(frame.is_corrupt for frame in frames + flushed):
            raise make_truncation_error(self.path, "its last frames are corrupt")
        yield from assign_timestamps(flushed)

    def _convert_frame(self, frame: av.VideoFrame) -> Frame:
        if matrix := UNSUPPORTED_MATRICES.get(frame.colorspace):
            raise MattekitError(f"{self.path}: its colour matrix, {matrix}, is not supported")
        self._check_frame_size(frame.height, frame.width)
        tags, bit_depth = ColourTags.from_frame(frame), get_bit_depth(frame)
        pixels, pixel_aspect = self._apply_geometry(convert_to_rgb(frame, self._scaler), frame)
        photo, rgb16 = read_photo(pixels), None
        if self._with_rgb16 and bit_depth > 8 and not tags.is_hdr:
            rgb16, _ = self._apply_geometry(convert_to_rgb16(frame, self._scaler16), frame)
            if photo.alpha is not None:  # only the 8-bit resize keeps hidden colours out of edges
                is_edge = (photo.alpha < 255)[..., None]
                rgb16 = np.where(is_edge, photo.rgb * np.uint16(257), rgb16)
        photo = replace(photo, profile=tags.profile, rgb16=rgb16)
        return Frame(photo, frame.pts or 0, frame.duration, tags, bit_depth, pixel_aspect)

    def _apply_geometry(
        self, pixels: PixelArray, frame: av.VideoFrame
    ) -> tuple[PixelArray, Fraction]:
        """Returns `pixels` cropped, upright and at the first frame's size, and its pixel aspect."""
        shape = frame.height, frame.width
        if shape == self._header_shape and not (pixels := pixels[self._crop]).size:
            raise MattekitError(f"{self.path}: its crop leaves no pixels")
        aspect = to_fraction(self._decoder.sample_aspect_ratio)
        aspect = self._pixel_aspects.setdefault(shape, aspect)
        pixels, aspect = apply_display_matrix(pixels, aspect, frame)
        if self._canvas is None:
            self._canvas = len(pixels), pixels.shape[1], aspect
            if self._square_pixels:
                self._canvas = *compute_display_shape(*self._canvas), Fraction(1)
                self._check_frame_size(*self._canvas[:2])
        height, width, canvas_aspect = self._canvas
        return letterbox_image(pixels, aspect / canvas_aspect, height, width), canvas_aspect
