"""Normalised text written out again as UTF-8, which is what a tokenizer is given."""

import numpy as np
from numpy.typing import NDArray

from puffer_core.jit import inlined, kernel_without_allocation, subroutine
from puffer_core.signatures.buffers import Ragged
from puffer_core.signatures.constants import FLAG_BITS, IRREGULAR, MARKED, SPACE
from puffer_core.signatures.lanes import (
    ALL_LANES,
    LANES,
    SLACK,
    Lanes,
    get,
    lanes_below,
    lanes_equal,
    load,
    put,
    store,
)
from puffer_core.signatures.normalise import CHUNK_BYTES, Reader, attach, new_reader, read_entries
from puffer_core.signatures.table import (
    CLASS_SHIFT,
    SLOTS,
    SpellingTable,
    Table,
    first_slot,
    load_spelling_table,
)

MAX_GROWTH = 3  # a Hangul syllable with a mark on it is written as three letters
MAX_CLUSTER = 32  # a character's pieces past these are left out
_CODE_POINT = (1 << CLASS_SHIFT) - 1

# The character being written: its unit, where its bytes begin and end, and how many pieces `cluster` holds.
_Last = tuple[int, int, int, int]

_first_slot = inlined(first_slot)


def spell(texts: Ragged) -> Ragged:
    """Case-folded and composed, with single spaces."""
    size = int(texts.offsets[-1] - texts.offsets[0])
    out, offsets = np.empty(MAX_GROWTH * size + SLACK, np.uint8), np.zeros_like(texts.offsets)
    entries, cluster = np.zeros(CHUNK_BYTES + SLACK, np.uint32), np.zeros(MAX_CLUSTER, np.uint32)
    _spell(texts.data, texts.offsets, new_reader(), load_spelling_table(), entries, cluster, out, offsets)
    return Ragged(out[: offsets[-1]], offsets)


@kernel_without_allocation
def _spell(
    data: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    reader: Reader,
    spelling: SpellingTable,
    entries: NDArray[np.uint32],
    cluster: NDArray[np.uint32],
    out: NDArray[np.uint8],
    out_offsets: NDArray[np.int64],
) -> None:
    for document in range(len(offsets) - 1):
        text, first = data[offsets[document] : offsets[document + 1]], out_offsets[document]
        last: _Last = (SPACE, first, first, 0)
        for start in range(0, len(text), CHUNK_BYTES):
            count, _ = read_entries(text, start, reader, entries, 0)
            for at in range(0, count, LANES):
                group = load(entries, at)
                if at + LANES <= count and _is_plain_ascii(group, last[0] == SPACE):
                    end = last[2] + LANES
                    store(out, last[2], group >> FLAG_BITS)
                    last = (get(entries, at + LANES - 1), end - 1, end, 0)
                    continue
                for lane in range(at, min(at + LANES, count)):
                    entry = get(entries, lane)
                    if entry >= IRREGULAR or entry & MARKED:
                        last = _write_unusual(entry, last, reader.table, spelling, cluster, out)
                    elif (entry ^ SPACE) | (last[0] ^ SPACE):
                        last = (entry, last[2], _encode(entry >> FLAG_BITS, out, last[2]), 0)
        out_offsets[document + 1] = last[1] if last[0] == SPACE else last[2]


@inlined
def _is_plain_ascii(group: Lanes, after_space: bool) -> bool:
    spaces = lanes_equal(group, SPACE)
    return bool(
        lanes_below(group, 0x80 << FLAG_BITS) == ALL_LANES and not spaces & (spaces << 1 | after_space)
    )


@subroutine
def _write_unusual(
    entry: int,
    last: _Last,
    table: Table,
    spelling: SpellingTable,
    cluster: NDArray[np.uint32],
    out: NDArray[np.uint8],
) -> _Last:
    row = _find(entry, spelling)
    if spelling.letters[row]:
        return entry, last[2], _encode(get(spelling.letters, row), out, last[2]), 0
    for piece in spelling.pieces[row]:
        if not piece:
            break
        unit = get(table.units, piece & _CODE_POINT)
        if unit < IRREGULAR:
            last = (unit, last[2], _encode(piece, out, last[2]), 0)
        else:
            marked = attach(last[0], table.irregular[unit - IRREGULAR, 0])
            if marked != last[0]:
                last = _add_mark(piece, marked, last, spelling, cluster, out)
    return last


@inlined
def _add_mark(
    mark: int,
    marked: int,
    last: _Last,
    spelling: SpellingTable,
    cluster: NDArray[np.uint32],
    out: NDArray[np.uint8],
) -> _Last:
    """Write the last character again: composed if it can be, else with its marks by class and code point."""
    unit, begin, end, size = last
    if size == MAX_CLUSTER:
        return last
    if size == 0 and unit & MARKED:
        for piece in spelling.pieces[_find(unit, spelling)]:
            cluster[size] = piece
            size += piece != 0
    elif size == 0 and end > begin:
        cluster[0], size = unit >> FLAG_BITS, 1
    place = size
    while place and cluster[place - 1] > mark > _CODE_POINT:
        cluster[place] = cluster[place - 1]
        place -= 1
    cluster[place] = mark

    letter = get(spelling.letters, _find(marked, spelling))
    if letter:
        return marked, begin, _encode(letter, out, begin), size + 1
    end = begin
    for place in range(size + 1):
        end = _encode(get(cluster, place) & _CODE_POINT, out, end)
    return marked, begin, end, size + 1


@inlined
def _find(entry: int, spelling: SpellingTable) -> int:
    slot = _first_slot(entry)
    while spelling.slots[slot] and spelling.entries[spelling.slots[slot]] != entry:
        slot = (slot + 1) % SLOTS
    return int(spelling.slots[slot])


@inlined
def _encode(point: int, out: NDArray[np.uint8], at: int) -> int:
    """Always stores four bytes, without a branch. The next character writes over those not needed."""
    more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    aligned = point << 6 * (3 - more)
    put(out, at, aligned >> 18 | 0xF0E0C000 >> 8 * more)
    for place in range(1, 4):
        put(out, at + place, 0x80 | aligned >> 6 * (3 - place) & 0x3F)
    return at + 1 + more
