"""What pyarrow does not tell about an IPC file, read from the headers of its messages."""

import struct

import pyarrow as pa

FILE_MAGIC = b"ARROW1"
CONTINUATION = b"\xff" * 4
CODECS = ("lz4", "zstd")

# Field numbers in Arrow's Message.fbs and File.fbs.
MESSAGE_KIND, MESSAGE_HEADER, MESSAGE_BODY_BYTES = 1, 2, 3
BATCH_COMPRESSION, COMPRESSION_CODEC = 3, 0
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

    def first_long(self, field: int) -> int | None:
        """The 64-bit number at the start of a vector."""
        if (at := self._find(field)) is None or not self._unpack("I", vector := self._follow(at)):
            return None
        return self._unpack("q", vector + 4)


def first_codec(file: pa.NativeFile, is_stream: bool) -> str | None:
    """How the first record batch is compressed."""
    try:
        at = 0 if is_stream else _first_batch_offset(file)
        while at is not None and (found := _message(file, at)):
            message, at = found
            if message.number(MESSAGE_KIND, "B") == RECORD_BATCH and (batch := message.table(MESSAGE_HEADER)):
                compression = batch.table(BATCH_COMPRESSION)
                return CODECS[compression.number(COMPRESSION_CODEC, "B")] if compression else None
    except (struct.error, IndexError, OverflowError) as error:
        raise pa.ArrowInvalid("a message's header is malformed") from error
    return None


def _first_batch_offset(file: pa.NativeFile) -> int | None:
    footer_end = file.size() - len(FILE_MAGIC) - 4
    size = int.from_bytes(file.read_at(4, footer_end), "little")
    return _Table(file.read_at(size, footer_end - size)).first_long(FOOTER_BATCHES)


def _message(file: pa.NativeFile, at: int) -> tuple[_Table, int] | None:
    """The header of the message at `at`, and where the next message starts."""
    if not 0 <= at < file.size():
        return None
    at += 4 * (file.read_at(4, at) == CONTINUATION)
    if not (size := min(int.from_bytes(file.read_at(4, at), "little"), file.size())):
        return None
    message = _Table(file.read_at(size, at + 4))
    return message, at + 4 + size + message.number(MESSAGE_BODY_BYTES, "Q")
