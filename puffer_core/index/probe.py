"""Finds sorted keys in a section, in one forward pass over the blocks that they fall in."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from puffer_core.arrays import Array, Indices, Keys, between
from puffer_core.index.rows import checksum, windows
from puffer_core.index.table import BLOCK, SectionReader
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures.lanes import prefetch

_FILTER_BITS_A_PROBE = 48  # before rounding down to a power of two
# With more probes than this for each block, testing each stored key beats searching for each probe.
_DENSE = 40
_DAMAGED = -1
_ONE, _SIX, _63 = np.uint64(1), np.uint64(6), np.uint64(63)


class Probes:
    def __init__(self, keys: Keys) -> None:
        """`keys` are sorted and distinct."""
        self.keys = keys

    @cached_property
    def _filter(self) -> tuple[Keys, np.uint64]:
        """A word for each stretch of keys, and the shift that finds it. Sorted keys read it in order."""
        word_bits = (len(self.keys) * _FILTER_BITS_A_PROBE + 63).bit_length() - 7
        shift = np.uint64(min(63, max(0, int(self.keys[-1] - self.keys[0]).bit_length() - word_bits)))
        words = np.zeros(1 << word_bits, np.uint64)
        _mark(words, self.keys, shift)
        return words, shift

    def find_in(self, section: SectionReader) -> Iterator[tuple[Indices, Array]]:
        """For each entry that holds a probe's key, in stored order: which probe, and the entry's value."""
        keys, described = self.keys, section.section
        reached = between(keys, described.first, described.last)
        if not len(inside := keys[reached]):
            return
        numbers = section.blocks_between(int(keys[0]), int(keys[-1]))
        if not (is_dense := len(inside) > _DENSE * len(numbers)):
            blocks = np.empty((3, len(section.fences)), np.int64)
            numbers, starts, stops = blocks[:, : _blocks_with_probes(section.fences, inside, blocks)]
        for window in windows(section.store, section.blob, described.offset, section.block.itemsize, numbers):
            found = np.empty((2, len(window.rows) * BLOCK), np.uint32)
            entries = described.entries - window.first * BLOCK
            shared = window.words, window.rows, window.salt, entries, inside, found
            if is_dense:
                hits = _test_each_key(*shared, *self._filter)
            else:
                places = np.empty(BLOCK, np.uint32)
                hits = _search_for_each_probe(*shared, starts[window.asked], stops[window.asked], places)
            if hits == _DAMAGED:
                raise section.store.damaged(section.blob.path, "fails a checksum")
            if hits:
                values = section.take(window, "values", found[1, :hits])
                yield found[0, :hits] + np.int64(reached.start), values


@kernel_without_allocation
def _mark(words: Keys, keys: Keys, shift: np.uint64) -> None:
    last = np.uint64(len(words) - 1)
    for key in keys:
        words[(key >> shift) & last] |= _bits_of(key)


@inlined
def _bits_of(key: np.uint64) -> np.uint64:
    return _ONE << (key & _63) | _ONE << (key >> _SIX & _63) | _ONE << (key >> _SIX >> _SIX & _63)


@kernel_without_allocation
def _test_each_key(
    words: Keys,
    blocks: Indices,
    salt: np.uint64,
    entries: int,
    probes: Keys,
    found: Array,
    marks: Keys,
    shift: np.uint64,
) -> int:
    """Fills `found` with probes and, below them, their entries, and returns how many."""
    last = np.uint64(len(marks) - 1)
    hits = probe = 0
    for block in blocks:
        if words[block, -1] != checksum(words, block, salt):
            return _DAMAGED
        keys, count = words[block], np.uint64(hits)
        for first in range(0, BLOCK, 16):
            _fetch(keys, len(keys) + first * 3 // 2, 3)
            for step in range(16):
                entry = np.uint64(first + step)
                key = keys[entry]
                word = marks[(key >> shift) & last]
                if word >> (key & _63) & word >> (key >> _SIX & _63) & _ONE and not _bits_of(key) & ~word:
                    found[1, count] = entry
                    count += _ONE
        for candidate in range(hits, np.int64(count)):
            entry = found[1, candidate]
            if block * BLOCK + entry < entries:
                probe = _gallop(probes, probe, keys[entry])
                if probe < len(probes) and probes[probe] == keys[entry]:
                    found[0, hits], found[1, hits] = probe, block * BLOCK + entry
                    hits += 1
    return hits


@kernel_without_allocation
def _search_for_each_probe(
    words: Keys,
    blocks: Indices,
    salt: np.uint64,
    entries: int,
    probes: Keys,
    found: Array,
    starts: Indices,
    stops: Indices,
    places: Array,
) -> int:
    """Fills `found` with probes and, below them, their entries, and returns how many."""
    hits = 0
    for at in range(len(blocks)):
        block, following = blocks[at], words[blocks[min(at + 1, len(blocks) - 1)]]
        if words[block, -1] != checksum(words, block, salt):
            return _DAMAGED
        keys = words[block, : min(BLOCK, entries - block * BLOCK)]
        for start in range(starts[at], stops[at], len(places)):
            near = probes[start : min(stops[at], start + len(places))]
            # All searches take each step together, so that none waits for its own last load.
            places[: len(near)] = 0
            size, step = np.uint32(len(keys)), 0
            while size > 1:
                _fetch(following, step * 48, 6)
                half = np.uint32(size >> 1)
                for probe in range(np.uint64(len(near))):
                    places[probe] += half & _all_ones_if(keys[places[probe] + half - _ONE] < near[probe])
                size, step = np.uint32(size - half), step + 1
            for probe in range(len(near)):
                place = np.int64(places[probe])
                while place < len(keys) and keys[place] == near[probe]:
                    found[0, hits], found[1, hits] = start + probe, block * BLOCK + place
                    hits, place = hits + 1, place + 1
    return hits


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


@inlined
def _fetch(block: Keys, start: int, lines: int) -> None:
    """Asks for part of the next block, so that memory is read while this one is searched."""
    for line in range(lines):
        prefetch(block, start + 8 * line)
