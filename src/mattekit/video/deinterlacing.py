"""Deinterlaces the frames that are flagged as interlaced, as players do."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import av
from av.filter import Graph


class Deinterlacer:
    """Yields a progressive frame for each input, with one frame's delay once it filters."""

    def __init__(self) -> None:
        self._graph: Graph | None = None
        self._shape: tuple[int, int, str] | None = None
        self._timestamps: deque[tuple[int | None, int]] = deque()  # bwdif alters them

    def filter_frame(self, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        """Yields the frames that are ready after `frame`. None flushes the filter."""
        shape = None if frame is None else (frame.width, frame.height, frame.format.name)
        if self._graph and shape != self._shape:
            yield from self._push_frame(self._graph, None)
            self._graph = None
        if frame is None:
            return
        if not self._graph and frame.interlaced_frame:
            self._graph, self._shape = _build_graph(frame), shape
        if self._graph:
            self._timestamps.append((frame.pts, frame.duration))
            yield from self._push_frame(self._graph, frame)
        else:
            yield frame

    def _push_frame(self, graph: Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                result = graph.vpull()
                result.pts, result.duration = self._timestamps.popleft()
                yield result


def _build_graph(frame: av.VideoFrame) -> Graph:
    graph = Graph()
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base="1/1",
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    bwdif = graph.add("bwdif", mode="send_frame", deint="interlaced")
    graph.link_nodes(source, bwdif, graph.add("buffersink")).configure()
    return graph
