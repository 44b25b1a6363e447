"""Cuts and joins a stream of tables into groups of about one size."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from puffer_core.documents.row_sizes import row_bytes

STEP_BYTES = 1 << 20  # what a reader decodes at a time when it is asked for no batch size


class Group(NamedTuple):
    """Rows that are encoded together, and about how many bytes they take."""

    records: pa.Table
    size: int


class Regrouper:
    """Cuts a stream of rows into groups of about `group_bytes`, the same however the rows arrive."""

    def __init__(self, group_bytes: int) -> None:
        self._group_bytes = max(group_bytes, 1)
        self._held: list[pa.Table] = []
        self._held_bytes = 0

    def add(self, records: pa.Table) -> Iterator[Group]:
        """The groups that these rows complete."""
        ends = np.cumsum(row_bytes(records))
        start = passed = 0
        while start < len(ends):
            last = min(
                int(np.searchsorted(ends, passed + self._group_bytes - self._held_bytes)), len(ends) - 1
            )
            self._held.append(records.slice(start, last + 1 - start))
            self._held_bytes += int(ends[last]) - passed
            start, passed = last + 1, int(ends[last])
            if self._held_bytes >= self._group_bytes:
                yield from self.rest()

    def rest(self) -> Iterator[Group]:
        held, size, self._held, self._held_bytes = self._held, self._held_bytes, [], 0
        if held:
            yield Group(pa.concat_tables(held), size)


def regroup(tables: Iterable[pa.Table], batch_bytes: int) -> Iterator[pa.Table]:
    """The same rows in tables of about `batch_bytes`, cutting large tables and joining small ones."""
    regrouper = Regrouper(batch_bytes)
    for table in tables:
        yield from (group.records for group in regrouper.add(table))
    yield from (group.records for group in regrouper.rest())


def gather(steps: Iterable[tuple[pa.Table, int]], batch_bytes: int) -> Iterator[pa.Table]:
    """Joins small tables, given with their sizes, and cuts none. A large one goes alone, saving a copy."""
    held: list[pa.Table] = []
    held_bytes = 0
    for step, size in steps:
        is_large = size >= min(batch_bytes // 2, 2 * STEP_BYTES)
        if held and (is_large or held_bytes + size > batch_bytes):
            yield pa.concat_tables(held)
            held, held_bytes = [], 0
        if is_large:
            yield step
        else:
            held.append(step)
            held_bytes += size
    if held:
        yield pa.concat_tables(held)
