"""Exact copies within a chunk. They have the same matches, so only the first of each kind looks for them."""

import numpy as np

from puffer_core.arrays import Array, Indices, Keys, expand, gathered, records, starts_of_runs
from puffer_core.index.sorting import sort_entries
from puffer_core.sizes import SIZES

COPY = np.dtype([("row", "<u4"), ("first", "<u4"), ("rank", "<u8")])


def find_copies(identities: Keys, ranks: Keys | None) -> Array:
    """From the identity band's keys. The first of each kind, in the order of the corpus, is left out."""
    keys, rows = sort_entries(identities, np.arange(len(identities), dtype=np.uint32))
    starts = np.flatnonzero(starts_of_runs(keys))
    sizes = np.diff(starts, append=len(keys))
    many = (sizes >= SIZES.fewest_copies) & (keys[starts] != 0)
    rows, kinds = rows[expand(starts[many], sizes[many])], starts[many].repeat(sizes[many])
    if ranks is not None:
        rows = rows[np.lexsort((ranks[rows], kinds))]
    is_first = starts_of_runs(kinds)
    firsts, rows = rows[is_first].repeat(sizes[many] - 1), rows[~is_first]
    return records(COPY, row=rows, first=firsts, rank=0 if ranks is None else ranks[rows])


def distinct_matches(askers: Indices, matches: Array) -> tuple[Indices, Array]:
    """Each once, though several bands have found it. `askers` are sorted, and stay so."""
    columns = np.isnan(matches["similarity"]), matches["holder"], askers
    order = np.lexsort(columns)
    order = order[np.any([starts_of_runs(column[order]) for column in columns], axis=0)]
    return askers[order], gathered(matches, order)


def inherited(copies: Array, base: int, askers: Indices, matches: Array) -> tuple[Indices, Array]:
    """For `copies` of a chunk that starts at number `base`, the matches of their firsts among `askers`."""
    start, stop = (askers.searchsorted(copies["first"] + np.int64(base), side) for side in ("left", "right"))
    theirs = gathered(matches, expand(start, stop - start))
    theirs["rank"] = copies["rank"].repeat(stop - start)
    return (copies["row"] + np.int64(base)).repeat(stop - start), theirs
