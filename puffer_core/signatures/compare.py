"""Verification on the CPU: the first holder whose signature is close enough to a probe's."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from puffer_core.jit import inlined, kernel_without_allocation, subroutine
from puffer_core.signatures.lanes import (
    BYTE_LANES,
    get,
    instruction,
    lanes_type,
    put,
    read_vector,
    spread,
    to_bits,
)

TILE_HOLDERS = 4 * BYTE_LANES
TILE_POSITIONS = 7 * 32  # counts must fit a byte; further positions are left to the exact comparison
_MIN_PROBES_FOR_TILES = 32  # fewer would not repay turning a tile on its side
_BYTES = ir.VectorType(ir.IntType(8), BYTE_LANES)


class Search(NamedTuple):
    """Probe p looks in holders[starts[p] : stops[p]] for one that differs in at most `allowed` positions."""

    probes: NDArray[np.uint8]
    holders: NDArray[np.uint8]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    bitwise: bool
    allowed: int
    found: NDArray[np.int64]  # -1 until there is one
    distances: NDArray[np.int64]


def find_first(search: Search) -> None:
    _find_first(search, np.zeros(TILE_POSITIONS * TILE_HOLDERS, np.uint8))


@kernel_without_allocation
def _find_first(search: Search, tile: NDArray[np.uint8]) -> None:
    starts, stops = search.starts, search.stops
    first = 0
    while first < len(starts):
        last, start, stop = first, starts[first], starts[first]
        while last < len(starts) and starts[last] == start:
            stop = max(stop, stops[last])
            last += 1
        # Copies match at once, so each probe tries a few holders before any tile is made.
        tiled = last - first >= _MIN_PROBES_FOR_TILES and not search.bitwise
        head = min(stop, start + 4) if tiled else stop
        waiting = 0
        for probe in range(first, last):
            waiting += not _scan(search, probe, start, min(head, stops[probe])) and stops[probe] > head
        for tile_start in range(head, stop, TILE_HOLDERS):
            if waiting:
                waiting = _search_tile(
                    search, first, last, tile_start, min(tile_start + TILE_HOLDERS, stop), tile
                )
        first = last


@inlined
def _scan(search: Search, probe: int, start: int, stop: int) -> bool:
    probes, holders, width = search.probes, search.holders, search.probes.shape[1]
    for holder in range(start, stop):
        ours, theirs = probe * width, holder * width
        if search.bitwise:
            distance = _unequal_bits(probes, ours, holders, theirs)
        else:
            distance = at = 0
            # Stopping early here costs more in wrong guesses than it saves.
            while at + 128 <= width:
                distance += _unequal_of_128(probes, ours + at, holders, theirs + at)
                at += 128
            while at + 16 <= width:
                distance += _unequal_of_16(probes, ours + at, holders, theirs + at)
                at += 16
            while at < width and distance <= search.allowed:
                distance += get(probes, ours + at) != get(holders, theirs + at)
                at += 1
        if distance <= search.allowed:
            search.found[probe], search.distances[probe] = holder, distance
            return True
    return False


@subroutine
def _search_tile(
    search: Search, first: int, last: int, start: int, stop: int, tile: NDArray[np.uint8]
) -> int:
    """Compare probes first to last with one tile of holders. Returns how many must go on to the next.

    The tile is stored position by position, so one instruction compares a probe's byte with 32 holders'.
    """
    width = search.probes.shape[1]
    positions = min(width, TILE_POSITIONS)
    for holder in range(stop - start):
        for position in range(positions):
            put(
                tile,
                position * TILE_HOLDERS + holder,
                get(search.holders, (start + holder) * width + position),
            )

    waiting = 0
    for probe in range(first, last):
        end = min(stop, search.stops[probe])
        if search.found[probe] >= 0 or end <= start:
            continue
        hopeful = _sift(search.probes[probe], positions, search.allowed, tile)
        for part in range(4):
            bits, holder = hopeful[part], start + part * BYTE_LANES
            while bits and holder < end and search.found[probe] < 0:
                if bits & 1:
                    _scan(search, probe, holder, holder + 1)
                bits, holder = bits >> 1, holder + 1
        waiting += search.found[probe] < 0 and search.stops[probe] > stop
    return waiting


@inlined
def _sift(probe: NDArray[np.uint8], positions: int, allowed: int, tile: NDArray[np.uint8]) -> tuple[int, ...]:
    """A bit for each holder of the tile that is still close enough after `positions`."""
    a = b = c = d = spread(0)
    hopeful = (0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF)
    for checkpoint in range(16, positions + 1, 16):
        for step in range(16):
            position = checkpoint - 16 + step
            byte, at = get(probe, position), position * TILE_HOLDERS
            a = _tally(a, tile, at, byte)
            b = _tally(b, tile, at + BYTE_LANES, byte)
            c = _tally(c, tile, at + 2 * BYTE_LANES, byte)
            d = _tally(d, tile, at + 3 * BYTE_LANES, byte)
        least = max(checkpoint - allowed, 0)
        hopeful = _at_least(a, least), _at_least(b, least), _at_least(c, least), _at_least(d, least)
        if not hopeful[0] | hopeful[1] | hopeful[2] | hopeful[3]:
            break
    return hopeful


def _each_byte(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_BYTES(None), builder.trunc(value, _BYTES.element), value.type(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), BYTE_LANES)(None))


@instruction(lanes_type, "vaii")
def _tally(builder: Any, counts: Any, tile: Any, at: Any, byte: Any) -> Any:
    """Take the lanes as 32 counts, and add one wherever the tile has this byte."""
    equal = builder.icmp_unsigned("==", read_vector(builder, tile, at, BYTE_LANES), _each_byte(builder, byte))
    return builder.bitcast(
        builder.add(builder.bitcast(counts, _BYTES), builder.zext(equal, _BYTES)), counts.type
    )


@instruction(types.int64, "vi")
def _at_least(builder: Any, counts: Any, least: Any) -> Any:
    return to_bits(
        builder, builder.icmp_unsigned(">=", builder.bitcast(counts, _BYTES), _each_byte(builder, least))
    )


def _unequal_bytes(width: int) -> Any:
    def count(builder: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
        sides = read_vector(builder, left, left_at, width), read_vector(builder, right, right_at, width)
        bits = builder.bitcast(builder.icmp_unsigned("==", *sides), ir.IntType(width))
        equal = builder.zext(builder.trunc(builder.ctpop(bits), ir.IntType(8)), left_at.type)
        return builder.sub(left_at.type(width), equal)

    return instruction(types.int64, "aiai")(count)


_unequal_of_128, _unequal_of_16 = _unequal_bytes(128), _unequal_bytes(16)


@instruction(types.int64, "aiai")
def _unequal_bits(builder: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    sides = read_vector(builder, left, left_at, 16), read_vector(builder, right, right_at, 16)
    different = builder.xor(*(builder.bitcast(side, ir.IntType(128)) for side in sides))
    return builder.trunc(builder.ctpop(different), left_at.type)
