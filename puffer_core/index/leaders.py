"""The leaders of a bucket: its first holders with distinct signatures. Only they are compared with."""

from typing import NamedTuple

import numpy as np

from puffer_core.index.arrays import Array, Indices, starts_of_runs
from puffer_core.jit import kernel


class Leaders(NamedTuple):
    """All but `rows` have one value for each holder."""

    rows: Indices  # which holders are leaders
    original: Indices  # the first holder in the bucket with the same signature
    start: Indices  # where the bucket's leaders start in `rows`
    stop: Indices  # where those that come before this holder end
    is_surplus: Array  # distinct, but past the limit


def leaders_of(buckets: Array, signatures: Array, limit: int | None) -> Leaders:
    """Holders come bucket by bucket, earliest first."""
    starts = starts_of_runs(buckets)
    first = np.flatnonzero(starts)[starts.cumsum() - 1]
    original = _originals(first, signatures)
    is_distinct = original == np.arange(len(original))
    distinct_before = is_distinct.cumsum() - is_distinct
    is_leader = is_distinct & (distinct_before - distinct_before[first] < (limit or len(original)))
    before = is_leader.cumsum() - is_leader
    return Leaders(np.flatnonzero(is_leader), original, before[first], before, is_distinct & ~is_leader)


@kernel
def _originals(first: Indices, signatures: Array) -> Indices:
    """Open addressing, in a table for each bucket. `first` is where each holder's bucket starts."""
    count, width = signatures.shape
    original = np.empty(count, np.int64)
    table = np.full(2 * count, -1, np.int64)
    start = 0
    while start < count:
        stop = start + 1
        while stop < count and first[stop] == start:
            stop += 1
        slots = np.uint64(2 * (stop - start))
        for row in range(start, stop):
            slot = np.uint64(0)
            if stop - start > 2:
                mixed = np.uint32(0)
                for at in range(width):
                    factor = np.uint32(np.uint32(at * at + at + 1) * np.uint32(0x9E3779B1))
                    mixed = np.uint32(mixed + np.uint32(np.uint32(signatures[row, at]) * factor))
                slot = np.uint64(np.uint32(mixed * np.uint32(0x85EBCA6B))) * slots >> np.uint64(32)
            while True:
                other = table[2 * start + np.int64(slot)]
                if other < 0:
                    table[2 * start + np.int64(slot)] = other = row
                    break
                difference = np.uint8(0)
                for at in range(width):
                    difference |= signatures[row, at] ^ signatures[other, at]
                if not difference:
                    break
                slot = slot + np.uint64(1) if slot + np.uint64(1) < slots else np.uint64(0)
            original[row] = other
        start = stop
    return original
