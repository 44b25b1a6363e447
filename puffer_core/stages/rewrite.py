"""Writes one file's rows to where their fates send them. No row reaches `data/` by any other way."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from puffer_core.arrays import Indices
from puffer_core.catalog.fates import NOWHERE, PUBLISHED, QUARANTINE, RESERVE, Placement
from puffer_core.catalog.inputs import require_unchanged
from puffer_core.catalog.marks import Marks, joined
from puffer_core.catalog.records import FileRecord
from puffer_core.documents.base import RecordWriter
from puffer_core.documents.categories import UsedCategories
from puffer_core.documents.files import Columns, DocumentFile, open_documents, select, weave
from puffer_core.errors import InputError
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.decoded import DecodedInputs
from puffer_core.storage import Sink, SourceFile
from puffer_core.threads import in_order

Numbered = tuple[pa.Table, Indices]  # records, and the row of each in the input file

_log = logging.getLogger("puffer_core")


class Rewriter:
    """Stages the published file, the reserve and the quarantine of `file`, each with its rows of `wanted`.

    Every row passes the gate on its way. What that catches is added to `marks`, and moved in `wanted`.
    """

    def __init__(
        self, job: ChangeJob[Any], file: FileRecord, columns: Columns, wanted: Placement, has_erased: bool
    ) -> None:
        self._job, self._file, self._columns = job, file, columns
        self._has_erased = has_erased  # whether a row is known to be erased before any passes the gate
        self._batch_bytes = job.budget.text_bytes(8 << 20)
        self.wanted, self.marks = wanted, list[Marks]()
        self._unseen_columns = {one.column for one in job.gate.exclusions if one.column and file.rows}

    def from_input(self, source: SourceFile) -> FileRecord:
        sources, outputs = self._job.session.sources, (PUBLISHED, RESERVE, QUARANTINE)
        check = partial(require_unchanged, sources, self._file, source)
        try:
            if decoded := self._job.once(DecodedInputs).take(source):
                written = self._write(decoded.file, lambda: self._numbered(decoded.records, None), outputs)
            else:
                with open_documents(partial(sources.open, source.url), self._file.path) as opened:
                    written = self._write(
                        opened, lambda: self._numbered(self._records(opened), None), outputs
                    )
        except (InputError, OSError):
            check()
            raise
        check()
        self._warn_of_unseen_columns()
        return written

    def from_corpus(self, paths: dict[int, str], stored: Placement, outputs: Iterable[int]) -> FileRecord:
        """Write `outputs` again from the stored files at `paths`, woven back into the order of the input."""
        with ExitStack() as stack:
            rows = {place: np.flatnonzero(stored.rows == place) for place in paths}
            files = {
                place: stack.enter_context(
                    open_documents(
                        partial(self._job.store.open, path),
                        self._file.path,
                        len(rows[place]) if place == QUARANTINE else None,
                    )
                )
                for place, path in paths.items()
            }

            def read() -> Iterator[Numbered]:
                streams = [self._numbered(self._records(files[place]), rows[place]) for place in paths]
                return _woven(streams) if streams[1:] else streams[0]

            return self._write(next(iter(files.values())), read, outputs)

    def _warn_of_unseen_columns(self) -> None:
        """A source that renames its column would otherwise get past an opt-out in silence."""
        warned = self._job.once(_exclusions_warned_of)
        for one in self._job.gate.exclusions:
            if one.column in self._unseen_columns and one.name not in warned:
                warned.add(one.name)
                _log.warning(
                    "The exclusion %r catches nothing in files without the column %r, such as %r.",
                    one.name,
                    one.column,
                    self._file.path,
                )

    def _records(self, file: DocumentFile) -> Iterator[pa.Table]:
        return file.records(self._batch_bytes, workers=self._job.crew)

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

    def _write(
        self, like: DocumentFile, read: Callable[[], Iterable[Numbered]], outputs: Iterable[int]
    ) -> FileRecord:
        job, categories = self._job, self._categories_to_keep(like, read)
        if categories:
            like.forget_listed_categories()
        paths = {
            PUBLISHED: job.transaction.new_path("work", "staged-*"),
            RESERVE: job.transaction.new_path("releases", "reserve-*"),
            QUARANTINE: job.transaction.new_path("releases", f"quarantine-*/{self._file.path}"),
        }
        sinks: dict[int, Sink] = {}
        writers: dict[int, RecordWriter] = {}
        with ExitStack() as stack:

            def writer_for(place: int) -> RecordWriter:
                if place not in writers:
                    sinks[place] = stack.enter_context(job.store.writer(paths[place]))
                    writers[place] = stack.enter_context(like.writer(sinks[place], job.crew))
                return writers[place]

            if PUBLISHED in outputs:
                writer_for(PUBLISHED)  # a file that keeps no row is published too
            for sorted_out in in_order(partial(self._through_gate, like, outputs), read(), job.crew):
                for place, records in sorted_out.items():
                    writer_for(place).write(categories.narrow(records) if categories else records)
        names = {PUBLISHED: "published", RESERVE: "reserve", QUARANTINE: "quarantine"}
        blobs = {names[place]: sinks[place].blob if place in sinks else None for place in outputs}
        return replace(self._file, **blobs)

    def _categories_to_keep(
        self, file: DocumentFile, read: Callable[[], Iterable[Numbered]]
    ) -> UsedCategories | None:
        """None if all stay. Finding out takes a pass of its own over the rows."""
        if not (file.has_scales and any(one.erases for one in self._job.gate.exclusions)):
            return None
        categories = UsedCategories()
        for records, numbers in read():
            self._through_gate(file, (), (records, numbers))
            categories.add(select(records, self.wanted.rows[numbers] != NOWHERE))
        has_erased = self._has_erased or joined(self.marks).erases.any()
        return categories if has_erased or self._job.gate.listing_unused(categories) else None

    def _through_gate(
        self, file: DocumentFile, outputs: Iterable[int], batch: Numbered
    ) -> dict[int, pa.Table]:
        """The batch's rows for each of `outputs` that gets any."""
        (records, numbers), gate = batch, self._job.gate
        if gate.exclusions:
            is_bad = self.wanted.rows[numbers] == QUARANTINE
            found = [gate.judge(file, records, self._columns, self._unseen_columns).moved(numbers)]
            found += (
                [gate.judge_bad_rows(file, select(records, is_bad)).moved(numbers[is_bad])]
                if is_bad.any()
                else []
            )
            self.wanted.hold_out(marks := joined(found))
            self.marks.append(marks)
        places = self.wanted.rows[numbers]
        counts = np.bincount(places, minlength=QUARANTINE + 1).tolist()
        return {place: select(records, places == place) for place in outputs if counts[place]}


def _exclusions_warned_of(_: ChangeJob[Any]) -> set[str]:
    return set()


def _woven(streams: list[Iterator[Numbered]]) -> Iterator[Numbered]:
    heads = {stream: head for stream in streams if (head := next(stream, None))}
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
