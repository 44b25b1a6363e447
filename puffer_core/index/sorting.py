"""Stable sorting and merging of keys with their values."""

from itertools import pairwise

import numpy as np

from puffer_core.arrays import Array, Indices, Keys, concatenated, gathered
from puffer_core.jit import kernel, kernel_without_allocation, subroutine
from puffer_core.signatures.lanes import choose, get, put

_FITS_CACHE = 8192  # a piece this small is sorted by one more pass, with about two bins a key
_WIDE_BITS = 8
_FEW = 24
_MOST_MERGED = 16  # more runs are quicker to sort than to merge in pairs
_KERNEL_VALUES = (np.uint32, np.uint64)  # the types of value that kernels move


def sort_entries(keys: Keys, values: Array) -> tuple[Keys, Array]:
    if values.dtype not in _KERNEL_VALUES:
        sorted_keys, order = sort_entries(keys, np.arange(len(keys), dtype=np.uint32))
        return sorted_keys, gathered(values, order)
    sorted_keys, sorted_values = np.empty(len(keys), np.uint64), np.empty(len(keys), values.dtype)
    _sort(*_plain(keys, values), sorted_keys, sorted_values)
    return sorted_keys, sorted_values


def merge_entries(runs: list[tuple[Keys, Array]]) -> tuple[Keys, Array]:
    """Sorted runs, none of them empty, as one. It empties the list, so that each run is freed early."""
    overlaps = any(before[0][-1] > after[0][0] for before, after in pairwise(runs))
    if not overlaps or len(runs) > _MOST_MERGED or runs[0][1].dtype not in _KERNEL_VALUES:
        keys, values = (concatenated(column) for column in zip(*runs, strict=True))
        runs.clear()
        return sort_entries(keys, values) if overlaps else (keys, values)
    while len(runs) > 1:
        at = min(range(len(runs) - 1), key=lambda at: len(runs[at][0]) + len(runs[at + 1][0]))
        left, right = _plain(*runs[at]), _plain(*runs[at + 1])
        size = len(left[0]) + len(right[0])
        runs[at : at + 2] = [(np.empty(size, np.uint64), np.empty(size, left[1].dtype))]
        _merge(*left, *right, *runs[at])
    return runs.pop()


def sorting_order(numbers: Array) -> Indices:
    """A stable `argsort` of 64-bit integers, taken as unsigned."""
    return sort_entries(numbers.view(np.uint64), np.arange(len(numbers), dtype=np.uint32))[1].astype(np.int64)


def _plain(keys: Keys, values: Array) -> tuple[Keys, Array]:
    """Of one layout and one mutability, because numba would compile a kernel for each."""
    return np.require(keys, requirements=["C", "W"]), np.require(values, requirements=["C", "W"])


@kernel
def _sort(keys: Keys, values: Array, out_keys: Keys, out_values: Array) -> None:
    """Most significant digit first. Digits come from each piece's own range, so skew costs little."""
    ends = np.empty(4 * _FITS_CACHE + 1, np.uint32)
    spare_keys, spare_values = np.empty(_FITS_CACHE, keys.dtype), np.empty(_FITS_CACHE, values.dtype)
    pieces = [(0, len(keys))]
    from_keys, from_values = keys, values
    is_first = True
    while pieces:
        start, stop = pieces.pop()
        size = stop - start
        to_keys, to_values = out_keys[start:stop], out_values[start:stop]
        if not is_first:
            if size > len(spare_keys):
                spare_keys, spare_values = np.empty(size, keys.dtype), np.empty(size, values.dtype)
            from_keys, from_values = spare_keys[:size], spare_values[:size]
            for at in range(size):
                from_keys[at] = to_keys[at]
                from_values[at] = to_values[at]
        is_first = False

        low, high = ~np.uint64(0), np.uint64(0)
        for at in range(size):
            low, high = min(low, from_keys[at]), max(high, from_keys[at])
        most_bins = np.uint64(1 << _WIDE_BITS if size > _FITS_CACHE else 4 * size + 1)
        shift = np.uint64(0)
        while size and (high - low) >> shift >= most_bins:
            shift += np.uint64(1)
        bins = np.int64((high - low) >> shift) + 1 if size else 0

        ends[:bins] = 0
        for at in range(size):
            ends[(from_keys[at] - low) >> shift] += np.uint32(1)
        total, largest = np.uint32(0), np.uint32(0)
        for digit in range(bins):
            count = ends[digit]
            ends[digit] = total
            total, largest = np.uint32(total + count), max(largest, count)
        for at in range(size):
            key = from_keys[at]
            bin_of_key = (key - low) >> shift
            place = ends[bin_of_key]
            ends[bin_of_key] = place + np.uint32(1)
            to_keys[place] = key
            to_values[place] = from_values[at]
        if shift == 0:
            continue

        # Crowded bins become pieces. Between them, no key is more than a few places from home.
        done = 0
        if largest > _FEW:
            for digit in range(bins):
                begin, end = int(np.int64(ends[digit - 1])) if digit else 0, int(np.int64(ends[digit]))
                if end - begin > _FEW:
                    _insertion_sort(to_keys, to_values, done, begin)
                    pieces.append((start + begin, start + end))
                    done = end
        _insertion_sort(to_keys, to_values, done, size)


@subroutine
def _insertion_sort(keys: Keys, values: Array, start: int, stop: int) -> None:
    one = np.uint64(1)
    for at in range(np.uint64(start + 1), np.uint64(stop)):
        key = keys[at]
        if keys[at - one] > key:
            value, place = values[at], np.uint64(at)
            while place > np.uint64(start) and keys[place - one] > key:
                keys[place], values[place] = keys[place - one], values[place - one]
                place -= one
            keys[place], values[place] = key, value


@kernel_without_allocation
def _merge(
    left_keys: Keys, left_values: Array, right_keys: Keys, right_values: Array, keys: Keys, values: Array
) -> None:
    """Works from both ends at once, since each step at one end must wait for the step before."""
    left = right = 0
    left_last, right_last = len(left_keys) - 1, len(right_keys) - 1
    while left <= left_last and right <= right_last:
        # In so many steps, neither end can run past a side.
        for _ in range(min(left_last - left, right_last - right) + 1):
            a, b = np.uint64(get(left_keys, left)), np.uint64(get(right_keys, right))
            put(keys, left + right, min(a, b))
            put(values, left + right, choose(a <= b, get(left_values, left), get(right_values, right)))
            left, right = left + int(a <= b), right + int(a > b)

            a, b = np.uint64(get(left_keys, left_last)), np.uint64(get(right_keys, right_last))
            last = left_last + right_last + 1
            put(keys, last, max(a, b))
            put(values, last, choose(a > b, get(left_values, left_last), get(right_values, right_last)))
            left_last, right_last = left_last - int(a > b), right_last - int(a <= b)
    for at in range(left, left_last + 1):
        keys[at + right], values[at + right] = left_keys[at], left_values[at]
    for at in range(right, right_last + 1):
        keys[at + left], values[at + left] = right_keys[at], right_values[at]
