"""Finds sorted keys in a section, in one forward pass over the blocks that they fall in."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from puffer_core.index.arrays import Array, Indices, Keys
from puffer_core.index.rows import checksum, windows
from puffer_core.index.table import BLOCK, SectionReader
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures.lanes import prefetch

_FILTER_BITS_A_PROBE = 48  # before rounding down to a power of two
# With more probes than this in a block, testing each of its keys beats searching for each probe.
_SPARSE = 32
_ONE, _63 = np.uint64(1), np.uint64(63)


class Probes:
    def __init__(self, keys: Keys) -> None:
        """`keys` are sorted and distinct."""
        self.keys = keys
        self._bits = (len(keys) * _FILTER_BITS_A_PROBE + 63).bit_length() - 1
        self._shift = np.uint64(max(0, int(keys[-1] - keys[0]).bit_length() - self._bits))

    @cached_property
    def _filter(self) -> Keys:
        """A word for each stretch of keys, with two bits set for each probe. Sorted keys read it in order."""
        words = np.zeros(1 << self._bits - 6, np.uint64)
        _mark(words, self.keys, self._shift)
        return words

    def find_in(self, section: SectionReader) -> Iterator[tuple[Indices, Array]]:
        """For each entry that holds a probe's key, in stored order: which probe, and the entry's value."""
        blocks = np.empty((3, len(section.fences)), np.int64)
        numbers, starts, stops = blocks[:, : _blocks_with_probes(section.fences, self.keys, blocks)]
        blob, entries = section.blob, section.section.entries
        marked = np.empty(BLOCK + 1, np.uint32)
        for window in windows(section.reader, blob, section.section.offset, section.block.itemsize, numbers):
            found = np.empty((len(window.rows) * BLOCK, 2), np.uint32)
            hits = _join(
                window.words,
                window.rows,
                window.salt,
                entries - window.first * BLOCK,
                self.keys,
                starts[window.asked],
                stops[window.asked],
                self._filter,
                self._shift,
                marked,
                found,
            )
            if hits < 0:
                raise section.reader.damaged(blob.path, "fails a checksum")
            if hits:
                values = section.blocks_of(window)["values"][np.divmod(found[:hits, 1], BLOCK)]
                yield found[:hits, 0].astype(np.int64), values


@kernel_without_allocation
def _mark(words: Keys, keys: Keys, shift: np.uint64) -> None:
    last = np.uint64(len(words) - 1)
    for key in keys:
        bit = key >> shift
        words[(bit >> np.uint64(6)) & last] |= _ONE << (bit & _63) | _ONE << (key & _63)


@kernel_without_allocation
def _blocks_with_probes(fences: Keys, probes: Keys, out: Indices) -> int:
    """Fills `out` with each block that may hold a probe, and where those probes start and stop."""
    count, start = 0, _count_below(probes, fences[0])
    for block in range(len(fences) - 1):
        fence, reach = fences[block + 1], 32
        while start + reach < len(probes) and probes[start + reach] < fence:
            reach *= 4
        following = start + _count_below(probes[start : start + reach], fence)
        # One key may span blocks.
        stop = following + (following < len(probes) and probes[following] == fence)
        out[0, count], out[1, count], out[2, count] = block, start, stop
        count += start < stop
        start = following
    return count


@inlined
def _count_below(keys: Keys, key: np.uint64) -> int:
    """A binary search with no branch on the keys, so that several can be in flight."""
    base, size = np.uint64(0), np.uint64(len(keys))
    if not size:
        return 0
    while size > np.uint64(1):
        half = size >> np.uint64(1)
        base += half & _all_ones_if(keys[base + half - np.uint64(1)] < key)
        size -= half
    return int(np.int64(base + np.uint64(keys[base] < key)))


@inlined
def _fetch(block: Keys, start: int, lines: int) -> None:
    """Asks for part of the next block, so that memory is read while this one is searched."""
    for line in range(lines):
        prefetch(block, start + 8 * line)


@inlined
def _all_ones_if(condition: bool) -> np.uint64:
    return np.uint64(0) - np.uint64(condition)


@kernel_without_allocation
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
    marked: Array,
    found: Array,
) -> int:
    """Fills `found` with pairs of probe and entry, and returns how many; -1 if a block is damaged."""
    last = np.uint64(len(marks) - 1)
    hits = 0
    for at in range(len(blocks)):
        block, start = blocks[at], starts[at]
        if words[block, -1] != checksum(words, block, salt):
            return -1
        keys, near = words[block, : min(BLOCK, entries - block * BLOCK)], probes[start : stops[at]]
        following = words[blocks[min(at + 1, len(blocks) - 1)]]
        if len(near) <= _SPARSE:
            # All searches take each step together, so that none waits for its own last load.
            marked[: len(near)] = 0
            size, step = np.uint32(len(keys)), 0
            while size > 1:
                _fetch(following, step * 48, 6)
                half = np.uint32(size >> 1)
                for probe in range(np.uint64(len(near))):
                    is_below = keys[np.uint64(marked[probe] + half) - np.uint64(1)] < near[probe]
                    marked[probe] += half & _all_ones_if(is_below)
                size, step = np.uint32(size - half), step + 1
            for probe in range(len(near)):
                place = np.int64(marked[probe])
                while place < len(keys) and keys[place] == near[probe]:
                    found[hits, 0], found[hits, 1] = start + probe, block * BLOCK + place
                    hits, place = hits + 1, place + 1
            continue
        count = np.uint64(0)
        for first in range(0, len(keys), 32):
            _fetch(following, first * 3 // 2, 6)
            for entry in range(np.uint64(first), np.uint64(min(first + 32, len(keys)))):
                key = keys[entry]
                word = marks[(key >> shift >> np.uint64(6)) & last]
                marked[count] = entry
                count += word >> (key >> shift & _63) & word >> (key & _63) & _ONE
        for candidate in range(count):
            key = keys[marked[candidate]]
            probe = _count_below(near, key)
            if probe < len(near) and near[probe] == key:
                found[hits, 0], found[hits, 1] = start + probe, block * BLOCK + marked[candidate]
                hits += 1
    return hits
