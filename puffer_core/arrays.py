"""Names for the arrays that are passed around, and small operations on them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Keys = NDArray[np.uint64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


def between(keys: Keys, low: int, high: int) -> slice:
    """Where sorted `keys` are from `low` to `high`, both included."""
    return slice(keys.searchsorted(np.uint64(low)), keys.searchsorted(np.uint64(high), "right"))


def starts_of_runs(values: Array) -> Mask:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def repeats_in(values: Array) -> Indices:
    """The rows whose value equals the one before it."""
    return np.flatnonzero(values[1:] == values[:-1]) + 1


def distinct(values: Array) -> Array:
    """`np.unique`, which in newer versions hashes integers, and takes up to a hundred times as long."""
    ordered = np.sort(values)
    return ordered[starts_of_runs(ordered)]


def are_among(values: Array, ordered: Array) -> Mask:
    """`np.isin` for a sorted list, without its call to `np.unique`."""
    return np.asarray(ordered.searchsorted(values, "left") < ordered.searchsorted(values, "right"))


def runs_of(values: Array) -> Iterator[tuple[int, slice]]:
    """Each run of equal integers, as its value and its place."""
    edges = [*np.flatnonzero(starts_of_runs(values)).tolist(), len(values)]
    for at in range(len(edges) - 1):
        yield int(values[edges[at]]), slice(edges[at], edges[at + 1])


def expand(starts: Indices, counts: Indices) -> Indices:
    """The ranges [start, start + count), one after another."""
    ends = np.cumsum(counts)
    shifts: Indices = np.repeat(starts - (ends - counts), counts)
    return shifts + np.arange(len(shifts))


def gathered(values: Array, rows: Array) -> Array:
    """`values[rows]`. NumPy is many times slower when it copies records field by field."""
    taken: Array = as_bytes(values).take(rows).view(values.dtype)
    return taken


def as_bytes(values: Array) -> Array:
    return values.view(f"V{values.itemsize}") if values.dtype.names else values


def concatenated(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate([*map(as_bytes, parts)]).view(parts[0].dtype)


def records(kind: np.dtype[Any], **fields: Any) -> Array:
    """The first field is an array. Any that is left out is zero."""
    made = np.zeros(len(next(iter(fields.values()))), kind)
    for name, column in fields.items():
        made[name] = column
    return made
