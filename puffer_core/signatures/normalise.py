"""From UTF-8 bytes to code points, and from code points to units."""

from typing import Any

import numpy as np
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
    SPACE,
)
from puffer_core.signatures.lanes import (
    ALL_LANES,
    LANES,
    append,
    first_lanes,
    instruction,
    lanes_below,
    lanes_equal,
    load,
    look_up,
    minimum,
    read_vector,
    store,
    to_bits,
    where_below,
)
from puffer_core.signatures.table import Table

CHUNK_BYTES = 2048  # a chunk and all that is made from it stay in the L1 cache
_BLOCK = 32
_LOOKAHEAD = 3


@instruction(types.int64, "ai")
def _high_bits(builder: Any, data: Any, at: Any) -> Any:
    block = read_vector(builder, data, at, _BLOCK)
    return to_bits(builder, builder.icmp_signed("<", block, block.type(None)))


@subroutine
def decode(
    data: NDArray[np.uint8], start: int, end: int, padded: NDArray[np.uint8], points: NDArray[np.uint32]
) -> int:
    """Write the code points that begin in the first chunk of data[start:end], and count them.

    Every byte but a continuation byte begins one, so any bytes decode, and from any place.
    """
    size = min(end - start, CHUNK_BYTES)
    readable = min(end - start, CHUNK_BYTES + _LOOKAHEAD)
    source = data[start : start + readable]
    for at in range(readable):
        padded[at] = source[at]
    store(padded, readable, 0)

    count = 0
    for block in range(0, size, _BLOCK):
        if _high_bits(padded, block) == 0:
            for at in range(0, _BLOCK, LANES):
                store(points, count + at, load(padded, block + at))
            count += min(_BLOCK, size - block)
            continue
        for at in range(block, min(block + _BLOCK, size), LANES):
            lead = load(padded, at)
            two = lead << 6 | load(padded, at + 1) & 0x3F
            three = two << 6 | load(padded, at + 2) & 0x3F
            point = where_below(lead, 0xE0, where_below(lead, 0x80, lead, two & 0x7FF), three & 0xFFFF)
            if lanes_below(lead, 0xF0) != ALL_LANES:
                four = three << 6 | load(padded, at + 3) & 0x3F
                point = where_below(lead, 0xF0, point, minimum(four & 0x1FFFFF, LAST_CODE_POINT))
            count = append(points, count, point, ~lanes_equal(lead & 0xC0, 0x80) & first_lanes(size - at))
    store(points, count, 0)
    return count


@subroutine
def fold(points: NDArray[np.uint32], size: int, table: Table, units: NDArray[np.uint32], count: int) -> int:
    """Add points[:size] to units[:count] and return the new count. The last unit may yet gain marks."""
    after_space = int(count == 0 or units[count - 1] == SPACE)
    for at in range(0, size, LANES):
        entries = look_up(table.units, points, at)
        if lanes_below(entries, IRREGULAR) == ALL_LANES:
            spaces = lanes_equal(entries, SPACE)
            count = append(
                units, count, entries, ~(spaces & (spaces << 1 | after_space)) & first_lanes(size - at)
            )
            after_space = spaces >> (LANES - 1)
        else:
            for lane in range(at, min(at + LANES, size)):
                count = _fold_one(points[lane], table, units, count)
            after_space = int(count == 0 or units[count - 1] == SPACE)
    return count


@inlined
def _fold_one(point: int, table: Table, units: NDArray[np.uint32], count: int) -> int:
    entry = table.units[point]
    if entry < IRREGULAR:
        if entry == SPACE and (count == 0 or units[count - 1] == SPACE):
            return count
        units[count] = entry
        return count + 1
    row = entry - IRREGULAR
    marks = table.irregular[row, 0]
    if marks:
        if count == 0:
            units[0] = SPACE
            count = 1
        # Marks are summed, so neither their order nor composition matters. Turkish İ is a plain i.
        if point != DOT_ABOVE or units[count - 1] != LETTER_I:
            units[count - 1] = units[count - 1] + (marks >> FLAG_BITS << FLAG_BITS) | MARKED
        return count
    for column in range(1, 1 + MAX_UNITS_PER_CODE_POINT):
        units[count] = table.irregular[row, column]
        count += table.irregular[row, column] != 0
    return count
