"""What pyarrow does not tell about an IPC file, read from the headers of its messages."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

FILE_MAGIC = b"ARROW1"
CONTINUATION = b"\xff" * 4
CODECS = ("lz4", "zstd")

# Field numbers in Arrow's Message.fbs and File.fbs.
MESSAGE_KIND, MESSAGE_HEADER, MESSAGE_BODY_BYTES = 1, 2, 3
BATCH_ROWS, BATCH_BUFFERS, BATCH_COMPRESSION, COMPRESSION_CODEC = 0, 2, 3, 0
FOOTER_BATCHES = 3
RECORD_BATCH = 3


class _Table:
    """A FlatBuffers table."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data = data
        self._start = self._follow(pointer)

    def _unpack(self, code: str, at: int) -> int:
        return int(struct.unpack_from(f"<{code}", self._data, at)[0])

    def _follow(self, pointer: int) -> int:
        return pointer + self._unpack("I", pointer)

    def _find(self, field: int) -> int | None:
        directory, entry = self._start - self._unpack("i", self._start), 4 + 2 * field
        offset = self._unpack("H", directory + entry) if entry < self._unpack("H", directory) else 0
        return self._start + offset if offset else None

    def number(self, field: int, code: str) -> int:
        return 0 if (at := self._find(field)) is None else self._unpack(code, at)

    def table(self, field: int) -> "_Table | None":
        return None if (at := self._find(field)) is None else _Table(self._data, at)

    def structs(self, field: int, codes: str) -> list[tuple[int, ...]]:
        if (at := self._find(field)) is None:
            return []
        start = self._follow(at) + 4
        end = start + self._unpack("I", start - 4) * struct.calcsize(f"<{codes}")
        return list(struct.iter_unpack(f"<{codes}", self._data[start:end]))


class BatchHeader(NamedTuple):
    """What a record batch says of itself before its body is decoded."""

    rows: int
    codec: str | None
    buffers: list[int]  # where in the file each one that is not empty starts


def batch_headers(file: pa.NativeFile, is_stream: bool) -> Iterator[BatchHeader]:
    try:
        for message, body in _stream_messages(file) if is_stream else _file_messages(file):
            if message.number(MESSAGE_KIND, "B") == RECORD_BATCH and (batch := message.table(MESSAGE_HEADER)):
                compression = batch.table(BATCH_COMPRESSION)
                yield BatchHeader(
                    batch.number(BATCH_ROWS, "q"),
                    CODECS[compression.number(COMPRESSION_CODEC, "B")] if compression else None,
                    [body + offset for offset, size in batch.structs(BATCH_BUFFERS, "QQ") if size],
                )
    except (struct.error, IndexError, OverflowError) as error:
        raise pa.ArrowInvalid("a message's header is malformed") from error


def decoded_bytes(file: pa.NativeFile, header: BatchHeader) -> int:
    """The batch's size once expanded. A compressed buffer starts with that, or -1 if stored as it is."""
    sizes = (file.read_at(8, at) for at in header.buffers if at < file.size())
    return sum(max(int.from_bytes(size, "little", signed=True), 0) for size in sizes)


def _stream_messages(file: pa.NativeFile) -> Iterator[tuple[_Table, int]]:
    at = 0
    while found := _message(file, at):
        yield found
        message, body = found
        at = body + message.number(MESSAGE_BODY_BYTES, "Q")


def _file_messages(file: pa.NativeFile) -> Iterator[tuple[_Table, int]]:
    footer_end = file.size() - len(FILE_MAGIC) - 4
    size = int.from_bytes(file.read_at(4, footer_end), "little")
    blocks = _Table(file.read_at(size, footer_end - size)).structs(FOOTER_BATCHES, "QQQ")
    return filter(None, (_message(file, at) for at, *_ in blocks))


def _message(file: pa.NativeFile, at: int) -> tuple[_Table, int] | None:
    """The header of the message at `at`, and where its body starts."""
    if at >= file.size():
        return None
    at += 4 * (file.read_at(4, at) == CONTINUATION)
    if not (size := min(int.from_bytes(file.read_at(4, at), "little"), file.size())):
        return None
    return _Table(file.read_at(size, at + 4)), at + 4 + size
