"""From UTF-8 to the hashes of words, and from those to the hashes of grams."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from puffer_core.arrays import Indices
from puffer_core.exclusions.passages.letters import (
    HASH_BITS,
    IGNORED_ENTRY,
    KIND_BITS,
    NARROW,
    SPACED,
    load_letters,
)
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures.buffers import Ragged, batches
from puffer_core.signatures.constants import FLAG_BITS, LOW_BASE
from puffer_core.signatures.lanes import (
    ALL_LANES,
    LANES,
    SLACK,
    Lanes,
    append,
    first_lanes,
    instruction,
    lanes_below,
    lanes_equal,
    lanes_type,
    load,
    spread,
    store,
    where_below,
)
from puffer_core.signatures.mixing import mix32
from puffer_core.signatures.normalise import CHUNK_BYTES, Reader, new_reader, read_entries

Hashes = NDArray[np.uint32]

GRAM = 5  # words
LONG_GRAM = 10  # where the first is NARROW, since five such letters are hardly more than one word
_PART_BYTES = 1 << 20  # so that the hashes stay in the cache
_ASCII_ENTRIES = 0x80 << FLAG_BITS


class Words(NamedTuple):
    """The words of text t are hashes[offsets[t] : offsets[t + 1]]. At least SLACK more follow the last."""

    hashes: Hashes
    offsets: Indices


def words_in_parts(texts: Ragged) -> Iterator[tuple[slice, Words]]:
    """Some rows at a time. Each part's hashes are written over those of the last."""
    reader = new_reader()._replace(table=load_letters())
    entries, hashes = np.zeros(CHUNK_BYTES + SLACK, np.uint32), np.empty(0, np.uint32)
    for rows in batches(texts.offsets, _PART_BYTES, len(texts.offsets) - 1):
        part = texts.part(rows)
        # All but a text's last word take at least two bytes.
        room = (part.offsets[-1] - part.offsets[0]) // 2 + len(part.offsets) + 2 * SLACK
        if room > len(hashes):
            hashes = np.empty(room + room // 8, np.uint32)
        words = Words(hashes, np.zeros(len(part.offsets), np.int64))
        _hash_words(*part, reader, entries, *words)
        yield rows, words


def _shuffled(builder: Any, values: Any, order: list[int]) -> Any:
    """Lane i becomes lane order[i], where lane 8 is zero."""
    return builder.shuffle_vector(values, values.type(None), ir.Constant(values.type, order))


@instruction(lanes_type, "v")
def _running_sums(builder: Any, values: Any) -> Any:
    for order in ([8, 0, 1, 2, 8, 4, 5, 6], [8, 8, 0, 1, 8, 8, 4, 5], [8, 8, 8, 8, 3, 3, 3, 3]):
        values = builder.add(values, _shuffled(builder, values, order))
    return values


@instruction(lanes_type, "v")
def _spread_last(builder: Any, values: Any) -> Any:
    return _shuffled(builder, values, [LANES - 1] * LANES)


@inlined
def _with_ascii_looked_up(entries: Lanes) -> Lanes:
    """What the table holds for the ASCII characters, which the reader only puts in lower case."""
    hashed = mix32(entries) << FLAG_BITS
    others = where_below(entries, _ASCII_ENTRIES, 0, entries)
    others = where_below(entries - (ord("0") << FLAG_BITS), 10 << FLAG_BITS, hashed, others)
    return where_below(entries - (ord("a") << FLAG_BITS), 26 << FLAG_BITS, hashed, others)


@inlined
def _drop_ignored(entries: Hashes, count: int) -> int:
    kept = 0
    for at in range(0, count, LANES):
        group = load(entries, at)
        kept = append(entries, kept, group, lanes_below(group, IGNORED_ENTRY) & first_lanes(count - at))
    return kept


@kernel_without_allocation
def _hash_words(
    data: NDArray[np.uint8],
    offsets: Indices,
    reader: Reader,
    entries: Hashes,
    hashes: Hashes,
    word_offsets: Indices,
) -> None:
    """Fills `hashes` (words + SLACK) and `word_offsets` (texts + 1). `entries` is scratch for one chunk.

    A word's hash is the sum of its letters. So this notes the running sum where each word starts, eight
    letters at a time, and then takes the differences.
    """
    total, words = spread(0), 0
    for row in range(len(offsets) - 1):
        text, inside_word = data[offsets[row] : offsets[row + 1]], 0
        for start in range(0, len(text), CHUNK_BYTES):
            count, regular = read_entries(text, start, reader, entries, 0)
            count = count if regular else _drop_ignored(entries, count)
            store(entries, count, 0)
            for at in range(0, count, LANES):
                store(entries, at, _with_ascii_looked_up(load(entries, at)))
            joined = inside_word << LANES - 1
            for at in range(0, count, LANES):
                letters = load(entries, at)
                alone = lanes_equal(letters & KIND_BITS, SPACED) ^ ALL_LANES
                before, joined = joined >> LANES - 1, (lanes_equal(letters, 0) | alone) ^ ALL_LANES
                sums = _running_sums(letters)
                words = append(
                    hashes, words, total + sums - letters, alone | joined & ~(joined << 1 | before)
                )
                total += _spread_last(sums)
            inside_word = joined >> (count - 1) % LANES & 1
        word_offsets[row + 1] = words
    store(hashes, words, total)
    for at in range(0, words, LANES):
        store(hashes, at, load(hashes, at + 1) - load(hashes, at) & HASH_BITS)


@inlined
def _extended(grams: Lanes, hashes: Hashes, first: int, stop: int) -> Lanes:
    for at in range(first, stop):
        grams = (grams ^ grams >> 15 ^ load(hashes, at)) * LOW_BASE
    return grams


@kernel_without_allocation
def turn_into_grams(hashes: Hashes, count: int) -> None:
    """Replaces each word's hash by that of the gram it starts. Ignore a gram that runs past its text."""
    for at in range(0, count, LANES):
        grams = _extended(spread(0), hashes, at, at + GRAM)
        kinds = load(hashes, at) & KIND_BITS
        if lanes_equal(kinds, NARROW):
            grams = where_below(kinds ^ NARROW, 1, _extended(grams, hashes, at + GRAM, at + LONG_GRAM), grams)
        store(hashes, at, grams)
