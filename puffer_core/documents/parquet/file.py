"""Parquet from any writer, read in bounded steps whatever the size of its row groups."""

from base64 import b64decode, b64encode
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.documents import limits
from puffer_core.documents.arrays import POOL
from puffer_core.documents.base import RecordWriter, Sink
from puffer_core.documents.categories import without_category_lists
from puffer_core.documents.columns import Columns
from puffer_core.documents.grouping import STEP_BYTES, gather
from puffer_core.documents.parquet.footer import Joiner, read_tail
from puffer_core.documents.parquet.groups import CODECS_NOTE, GroupEncoder, codecs_of
from puffer_core.documents.row_sizes import row_bytes
from puffer_core.documents.rows import pick
from puffer_core.documents.tabular import TabularFile
from puffer_core.documents.writing import GroupWriter
from puffer_core.sizes import SIZES
from puffer_core.threads import Workers, chained

# Shared by a file's columns. In a remote file, each turn to another column's pages is a new request.
READ_BUFFERS_BYTES, REMOTE_READ_BUFFERS_BYTES = 2 << 20, 32 << 20
ARROW_SCHEMA = b"ARROW:schema"  # the key under which Arrow writers store their own types
STEP_GROWTH = 16
# Bounds the harm when short texts give way to long ones.
MOST_STEP_ROWS = 1024
# Threads take row groups in runs. A remote file is read ahead past the end of a run, so its runs are longer.
RUN_BATCHES, REMOTE_RUN_BYTES = 2, 64 << 20


class ParquetFile(TabularFile):
    """A Parquet file. It is written back with the same schema, codecs and metadata."""

    format_name = "Parquet"

    def __init__(self, file: pa.NativeFile, name: str, open_again: Callable[[], pa.NativeFile]) -> None:
        super().__init__(file, name)
        self._open_again, self._step_rows = open_again, 1
        with self._decoding():
            self._tail = read_tail(self._file)
            self._metadata = pq.ParquetFile(pa.BufferReader(self._tail)).metadata
            self._key_values: dict[bytes, bytes] = self._metadata.metadata or {}
            self._reader = self._open_reader()
            self._set_schema(self._reader.schema_arrow)
            self._has_dictionary = any(pa.types.is_dictionary(kind) for _, kind in self._fields)
            groups = [self._metadata.row_group(index) for index in range(self._metadata.num_row_groups)]
            self._group_bytes = [max(group.total_byte_size, 0) for group in groups]
            self._starts = [0, *accumulate(group.num_rows for group in groups)]
        if (held := self._starts[-1]) != (promised := self._metadata.num_rows):
            raise self._damaged(f"its footer counts {promised} rows and its row groups hold {held}")

    def _open_reader(self) -> pq.ParquetReader:
        # Spark's INT96 times are microseconds, and may lie outside the years that nanoseconds can hold.
        from_spark = any(key.startswith(b"org.apache.spark") for key in self._key_values)
        buffers = REMOTE_READ_BUFFERS_BYTES if isinstance(self._file, pa.PythonFile) else READ_BUFFERS_BYTES
        reader = pq.ParquetReader(memory_pool=POOL)
        reader.open(
            self._file,
            metadata=self._metadata,
            pre_buffer=False,
            buffer_size=max(buffers // max(self._metadata.num_columns, 8), 1 << 16),
            coerce_int96_timestamp_unit="us" if from_spark else "ns",
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
        return reader

    def _records(self, batch_bytes: int, only: Columns | str | None) -> Iterator[pa.Table]:
        groups = range(self._metadata.num_row_groups)
        return gather(self._steps(batch_bytes, self._leaves(only), groups), batch_bytes)

    def _records_on_threads(
        self, batch_bytes: int, only: Columns | None, workers: Workers
    ) -> Iterator[pa.Table]:
        run_bytes = REMOTE_RUN_BYTES if isinstance(self._file, pa.PythonFile) else RUN_BATCHES * batch_bytes
        ends = [total // max(run_bytes, 1) for total in accumulate(self._group_bytes, initial=0)]
        cuts = [0, *(at for at in range(1, len(ends) - 1) if ends[at] != ends[at - 1]), len(ends) - 1]
        runs, idle, leaves = [range(*cut) for cut in pairwise(cuts)], [self], self._leaves(only)
        depth = 2 + max(sum(self._group_bytes[run.start : run.stop]) for run in runs) // max(batch_bytes, 1)

        def read(groups: range) -> Generator[pa.Table, None, None]:
            try:
                file = idle.pop()
            except IndexError:
                file = twins.enter_context(self._twin())
            yield from gather(file._steps(batch_bytes, leaves, groups), batch_bytes)
            idle.append(file)

        with (
            ExitStack() as twins,
            closing(chained(map(read, runs), workers if runs[1:] else 1, depth)) as records,
        ):
            yield from records

    def _twin(self) -> "ParquetFile":
        """The same file for another thread, without reading its footer again."""
        twin = copy(self)
        twin._read_from(self._open_again())
        twin._reader = twin._open_reader()
        return twin

    def records_at(self, rows: Sequence[int], only: Columns) -> Iterator[pa.Table]:
        leaves = self._leaves(only)
        for group, (start, stop) in enumerate(pairwise(self._starts)):
            inside = rows[bisect_left(rows, start) : bisect_left(rows, stop)]
            steps = (step for step, _ in self._steps(STEP_BYTES, leaves, range(group, group + 1)))
            yield from pick(steps, (row - start for row in inside))

    def _steps(
        self, batch_bytes: int, leaves: list[int] | None, groups: range
    ) -> Iterator[tuple[pa.Table, int]]:
        """Each step is sized by the one before, as the footer does not say how far an encoding expands."""
        reader, passed = self._reader, self._starts[groups.start]
        rows = self._step_rows if groups.start else 1
        with self._decoding(lambda: f" from row {passed} on"):
            for group in groups:
                most_rows = min(batch_bytes // self._stored_row_bytes(group) + 1, MOST_STEP_ROWS)
                for batch in reader.iter_batches(min(rows, most_rows), [group], leaves, use_threads=False):
                    step = pa.Table.from_batches([batch])
                    held = step.get_total_buffer_size()
                    size = int(row_bytes(step).sum()) if self._has_dictionary else held
                    rows = min(batch_bytes * len(step) // (size + 1) + 1, STEP_GROWTH * rows, MOST_STEP_ROWS)
                    reader.set_batch_size(min(rows, most_rows))
                    passed, self._step_rows = passed + len(step), rows
                    yield step, max(size, held)
        if passed != (promised := self._starts[groups.stop]):
            raise self._damaged(f"its footer counts {promised} rows where its pages hold {passed}")

    def _leaves(self, only: Columns | str | None) -> list[int] | None:
        """The stored columns that make up the named ones. None stands for all."""
        if only is None:
            return None
        paths = self._near_paths(only) if isinstance(only, str) else self._paths(only).values()
        names = {".".join(path) for path in paths}
        return [
            leaf
            for leaf, path in enumerate(self._reader.column_paths)
            if not names.isdisjoint(accumulate(path, "{}.{}".format))
        ]

    def _stored_row_bytes(self, group: int) -> int:
        size = self._group_bytes[group] // max(self._starts[group + 1] - self._starts[group], 1) + 1
        if size > SIZES.document_bytes:
            raise limits.too_large(f"{self.name!r}, a row in row group {group}")
        return size

    @contextmanager
    def writer(self, sink: Sink, workers: Workers) -> Iterator[RecordWriter]:
        codecs = codecs_of(self._metadata)
        joiner = Joiner(sink, self._tail)
        encoder = GroupEncoder(self._metadata, codecs)
        with GroupWriter(encoder, joiner.append, workers).open(self.schema) as writer:
            yield writer
        joiner.finish(self._key_values, "" if joiner.rows else f"{CODECS_NOTE}{','.join(codecs)}")

    def forget_listed_categories(self) -> None:
        super().forget_listed_categories()
        if encoded := self._key_values.get(ARROW_SCHEMA):
            stored = pa.ipc.read_schema(pa.py_buffer(b64decode(encoded)))
            self._key_values[ARROW_SCHEMA] = b64encode(without_category_lists(stored).serialize())
