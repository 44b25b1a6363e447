"""Arrow IPC: the stream that `datasets` saves, and the file that pandas and Polars do."""

import mmap
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice

import pyarrow as pa
import pyarrow.ipc as ipc

from puffer_core.documents import limits
from puffer_core.documents.arrow.messages import FILE_MAGIC, batch_headers, decoded_bytes
from puffer_core.documents.base import RecordWriter, Sink
from puffer_core.documents.columns import Columns
from puffer_core.documents.grouping import regroup
from puffer_core.documents.packing import (
    has_type,
    is_string_dictionary,
    packed,
    with_fields,
    with_one_dictionary,
)
from puffer_core.documents.tabular import TabularFile
from puffer_core.documents.writing import GroupWriter
from puffer_core.sizes import SIZES
from puffer_core.threads import Workers

AS_BINARY = {
    pa.string(): pa.binary(),
    pa.large_string(): pa.large_binary(),
    pa.string_view(): pa.binary_view(),
}


class ArrowFile(TabularFile):
    """An Arrow IPC stream or file. It is written back as the same one of the two, with the same codec."""

    format_name = "Arrow IPC"

    def __init__(self, file: pa.NativeFile, name: str) -> None:
        super().__init__(file, name)
        with self._decoding():
            self._is_stream = self._file.read_at(len(FILE_MAGIC), 0) != FILE_MAGIC
            self._set_schema(self._reader().schema)
            self._codec = next((header.codec for header in batch_headers(self._file, self._is_stream)), None)

    def _reader(self) -> ipc.RecordBatchStreamReader | ipc.RecordBatchFileReader:
        options = ipc.IpcReadOptions(use_threads=False)
        if self._is_stream:
            return ipc.open_stream(self._file.get_stream(0, self._file.size()), options=options)
        return ipc.open_file(self._file, options=options)

    def _records(self, batch_bytes: int, only: Columns | str | None) -> Iterator[pa.Table]:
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
                for field, column in zip(batch.schema, batch.columns, strict=True):
                    column.view(with_fields(field, _as_binary).type).validate(full=True)
                passed += len(batch)
                yield pa.Table.from_batches([batch])

    def _within_limit(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Looks at each compressed batch's stated size before Arrow expands it."""
        for index, header in enumerate(batch_headers(self._file, self._is_stream)):
            if decoded_bytes(self._file, header) > max(header.rows, 1) * SIZES.document_bytes:
                raise limits.too_large(f"{self.name!r}, a row in record batch {index}")
            yield from islice(batches, 1)
        yield from batches

    @contextmanager
    def writer(self, sink: Sink, workers: Workers) -> Iterator[RecordWriter]:
        start = ipc.new_stream if self._is_stream else ipc.new_file
        options = ipc.IpcWriteOptions(compression=self._codec, use_threads=False)
        must_wait = not self._is_stream and has_type(pa.struct(self.schema), is_string_dictionary)
        with (
            start(pa.PythonFile(sink, mode="w"), self.schema, options=options) as file,
            _spooled(file, self.schema) if must_wait else nullcontext(file) as target,
            GroupWriter(packed, target.write_batch, workers).open(self.schema) as writer,
        ):
            yield writer


@contextmanager
def _spooled(file: ipc.RecordBatchFileWriter, schema: pa.Schema) -> Iterator[ipc.RecordBatchStreamWriter]:
    """The file format has one dictionary for all batches, so they wait on disk until the last is known."""
    with tempfile.TemporaryFile() as spool:
        with ipc.new_stream(spool, schema) as stream:
            yield stream
        spool.flush()
        mapped = pa.py_buffer(mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ))
        for batch in with_one_dictionary(ipc.open_stream(mapped).read_all()):
            file.write_batch(batch)


def _as_binary(field: pa.Field) -> pa.Field:
    return field.with_type(next((new for old, new in AS_BINARY.items() if field.type == old), field.type))
