"""Classic MinHash, for the bins that no shingle fell in. On a short text this is most of the work."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from puffer_core.jit import inlined, subroutine
from puffer_core.signatures.constants import EMPTY
from puffer_core.signatures.lanes import (
    LANE_NUMBERS,
    LANES,
    WIDE,
    Lanes,
    append,
    call_llvm,
    first_lanes,
    get,
    instruction,
    lanes_below,
    load,
    load_wide,
    minimum,
    put,
    read_vector,
    spread_wide,
    store,
    wide_type,
    write_vector,
)
from puffer_core.signatures.mixing import reserve_factors

# With fewer shingles, a reserve for every bin costs less than finding the empty ones.
_FEW_SHINGLES, _FEW_FOR_HALVES = 32, 160
_FEW_PAIRS = 20
_EVEN_LANES, _ODD_LANES = 0x55, 0xAA
_HALF = 0xFFFF
_HALVES, _WIDE_HALVES = (ir.VectorType(ir.IntType(16), 2 * count) for count in (LANES, WIDE))
_Array = NDArray[np.uint32]


@subroutine
def fill_reserves(
    low: _Array,
    high: _Array,
    count: int,
    minima: _Array,
    reserves: _Array,
    bins: int,
    spare: _Array,
) -> None:
    """Lower the reserve of each bin that is still empty: sixteen bins at a time."""
    if count < _FEW_SHINGLES:
        for at in range(0, bins, 2 * LANES):
            numbers = load(LANE_NUMBERS, 0) + at
            _lower_reserves(low, high, count, numbers, numbers + LANES, reserves, at)
        return
    empty = 0
    for at in range(0, bins, LANES):
        empty = append(spare, empty, load(LANE_NUMBERS, 0) + at, _unfilled(minima, at, bins))
    found = spare[bins + 2 * LANES :]
    for at in range(0, empty, 2 * LANES):
        store(found, at, EMPTY)
        store(found, at + LANES, EMPTY)
        _lower_reserves(low, high, count, load(spare, at), load(spare, at + LANES), found, at)
    for at in range(empty):
        _keep(reserves, get(spare, at), get(found, at))


@inlined
def _lower_reserves(
    low: _Array,
    high: _Array,
    count: int,
    front_bins: Lanes,
    back_bins: Lanes,
    least: _Array,
    at: int,
) -> None:
    front, back = reserve_factors(front_bins), reserve_factors(back_bins)
    least_front, least_back = load(least, at), load(least, at + LANES)
    for shingle in range(count):
        scaled, added = get(low, shingle), get(high, shingle)
        least_front = minimum(least_front, front * scaled + added)
        least_back = minimum(least_back, back * scaled + added)
    store(least, at, least_front)
    store(least, at + LANES, least_back)


@subroutine
def fill_half_reserves(
    low: _Array, high: _Array, count: int, minima: _Array, reserves: _Array, bins: int, spare: _Array
) -> None:
    """The same in 16 bits, at twice the speed: a lane holds an even bin below an odd one."""
    if count < _FEW_FOR_HALVES:
        evens = load(LANE_NUMBERS, 0) * 2
        for at in range(0, bins, 8 * LANES):
            for part in range(4):
                numbers = evens + (at + 2 * LANES * part)
                store(spare, part * LANES, _paired_factors(numbers, numbers + 1))
            _replace_by_least(spare, 0, low, high, count)
            for part in range(4):
                _keep_halves(reserves, at + 2 * LANES * part, load(spare, part * LANES))
        return
    room = bins // 2 + 5 * LANES
    even_bins, odd_bins, found = spare, spare[room:], spare[2 * room :]
    even_count = odd_count = 0
    for at in range(0, bins, LANES):
        unfilled, numbers = _unfilled(minima, at, bins), load(LANE_NUMBERS, 0) + at
        even_count = append(even_bins, even_count, numbers, unfilled & _EVEN_LANES)
        odd_count = append(odd_bins, odd_count, numbers, unfilled & _ODD_LANES)
    pairs, at = max(even_count, odd_count), 0
    for first in range(0, pairs, LANES):
        store(found, first, _paired_factors(load(even_bins, first), load(odd_bins, first)))
    while pairs - at > _FEW_PAIRS:
        _replace_by_least(found, at, low, high, count)
        at += WIDE
    # The last few pairs go one at a time, over many shingles at once. A repeated shingle changes nothing.
    store(low, count, spread_wide(get(low, 0)))
    store(high, count, spread_wide(get(high, 0)))
    for pair in range(at, pairs):
        factors, least = get(found, pair), spread_wide(EMPTY)
        for shingle in range(0, count, WIDE):
            least = _lower_halves(least, factors, load_wide(low, shingle), load_wide(high, shingle))
        put(found, pair, _least_lane(least & _HALF) | _least_lane(least >> 16) << 16)
    for at in range(even_count):
        _keep(reserves, get(even_bins, at), get(found, at) & _HALF)
    for at in range(odd_count):
        _keep(reserves, get(odd_bins, at), get(found, at) >> 16)


@inlined
def _replace_by_least(pairs: _Array, at: int, low: _Array, high: _Array, count: int) -> None:
    """Turn the factors of 32 pairs of bins into their reserves."""
    factors, least = load_wide(pairs, at), spread_wide(EMPTY)
    for shingle in range(count):
        least = _lower_halves(least, factors, get(low, shingle), get(high, shingle))
    store(pairs, at, least)


@inlined
def _unfilled(minima: _Array, at: int, bins: int) -> int:
    """A bit for each of the eight bins from `at` that is empty."""
    return int(~lanes_below(load(minima, at), EMPTY) & first_lanes(bins - at))


@inlined
def _keep(reserves: _Array, place: int, value: int) -> None:
    put(reserves, place, min(get(reserves, place), value))


@inlined
def _paired_factors(even_bins: Lanes, odd_bins: Lanes) -> Lanes:
    return reserve_factors(even_bins) & _HALF | reserve_factors(odd_bins) << 16


@instruction(wide_type, "vvvv")
def _lower_halves(builder: Any, *lanes: Any) -> Any:
    """min(least, factors * scaled + added), in each half of each lane."""
    least, factors, scaled, added = (builder.bitcast(vector, _WIDE_HALVES) for vector in lanes)
    values = builder.add(builder.mul(factors, scaled), added)
    return builder.bitcast(
        builder.select(builder.icmp_unsigned("<", values, least), values, least), lanes[0].type
    )


@instruction(types.none, "aiv")
def _keep_halves(builder: Any, reserves: Any, at: Any, lanes: Any) -> None:
    """Lower reserves[at : at + 16] by the halves, in order."""
    before = read_vector(builder, reserves, at, _HALVES.count)
    values = builder.zext(builder.bitcast(lanes, _HALVES), before.type)
    write_vector(
        builder, reserves, at, builder.select(builder.icmp_unsigned("<", values, before), values, before)
    )


@instruction(types.int64, "v")
def _least_lane(builder: Any, lanes: Any) -> Any:
    return builder.zext(call_llvm(builder, "vector.reduce.umin", lanes.type.element, lanes), ir.IntType(64))
