"""Arrays of fixed-width rows, each ending in its own checksum, so that a reader checks only what it reads.

A block of a table is such a row, and so is a stored signature.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from puffer_core.arrays import Indices, Keys
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.sizes import SIZES
from puffer_core.storage import Blob, Store
from puffer_core.threads import checkpoint

CHECKSUM_BYTES = 8

# Each 32-bit word is multiplied by an odd number of its own, so no change to one word goes unseen.
_MULTIPLIERS = np.array([xxhash.xxh32_intdigest(b"", seed) | 1 for seed in range(4096)], "<u4").view("<u8")
_LOW, _HALF = np.uint64(2**32 - 1), np.uint64(32)


class Window(NamedTuple):
    """One read: consecutive rows of a stored array."""

    words: Keys  # (rows, words a row), of which only those at `rows` were asked for
    rows: Indices
    first: int  # the number of the first row in `words`
    asked: slice  # which of the requested rows these are
    salt: np.uint64


def salt_of(path: str, offset: int) -> np.uint64:
    """Ties a row to its place, so that good bytes in the wrong place fail too."""
    return np.uint64(xxhash.xxh3_64_intdigest(path.encode(), offset) >> 1)


def windows(store: Store, blob: Blob, offset: int, row_bytes: int, rows: Indices) -> Iterator[Window]:
    """Read sorted `rows` of the array at `offset`, near ones together. They are not yet checked."""
    if not len(rows):
        return
    per_window = max(1, SIZES.window_bytes // row_bytes)
    edges = [0, len(rows)]
    if rows[-1] - rows[0] > min(per_window, store.read_gap // row_bytes):
        apart = np.diff((rows - rows[0]) // per_window) > 0
        apart |= np.diff(rows) > store.read_gap // row_bytes + 1
        edges[1:1] = (np.flatnonzero(apart) + 1).tolist()
    asked = [slice(edges[at], edges[at + 1]) for at in range(len(edges) - 1)]
    spans = [(int(rows[part.start]), int(rows[part.stop - 1]) + 1) for part in asked]
    ranges = [(offset + first * row_bytes, offset + stop * row_bytes) for first, stop in spans]
    salt = salt_of(blob.path, offset)
    pieces = store.read_ranges(blob, ranges, min(blob.size, len(rows) * row_bytes))
    for part, (first, _), data in zip(asked, spans, pieces, strict=True):
        checkpoint()
        words = np.frombuffer(data, np.uint64).reshape(-1, row_bytes // 8)
        words.flags.writeable = False  # one type, so one compiled kernel
        yield Window(words, rows[part] - first, first, part, salt + np.uint64(first))


def checked_windows(store: Store, blob: Blob, offset: int, row_bytes: int, rows: Indices) -> Iterator[Window]:
    for window in windows(store, blob, offset, row_bytes, rows):
        if not _are_intact(window.words, window.rows, window.salt):
            raise store.damaged(blob.path, "fails a checksum")
        yield window


@inlined
def checksum(words: Keys, row: int, salt: np.uint64) -> np.uint64:
    """Of all words of a row but the last, which is where it is stored."""
    total, count = salt + np.uint64(row), words.shape[1] - 1
    # Only working files have rows so wide that the multipliers come round again.
    for first in range(0, count, len(_MULTIPLIERS)):
        for at in range(np.uint64(min(count - first, len(_MULTIPLIERS)))):
            word, factors = words[np.uint64(row), np.uint64(first) + at], _MULTIPLIERS[at]
            total += (word & _LOW) * (factors & _LOW) + (word >> _HALF) * (factors >> _HALF)
    return total


@kernel_without_allocation
def add_checksums(words: Keys, salt: np.uint64) -> None:
    for row in range(len(words)):
        words[row, -1] = checksum(words, row, salt)


@kernel_without_allocation
def _are_intact(words: Keys, rows: Indices, salt: np.uint64) -> bool:
    for row in rows:  # noqa: SIM110  (numba has no generator expressions)
        if words[row, -1] != checksum(words, row, salt):
            return False
    return True
