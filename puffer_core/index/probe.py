"""Finds sorted keys in a section, in one forward pass over the blocks that they fall in.

A block is searched by tags: the top 32 bits of each key's distance from the block's first key. They keep the
keys' order, and sixteen fit in a vector. So a probe takes two comparisons, to find its group of sixteen and
to look in it, and only the few whose tag is there are compared as whole keys.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from puffer_core.arrays import Array, Indices, Keys, between
from puffer_core.index.rows import checksum, windows
from puffer_core.index.table import BLOCK, SectionReader
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures.lanes import (
    aligned_words,
    get,
    instruction,
    prefetch,
    put,
    read_vector,
    repeated,
    to_bits,
)

_GROUP = 16  # a block is this many groups of this many keys
_LINE_WORDS = 8  # in a cache line
_DAMAGED = -1
_TAG_BITS, _LARGEST_TAG = np.uint64(32), 2**32 - 1
_ONE = np.uint64(1)


def find_probes(probes: Keys, section: SectionReader) -> Iterator[tuple[Indices, Array]]:
    """For each entry whose key is among the sorted, distinct `probes`: which probe, and the entry's value."""
    described = section.section
    reached = between(probes, described.first, described.last)
    if not len(inside := probes[reached]):
        return
    blocks = np.empty((3, len(section.fences)), np.int64)
    numbers, starts, stops = blocks[:, : _blocks_with_probes(section.fences, inside, blocks)]
    tags = aligned_words(BLOCK + _GROUP)
    for window in windows(section.store, section.blob, described.offset, section.block.itemsize, numbers):
        found = np.empty((2, len(window.rows) * BLOCK + 1), np.uint32)
        entries = described.entries - window.first * BLOCK
        asked = starts[window.asked], stops[window.asked]
        hits = _search(window.words, window.rows, window.salt, entries, inside, *asked, tags, found)
        if hits == _DAMAGED:
            raise section.store.damaged(section.blob.path, "fails a checksum")
        if hits:
            yield found[0, :hits] + np.int64(reached.start), section.take(window, "values", found[1, :hits])


@kernel_without_allocation
def _search(
    words: Keys,
    blocks: Indices,
    salt: np.uint64,
    entries: int,
    probes: Keys,
    starts: Indices,
    stops: Indices,
    tags: Array,
    found: Array,
) -> int:
    """Looks for probes[starts[i] : stops[i]] in row blocks[i] of `words` (blocks, words a block).

    Fills `found` (2, hits) with probes and, below them, their entries, and returns how many.
    """
    hits = 0
    for at in range(len(blocks)):
        block, following = blocks[at], words[blocks[min(at + 1, len(blocks) - 1)]]
        if words[block, -1] != checksum(words, block, salt):
            return _DAMAGED
        for word in range(0, len(following), _LINE_WORDS):  # so memory is read while this block is searched
            prefetch(following, word)
        keys = words[block, : min(BLOCK, entries - block * BLOCK)]
        shift = _fill_tags(keys, tags)
        probe = _next_tagged(tags, keys[0], shift, probes, starts[at], stops[at])
        while probe < stops[at]:
            key = probes[probe]
            place = _GROUP * _group_of(tags, (key - keys[0]) >> shift)
            while place < len(keys) and keys[place] <= key:
                found[0, hits], found[1, hits] = probe, block * BLOCK + place
                hits += keys[place] == key
                place += 1
            probe = _next_tagged(tags, keys[0], shift, probes, probe + 1, stops[at])
    return hits


@inlined
def _fill_tags(keys: Keys, tags: Array) -> np.uint64:
    """Fills `tags` with the tag of each key, and then the last tag of each group. Returns the shift."""
    first = keys[0]
    shift = np.uint64(_bit_length((keys[-1] - first) >> _TAG_BITS))
    for at in range(np.uint64(len(keys))):
        tags[at] = (keys[at] - first) >> shift
    for past_the_end in range(len(keys), BLOCK):
        put(tags, past_the_end, _LARGEST_TAG)
    for group in range(_GROUP - 1):
        put(tags, BLOCK + group, get(tags, (group + 1) * _GROUP - 1))
    put(tags, BLOCK + _GROUP - 1, _LARGEST_TAG)
    return shift


@inlined
def _next_tagged(tags: Array, first: np.uint64, shift: np.uint64, probes: Keys, start: int, stop: int) -> int:
    """The first probe from `start` whose tag is that of a key in the block, or `stop`."""
    for probe in range(start, stop):
        tag = (np.uint64(get(probes, probe)) - first) >> shift
        if _is_in_group(tags, _GROUP * _group_of(tags, tag), tag):
            return probe
    return stop


@instruction(types.int64, "ai")
def _group_of(builder: Any, tags: Any, tag: Any) -> Any:
    """The first group that does not end below `tag`."""
    return builder.ctpop(_compare(builder, "<", tags, tag.type(BLOCK), tag))


@instruction(types.int64, "aii")
def _is_in_group(builder: Any, tags: Any, start: Any, tag: Any) -> Any:
    return _compare(builder, "==", tags, start, tag)


@instruction(types.int64, "i")
def _bit_length(builder: Any, number: Any) -> Any:
    return builder.sub(number.type(64), builder.ctlz(number, cgutils.false_bit))


def _compare(builder: Any, relation: str, tags: Any, start: Any, tag: Any) -> Any:
    """A bit for each of tags[start : start + _GROUP] that stands in `relation` to `tag`."""
    group = read_vector(builder, tags, start, _GROUP)
    copies = repeated(builder, builder.trunc(tag, group.type.element), _GROUP)
    return to_bits(builder, builder.icmp_unsigned(relation, group, copies))


@kernel_without_allocation
def _blocks_with_probes(fences: Keys, probes: Keys, out: Indices) -> int:
    """Fills `out` with each block that may hold a probe, and where those probes start and stop."""
    count = start = 0
    for block in range(len(fences) - 1):
        fence = fences[block + 1]
        following = _gallop(probes, start, fence)
        # One key may span blocks.
        stop = following + (following < len(probes) and probes[following] == fence)
        out[0, count], out[1, count], out[2, count] = block, start, stop
        count += start < stop
        start = following
    return count


@inlined
def _gallop(keys: Keys, start: int, key: np.uint64) -> int:
    """The first place from `start` whose key is not below `key`. It is quick if that is near."""
    reach = 32
    while start + reach < len(keys) and keys[start + reach] < key:
        reach *= 4
    base, size = np.uint64(start), np.uint64(min(reach, len(keys) - start))
    while size > _ONE:
        half = size >> _ONE
        base += half & _all_ones_if(keys[base + half - _ONE] < key)
        size -= half
    return int(np.int64(base + np.uint64(size == _ONE and keys[base] < key)))


@inlined
def _all_ones_if(condition: bool) -> np.uint64:
    """Spares a binary search its branches, half of which the processor would guess wrong."""
    return np.uint64(0) - np.uint64(condition)
