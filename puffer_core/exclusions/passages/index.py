"""Building a benchmark's index, which holds hashes and no text."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.arrays import Array, Indices, Keys, Mask, expand
from puffer_core.errors import UsageError
from puffer_core.exclusions.directory import Directory, directory_of, places_for
from puffer_core.exclusions.packing import pack, unpack
from puffer_core.exclusions.passages.items import (
    FLAGS,
    JOINED,
    MILLION,
    RAREST,
    SHORTEST,
    SHORTEST_INEXACT,
    SIZE,
    SPAN_SHIFT,
    TEMPORARY,
    Items,
    Notes,
    required_cover,
)
from puffer_core.exclusions.passages.reading import ItemGrams, read_items
from puffer_core.exclusions.passages.words import Hashes
from puffer_core.jit import inlined, kernel_without_allocation, subroutine
from puffer_core.signatures.buffers import text_arrays, utf8_buffers
from puffer_core.signatures.lanes import get

DEFAULT_THRESHOLD = 0.8
MAX_SHARERS = 32  # words that more items share are a template, however large the benchmark

_KIND = "passages"
_JUDGED, _TOO_SHORT, _TOO_COMMON, _COPY = range(4)


class PassageIndex:
    """One benchmark, ready to be scanned for. An item's number is its row * columns + its column."""

    def __init__(self, stored: bytes) -> None:
        """From what `to_bytes` gave, which is used in place."""
        _, arrays = unpack(stored, _KIND)
        self._stored = stored
        self.items = Items(*(arrays[name] for name in Items._fields))
        self.millionths, self.columns, self.longest = arrays["settings"].tolist()
        self.too_short: Indices = arrays["too_short"]  # items that cannot be judged, and are never found
        self.too_common: Indices = arrays["too_common"]  # likewise: they are nothing but a template
        self._originals, self._copies = arrays["originals"], arrays["copies"]

    def to_bytes(self) -> bytes:
        return self._stored

    def __len__(self) -> int:
        return len(self.items.offsets) - 1

    @property
    def threshold(self) -> float:
        return float(self.millionths / MILLION)

    def copies_of(self, items: Indices) -> tuple[Indices, Indices]:
        """The later items that have the same words as any of `items`, and so are found with it.

        Returns for each the position of its original in `items`, and its own number.
        """
        starts = self._originals.searchsorted(items)
        counts = self._originals.searchsorted(items, "right") - starts
        return np.repeat(np.arange(len(items)), counts), self._copies[expand(starts, counts)]


class PassageIndexBuilder:
    """Builds one `PassageIndex` from batches of a benchmark's rows. It holds six bytes for each word."""

    def __init__(self, threshold: float = DEFAULT_THRESHOLD, columns: int = 1) -> None:
        if not 0 < threshold <= 1:
            raise UsageError(f"The threshold is a share, above 0 and at most 1; got {threshold}.")
        self._millionths, self._columns = round(threshold * MILLION), columns
        # These grow in place, where joining a list of arrays would need twice the memory.
        self._read = [bytearray() for _ in ItemGrams._fields]

    def add(self, *columns: pa.Array | pa.ChunkedArray) -> None:
        """The next rows. Each column's text is an item of its own, so a question needs no answer."""
        if len(columns) != self._columns or len(set(map(len, columns))) != 1:
            raise ValueError(f"Expected {self._columns} columns of one length.")
        texts = columns[0]
        if len(columns) > 1:
            chunks = [chunk.cast(pa.large_string()) for column in columns for chunk in text_arrays(column)]
            by_row = np.arange(len(columns) * len(texts)).reshape(len(columns), len(texts)).T.ravel()
            texts = pa.chunked_array(chunks, pa.large_string()).take(by_row)
        for array in text_arrays(texts):
            for part in read_items(utf8_buffers(array)):
                for held, new in zip(self._read, part, strict=True):
                    held.extend(np.asarray(new).data)

    def finish(self) -> PassageIndex:
        return PassageIndex(pack(_KIND, self._arrays()))

    def _arrays(self) -> dict[str, Array]:
        kinds = np.uint32, np.uint16, np.int64, np.uint64
        grams, notes, lengths, fingerprints = map(np.frombuffer, self._read, kinds)
        del self._read
        offsets, longest = np.concatenate([[0], np.cumsum(lengths)]), lengths.max(initial=0)
        _, firsts, groups = np.unique(fingerprints, return_index=True, return_inverse=True)
        originals = firsts[groups]
        verdicts = np.where(originals == np.arange(len(originals)), _JUDGED, _COPY).astype(np.uint8)

        shared = _shared_grams(grams, notes, offsets, verdicts)
        sharers = shared, directory_of(shared), min(MAX_SHARERS, max(2, len(firsts) // 2))
        fixed, scratch = self._fixed_texts(originals), np.empty(longest, np.int64)
        _judge(grams, notes, offsets, *sharers, fixed, scratch, verdicts)
        del shared, sharers
        quorums = np.zeros(len(verdicts), np.uint8)
        anchors = np.empty(_mark_anchors(notes, offsets, verdicts, self._millionths, quorums), np.uint64)
        _take_anchors(grams, notes, offsets, anchors)
        anchors.sort()

        copies = np.flatnonzero((verdicts == _COPY) & (verdicts[originals] == _JUDGED))
        copies = copies[np.argsort(originals[copies], kind="stable")]
        return Items(grams, notes, offsets, anchors, directory_of(anchors), quorums)._asdict() | {
            "settings": np.array([self._millionths, self._columns, longest], np.int64),
            "too_short": np.flatnonzero(verdicts[originals] == _TOO_SHORT),
            "too_common": np.flatnonzero(verdicts[originals] == _TOO_COMMON),
            "originals": originals[copies],
            "copies": copies,
        }

    def _fixed_texts(self, originals: Indices) -> Mask:
        """For each item, whether it fills most of its column beside other columns, as an instruction does."""
        fixed = np.zeros(len(originals), bool)
        if self._columns > 1:
            for column in originals.reshape(-1, self._columns).T:
                fixed |= np.bincount(column, minlength=len(fixed)) > max(2, len(column) // 2)
        return fixed


def _shared_grams(grams: Hashes, notes: Notes, offsets: Indices, verdicts: NDArray[np.uint8]) -> Keys:
    """gram << 32 | the number of different items that have it, ascending, where that is more than one."""
    held = np.empty(len(grams), np.uint32)
    held = held[: _take_distinct(grams, notes, offsets, verdicts, held)]
    held.sort()
    shared = np.empty(len(held) // 2, np.uint64)  # pages that are never written take no memory
    return shared[: _count_runs(held, shared)]


@kernel_without_allocation
def _take_distinct(
    grams: Hashes, notes: Notes, offsets: Indices, verdicts: NDArray[np.uint8], held: Hashes
) -> int:
    """Copies to `held` (places) each item's different grams, leaving out copies. Returns how many."""
    count = 0
    for item in range(len(verdicts)):
        for at in range(offsets[item], offsets[item + 1]):
            held[count] = grams[at]
            count += verdicts[item] != _COPY and notes[at] >> SPAN_SHIFT != 0 and not notes[at] & TEMPORARY
    return count


@kernel_without_allocation
def _count_runs(held: Hashes, shared: Keys) -> int:
    """Writes gram << 32 | count to `shared` for each gram that the sorted `held` repeats. Counts them."""
    count = start = 0
    for at in range(1, len(held) + 1):
        if at == len(held) or held[at] != held[start]:
            if at - start > 1:
                shared[count] = get(held, start) << 32 | at - start
                count += 1
            start = at
    return count


@kernel_without_allocation
def _judge(
    grams: Hashes,
    notes: Notes,
    offsets: Indices,
    shared: Keys,
    directory: Directory,
    limit: int,
    fixed: Mask,
    scratch: Indices,
    verdicts: NDArray[np.uint8],
) -> None:
    """Fills `verdicts` (items), and leaves a size in `notes` only for the words by which an item is judged.

    Words with more sharers than `limit` are common. `fixed` is (items), and `scratch` as long as the longest
    item.
    """
    for item in range(len(verdicts)):
        own = notes[offsets[item] : offsets[item + 1]]
        if verdicts[item] != _COPY:
            sharers = scratch[: len(own)]
            _count_sharers(grams[offsets[item] : offsets[item + 1]], own, shared, directory, sharers)
            verdicts[item] = _choose_words(own, sharers, 0 if fixed[item] else limit)
        if verdicts[item] != _JUDGED:
            own[:] = 0


@subroutine
def _count_sharers(grams: Hashes, notes: Notes, shared: Keys, directory: Directory, sharers: Indices) -> None:
    """For each word, the most items that share a gram over it.

    A gram counts only where the item first has it, or five words could cover a whole item that repeats them.
    So this also drops the repeats, and the words that no other gram lies over.
    """
    sharers[:] = 0
    reach = 0
    for at in range(len(grams)):
        span, count = get(notes, at) >> SPAN_SHIFT, 1
        for place in places_for(np.uint64(get(grams, at) << 32), directory):
            if get(shared, place) >> 32 & 0xFFFFFFFF == get(grams, at):
                count = get(shared, place) & 0xFFFFFFFF
        for word in range(at, at + span):
            sharers[word] = max(sharers[word], count)
        if notes[at] & TEMPORARY:
            notes[at] &= FLAGS ^ TEMPORARY
        elif not notes[at] & JOINED:
            reach = max(reach, at + span)
        if at >= reach:
            notes[at] &= 0xFFFF ^ SIZE


@subroutine
def _choose_words(notes: Notes, sharers: Indices, limit: int) -> int:
    """Keeps the words that the fewest items share, then the next rarest until enough. Returns a verdict."""
    size = rarest = most = 0
    while size < SHORTEST_INEXACT:
        level, added = 1 << 62, 0
        for at in range(len(notes)):
            if notes[at] & SIZE and most < sharers[at] <= level:
                level, added = sharers[at], (added if sharers[at] == level else 0) + (get(notes, at) & SIZE)
        if not added or (level > limit and size >= SHORTEST):
            break
        size, rarest, most = size + added, rarest or level, level
    for at in range(len(notes)):
        if sharers[at] > most:
            notes[at] &= 0xFFFF ^ SIZE
        elif sharers[at] == rarest and notes[at] & SIZE:
            notes[at] |= RAREST
    return _TOO_SHORT if size < SHORTEST else _TOO_COMMON if rarest > limit else _JUDGED


@kernel_without_allocation
def _mark_anchors(
    notes: Notes, offsets: Indices, verdicts: NDArray[np.uint8], threshold: int, quorums: NDArray[np.uint8]
) -> int:
    """Marks every item's anchors as TEMPORARY, fills `quorums` (items), and returns the number of anchors."""
    total = 0
    for item in range(len(verdicts)):
        if verdicts[item] == _JUDGED:
            anchors, quorums[item] = _choose_anchors(notes[offsets[item] : offsets[item + 1]], threshold)
            total += anchors
    return total


@inlined
def _choose_anchors(notes: Notes, threshold: int) -> tuple[int, int]:
    """Marks one item's anchors, and returns their number and the item's quorum.

    The anchors are the grams over more of the rarest words than a document may lack, so every document that
    contains the item has one. A long item gets spare anchors and so a higher quorum, because measuring it
    costs too much to be set off by one common phrase. Grams over no judged word are dropped.
    """
    _, _, rarest, needed = required_cover(notes, threshold)
    lacking = rarest - needed
    last = chosen = 0
    while chosen <= min(lacking + lacking // 64 * 16, rarest - 1):
        chosen += get(notes, last) & SIZE if notes[last] & RAREST else 0
        last += 1
    anchors, widest, next_judged, next_chosen = 0, 0, len(notes), len(notes)
    for at in range(len(notes) - 1, -1, -1):
        next_judged = at if notes[at] & SIZE else next_judged
        next_chosen = at if notes[at] & RAREST and at < last else next_chosen
        stop = at + (get(notes, at) >> SPAN_SHIFT)
        if next_judged >= stop:
            notes[at] &= FLAGS
        elif next_chosen < stop:
            notes[at] |= TEMPORARY
            size = 0
            for word in range(at, min(stop, last)):
                size += get(notes, word) & SIZE
            anchors, widest = anchors + 1, max(widest, size)
    return anchors, min(-((lacking - chosen) // widest), 255)


@kernel_without_allocation
def _take_anchors(grams: Hashes, notes: Notes, offsets: Indices, anchors: Keys) -> None:
    """Moves the marked grams to `anchors`, and zeroes the grams that do not count, so they are not stored."""
    count = 0
    for item in range(len(offsets) - 1):
        for at in range(offsets[item], offsets[item + 1]):
            if notes[at] & TEMPORARY:
                notes[at] ^= TEMPORARY
                anchors[count] = get(grams, at) << 32 | item
                count += 1
            elif not notes[at] >> SPAN_SHIFT:
                grams[at] = 0
