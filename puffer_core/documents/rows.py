"""Choose rows of tables, whatever their column types."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puffer_core.documents.arrays import POOL, Integers, Mask, to_arrow


def select(records: pa.Table, mask: Mask) -> pa.Table:
    """The rows where `mask` is true."""
    if mask.all():
        return records
    try:
        return pc.filter(records, to_arrow(mask), memory_pool=POOL)
    except pa.ArrowNotImplementedError:
        return _take_by_slices(records, np.flatnonzero(mask))


def pick(tables: Iterator[pa.Table], rows: Iterable[int]) -> Iterator[pa.Table]:
    """A table of one row for each of the sorted `rows`, which count through all of `tables`."""
    start = stop = 0
    for row in rows:
        while row >= stop:
            if (following := next(tables, None)) is None:
                return
            table, start, stop = following, stop, stop + len(following)
        yield table.slice(row - start, 1)


def weave(tables: list[pa.Table], order: Integers) -> pa.Table:
    """The rows numbered in `order`, which count through all of `tables`."""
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
