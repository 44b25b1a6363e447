"""From units to words, and from units, words or tokens to shingle hashes."""

import numpy as np
from numpy.typing import NDArray

from puffer_core.jit import inlined, subroutine
from puffer_core.signatures.constants import ALONE, GOLDEN32, MAX_UNITS_PER_CODE_POINT, SPACE, WORD_BASE
from puffer_core.signatures.lanes import (
    LANES,
    SLACK,
    append,
    first_lanes,
    lanes_equal,
    load,
    store,
)
from puffer_core.signatures.mixing import mix32, mix64
from puffer_core.signatures.normalise import CHUNK_BYTES

# Room for one chunk's units, those kept from the chunk before, and whole-vector writes past the end.
CAPACITY = CHUNK_BYTES * MAX_UNITS_PER_CODE_POINT + 4 * SLACK
LANE_NUMBERS = np.arange(LANES, dtype=np.uint32)


def word_powers() -> NDArray[np.uint64]:
    """Row 0: WORD_BASE to the power i. Row 1: to the power -(i + 1)."""
    inverse = pow(WORD_BASE, -1, 2**64)
    factors = np.array([[WORD_BASE], [inverse]], np.uint64).repeat(CAPACITY, axis=1)
    factors[0, 0] = 1
    return factors.cumprod(axis=1)


@subroutine
def split_words(
    units: NDArray[np.uint32],
    size: int,
    unfinished: np.uint64,
    powers: NDArray[np.uint64],
    sums: NDArray[np.uint64],
    ends: NDArray[np.uint32],
    low: NDArray[np.uint32],
    high: NDArray[np.uint32],
    count: int,
) -> tuple[int, np.uint64]:
    """Add the hash of each word that ends in units[:size] to low[:count] and high[:count].

    units[size] tells whether the last word ends. Returns the new count and the polynomial of the
    unfinished word. Running sums stand in for Horner's rule, whose multiplications wait for one another.
    """
    total = unfinished
    sums[0] = total
    for at in range(size):
        total += np.uint64(units[at] if units[at] != SPACE else 0) * powers[1, at]
        sums[at + 1] = total

    words = 0
    for at in range(0, size, LANES):
        here, following = load(units, at), load(units, at + 1)
        breaks = lanes_equal((here | following) & ALONE, ALONE) | lanes_equal(following, SPACE)
        last_units = breaks & ~lanes_equal(here, SPACE) & first_lanes(size - at)
        words = append(ends, words, load(LANE_NUMBERS, 0) + (at + 1), last_units)

    before = np.uint64(0)
    new_low, new_high = low[count:], high[count:]
    for word in range(words):
        end = ends[word]
        hashed = mix64((sums[end] - before) * powers[0, end])
        before = sums[end]
        new_low[word] = hashed
        new_high[word] = hashed >> np.uint64(32)
    return count + words, (total - before) * powers[0, size]


@inlined
def derive_high(low: NDArray[np.uint32], high: NDArray[np.uint32], count: int) -> None:
    """Units and tokens have 32 bits. Scrambled, they make a second hash that is independent of the first."""
    for at in range(0, count, LANES):
        store(high, at, mix32(load(low, at) + GOLDEN32))


@subroutine
def hash_windows(
    items: NDArray[np.uint32], count: int, size: int, base: int, out: NDArray[np.uint32]
) -> None:
    """out[i] = mix32 of the polynomial in `base` of items[i : i + size].

    These are a rolling hash's values. Doubling the window in a few passes gets eight of them at a time.
    """
    top_bit = 0
    while size >> (top_bit + 1):
        top_bit += 1
    source, width, power = items, 1, base
    for bit in range(top_bit - 1, -1, -1):
        if size >> bit & 1:
            for at in range(0, count - 2 * width, LANES):
                doubled = load(source, at) * power + load(source, at + width)
                store(out, at, doubled * base + load(items, at + 2 * width))
            width, power = 2 * width + 1, power * power * base
        else:
            for at in range(0, count - 2 * width + 1, LANES):
                store(out, at, load(source, at) * power + load(source, at + width))
            width, power = 2 * width, power * power
        source = out
    for at in range(0, count - size + 1, LANES):
        store(out, at, mix32(load(source, at)))
