"""Joins Parquet files into one by mending their footers, because pyarrow writes a file on one core only."""

import pyarrow as pa

from puffer_core.documents.base import Sink
from puffer_core.documents.thrift import BINARY, I64, LIST, STRUCT, Decoder, Field, Struct, encode

MAGIC = b"PAR1"
TRAILER_BYTES = 8  # the footer's length, then the magic
USUAL_FOOTER_BYTES = 1 << 16

# Field numbers in parquet.thrift.
FILE_SCHEMA, FILE_ROWS, FILE_GROUPS, FILE_KEY_VALUES = 2, 3, 4, 5
GROUP_COLUMNS, GROUP_ROWS, GROUP_OFFSET, GROUP_ORDINAL = 1, 3, 5, 7
COLUMN_OFFSET, COLUMN_METADATA = 2, 3
METADATA_OFFSETS = (9, 10, 11)
ELEMENT_TYPE, ELEMENT_LENGTH, ELEMENT_REPETITION, ELEMENT_NAME, ELEMENT_CHILDREN = 1, 2, 3, 4, 5
FIXED_LENGTH_TYPE = 7


def read_tail(file: pa.NativeFile) -> bytes:
    """The end of a file, which holds the whole footer if the file is Parquet."""
    size = file.size()
    tail: bytes = file.read_at(min(size, USUAL_FOOTER_BYTES), max(size - USUAL_FOOTER_BYTES, 0))
    needed = _tail_bytes(tail)
    if tail.endswith(MAGIC) and len(tail) < needed <= size:
        tail = file.read_at(needed, size - needed)
    return tail[-needed:]


def _tail_bytes(data: bytes | memoryview) -> int:
    return int.from_bytes(data[-TRAILER_BYTES : -len(MAGIC)], "little") + TRAILER_BYTES


class Joiner:
    """Takes files of one schema. The result has the metadata and type annotations of the file `original`."""

    def __init__(self, sink: Sink, original_tail: bytes, key_values: dict[bytes, bytes]) -> None:
        self._sink = sink
        self._original_schema = Decoder(original_tail).struct(until=FILE_SCHEMA)[FILE_SCHEMA].value[1]
        self._key_values = key_values
        self._footer: Struct = {}
        self._groups: list[bytes] = []
        self._rows = 0
        self._moved_by = 0
        sink.write(MAGIC)

    def append(self, file: pa.Buffer) -> None:
        data = memoryview(file).cast("B")
        pages = data[len(MAGIC) : -_tail_bytes(data)]
        self._footer = Decoder(data[-_tail_bytes(data) :]).struct()
        for group in self._footer[FILE_GROUPS].value[1]:
            group.pop(GROUP_ORDINAL, None)
            self._move(group, (GROUP_OFFSET,))
            for column in group[GROUP_COLUMNS].value[1]:
                self._move(column, (COLUMN_OFFSET,))
                self._move(column[COLUMN_METADATA].value, METADATA_OFFSETS)
            self._groups.append(encode(STRUCT, group))
            self._rows += group[GROUP_ROWS].value
        self._sink.write(pages)
        self._moved_by += len(pages)

    def _move(self, fields: Struct, offsets: tuple[int, ...]) -> None:
        for number in offsets:
            if number in fields and fields[number].value:
                fields[number] = Field(I64, fields[number].value + self._moved_by)

    def finish(self) -> None:
        schema = _annotated(self._footer[FILE_SCHEMA].value[1], self._original_schema)
        fields = self._footer | {
            FILE_SCHEMA: Field(LIST, (STRUCT, schema)),
            FILE_ROWS: Field(I64, self._rows),
            FILE_GROUPS: Field(LIST, (STRUCT, self._groups)),
        }
        if pairs := [
            {1: Field(BINARY, key), 2: Field(BINARY, value)} for key, value in self._key_values.items()
        ]:
            fields[FILE_KEY_VALUES] = Field(LIST, (STRUCT, pairs))
        footer = encode(STRUCT, fields)
        self._sink.write(footer + len(footer).to_bytes(4, "little") + MAGIC)


def _annotated(written: list[Struct], original: list[Struct]) -> list[Struct]:
    """Restores what Arrow has no type for, such as ENUM and INTERVAL, wherever values are stored alike."""
    if len(written) != len(original):
        return written
    pairs = zip(written[1:], original[1:], strict=True)
    return [original[0], *(old if _storage(new) == _storage(old) else new for new, old in pairs)]


def _storage(element: Struct) -> list[object]:
    numbers = [ELEMENT_TYPE, ELEMENT_REPETITION, ELEMENT_NAME, ELEMENT_CHILDREN]
    if ELEMENT_TYPE in element and element[ELEMENT_TYPE].value == FIXED_LENGTH_TYPE:
        numbers.append(ELEMENT_LENGTH)
    return [element[number].value if number in element else 0 for number in numbers]
