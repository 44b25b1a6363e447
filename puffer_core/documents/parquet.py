"""Parquet from any writer, read in bounded steps whatever the size of its row groups."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.documents import limits
from puffer_core.documents.base import RecordWriter, Sink
from puffer_core.documents.columns import Columns
from puffer_core.documents.tabular import TabularFile

READ_BUFFERS_BYTES = 32 << 20
STEP_BYTES = 1 << 20
FIRST_STEP_ROWS = 8
MOST_STEP_ROWS = 1024


class ParquetFile(TabularFile):
    format_name = "Parquet"

    def __init__(self, file: pa.NativeFile, name: str) -> None:
        super().__init__(file, name)
        with self._decoding():
            self._metadata = pq.ParquetFile(file).metadata
            self.schema = self._reader().schema_arrow

    def _reader(self) -> pq.ParquetFile:
        # Spark's INT96 times are microseconds, and may lie outside the years that nanoseconds can hold.
        from_spark = any(key.startswith(b"org.apache.spark") for key in self._metadata.metadata or ())
        return pq.ParquetFile(
            self._file,
            metadata=self._metadata,
            pre_buffer=False,
            buffer_size=max(READ_BUFFERS_BYTES // max(self._metadata.num_columns, 8), 1 << 16),
            coerce_int96_timestamp_unit="us" if from_spark else "ns",
            page_checksum_verification=True,
        )

    def records(self, batch_bytes: int, only: Columns | None = None) -> Iterator[pa.Table]:
        names = only and list(dict.fromkeys(".".join(path) for path in self._paths(only).values()))
        held: list[pa.RecordBatch] = []
        held_bytes = 0
        with self._decoding():
            for step, size in self._steps(min(batch_bytes, STEP_BYTES), names):
                held.append(step)
                held_bytes += size
                if held_bytes >= batch_bytes:
                    yield pa.Table.from_batches(held)
                    held, held_bytes = [], 0
        if held:
            yield pa.Table.from_batches(held)

    def _steps(self, step_bytes: int, names: list[str] | None) -> Iterator[tuple[pa.RecordBatch, int]]:
        """Each step is sized by the one before, as the footer does not say how far an encoding expands."""
        reader, rows = self._reader(), FIRST_STEP_ROWS
        for index in range(self._metadata.num_row_groups):
            group = self._metadata.row_group(index)
            if not group.num_rows:
                continue
            stored_row_bytes = group.total_byte_size // group.num_rows + 1
            if stored_row_bytes > 2 * limits.DOCUMENT_BYTES:
                raise limits.too_large(f"A row in row group {index} of {self.name!r}")
            most_rows = min(step_bytes // stored_row_bytes + 1, MOST_STEP_ROWS)
            for step in reader.iter_batches(min(rows, most_rows), [index], names, use_threads=False):
                size = step.get_total_buffer_size()
                rows = min(step_bytes * step.num_rows // (size + 1) + 1, 8 * rows, MOST_STEP_ROWS)
                reader.reader.set_batch_size(min(rows, most_rows))
                yield step, size

    @contextmanager
    def writer(self, sink: Sink, workers: int) -> Iterator[RecordWriter]:
        codec = self._metadata.row_group(0).column(0).compression if self._metadata.num_row_groups else "NONE"
        codec = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4"}.get(codec, codec)
        with pq.ParquetWriter(sink, self.schema, compression=codec, use_dictionary=False) as writer:
            yield writer
