"""Finds sorted keys in a section, in one forward pass over the blocks that they fall in."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from puffer_core.index.arrays import Array, Indices, Keys
from puffer_core.index.rows import checksum, windows
from puffer_core.index.table import BLOCK, SectionReader
from puffer_core.jit import kernel

_FILTER_BITS_A_PROBE = 32
# With more probes than this in a block, testing each of its keys beats searching for each probe.
_SPARSE = 24


class Probes:
    def __init__(self, keys: Keys) -> None:
        """`keys` are sorted and distinct."""
        self.keys = keys
        self._bits = (len(keys) * _FILTER_BITS_A_PROBE + 63).bit_length() - 1
        self._shift = np.uint64(max(0, int(keys[-1] - keys[0]).bit_length() - self._bits))

    @cached_property
    def _filter(self) -> Keys:
        """A bit for each stretch of keys that holds a probe. Sorted keys read it from front to back."""
        words = np.zeros(1 << self._bits - 6, np.uint64)
        _mark(words, self.keys, self._shift)
        return words

    def find_in(self, section: SectionReader) -> Iterator[tuple[Indices, Array]]:
        """For each entry that holds a probe's key, in stored order: which probe, and the entry's value."""
        blocks, starts, stops = _blocks_with_probes(section.fences, self.keys)
        blob, entries = section.blob, section.section.entries
        for window in windows(section.reader, blob, section.section.offset, section.block.itemsize, blocks):
            found = _join(
                window.words,
                window.rows,
                window.salt,
                entries - window.first * BLOCK,
                self.keys,
                starts[window.asked],
                stops[window.asked],
                self._filter,
                self._shift,
            )
            if found is None:
                raise section.reader.damaged(blob.path, "fails a checksum")
            if len(found):
                yield found[:, 0].copy(), section.blocks_of(window)["values"][found[:, 1], found[:, 2]]


@kernel
def _mark(words: Keys, keys: Keys, shift: np.uint64) -> None:
    last = np.uint64(len(words) - 1)
    for key in keys:
        bit = key >> shift
        words[(bit >> np.uint64(6)) & last] |= np.uint64(1) << (bit & np.uint64(63))


@kernel
def _blocks_with_probes(fences: Keys, probes: Keys) -> tuple[Indices, Indices, Indices]:
    """Each block that may hold a probe, and the range of those probes. One key may span blocks."""
    blocks = np.empty(len(fences), np.int64)
    starts, stops = np.empty_like(blocks), np.empty_like(blocks)
    count, start = 0, np.int64(np.searchsorted(probes, fences[0]))
    for block in range(len(fences) - 1):
        fence, reach = fences[block + 1], 16
        while start + reach < len(probes) and probes[start + reach] < fence:
            reach *= 4
        following = start + _count_below(probes[start : start + reach], fence)
        stop = following + (following < len(probes) and probes[following] == fence)
        if start < stop:
            blocks[count], starts[count], stops[count] = block, start, stop
            count += 1
        start = following
    return blocks[:count], starts[:count], stops[:count]


@kernel
def _count_below(keys: Keys, key: np.uint64) -> int:
    """A binary search with no branch on the keys, so that several can be in flight."""
    base, size = np.uint64(0), np.uint64(len(keys))
    if not size:
        return 0
    while size > 1:
        half = size >> np.uint64(1)
        base += half & (np.uint64(0) - np.uint64(keys[base + half - np.uint64(1)] < key))
        size -= half
    return int(np.int64(base + np.uint64(keys[base] < key)))


@kernel
def _join(
    words: Keys,
    blocks: Indices,
    salt: np.uint64,
    entries: int,
    probes: Keys,
    starts: Indices,
    stops: Indices,
    marks: Keys,
    shift: np.uint64,
) -> Indices | None:
    """(hits, 3) of probe, block and place in the block; None if a block is damaged."""
    found = np.empty((len(blocks) * BLOCK, 3), np.int64)
    marked = np.empty(BLOCK + 1, np.uint32)
    last = np.uint64(len(marks) - 1)
    hits = 0
    for at in range(len(blocks)):
        block, start, stop = blocks[at], starts[at], stops[at]
        if words[block, -1] != checksum(words[block], salt + np.uint64(block)):
            return None
        keys = words[block, : min(BLOCK, entries - block * BLOCK)]
        if stop - start <= _SPARSE:
            for probe in range(start, stop):
                place = _count_below(keys, probes[probe])
                while place < len(keys) and keys[place] == probes[probe]:
                    found[hits, 0], found[hits, 1], found[hits, 2] = probe, block, place
                    hits, place = hits + 1, place + 1
            continue
        count = np.uint64(0)
        for place in range(len(keys)):
            bit = keys[place] >> shift
            marked[count] = place
            count += (marks[(bit >> np.uint64(6)) & last] >> (bit & np.uint64(63))) & np.uint64(1)
        near = probes[start:stop]
        for candidate in range(count):
            key = keys[marked[candidate]]
            probe = _count_below(near, key)
            if probe < len(near) and near[probe] == key:
                found[hits, 0], found[hits, 1], found[hits, 2] = start + probe, block, marked[candidate]
                hits += 1
    return found[:hits]
