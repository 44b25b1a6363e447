"""From UTF-8 bytes to table entries, and from entries to units."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from puffer_core.jit import inlined, subroutine
from puffer_core.signatures.constants import (
    DOT_ABOVE,
    FLAG_BITS,
    IRREGULAR,
    LAST_CODE_POINT,
    LETTER_I,
    MARKED,
    MAX_UNITS_PER_CODE_POINT,
    REPLACEMENT,
    SPACE,
)
from puffer_core.signatures.lanes import (
    ALL_LANES,
    BYTE_LANES,
    LANE_NUMBERS,
    LANES,
    SLACK,
    Lanes,
    append,
    copy,
    first_lanes,
    get,
    instruction,
    lanes_below,
    lanes_equal,
    load,
    minimum,
    prefetch,
    put,
    read_vector,
    store,
    to_bits,
    where_below,
    write_vector,
)
from puffer_core.signatures.table import Table, load_table

CHUNK_BYTES = 2048  # a chunk and all that is made from it stay in the L1 cache

# What a byte outside ASCII is reduced to.
_SKIP, _DECODE = 0x80, 0x81
_BLANK = ord(" ")
_LOOKAHEAD = 3
_UNDECODED = 1 << 16  # plus its place in the chunk: stands in for a character until that is looked up


class Reader(NamedTuple):
    """The table, and working memory for one chunk."""

    table: Table
    raw: NDArray[np.uint8]
    reduced: NDArray[np.uint8]
    places: NDArray[np.uint32]
    values: NDArray[np.uint32]


def new_reader() -> Reader:
    size = CHUNK_BYTES + SLACK
    return Reader(load_table(), *np.zeros((2, size), np.uint8), *np.zeros((2, size), np.uint32))


@subroutine
def read_entries(
    text: NDArray[np.uint8], start: int, reader: Reader, entries: NDArray[np.uint32], count: int
) -> tuple[int, bool]:
    """Add to entries[:count] the table entry of each character that begins in the chunk at `start`.

    ASCII, runs of its whitespace included, never meets the table. Returns the new count, and whether the
    entries are already units.
    """
    # All work is on a padded copy, so that no vector reaches outside the caller's buffer.
    raw, reduced = reader.raw, reader.reduced
    size = min(CHUNK_BYTES, len(text) - start)
    readable = min(CHUNK_BYTES + _LOOKAHEAD, len(text) - start)
    raw[0] = text[start - 1] if start else _BLANK
    copy(raw, 1, text, start, readable)
    for at in range(0, BYTE_LANES, LANES):
        store(raw, 1 + readable + at, 0)
    outside_ascii = 0
    for at in range(0, size, BYTE_LANES):
        prefetch(text, start + CHUNK_BYTES + at)
        outside_ascii |= _reduce(raw, reduced, at)
    store(reduced, size, _SKIP)

    first = count
    stand_ins = load(LANE_NUMBERS, 0) + (_UNDECODED + 1)
    for at in range(0, size, LANES):
        byte = load(reduced, at)
        entry = where_below(byte, 0x80, byte << FLAG_BITS, stand_ins)
        count = append(entries, count, entry, lanes_equal(byte, _SKIP) ^ ALL_LANES)
        stand_ins += LANES
    regular = not outside_ascii or _look_up(reader, entries, first, count)
    return count, regular and not (0 < first < count and entries[first - 1] == entries[first] == SPACE)


@inlined
def _look_up(reader: Reader, entries: NDArray[np.uint32], first: int, stop: int) -> bool:
    """Replace the stand-ins, and tell whether that brought no space and no irregular entry."""
    places, values = reader.places, reader.values
    store(entries, stop, 0)
    count = 0
    numbers = load(LANE_NUMBERS, 0) + first
    for at in range(first, stop, LANES):
        count = append(places, count, numbers, lanes_below(load(entries, at), _UNDECODED) ^ ALL_LANES)
        numbers += LANES
    for at in range(count):
        put(values, at, _four_bytes(reader.raw, get(entries, get(places, at)) - _UNDECODED))
    for at in range(0, count, LANES):
        store(values, at, _decode(load(values, at)))
    for at in range(count):
        entry = get(reader.table.units, get(values, at))
        put(values, at, entry)
        put(entries, get(places, at), entry)
    store(values, count, 0)
    unusual = 0
    for at in range(0, count, LANES):
        group = load(values, at)
        unusual |= lanes_equal(group, SPACE) | lanes_below(IRREGULAR - 1, group)
    return unusual == 0


@instruction(types.uint32, "ai")
def _four_bytes(builder: Any, data: Any, at: Any) -> Any:
    return builder.bitcast(read_vector(builder, data, at, 4), ir.IntType(32))


@inlined
def _decode(words: Lanes) -> Lanes:
    """The code point at the low end of each word, or U+FFFD where continuation bytes are missing."""
    lead = words & 0xFF
    two = lead << 6 | words >> 8 & 0x3F
    three = two << 6 | words >> 16 & 0x3F
    four = minimum((three << 6 | words >> 24 & 0x3F) & 0x1FFFFF, LAST_CODE_POINT)
    point = where_below(lead, 0xE0, two & 0x7FF, where_below(lead, 0xF0, three & 0xFFFF, four))
    checked = where_below(lead, 0xE0, 0xC0C0, where_below(lead, 0xF0, 0xC0C0C0, 0xC0C0C0C0))
    return where_below((words ^ 0x808080C0) & checked, 1, point, REPLACEMENT)


@instruction(types.int64, "aai")
def _reduce(builder: Any, data: Any, reduced: Any, at: Any) -> Any:
    """Reduce each of the 32 bytes after data[at] to its lower case, a plain space, _SKIP or _DECODE.

    Returns a bit for each byte outside ASCII.
    """
    before = read_vector(builder, data, at, BYTE_LANES)
    byte = read_vector(builder, data, builder.add(at, at.type(1)), BYTE_LANES)

    def each(value: int) -> Any:
        return byte.type([value] * BYTE_LANES)

    def within(values: Any, first: int, last: int) -> Any:
        return builder.icmp_unsigned("<=", builder.sub(values, each(first)), each(last - first))

    def is_space(values: Any) -> Any:
        return builder.or_(within(values, 0x09, 0x0D), within(values, 0x1C, 0x20))

    outside_ascii = within(byte, 0x80, 0xFF)
    continuation = builder.and_(within(byte, 0x80, 0xBF), within(before, 0x80, 0xFF))
    result = builder.select(within(byte, ord("A"), ord("Z")), builder.or_(byte, each(0x20)), byte)
    result = builder.select(outside_ascii, each(_DECODE), result)
    result = builder.select(is_space(byte), each(ord(" ")), result)
    skip = builder.or_(continuation, builder.and_(is_space(byte), is_space(before)))
    write_vector(builder, reduced, at, builder.select(skip, each(_SKIP), result))
    return to_bits(builder, outside_ascii)


@subroutine
def settle(units: NDArray[np.uint32], count: int, stop: int, reader: Reader) -> int:
    """Turn the entries in units[count:stop] into units, and return their end. The last may yet gain marks."""
    size, entries = stop - count, reader.values
    copy(entries, 0, units, count, size)
    for at in range(0, size, LANES):
        group = load(entries, at)
        if lanes_below(group, IRREGULAR) == ALL_LANES:
            spaces = lanes_equal(group, SPACE)
            repeated = spaces & (spaces << 1 | _after_space(units, count))
            count = append(units, count, group, ~repeated & first_lanes(size - at))
        else:
            for lane in range(at, min(at + LANES, size)):
                count = _settle_one(get(entries, lane), reader.table, units, count)
    return count


@inlined
def _after_space(units: NDArray[np.uint32], count: int) -> bool:
    return bool(count == 0 or get(units, count - 1) == SPACE)


@inlined
def attach(unit: int, marks: int) -> int:
    """Marks are summed, so neither their order nor their composition matters. Turkish İ is a plain i."""
    if unit == LETTER_I and marks == DOT_ABOVE:
        return LETTER_I
    return int((unit + marks - MARKED | MARKED) & 0xFFFFFFFF)


@inlined
def _settle_one(entry: int, table: Table, units: NDArray[np.uint32], count: int) -> int:
    if entry < IRREGULAR:
        put(units, count, entry)
        return count if entry == SPACE and _after_space(units, count) else count + 1
    row = table.irregular[entry - IRREGULAR]
    if row[0]:
        if count == 0:
            units[0], count = SPACE, 1
        put(units, count - 1, attach(get(units, count - 1), row[0]))
        return count
    for column in range(1, 1 + MAX_UNITS_PER_CODE_POINT):
        put(units, count, row[column])
        count += row[column] != 0
    return count
