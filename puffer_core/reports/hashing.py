"""Texts as arrays of numbers, so that a book is compared without a Python object for each word."""

import numpy as np

from puffer_core.arrays import Array, Indices, Keys
from puffer_core.signatures.constants import MIX64_FIRST, WORD_BASE

_INVERSE = pow(WORD_BASE, -1, 2**64)
_BLOCK = 1 << 10


def code_points(text: str) -> Array:
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def stretch_hashes(items: Array, starts: Indices | slice, stops: Indices | slice) -> Keys:
    """A polynomial hash of each `items[start:stop]`, from running sums, so that its length costs nothing."""
    sums = _powers(WORD_BASE, len(items) + 1)
    sums[0] = 0
    sums[1:] *= items
    np.cumsum(sums, out=sums)
    hashes: Keys = sums[stops] - sums[starts]
    hashes *= _powers(_INVERSE, len(items) + 1)[starts]
    return hashes


def word_hashes(items: Array, starts: Indices, stops: Indices) -> Keys:
    """A hash of each word. It is scrambled, or hashing these again would confuse `ab c` with `ac b`."""
    hashes = stretch_hashes(items, starts, stops) + (stops - starts).view(np.uint64)
    hashes ^= hashes >> np.uint64(32)
    hashes *= np.uint64(MIX64_FIRST)
    return hashes


def _powers(base: int, count: int) -> Keys:
    """The first `count` powers of `base`. An outer product is faster than one long running product."""

    def first(factor: int, length: int) -> Keys:
        return np.append(np.uint64(1), np.full(length - 1, factor, np.uint64)).cumprod()

    coarse = first(pow(base, _BLOCK, 2**64), count // _BLOCK + 1)
    return np.multiply.outer(coarse, first(base, _BLOCK)).ravel()[:count]
