"""Verification on the CPU: the first holder whose signature is close enough to a probe's."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from puffer_core.jit import inlined, kernel_without_allocation, subroutine
from puffer_core.signatures import MAX_PLANES, Layout
from puffer_core.signatures.lanes import (
    BYTE_LANES,
    call_llvm,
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
    layout: Layout
    allowed: int
    found: NDArray[np.int64]  # -1 until there is one
    distances: NDArray[np.int64]


@inlined
def count_agreement(left: NDArray[np.uint8], i: int, right: NDArray[np.uint8], j: int, layout: Layout) -> int:
    """The positions in which the signatures left[i] and right[j] agree. For kernels; `layout` is the rule's.

    A row's bytes must lie side by side, and may go on past the signature. Nothing checks bounds.
    """
    ours, theirs = i * left.strides[0], j * right.strides[0]
    hashes, bits, plane_bytes = layout
    distance = at = 0
    # Stopping early here costs more in wrong guesses than it saves.
    if plane_bytes:
        while at + 64 <= plane_bytes:
            distance += _unequal_of_512(left, ours + at, right, theirs + at, plane_bytes, bits)
            at += 64
        while at < plane_bytes:
            distance += _unequal_of_64(left, ours + at, right, theirs + at, plane_bytes, bits)
            at += 8
    else:
        while at + 128 <= hashes:
            distance += _unequal_of_128(left, ours + at, right, theirs + at)
            at += 128
        while at + 16 <= hashes:
            distance += _unequal_of_16(left, ours + at, right, theirs + at)
            at += 16
        while at < hashes:
            distance += get(left, ours + at) != get(right, theirs + at)
            at += 1
    return hashes - distance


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
        tiled = last - first >= _MIN_PROBES_FOR_TILES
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
    layout = search.layout
    for holder in range(start, stop):
        distance = layout.hashes - count_agreement(search.probes, probe, search.holders, holder, layout)
        if distance <= search.allowed:
            search.found[probe], search.distances[probe] = holder, distance
            return True
    return False


@subroutine
def _search_tile(
    search: Search, first: int, last: int, start: int, stop: int, tile: NDArray[np.uint8]
) -> int:
    """Compare probes first to last with one tile of holders. Returns how many must go on to the next.

    A tile of whole bytes is stored position by position, so one instruction compares a probe's byte with 32
    holders'. Planes are compared where they lie, and stay in the cache from one probe to the next.
    """
    width = search.probes.shape[1]
    positions = 0 if search.layout.plane_bytes else min(width, TILE_POSITIONS)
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
        if search.layout.plane_bytes:
            _scan(search, probe, start, end)
        else:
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


def _unequal_in_planes(words: int) -> Any:
    """Counts the positions, of 64 for each word, that differ in any plane."""
    kind = ir.VectorType(ir.IntType(64), words)

    def count(
        builder: Any, left: Any, left_at: Any, right: Any, right_at: Any, step: Any, planes: Any
    ) -> Any:
        def differences(plane: int) -> Any:
            offset = builder.mul(step, step.type(plane))
            ours = read_vector(builder, left, builder.add(left_at, offset), 8 * words)
            theirs = read_vector(builder, right, builder.add(right_at, offset), 8 * words)
            return builder.bitcast(builder.xor(ours, theirs), kind)

        unequal = cgutils.alloca_once_value(builder, differences(0))
        for plane in range(1, MAX_PLANES):
            with builder.if_then(builder.icmp_signed(">", planes, planes.type(plane)), likely=True):
                builder.store(builder.or_(builder.load(unequal), differences(plane)), unequal)
        counts = call_llvm(builder, "ctpop", kind, builder.load(unequal))
        return call_llvm(builder, "vector.reduce.add", kind.element, counts)

    return instruction(types.int64, "aiaiii")(count)


_unequal_of_512, _unequal_of_64 = _unequal_in_planes(8), _unequal_in_planes(1)
