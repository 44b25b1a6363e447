"""Choose, measure and regroup the rows of tables, whatever their column types."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from puffer_core.documents.arrays import Integers, Mask, offsets_of, to_arrow, to_numpy, validity

STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
VIEWS = (pa.string_view(), pa.binary_view())
SLOT_BYTES = 8
# Readers decode this much at a time, which stays in the processor's cache.
STEP_BYTES = 1 << 20


def select(records: pa.Table, mask: Mask) -> pa.Table:
    if mask.all():
        return records
    try:
        return records.filter(to_arrow(mask))
    except pa.ArrowNotImplementedError:
        return _take_by_slices(records, np.flatnonzero(mask))


def pick(tables: Iterator[pa.Table], rows: Iterable[int]) -> Iterator[pa.Table]:
    """Each of the sorted `rows` of the tables set end to end, or as many as they hold."""
    start = stop = 0
    for row in rows:
        while row >= stop:
            if (following := next(tables, None)) is None:
                return
            table, start, stop = following, stop, stop + len(following)
        yield table.slice(row - start, 1)


def weave(tables: list[pa.Table], order: Integers) -> pa.Table:
    """Rows `order` of the tables set end to end."""
    records = pa.concat_tables(tables)
    try:
        return records.take(to_arrow(order))
    except pa.ArrowNotImplementedError:
        return _take_by_slices(records, order.astype(np.int64))


def _take_by_slices(records: pa.Table, rows: Integers) -> pa.Table:
    """Arrow can slice every type, but cannot filter or take them all."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else []
    slices = [records.slice(run[0], len(run)) for run in runs]
    return pa.concat_tables(slices or [records.slice(0, 0)]).combine_chunks()


def row_bytes(records: pa.Table) -> Integers:
    """About how large each row is, by its values alone and not by how they are chunked or encoded."""
    sizes = np.zeros(records.num_rows, np.int64)
    for column in records.columns:
        if len(column):
            sizes += np.concatenate([value_bytes(chunk) for chunk in column.chunks])
    return sizes


def value_bytes(array: pa.Array) -> Integers:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return value_bytes(array.storage)
    sizes = np.zeros(len(array), np.int64)
    if array.null_count == len(array):
        return sizes + SLOT_BYTES
    if kind in STRINGS:
        sizes += np.diff(offsets_of(array))
    elif kind in VIEWS:
        sizes += np.frombuffer(array.buffers()[1], np.int32, 4 * (array.offset + len(array)))[
            4 * array.offset :: 4
        ]
    elif pa.types.is_dictionary(kind):
        sizes += value_bytes(array.dictionary).take(to_numpy(array.indices), mode="clip") - SLOT_BYTES
    elif pa.types.is_struct(kind):
        for field in range(kind.num_fields):
            sizes += value_bytes(array.field(field))
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind):
        sizes += _list_bytes(array.values, offsets_of(array))
    elif pa.types.is_fixed_size_list(kind):
        sizes += _list_bytes(array.values, (array.offset + np.arange(len(array) + 1)) * kind.list_size)
    elif pa.types.is_fixed_size_binary(kind):
        sizes += kind.byte_width
    return (sizes * validity(array) if array.null_count else sizes) + SLOT_BYTES


def _list_bytes(values: pa.Array, offsets: Integers) -> Integers:
    if pa.types.is_primitive(values.type):
        return np.diff(offsets).astype(np.int64) * (values.type.bit_width // 8 or 1)
    before = np.cumulative_sum(value_bytes(values[offsets[0] : offsets[-1]]), include_initial=True)
    ends: Integers = before[offsets - offsets[0]]
    return np.diff(ends)


class Group(NamedTuple):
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
    regrouper = Regrouper(batch_bytes)
    for table in tables:
        yield from (group.records for group in regrouper.add(table))
    yield from (group.records for group in regrouper.rest())


def gather(steps: Iterable[tuple[pa.Table, int]], batch_bytes: int) -> Iterator[pa.Table]:
    """Joins small tables of known sizes. A large one goes alone, which spares its reader a copy."""
    held: list[pa.Table] = []
    held_bytes = 0
    for step, size in steps:
        is_large = size >= batch_bytes // 8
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
