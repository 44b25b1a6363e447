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
_TAG_BITS, _LARGEST_TAG = np.uint64(32), 2**32 - 1
_LINE_WORDS = 8  # in a cache line
_PROBES_TO_READ_ALL = 4  # at so many for each block, only one block in fifty has none
_DAMAGED = -1


def find_probes(probes: Keys, section: SectionReader) -> Iterator[tuple[Indices, Array]]:
    """For each entry whose key is among the sorted, distinct `probes`: which probe, and the entry's value."""
    described = section.section
    reached = between(probes, described.first, described.last)
    if reached.start == reached.stop:
        return
    numbers = section.blocks_between(int(probes[0]), int(probes[-1]))
    if reached.stop - reached.start < _PROBES_TO_READ_ALL * len(numbers):
        numbers = numbers[: _keep_blocks_with_probes(numbers, section.fences, probes[reached])]
    tags, probe = aligned_words(BLOCK + _GROUP), reached.start
    for window in windows(section.store, section.blob, described.offset, section.block.itemsize, numbers):
        found = np.empty((2, len(window.rows) * BLOCK + 1), np.uint32)
        entries = described.entries - window.first * BLOCK
        hits, probe = _search(window.words, window.rows, window.salt, entries, probes, probe, tags, found)
        if hits == _DAMAGED:
            raise section.store.damaged(section.blob.path, "fails a checksum")
        if hits:
            yield found[0, :hits].astype(np.int64), section.take(window, "values", found[1, :hits])


@kernel_without_allocation
def _keep_blocks_with_probes(blocks: Indices, fences: Keys, probes: Keys) -> int:
    """Moves those of the sorted `blocks` that may hold a probe to the front, and returns how many."""
    count = probe = 0
    for block in blocks:
        while probe < len(probes) and probes[probe] < fences[block]:
            probe += 1
        blocks[count] = block
        # A key may span blocks, so a block can end in the next one's first key.
        count += probe < len(probes) and probes[probe] <= fences[block + 1]
    return count


@kernel_without_allocation
def _search(
    words: Keys,
    blocks: Indices,
    salt: np.uint64,
    entries: int,
    probes: Keys,
    probe: int,
    tags: Array,
    found: Array,
) -> tuple[int, int]:
    """Looks for the probes from `probe` on, in the rows `blocks` of `words` (blocks, words a block).

    Fills `found` (2, hits) with probes and, below them, their entries. Returns how many, and the next probe.
    """
    hits = 0
    for at in range(len(blocks)):
        block, following = blocks[at], words[blocks[min(at + 1, len(blocks) - 1)]]
        if words[block, -1] != checksum(words, block, salt):
            return _DAMAGED, probe
        for word in range(0, len(following), _LINE_WORDS):  # so memory is read while this block is searched
            prefetch(following, word)
        keys = words[block, : min(BLOCK, entries - block * BLOCK)]
        first, last, shift = keys[0], keys[-1], _fill_tags(keys, tags)
        probe -= probe > 0 and probes[probe - 1] == first  # its key goes on from the block before
        while probe < len(probes) and probes[np.uint64(probe)] <= last:
            key = probes[np.uint64(probe)]
            tag = (key - first) >> shift
            place = _GROUP * _group_of(tags, tag)
            if _is_in_group(tags, place, tag):
                while place < len(keys) and keys[place] <= key:
                    found[0, hits], found[1, hits] = probe, block * BLOCK + place
                    hits += keys[place] == key
                    place += 1
            probe += 1
    return hits, probe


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
