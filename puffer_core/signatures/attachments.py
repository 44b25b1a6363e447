"""A text may end in a seal: a digest of what its document holds besides text, such as images or tool calls.

A few characters more would hardly change a long text's signature, so the seal goes into every band key. Texts
with different seals then never meet, and those with the same seal match as they would without it.
"""

import numpy as np
from numpy.typing import NDArray

from puffer_core.signatures.buffers import Ragged

MARK = np.frombuffer("\N{OBJECT REPLACEMENT CHARACTER}".encode(), np.uint8)
DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
SHIFTS = np.arange(60, -1, -4, dtype=np.uint64)
SEAL_BYTES = len(MARK) + len(SHIFTS)
BEFORE_END = np.arange(-SEAL_BYTES, 0)


def write_seals(data: NDArray[np.uint8], ends: NDArray[np.int64], digests: NDArray[np.uint64]) -> None:
    at = ends[:, None] + BEFORE_END
    data[at[:, : len(MARK)]] = MARK
    data[at[:, len(MARK) :]] = DIGITS[digests[:, None] >> SHIFTS & 15]


def apply_seals(texts: Ragged, keys: NDArray[np.uint64]) -> None:
    """Changes the `keys` (documents, bands) of the texts that end in a seal."""
    ends = texts.offsets[1:]
    rows = np.flatnonzero(ends - texts.offsets[:-1] >= SEAL_BYTES)
    if not len(rows := rows[texts.data[ends[rows] - SEAL_BYTES] == MARK[0]]):
        return
    mark, digits = np.hsplit(texts.data[ends[rows, None] + BEFORE_END], [len(MARK)])
    is_sealed = (mark == MARK).all(axis=1) & np.isin(digits, DIGITS).all(axis=1) & (keys[rows, 0] != 0)
    digests = (DIGITS.searchsorted(digits[is_sealed]).astype(np.uint64) << SHIFTS).sum(axis=1)
    keys[rows[is_sealed]] = np.maximum(keys[rows[is_sealed]] ^ digests[:, None], 1)
