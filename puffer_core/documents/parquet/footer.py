"""Joins Parquet files into one by mending their footers, because pyarrow writes a file on one core only."""

import pyarrow as pa

from puffer_core.documents.base import Sink
from puffer_core.documents.parquet import thrift
from puffer_core.documents.parquet.thrift import I64, Field, Struct

MAGIC = b"PAR1"
TRAILER_BYTES = 8  # the footer's length, then the magic
USUAL_FOOTER_BYTES = 1 << 16

# Field numbers in parquet.thrift.
FILE_SCHEMA, FILE_ROWS, FILE_GROUPS, FILE_KEY_VALUES, FILE_WRITER = 2, 3, 4, 5, 6
GROUP_COLUMNS, GROUP_OFFSET, GROUP_ORDINAL = 1, 5, 7
COLUMN_OFFSET, COLUMN_METADATA = 2, 3
OFFSETS = [
    (GROUP_OFFSET,),
    (GROUP_COLUMNS, COLUMN_OFFSET),
    *((GROUP_COLUMNS, COLUMN_METADATA, page_offset) for page_offset in (9, 10, 11)),
]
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
    """Takes files of one schema. The result has the type annotations of the file `original`."""

    def __init__(self, sink: Sink, original_tail: bytes) -> None:
        self._sink = sink
        self._original_schema = thrift.fields_of(original_tail, until=FILE_SCHEMA)[FILE_SCHEMA]
        self._footer: Struct = {}
        self._groups: list[bytes] = []
        self.rows = 0
        self._moved_by = 0
        sink.write(MAGIC)

    def append(self, file: pa.Buffer) -> None:
        data = memoryview(file).cast("B")
        self._footer = thrift.fields_of(bytes(data[-_tail_bytes(data) :]))
        if not (rows := thrift.to_integer(self._footer[FILE_ROWS].value)):
            return  # `datasets` cannot read a row group that has no rows
        for group in thrift.structs_of(self._footer[FILE_GROUPS].value):
            fields = thrift.fields_of(
                thrift.with_added(group, OFFSETS, self._moved_by) if self._groups else group
            )
            fields.pop(GROUP_ORDINAL, None)
            self._groups.append(thrift.struct_of(fields))
        self._sink.write(pages := data[len(MAGIC) : -_tail_bytes(data)])
        self._moved_by += len(pages)
        self.rows += rows

    def finish(self, key_values: dict[bytes, bytes], note: str) -> None:
        """`note` follows the name of the library that wrote the pages."""
        fields = self._footer | {
            FILE_SCHEMA: _annotated(self._footer[FILE_SCHEMA], self._original_schema),
            FILE_ROWS: Field(I64, thrift.integer(self.rows)),
            FILE_GROUPS: thrift.list_of(self._groups),
            FILE_WRITER: thrift.binary(f"parquet-cpp-arrow version {pa.cpp_version}{note}".encode()),
        }
        pairs = [{1: thrift.binary(key), 2: thrift.binary(value)} for key, value in key_values.items()]
        if pairs:
            fields[FILE_KEY_VALUES] = thrift.list_of([thrift.struct_of(pair) for pair in pairs])
        footer = thrift.struct_of(fields)
        self._sink.write(footer + len(footer).to_bytes(4, "little") + MAGIC)


def _annotated(written: Field, original: Field) -> Field:
    """Restores what Arrow has no type for, such as ENUM and INTERVAL, wherever values are stored alike."""
    if written == original:
        return written
    new, old = thrift.structs_of(written.value), thrift.structs_of(original.value)
    if len(new) != len(old):
        return written
    pairs = zip(new[1:], old[1:], strict=True)
    return thrift.list_of([old[0], *(was if _storage(now) == _storage(was) else now for now, was in pairs)])


def _storage(element: bytes) -> list[bytes]:
    values = {number: field.value for number, field in thrift.fields_of(element).items()}
    numbers = [ELEMENT_TYPE, ELEMENT_REPETITION, ELEMENT_NAME, ELEMENT_CHILDREN]
    if values.get(ELEMENT_TYPE) == thrift.integer(FIXED_LENGTH_TYPE):
        numbers.append(ELEMENT_LENGTH)
    return [values.get(number, thrift.integer(0)) for number in numbers]
