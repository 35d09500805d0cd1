"""Deflate for PNG and TIFF, with ISA-L, which is several times faster than zlib."""

from collections.abc import Iterable, Iterator

try:
    from isal import isal_zlib as zlib
except ImportError:  # ISA-L has no wheel for Windows on ARM64
    import zlib  # type: ignore[no-redef]


def compress_chunks(parts: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    """Compresses `parts` into consecutive pieces of one zlib stream, deterministically."""
    compressor = zlib.compressobj(2)
    for index, part in enumerate(memoryview(buffer).cast("B") for buffer in parts):
        if index == 0:
            # At a stream's first byte, ISA-L's x86 loop hashes its own memory address, which
            # changes about one file in 7,000. A byte that is flushed alone bypasses that loop.
            yield compressor.compress(part[:1]) + compressor.flush(zlib.Z_SYNC_FLUSH)
            part = part[1:]
        yield compressor.compress(part)
    yield compressor.flush()
