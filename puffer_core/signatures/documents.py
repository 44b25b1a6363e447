"""The CPU kernels that take each document through every step, a chunk at a time, in constant memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures import SIMHASH_BITS, Layout, SigningRule
from puffer_core.signatures.constants import EMPTY, HIGH_BASE, LOW_BASE, SPACE
from puffer_core.signatures.lanes import LANES, aligned_words, copy, store
from puffer_core.signatures.minhash import fill_bins, finish_minhash
from puffer_core.signatures.normalise import CHUNK_BYTES, Reader, read_entries, settle
from puffer_core.signatures.reserves import fill_half_reserves, fill_reserves
from puffer_core.signatures.shingles import CAPACITY, derive_high, hash_windows, split_words, word_powers
from puffer_core.signatures.simhash import cast_votes, finish_simhash

# Shingles wait for their reserves while this many fit, since later ones mostly fill the bins they left empty.
_MOST_PENDING = 4 * CAPACITY


class Shape(NamedTuple):
    """A rule, as numbers that a kernel can take."""

    simhash: bool
    words: bool
    shingle_size: int
    layout: Layout
    rows: int

    @staticmethod
    def of(rule: SigningRule) -> "Shape":
        return Shape(
            rule.method == "simhash", rule.shingle == "word", rule.shingle_size, rule.layout, rule.rows
        )


class Scratch(NamedTuple):
    """One call's working memory. Items are what shingles are made of: units, words or tokens."""

    powers: NDArray[np.uint64]
    sums: NDArray[np.uint64]
    votes: NDArray[np.uint64]
    spare: NDArray[np.uint32]
    units: NDArray[np.uint32]
    low_items: NDArray[np.uint32]
    high_items: NDArray[np.uint32]
    low_shingles: NDArray[np.uint32]
    high_shingles: NDArray[np.uint32]
    minima: NDArray[np.uint32]
    reserves: NDArray[np.uint32]


def new_scratch() -> Scratch:
    # Items and their shingles must not lie a multiple of 4 KiB apart, or loads wait for unrelated stores.
    sizes = [CAPACITY] * 4 + [_MOST_PENDING + CAPACITY] * 2 + [CAPACITY] * 2
    rows = aligned_words(sum(sizes))
    return Scratch(
        word_powers(),
        np.empty(CAPACITY, np.uint64),
        np.empty(SIMHASH_BITS, np.uint64),
        *(rows[stop - size : stop] for size, stop in zip(sizes, np.cumsum(sizes), strict=True)),
    )


@kernel_without_allocation
def sign_texts(
    data: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    shape: Shape,
    reader: Reader,
    scratch: Scratch,
    keys: NDArray[np.uint64],
    signatures: NDArray[np.uint8],
) -> None:
    """Fill the zeroed rows of keys (documents, bands) and signatures (documents, bytes)."""
    low, high, spare = scratch.low_items, scratch.high_items, scratch.spare
    units = scratch.units if shape.words else low
    for document in range(len(keys)):
        _reset(shape, scratch)
        text = data[offsets[document] : offsets[document + 1]]
        unit_count = items = shingles = pending = unfinished = 0
        for start in range(0, len(text), CHUNK_BYTES):
            last = start + CHUNK_BYTES >= len(text)
            stop, regular = read_entries(text, start, reader, units, unit_count)
            unit_count = stop if regular else settle(units, unit_count, stop, reader)
            if unit_count == 0:
                continue
            if last and units[unit_count - 1] != SPACE:
                units[unit_count] = SPACE
                unit_count += 1
            # The last unit waits: it may gain marks from the next chunk, or be the closing space.
            waiting = units[unit_count - 1]
            if shape.words:
                items, unfinished = split_words(
                    units, unit_count - 1, unfinished, scratch.powers, scratch.sums, spare, low, high, items
                )
            else:
                items = unit_count - 1
            items, shingles, pending = _sketch(items, shingles, pending, last, shape, scratch)
            unit_count = 1 if shape.words else items + 1
            units[unit_count - 1] = waiting
        _finish(shingles, pending, shape, scratch, keys[document], signatures[document])


@kernel_without_allocation
def sign_tokens(
    tokens: NDArray[np.uint32],
    offsets: NDArray[np.int64],
    shape: Shape,
    scratch: Scratch,
    keys: NDArray[np.uint64],
    signatures: NDArray[np.uint8],
) -> None:
    for document in range(len(keys)):
        _reset(shape, scratch)
        end = offsets[document + 1]
        items = shingles = pending = 0
        for start in range(offsets[document], end, CHUNK_BYTES):
            count = min(CHUNK_BYTES, end - start)
            copy(scratch.low_items, items, tokens, start, count)
            last = start + CHUNK_BYTES >= end
            items, shingles, pending = _sketch(items + count, shingles, pending, last, shape, scratch)
        _finish(shingles, pending, shape, scratch, keys[document], signatures[document])


@inlined
def _reset(shape: Shape, scratch: Scratch) -> None:
    if shape.simhash:
        for bit in range(SIMHASH_BITS):
            scratch.votes[bit] = 0
    else:
        for at in range(0, shape.layout.hashes, LANES):
            store(scratch.minima, at, EMPTY)
            store(scratch.reserves, at, EMPTY)


@inlined
def _sketch(
    items: int, shingles: int, pending: int, last: bool, shape: Shape, scratch: Scratch
) -> tuple[int, int, int]:
    """Sketch every whole shingle.

    Returns the items kept for the next chunk, the shingle total, and the shingles that wait for reserves.
    """
    size = min(shape.shingle_size, items) if last and shingles == 0 else shape.shingle_size
    if items < size or items == 0:
        return items, shingles, pending
    count = items - size + 1
    low, high, spare = scratch.low_shingles[pending:], scratch.high_shingles[pending:], scratch.spare
    hash_windows(scratch.low_items, items, size, LOW_BASE, low)
    if shape.simhash or not fill_bins(low, count, scratch.minima, shape.layout.hashes, spare):
        if not shape.words:
            derive_high(scratch.low_items, scratch.high_items, items)
        hash_windows(scratch.high_items, items, size, HIGH_BASE, high)
        if shape.simhash:
            cast_votes(low, high, count, scratch.votes, spare)
        else:
            pending += count
    else:
        pending = 0
    if pending > _MOST_PENDING:
        _fill_reserves(pending, shape, scratch)
        pending = 0
    if not last:
        copy(scratch.low_items, 0, scratch.low_items, count, size - 1)
        copy(scratch.high_items, 0, scratch.high_items, count, size - 1)
    return size - 1, shingles + count, pending


@inlined
def _fill_reserves(count: int, shape: Shape, scratch: Scratch) -> None:
    low, high, bins = scratch.low_shingles, scratch.high_shingles, shape.layout.hashes
    if shape.layout.plane_bytes:
        fill_half_reserves(low, high, count, scratch.minima, scratch.reserves, bins, scratch.spare)
    else:
        fill_reserves(low, high, count, scratch.minima, scratch.reserves, bins, scratch.spare)


@inlined
def _finish(
    shingles: int,
    pending: int,
    shape: Shape,
    scratch: Scratch,
    keys: NDArray[np.uint64],
    signature: NDArray[np.uint8],
) -> None:
    if shingles == 0:
        return
    if shape.simhash:
        finish_simhash(scratch.votes, shingles, keys, signature)
    else:
        if pending:
            _fill_reserves(pending, shape, scratch)
        finish_minhash(
            scratch.minima, scratch.reserves, shape.layout, shape.rows, scratch.spare, keys, signature
        )
