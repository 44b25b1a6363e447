"""Cuts a stream of bytes into WARC records, as FastWARC parses them, and keeps each record's own bytes."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

from fastwarc.warc import ArchiveIterator, WarcRecordType

from puffer_core.documents import limits
from puffer_core.sizes import SIZES

CONVERSION, WARCINFO = int(WarcRecordType.conversion), int(WarcRecordType.warcinfo)
BLANK_LINE = b"\r\n\r\n"
MOST_HEADER_BYTES = 1 << 20


class WarcRecord(NamedTuple):
    """One record's bytes, its FastWARC type, and where its body lies in them."""

    raw: bytes
    kind: int
    start: int  # of the body, within `raw`
    end: int

    def headers(self) -> list[tuple[str, str]]:
        """The name and value of each."""
        lines = self.raw[: self.start].decode(errors="replace").strip().split("\r\n")[1:]
        return [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]


class WarcSplitter:
    """Iterates over the records in a stream of bytes.

    FastWARC does not give out a record's original bytes. So this poses as the file that it reads, and keeps
    what was read until the record is whole.
    """

    def __init__(self, pieces: Iterator[bytes], name: str) -> None:
        self._pieces, self._name = pieces, name
        self._held = bytearray()
        self._held_from = 0
        self._position = 0
        self.reached = 1  # the record being read

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        start = self._position - self._held_from
        if start > SIZES.document_bytes + 2 * MOST_HEADER_BYTES:
            raise self._too_large()
        if start == len(self._held):
            self._held += next(self._pieces, b"")
        data = bytes(memoryview(self._held)[start : start + size])
        self._position += len(data)
        return data

    def __iter__(self) -> Iterator[WarcRecord]:
        """A record ends where the next one starts, so each is given out one step late."""
        previous = None
        records = ArchiveIterator(
            cast(BinaryIO, self), parse_http=False, stream_detect=False, max_header_len=MOST_HEADER_BYTES
        )
        for record in records:
            if previous:
                yield self._cut(record.stream_pos, *previous)
            else:
                self._take(record.stream_pos)
            if record.content_length > SIZES.document_bytes:
                raise self._too_large()
            previous = int(record.record_type), record.content_length
        if previous:
            yield self._cut(self._position, *previous)

    def _take(self, until: int) -> bytes:
        size, self._held_from = until - self._held_from, until
        data = bytes(memoryview(self._held)[:size])
        del self._held[:size]
        return data

    def _cut(self, until: int, kind: int, body_bytes: int) -> WarcRecord:
        """Takes the next record, and checks its length: FastWARC gives out a cut one as if it were whole."""
        raw = self._take(until)
        start = raw.find(BLANK_LINE) + len(BLANK_LINE)
        end = start + body_bytes
        # It also reads records whose lines end in a bare line feed as headers of the next one.
        if start < len(BLANK_LINE) or end > len(raw) or raw[end:].strip() or b"\n\n" in raw[:start]:
            raise EOFError(
                "the record does not have the length that it states, or its lines do not end in CRLF"
            )
        self.reached += 1
        return WarcRecord(raw, kind, start, end)

    def _too_large(self) -> Exception:
        return limits.too_large(f"{self._name!r}, record {self.reached}")
