"""Parquet from any writer, read in bounded steps whatever the size of its row groups."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.documents import limits
from puffer_core.documents.base import RecordWriter, Sink
from puffer_core.documents.columns import Columns
from puffer_core.documents.grouping import STEP_BYTES, gather
from puffer_core.documents.parquet.footer import Joiner, read_tail
from puffer_core.documents.parquet.groups import CODECS_NOTE, GroupEncoder, codecs_of
from puffer_core.documents.rows import pick
from puffer_core.documents.sizes import row_bytes
from puffer_core.documents.tabular import TabularFile
from puffer_core.documents.writing import GroupWriter

READ_BUFFERS_BYTES = 32 << 20
STEP_GROWTH = 16
# Bounds the harm when short texts give way to long ones.
MOST_STEP_ROWS = 1024


class ParquetFile(TabularFile):
    format_name = "Parquet"

    def __init__(self, file: pa.NativeFile, name: str) -> None:
        super().__init__(file, name)
        with self._decoding():
            self._tail = read_tail(self._file)
            self._metadata = pq.ParquetFile(pa.BufferReader(self._tail)).metadata
            self._reader = self._open_reader()
            self._set_schema(self._reader.schema_arrow)

    def _open_reader(self) -> pq.ParquetFile:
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

    def _records(self, batch_bytes: int, only: Columns | str | None) -> Iterator[pa.Table]:
        return gather(self._steps(batch_bytes, only, range(self._metadata.num_row_groups)), batch_bytes)

    def records_at(self, rows: Sequence[int], only: Columns) -> Iterator[pa.Table]:
        stop = 0
        for group in range(self._metadata.num_row_groups):
            start, stop = stop, stop + self._metadata.row_group(group).num_rows
            inside = rows[bisect_left(rows, start) : bisect_left(rows, stop)]
            steps = (step for step, _ in self._steps(STEP_BYTES, only, [group]))
            yield from pick(steps, (row - start for row in inside))

    def _steps(
        self, batch_bytes: int, only: Columns | str | None, groups: Iterable[int]
    ) -> Iterator[tuple[pa.Table, int]]:
        """Each step is sized by the one before, as the footer does not say how far an encoding expands."""
        names = [only] if isinstance(only, str) else None
        if isinstance(only, Columns):
            names = sorted({name for _, name in self._paths(only)})
        reader, rows, passed = self._reader, 1, 0
        has_dictionary = any(pa.types.is_dictionary(kind) for _, kind in self._fields)
        with self._decoding(lambda: f" from row {passed} on"):
            for group in groups:
                most_rows = min(batch_bytes // self._stored_row_bytes(group) + 1, MOST_STEP_ROWS)
                for batch in reader.iter_batches(min(rows, most_rows), [group], names, use_threads=False):
                    step = pa.Table.from_batches([batch])
                    held = step.get_total_buffer_size()
                    size = int(row_bytes(step).sum()) if has_dictionary else held
                    rows = min(batch_bytes * len(step) // (size + 1) + 1, STEP_GROWTH * rows, MOST_STEP_ROWS)
                    reader.reader.set_batch_size(min(rows, most_rows))
                    passed += len(step)
                    yield step, max(size, held)
        if passed != (promised := self._metadata.num_rows):
            raise self._damaged(f"its footer counts {promised} rows and its pages hold {passed}")

    def _stored_row_bytes(self, index: int) -> int:
        group = self._metadata.row_group(index)
        size: int = max(group.total_byte_size, 0) // max(group.num_rows, 1) + 1
        if size > limits.DOCUMENT_BYTES:
            raise limits.too_large(f"{self.name!r}, a row in row group {index}")
        return size

    @contextmanager
    def writer(self, sink: Sink, workers: int) -> Iterator[RecordWriter]:
        codecs = codecs_of(self._metadata)
        joiner = Joiner(sink, self._tail)
        encoder = GroupEncoder(self._metadata, codecs)
        with GroupWriter(encoder, joiner.append, workers).open(self.schema) as writer:
            yield writer
        joiner.finish(
            self._metadata.metadata or {}, "" if joiner.rows else f"{CODECS_NOTE}{','.join(codecs)}"
        )
