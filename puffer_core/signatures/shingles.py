"""From units to words, and from units, words or tokens to shingle hashes."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from puffer_core.jit import inlined, subroutine
from puffer_core.signatures.constants import ALONE, GOLDEN32, SPACE, WORD_BASE
from puffer_core.signatures.lanes import (
    LANE_NUMBERS,
    LANES,
    SLACK,
    WIDE,
    append,
    get,
    lanes_equal,
    load,
    load_wide,
    minimum,
    put,
    store,
)
from puffer_core.signatures.mixing import mix32
from puffer_core.signatures.normalise import CHUNK_BYTES

# Room for one chunk's units (never more than its bytes),
# those kept from the chunk before, and whole-vector writes past the end.
CAPACITY = CHUNK_BYTES + 4 * SLACK


@cache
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
    unfinished: int,
    powers: NDArray[np.uint64],
    sums: NDArray[np.uint64],
    ends: NDArray[np.uint32],
    low: NDArray[np.uint32],
    high: NDArray[np.uint32],
    count: int,
) -> tuple[int, int]:
    """Add the hash of each word that ends in units[:size] to low[:count] and high[:count].

    units[size] tells whether the last word ends. Returns the new count and the polynomial of the
    unfinished word. Running sums stand in for Horner's rule, whose multiplications wait for one another.
    """
    total = unfinished
    sums[0] = total
    words = 0
    numbers = load(LANE_NUMBERS, 0) + 1
    for at in range(0, size, LANES):
        for lane in range(LANES):
            total += (get(units, at + lane) - SPACE) * get(powers, CAPACITY + at + lane)
            put(sums, at + lane + 1, total)
        here, following = load(units, at), load(units, at + 1)
        breaks = lanes_equal(minimum((here | following) & ALONE ^ ALONE, following ^ SPACE), 0)
        words = append(ends, words, numbers, breaks & ~lanes_equal(here, SPACE))
        numbers += LANES
    while words and ends[words - 1] > size:
        words -= 1

    before = 0
    for word in range(words):
        end = get(ends, word)
        total = get(sums, end)
        hashed = (total - before) * get(powers, end + 1)
        before = total
        put(low, count + word, hashed >> 32)
        put(high, count + word, hashed)
    return count + words, (get(sums, size) - before) * get(powers, size)


@inlined
def derive_high(low: NDArray[np.uint32], high: NDArray[np.uint32], count: int) -> None:
    """Units and tokens have 32 bits. Scrambled, they make a second hash that is independent of the first."""
    for at in range(0, count, WIDE):
        store(high, at, mix32(load_wide(low, at) + GOLDEN32))


@subroutine
def hash_windows(
    items: NDArray[np.uint32], count: int, size: int, base: int, out: NDArray[np.uint32]
) -> None:
    """out[i] = mix32 of the polynomial in `base` of items[i : i + size].

    These are a rolling hash's values. Two passes, over items and then over fours, get 32 at a time.
    """
    fours, squared = size // 4, base * base
    if fours:
        for at in range(0, count - 3, WIDE):
            front = load_wide(items, at) * base + load_wide(items, at + 1)
            store(out, at, front * squared + (load_wide(items, at + 2) * base + load_wide(items, at + 3)))
    for at in range(0, count - size + 1, WIDE):
        hashes = load_wide(out if fours else items, at)
        for place in range(at + 4, at + 4 * fours, 4):
            hashes = hashes * (squared * squared) + load_wide(out, place)
        for place in range(at + max(4 * fours, 1), at + size):
            hashes = hashes * base + load_wide(items, place)
        store(out, at, mix32(hashes))
