"""One pass over documents, for the items of several benchmarks.

A filter of all anchors turns away nearly every gram. Around an anchor, its item is measured exactly, so
what else is in the filter changes no result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.arrays import Indices, Keys, starts_of_runs
from puffer_core.exclusions.directory import places_for
from puffer_core.exclusions.passages.index import PassageIndex
from puffer_core.exclusions.passages.items import (
    JOINED,
    LONG,
    RAREST,
    SIZE,
    SPAN_SHIFT,
    Items,
    Notes,
    clear_slots,
    new_slots,
    required_cover,
    slot_of,
)
from puffer_core.exclusions.passages.places import word_bytes
from puffer_core.exclusions.passages.words import GRAM, LONG_GRAM, Hashes, turn_into_grams, words_in_parts
from puffer_core.jit import inlined, kernel, kernel_without_allocation, subroutine
from puffer_core.signatures.buffers import Ragged, text_arrays, utf8_buffers
from puffer_core.signatures.constants import GOLDEN32, HIGH_BASE
from puffer_core.signatures.lanes import (
    LANE_NUMBERS,
    LANES,
    Lanes,
    append,
    first_lanes,
    get,
    lanes_equal,
    load,
    put,
    spread,
    store,
)

# The columns of what `_search` finds. FIRST and LAST are the passage's words in its document, and END is the
# word at which its last gram starts.
_ROW, _BENCHMARK, _ITEM, _COVERED, _JUDGED, _FIRST, _LAST, _END, _COLUMNS = range(9)


class Found(NamedTuple):
    """One element for each item in each document, ordered by row, benchmark and item."""

    rows: Indices
    benchmarks: Indices  # places in the scanner's list
    items: Indices
    shares: NDArray[np.float64]  # of the item's judged words
    starts: Indices  # the passage is these bytes of its document's UTF-8
    stops: Indices


class _Filter(NamedTuple):
    """Two Bloom filters in turn: every anchor passes, and few other grams. Upper bits choose the element."""

    first: Hashes
    second: Hashes  # only for what passes the first, which so stays small enough for the cache
    shift: int


class _Scratch(NamedTuple):
    """One call's working memory for one benchmark."""

    progress: Indices  # (items): the first word not yet measured << 8 | the anchors seen in this text
    slots: Hashes  # a hash table of the grams of the item being measured
    covers: Hashes  # for each word of an item, the matches in the window that lie over it
    places: Hashes  # of each match, the word of the document
    words: Hashes  # and that of the item

    @staticmethod
    def of(index: PassageIndex) -> "_Scratch":
        covers, places, words = (np.empty(times * index.longest, np.uint32) for times in (1, 6, 6))
        return _Scratch(np.zeros(len(index), np.int64), new_slots(index.longest), covers, places, words)


class PassageScanner:
    """Finds the items of some benchmarks in batches of texts. Any number of threads may call it."""

    def __init__(self, indexes: Sequence[PassageIndex]) -> None:
        self.indexes = tuple(indexes)
        anchors = sum(len(index.items.anchors) for index in indexes)
        size = max(10, (anchors // 2).bit_length())
        self._filter = _Filter(np.zeros(1 << size, np.uint32), np.zeros(1 << size, np.uint32), 32 - size)
        for index in indexes:
            _fill(self._filter, index.items.anchors)

    def scan(self, texts: pa.Array | pa.ChunkedArray) -> Found:
        """A null contains nothing."""
        parts, before = [], 0
        for array in text_arrays(texts) or [pa.nulls(0)]:
            found = self._scan(utf8_buffers(array))
            parts.append(found._replace(rows=found.rows + before))
            before += len(array)
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def _scan(self, texts: Ragged) -> Found:
        scratches = [_Scratch.of(index) for index in self.indexes]
        tables, hits, passed = [np.empty((0, _COLUMNS), np.int64)], np.empty(0, np.uint32), 0
        for rows, (grams, offsets) in words_in_parts(texts):
            if len(hits) < len(grams):
                hits = np.empty_like(grams)
            turn_into_grams(grams, offsets[-1])
            count = _sift(grams, offsets[-1], self._filter, hits)
            for number, (index, scratch) in enumerate(zip(self.indexes, scratches, strict=True)):
                table = _search(grams, offsets, hits[:count], passed, index.items, index.millionths, scratch)
                if len(table):
                    places, copies = index.copies_of(table[:, _ITEM])
                    table = np.concatenate([table, table[places]])
                    table[len(table) - len(copies) :, _ITEM] = copies
                    table[:, _ROW] += rows.start
                    table[:, _BENCHMARK] = number
                    tables.append(table)
            passed += offsets[-1]
        return _best_of(np.concatenate(tables).T, texts)


def _best_of(table: Indices, texts: Ragged) -> Found:
    """Where a document has an item more than once, the fullest passage, and of those the first."""
    if not table.size:
        return Found(table[0], table[0], table[0], np.empty(0), table[0], table[0])
    table = table[:, np.lexsort((table[_END], -table[_COVERED], *table[_ITEM::-1]))]
    table = table[:, np.any([starts_of_runs(column) for column in table[: _ITEM + 1]], axis=0)]
    rows, benchmarks, items, covered, judged, first, last, _ = table
    starts, stops = word_bytes(texts, np.tile(rows, 2), np.concatenate([first, last]))
    return Found(rows, benchmarks, items, covered / judged, starts[: len(rows)], stops[len(rows) :])


@inlined
def _first_bits(grams: Lanes) -> Lanes:
    """The three bits that each gram sets in its element of the first filter."""
    mixed, one = (grams ^ grams >> 15) * GOLDEN32, spread(1)
    return one << (mixed >> 27) | one << (mixed >> 22 & 31) | one << (mixed >> 17 & 31)


@inlined
def _second_bits(gram: int, shift: int) -> tuple[int, int]:
    """A gram's element of the second filter, and the two bits that it sets there."""
    mixed = gram * HIGH_BASE & 0xFFFFFFFF
    return mixed >> shift, 1 << (gram >> 16 & 31) | 1 << (gram >> 8 & 31)


@kernel
def _fill(sieve: _Filter, anchors: Keys) -> None:
    lanes = np.empty(LANES, np.uint32)
    for anchor in range(len(anchors)):
        gram = get(anchors, anchor) >> 32 & 0xFFFFFFFF
        store(lanes, 0, _first_bits(spread(gram)))
        sieve.first[gram >> sieve.shift] |= lanes[0]
        element, bits = _second_bits(gram, sieve.shift)
        sieve.second[element] |= bits


@kernel_without_allocation
def _sift(grams: Hashes, words: int, sieve: _Filter, hits: Hashes) -> int:
    """Lists in `hits` which of the first `words` of `grams` pass the filter, and returns how many."""
    # These reads miss the cache. In a loop of their own, the processor overlaps many of them.
    for at in range(words):
        put(hits, at, get(sieve.first, get(grams, at) >> sieve.shift))
    count = 0
    for at in range(0, words, LANES):
        wanted = _first_bits(load(grams, at))
        passing = lanes_equal(load(hits, at) & wanted, wanted)
        if passing:
            count = append(hits, count, load(LANE_NUMBERS, 0) + at, passing & first_lanes(words - at))
    kept = 0
    for hit in range(count):
        element, bits = _second_bits(get(grams, get(hits, hit)), sieve.shift)
        put(hits, kept, get(hits, hit))
        kept += get(sieve.second, element) & bits == bits
    return kept


@kernel
def _search(
    grams: Hashes,
    offsets: Indices,
    hits: Hashes,
    passed: int,
    items: Items,
    threshold: int,
    scratch: _Scratch,
) -> Indices:
    """Measures the items whose anchors are among the `hits`. Returns (passages, _COLUMNS).

    `offsets` (texts + 1) cuts `grams` into texts. `passed` words came before these in the same scan.
    """
    table, count, row = np.empty((16, _COLUMNS), np.int64), 0, 0
    for number in range(len(hits)):
        at = get(hits, number)
        gram = np.uint64(grams[at])
        for place in places_for(gram << np.uint64(32), items.directory):
            item = get(items.anchors, place) & 0xFFFFFFFF
            if items.anchors[place] >> np.uint64(32) != gram or passed + at < scratch.progress[item] >> 8:
                continue
            while offsets[row + 1] <= at:
                row += 1
            in_this_text = scratch.progress[item] >> 8 > passed + offsets[row]
            seen = min(255, 1 + (scratch.progress[item] & 255 if in_this_text else 0))
            if seen < items.quorums[item]:
                scratch.progress[item] = passed + at + 1 << 8 | seen
                continue
            if count == len(table):
                table = np.concatenate((table, table))
            text, found = grams[offsets[row] : offsets[row + 1]], table[count]
            reach = _measure(text, at - offsets[row], items, item, threshold, scratch, found)
            scratch.progress[item] = passed + offsets[row] + reach << 8 | seen
            found[_ROW], found[_ITEM] = row, item
            count += found[_COVERED] > 0
    return table[:count]


@subroutine
def _measure(
    text: Hashes, anchor: int, items: Items, item: int, threshold: int, scratch: _Scratch, found: Indices
) -> int:
    """Fill `found` from the best window near the anchor. Returns the word up to which anchors are dealt with.

    Looking a window further than this anchor needs is what keeps a page of nothing but anchors linear.
    """
    first, stop = items.offsets[item], items.offsets[item + 1]
    grams, notes, window = items.grams[first:stop], items.notes[first:stop], 0
    for at in range(len(notes)):
        window += 0 if get(notes, at) & JOINED else 2
    judged, needed, _, rarest_needed = required_cover(notes, threshold)
    start, stop = max(0, anchor - window + 1), min(len(text), anchor + 2 * window)
    matches = _match(text, start, stop, grams, notes, scratch)
    covered, last = _best_window(matches, notes, window, rarest_needed, scratch)
    found[_COVERED], found[_JUDGED] = covered if covered >= needed else 0, judged
    if covered >= needed:
        _trim_window(last, notes, scratch, found)
    return len(text) if covered == judged or stop == len(text) else anchor + window


@inlined
def _length(notes: Notes, word: int) -> int:
    """How many words the gram has in a document."""
    return LONG_GRAM if get(notes, word) & LONG else GRAM


@inlined
def _match(text: Hashes, start: int, stop: int, grams: Hashes, notes: Notes, scratch: _Scratch) -> int:
    """List the grams of text[start:stop] that the item has, and return how many there are."""
    table = scratch.slots[: clear_slots(scratch.slots, len(grams))]
    for word in range(len(grams)):
        if get(notes, word) >> SPAN_SHIFT:
            put(table, slot_of(get(grams, word), grams, table), word + 1)
    matches = 0
    for at in range(start, stop):
        word = get(table, slot_of(get(text, at), grams, table)) - 1
        if word >= 0 and at + _length(notes, word) <= len(text):
            put(scratch.places, matches, at)
            put(scratch.words, matches, word)
            matches += 1
    return matches


@inlined
def _cover(match: int, change: int, notes: Notes, scratch: _Scratch) -> tuple[int, int]:
    """Add a match to the window (1) or take it out (-1): the change in covered words, and in the rarest."""
    first, covered, rarest = get(scratch.words, match), 0, 0
    for word in range(first, first + (get(notes, first) >> SPAN_SHIFT)):
        before = get(scratch.covers, word)
        put(scratch.covers, word, before + change)
        size = get(notes, word) & SIZE if before == 0 or before + change == 0 else 0
        covered += size
        rarest += size if get(notes, word) & RAREST else 0
    return change * covered, change * rarest


@inlined
def _best_window(
    matches: int, notes: Notes, window: int, rarest_needed: int, scratch: _Scratch
) -> tuple[int, int]:
    """The most that a window with enough of the rarest words covers, and the first match that ends one."""
    scratch.covers[: len(notes)] = 0
    covered = rarest = oldest = best = last = 0
    for match in range(matches):
        while get(scratch.places, oldest) <= get(scratch.places, match) - window:
            lost, rarest_lost = _cover(oldest, -1, notes, scratch)
            covered, rarest, oldest = covered + lost, rarest + rarest_lost, oldest + 1
        gained, rarest_gained = _cover(match, 1, notes, scratch)
        covered, rarest = covered + gained, rarest + rarest_gained
        if covered > best and rarest >= rarest_needed:
            best, last = covered, match
    return best, last


@inlined
def _trim_window(last: int, notes: Notes, scratch: _Scratch, found: Indices) -> None:
    """The passage reaches back from the window's last match only as far as it must to cover as much."""
    scratch.covers[: len(notes)] = 0
    match, covered = last, 0
    found[_END] = found[_LAST] = scratch.places[last]
    while covered < found[_COVERED]:
        covered += _cover(match, 1, notes, scratch)[0]
        found[_FIRST] = scratch.places[match]
        found[_LAST] = max(found[_LAST], found[_FIRST] + _length(notes, get(scratch.words, match)) - 1)
        match -= 1
