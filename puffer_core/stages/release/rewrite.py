"""Writes one file's rows to where their fates send them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from puffer_core.documents.files import DocumentFile, open_documents, select, weave
from puffer_core.errors import InputError
from puffer_core.index.arrays import Array, Indices
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.release.inputs import require_unchanged
from puffer_core.stages.release.records import FileRecord
from puffer_core.stages.release.removals import HISTORICAL, KEPT, QUARANTINED
from puffer_core.storage import SourceFile

Numbered = tuple[pa.Table, Indices]  # records, and the row of each in the input file


class Rewriter:
    """Stages a new published file for `file`, whose rows have `fates`."""

    def __init__(self, attempt: Attempt, file: FileRecord, fates: Array, threads: int) -> None:
        self._attempt, self._file, self._fates, self._threads = attempt, file, fates, threads
        self._batch_bytes = attempt.fits(16, 8 << 20)

    def from_input(
        self, source: SourceFile, decoded: tuple[DocumentFile, list[pa.Table]] | None
    ) -> FileRecord:
        sources = self._attempt.site.sources
        check = partial(require_unchanged, sources, self._file, source)
        try:
            if decoded:
                written = self._write(decoded[0], self._numbered(decoded[1], None), with_quarantine=True)
            else:
                with open_documents(partial(sources.open, source.url), self._file.path) as opened:
                    rows = self._numbered(opened.records(self._batch_bytes), None)
                    written = self._write(opened, rows, with_quarantine=True)
        except (InputError, OSError):
            check()
            raise
        check()
        return written

    def from_corpus(
        self, published: str, published_rows: Indices, reserve: str, reserve_rows: Indices
    ) -> FileRecord:
        """Weave the published file and its reserve back into the order of the input."""
        store, path = self._attempt.store, self._file.path
        with (
            open_documents(partial(store.open, published), path) as kept,
            open_documents(partial(store.open, reserve), path) as lost,
        ):
            rows = _woven(
                self._numbered(kept.records(self._batch_bytes), published_rows),
                self._numbered(lost.records(self._batch_bytes), reserve_rows),
            )
            return self._write(kept, rows, with_quarantine=False)

    def _numbered(self, tables: Iterable[pa.Table], rows: Indices | None) -> Iterator[Numbered]:
        expected, start = self._file.rows if rows is None else len(rows), 0
        for table in tables:
            start, first = start + len(table), start
            if start > expected:
                break
            if len(table):
                yield table, np.arange(first, start) if rows is None else rows[first:start]
        if start != expected:
            raise InputError(f"{self._file.path!r} no longer has the {expected} rows that were signed.")

    def _write(self, like: DocumentFile, rows: Iterable[Numbered], with_quarantine: bool) -> FileRecord:
        attempt, fates = self._attempt, self._fates
        paths = {KEPT: attempt.new_path("work", "staged-*")}
        if attempt.base.settings.keep_removed and (fates == HISTORICAL).any():
            paths[HISTORICAL] = attempt.new_path("releases", "reserve-*")
        if with_quarantine and (fates == QUARANTINED).any():
            paths[QUARANTINED] = attempt.new_path("releases", f"quarantine-*/{self._file.path}")
        with ExitStack() as stack:
            sinks = {fate: stack.enter_context(attempt.store.writer(path)) for fate, path in paths.items()}
            writers = {
                fate: stack.enter_context(like.writer(sink, self._threads)) for fate, sink in sinks.items()
            }
            for records, numbers in rows:
                for fate, writer in writers.items():
                    if (mask := fates[numbers] == fate).any():
                        writer.write(select(records, mask))
        blobs = {fate: sink.blob for fate, sink in sinks.items()}
        return replace(
            self._file,
            published=blobs[KEPT],
            published_rows=int((fates == KEPT).sum()),
            reserve=blobs.get(HISTORICAL),
            quarantine=blobs.get(QUARANTINED, self._file.quarantine),
            owed=None,
            owed_rows=0,
        )


def _woven(left: Iterator[Numbered], right: Iterator[Numbered]) -> Iterator[Numbered]:
    heads = {stream: head for stream in (left, right) if (head := next(stream, None))}
    while heads:
        last = min(rows[-1] for _, rows in heads.values())
        tables, numbers = [], []
        for stream, (table, rows) in list(heads.items()):
            count = int(rows.searchsorted(last, "right"))
            tables.append(table.slice(0, count))
            numbers.append(rows[:count])
            if head := (table.slice(count), rows[count:]) if count < len(rows) else next(stream, None):
                heads[stream] = head
            else:
                del heads[stream]
        together = np.concatenate(numbers)
        order = together.argsort(kind="stable")
        yield weave(tables, order), together[order]
