"""Marks: for one input file, the rows that exclusions have caught."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from puffer_core.arrays import Indices, Mask, starts_of_runs
from puffer_core.catalog.records import FileRecord
from puffer_core.catalog.tables import put_table, read_table
from puffer_core.documents.arrays import to_arrow, to_numpy
from puffer_core.storage import Store

# Stands in for an exclusion's number where a row belongs in a reserve or a quarantine but is not there: it
# was erased, and when the exclusion was lifted its input could not be read.
GONE = 0


class Marks(NamedTuple):
    """One element for each time that an exclusion catches a row. The fields name the stored columns."""

    rows: Indices
    exclusions: Indices  # their numbers
    entries: Indices  # which of its list's entries, its texts or its items; -1 if that is unknown
    erases: Indices  # 1 or 0

    @classmethod
    def of(cls, rows: Indices, exclusion: int, entries: Indices | int, erases: bool) -> "Marks":
        return cls(rows, *(np.full(len(rows), value, np.int64) for value in (exclusion, entries, erases)))

    def only(self, which: Mask | Indices) -> "Marks":
        return Marks(*(column[which] for column in self)) if len(self.rows) else self

    def by(self, exclusions: Collection[int]) -> "Marks":
        return self.only(np.isin(self.exclusions, list(exclusions))) if len(self.rows) else self

    def moved(self, rows: Indices) -> "Marks":
        """Renumber marks that were made on a selection of a file's rows. `rows` is that selection."""
        return self._replace(rows=rows[self.rows])

    def held_out(self, rows: int) -> Mask:
        """For each of a file's `rows`, whether an exclusion catches it."""
        return _mask(self.rows[self.exclusions != GONE], rows)

    def erased(self, rows: int) -> Mask:
        return _mask(self.rows[self.erases == 1], rows)

    def equals(self, other: "Marks") -> bool:
        return self is other or all(map(np.array_equal, self, other))


NO_MARKS = Marks(*np.empty((4, 0), np.int64))


def joined(parts: Iterable[Marks]) -> Marks:
    """All the marks, sorted by row, without repeats."""
    if not (filled := [part for part in parts if len(part.rows)]):
        return NO_MARKS
    marks = Marks(*map(np.concatenate, zip(*filled, strict=True)))
    marks = marks.only(np.lexsort((marks.entries, marks.exclusions, marks.rows)))
    return marks.only(np.any([starts_of_runs(column) for column in marks], axis=0))


def read_marks(store: Store, file: FileRecord) -> Marks:
    return Marks(*map(to_numpy, read_table(store, file.marks, Marks._fields))) if file.marks else NO_MARKS


def with_marks(store: Store, path: str, file: FileRecord, marks: Marks) -> FileRecord:
    table = pa.table(dict(zip(Marks._fields, map(to_arrow, marks), strict=True)))
    blob = put_table(store, path, table) if len(marks.rows) else None
    return replace(file, marks=blob, marked_by=tuple(np.unique(marks.exclusions).tolist()))


def _mask(rows: Indices, count: int) -> Mask:
    mask = np.zeros(count, bool)
    mask[rows] = True
    return mask
