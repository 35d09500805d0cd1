"""Computes the presentation time of a file's packets.

A file's own clock may start late, and it jumps where two recordings were joined. One pass over the
packets, without decoding, finds the offsets that give one clock starting at 0.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from av.container import InputContainer

from mattekit.core.errors import MattekitError
from mattekit.video.demuxing import (
    Packet,
    get_format_name,
    open_container,
    to_fraction,
    translate_ffmpeg_errors,
)
from mattekit.video.truncation import check_file_size, make_truncation_error

SYNC_TOLERANCE = 0.03  # seconds; a smaller gap or overlap in the audio is timestamp jitter
_MAX_GAP_SECONDS = 10  # as in FFmpeg, a longer gap in an MPEG stream is a discontinuity
_MAX_PRIMING_SAMPLES = 2112  # the longest encoder delay of the common audio codecs


@dataclass
class _Segment:
    """The packets of one stream between two timestamp discontinuities. Times are in seconds."""

    stream: int
    first_packet: int
    first_byte: int
    last_byte: int
    start: Fraction
    end: Fraction


@dataclass(frozen=True)
class Timeline:
    duration: float  # seconds
    offsets: dict[tuple[int, int], Fraction]  # seconds to add, from a (stream, packet number) on
    edited_audio: frozenset[int]  # streams with gaps, overlaps or trimmed samples
    audio_ends: dict[int, Fraction]  # where an edit list ends a stream inside its last packet

    def retime_packets(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """Shifts the timestamps of all the file's packets to the clock that starts at 0."""
        counts, shifts = Counter[int](), dict[int, int]()
        for packet in packets:
            stream = packet.stream_index
            if (offset := self.offsets.get((stream, counts[stream]))) is not None:
                shifts[stream] = round(offset / packet.time_base)
            counts[stream] += 1
            if packet.pts is not None:
                packet.pts += shifts.get(stream, 0)
            if packet.dts is not None:
                packet.dts += shifts.get(stream, 0)
            yield packet


def read_packets(container: InputContainer) -> Iterator[Packet]:
    """Yields all packets but the empty ones, which would flush a decoder."""
    return (packet for packet in container.demux() if packet.size)


def scan_timeline(path: Path, video_index: int, audio_indices: Iterable[int]) -> Timeline:
    """Returns the timeline of these streams. Raises MattekitError for a truncated file."""
    with open_container(path) as container, translate_ffmpeg_errors(path, "read"):
        check_file_size(path, container)
        scans = [_StreamScan(container, index) for index in range(len(container.streams))]
        for packet in read_packets(container):
            scans[packet.stream_index].add_packet(packet)
        if not scans[video_index].segments:
            raise MattekitError(f"{path}: has no frames")
        _check_ending(path, container, scans)
        _check_single_video(path, scans[video_index], scans)

        tracks = [scans[index] for index in audio_indices if scans[index].segments]
        segments = [segment for scan in (scans[video_index], *tracks) for segment in scan.segments]
        offsets: dict[tuple[int, int], Fraction] = {}
        # Whole ticks, so that no frame's time is rounded.
        end, time_base = Fraction(0), scans[video_index].time_base
        for recording in _group_recordings(segments):
            start = min(segment.start for segment in recording)
            offset = math.ceil((end - start) / time_base) * time_base
            offsets |= {(segment.stream, segment.first_packet): offset for segment in recording}
            end = max(segment.end for segment in recording) + offset
        edited = frozenset(
            scan.index for scan in tracks if scan.is_edited or len(scan.segments) > 1
        )
        audio_ends = {
            scan.index: trimmed + offsets[scan.index, scan.segments[-1].first_packet]
            for scan in tracks
            if (trimmed := scan.get_trimmed_end()) is not None
        }
    return Timeline(float(end), offsets, edited, audio_ends)


class _StreamScan:
    """Collects one stream's segments from its packets."""

    def __init__(self, container: InputContainer, index: int) -> None:
        self.index, self.stream = index, container.streams[index]
        self.format_name = get_format_name(container)
        self.time_base = to_fraction(self.stream.time_base)
        self.segments: list[_Segment] = []
        self.is_edited = self.ends_corrupt = self.starts_early = False
        self._packet_count = self._position = 0
        self._last_duration = Fraction(0)
        self._clock: Fraction | None = None

    def add_packet(self, packet: Packet) -> None:
        self._packet_count += 1
        self._position, self.ends_corrupt = packet.pos or self._position, packet.is_corrupt
        if (ticks := packet.dts if packet.pts is None else packet.pts) is None:
            return
        start, duration = ticks * self.time_base, (packet.duration or 0) * self.time_base
        end = start + duration
        if self.stream.type == "audio" and self.stream.codec_context:
            self.is_edited |= self._is_audio_edit(packet, start)
        # An edit list moves what it trims to before 0, and flags it except in fragmented files.
        if packet.is_discard:
            return
        if self.format_name == "mov":
            self.starts_early |= start < -0.5
            start, end = max(start, Fraction(0)), max(end, Fraction(0))
        if self._is_discontinuity(packet, start) or not self.segments:
            first_packet = self._packet_count - 1 if self.segments else 0
            self.segments.append(
                _Segment(self.index, first_packet, self._position, self._position, start, end)
            )
        segment, self._last_duration = self.segments[-1], duration
        segment.start, segment.end = min(segment.start, start), max(segment.end, end)
        segment.last_byte = self._position
        if self.stream.type == "audio" and self._packet_count == 1:
            # The stream's start leaves out the samples that the decoder will skip.
            segment.start = min(max(start, (self.stream.start_time or 0) * self.time_base), end)

    def _is_audio_edit(self, packet: Packet, start: Fraction) -> bool:
        if self.segments:
            return packet.is_discard or abs(start - self.segments[-1].end) > SYNC_TOLERANCE
        audible_start = max(0, self.stream.start_time or 0) * self.time_base
        rate = self.stream.codec_context.sample_rate  # type: ignore[union-attr]
        return bool((audible_start - start) * rate > _MAX_PRIMING_SAMPLES)

    def _is_discontinuity(self, packet: Packet, start: Fraction) -> bool:
        """Frames are stored out of order, but dts and the pts of key frames only increase."""
        previous = self._clock
        if self.format_name in ("mpegts", "mpeg") and packet.dts is not None:
            dts = self._clock = packet.dts * self.time_base
            max_step = self._last_duration + _MAX_GAP_SECONDS
            return previous is not None and not 0 <= dts - previous <= max_step
        if self.format_name == "matroska" and packet.is_keyframe:
            self._clock = start
            end = start + self._last_duration
            return previous is not None and end < self.segments[-1].end - 0.1
        return False

    def get_trimmed_end(self) -> Fraction | None:
        """Returns the edit list's end, in seconds, if it lies inside the last packet."""
        if self.format_name != "mov" or not self.stream.duration:
            return None
        header_end = ((self.stream.start_time or 0) + self.stream.duration) * self.time_base
        return header_end if 0 <= self.segments[-1].end - header_end < self._last_duration else None


def _group_recordings(segments: list[_Segment]) -> list[list[_Segment]]:
    """Groups segments by recording. The streams of one recording are interleaved in the file."""
    recordings: list[list[_Segment]] = []
    for segment in sorted(segments, key=lambda segment: segment.first_byte):
        current = recordings[-1] if recordings else []
        is_repeat = any(other.stream == segment.stream for other in current)
        is_after = all(other.last_byte < segment.first_byte for other in current)
        if current and not (is_repeat and is_after):
            current.append(segment)
        else:
            recordings.append([segment])
    return recordings


def _check_ending(path: Path, container: InputContainer, scans: list[_StreamScan]) -> None:
    """Refuses a file that is truncated between two packets, or whose tail was never written."""
    if any(scan.ends_corrupt for scan in scans):
        raise make_truncation_error(path)
    if any(scan.starts_early for scan in scans):
        return  # FFmpeg overstates the duration of a fragmented file that has an edit list
    end = float(max(segment.end for scan in scans for segment in scan.segments))
    header_end = (container.duration or 0) / 1e6
    if get_format_name(container) in ("mov", "matroska") and end < 0.95 * header_end - 1:
        raise make_truncation_error(path, f"it ends at {end:.1f} of its {header_end:.1f} seconds")


def _check_single_video(path: Path, video: _StreamScan, scans: list[_StreamScan]) -> None:
    """In a transport stream, recordings with different stream numbers look like separate tracks."""
    first, last = video.segments[0].first_byte, video.segments[-1].last_byte
    for scan in scans:
        is_video = scan.format_name == "mpegts" and scan.stream.type == "video"
        segments = scan.segments if is_video else []
        if segments and (segments[0].first_byte > last or segments[-1].last_byte < first):
            raise MattekitError(f"{path}: joins videos with different stream IDs; split it first")
