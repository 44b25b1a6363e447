"""Arrow IPC: the stream that `datasets` saves, and the file that pandas and Polars do."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa
import pyarrow.ipc as ipc

from puffer_core.documents import limits
from puffer_core.documents.arrays import one_chunk
from puffer_core.documents.arrow_messages import FILE_MAGIC, batch_headers, decoded_bytes
from puffer_core.documents.base import RecordWriter, Sink
from puffer_core.documents.columns import Columns
from puffer_core.documents.rows import regroup
from puffer_core.documents.tabular import TabularFile
from puffer_core.documents.writing import GroupWriter

AS_BINARY = {
    pa.string(): pa.binary(),
    pa.large_string(): pa.large_binary(),
    pa.string_view(): pa.binary_view(),
}
WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class ArrowFile(TabularFile):
    format_name = "Arrow IPC"

    def __init__(self, file: pa.NativeFile, name: str) -> None:
        super().__init__(file, name)
        with self._decoding():
            self._is_stream = file.read_at(len(FILE_MAGIC), 0) != FILE_MAGIC
            self._set_schema(self._reader().schema)
            self._codec = next((header.codec for header in batch_headers(file, self._is_stream)), None)

    def _reader(self) -> ipc.RecordBatchStreamReader | ipc.RecordBatchFileReader:
        options = ipc.IpcReadOptions(use_threads=False)
        if self._is_stream:
            return ipc.open_stream(self._file.get_stream(0, self._file.size()), options=options)
        return ipc.open_file(self._file, options=options)

    def _records(self, batch_bytes: int, only: Columns | None) -> Iterator[pa.Table]:
        return regroup(self._batches(), batch_bytes)

    def _batches(self) -> Iterator[pa.Table]:
        passed = 0
        with self._decoding(lambda: f" from row {passed} on"):
            reader = self._reader()
            batches = reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches))
            for batch in self._within_limit(batches) if self._codec else batches:
                # IPC hands over the file's own offsets, which kernels must be able to trust. Bad UTF-8 is
                # left for `extract`, which can name the row.
                batch.validate()
                for column in batch.columns:
                    column.view(_retyped(column.type, AS_BINARY)).validate(full=True)
                passed += len(batch)
                yield pa.Table.from_batches([batch])

    def _within_limit(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Looks at each compressed batch's stated size before Arrow expands it."""
        for index, header in enumerate(batch_headers(self._file, self._is_stream)):
            if decoded_bytes(self._file, header) > max(header.rows, 1) * limits.DOCUMENT_BYTES:
                raise limits.too_large(f"{self.name!r}, a row in record batch {index}")
            yield from islice(batches, 1)
        yield from batches

    @contextmanager
    def writer(self, sink: Sink, workers: int) -> Iterator[RecordWriter]:
        start = ipc.new_stream if self._is_stream else ipc.new_file
        options = ipc.IpcWriteOptions(compression=self._codec, use_threads=False)
        with (
            start(pa.PythonFile(sink, mode="w"), self.schema, options=options) as file,
            GroupWriter(_packed, file.write_batch, workers).open(self.schema) as writer,
        ):
            yield writer


def _packed(records: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([_copied(column) for column in records.columns], schema=records.schema)


def _copied(column: pa.ChunkedArray) -> pa.Array:
    """Free of other rows' bytes: IPC pads a slice with its neighbours, and writes a view's whole buffer."""
    if not column.num_chunks:
        return one_chunk(column)
    if (plain := _retyped(column.type, WITHOUT_VIEWS)) == column.type:
        return pa.concat_arrays(column.chunks)
    return pa.concat_arrays(column.cast(plain).chunks).cast(column.type)


def _retyped(kind: pa.DataType, changes: dict[pa.DataType, pa.DataType]) -> pa.DataType:
    """`kind` with `changes` made at every depth."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_retyped(field.type, changes)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return make(kind.value_field.with_type(_retyped(kind.value_type, changes)))
    return next((new for old, new in changes.items() if kind == old), kind)
