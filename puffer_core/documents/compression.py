"""The codecs that wrap a whole file. Each reads any number of members, and refuses bytes after the last."""

import bz2
import sys
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from zlib_ng import gzip_ng, zlib_ng

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DECODER_ERRORS: tuple[Any, ...] = (zlib_ng.error, zstd.ZstdError)
COMPRESSED_READ_BYTES = 1 << 16
GZIP_LEVEL = 5  # within 3% of the size that `gzip` gives, in a third of its time
GZIP_FRAMING = 31
ZSTD_READING: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # as `zstd --long=31` writes
ZSTD_WRITING: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 3,
    zstd.CompressionParameter.checksum_flag: 1,
}


def decompress(file: pa.NativeFile, codec: str | None, piece_bytes: int) -> Iterator[bytes]:
    """The content from its start, in pieces of at most `piece_bytes` however far it expands."""
    stream = file.get_stream(0, size := file.size())
    if codec is None:
        return iter(lambda: stream.read(min(piece_bytes, size)), b"")
    if not size:
        raise EOFError("it has no bytes at all")
    if codec == "bz2":
        return _decompress_bz2(stream, piece_bytes)
    if codec == "zstd":
        return _pieces(zstd.open(stream, options=ZSTD_READING), piece_bytes)
    return _pieces(gzip_ng.open(stream), piece_bytes)  # type: ignore[no-untyped-call]


def _pieces(reader: Any, piece_bytes: int) -> Iterator[bytes]:
    with reader:
        while piece := reader.read1(piece_bytes):
            yield piece


def _decompress_bz2(stream: pa.NativeFile, piece_bytes: int) -> Iterator[bytes]:
    """`bz2.open` takes a damaged member for the end of the file, and Arrow fails on an empty one."""
    data = stream.read(COMPRESSED_READ_BYTES)
    while data:
        member = bz2.BZ2Decompressor()
        while not member.eof:
            if member.needs_input and not (data := data or stream.read(COMPRESSED_READ_BYTES)):
                raise EOFError("Compressed file ended before the end-of-stream marker was reached")
            if piece := member.decompress(data, piece_bytes):
                yield piece
            data = b""
        data = member.unused_data or stream.read(COMPRESSED_READ_BYTES)


def compress(data: bytes | memoryview, codec: str | None) -> bytes | memoryview:
    """One whole member. Members set end to end make a valid file, so threads can make them side by side."""
    match codec:
        case "gzip":
            return zlib_ng.compress(data, GZIP_LEVEL, GZIP_FRAMING)
        case "zstd":
            return zstd.compress(data, options=ZSTD_WRITING)
        case "bz2":
            return bz2.compress(data)
    return data
