"""The MinHash sketch: each shingle falls in one bin, and only bins left empty get a hash function each."""

import numpy as np
from numpy.typing import NDArray

from puffer_core.jit import inlined, subroutine
from puffer_core.signatures.constants import EMPTY, MIX64_FIRST
from puffer_core.signatures.lanes import (
    LANE_NUMBERS,
    LANES,
    Lanes,
    append,
    first_lanes,
    get,
    lanes_below,
    load,
    minimum,
    put,
    store,
    where_below,
)
from puffer_core.signatures.mixing import band_key, band_seed, mix32, reserve_factors

_FEW_SHINGLES = 32  # with fewer, a reserve for every bin costs less than finding the empty ones
_SHINGLES_TO_FILL_A_BIN = 6  # at so many for each bin, one in 400 is left empty


@subroutine
def fill_bins(
    shingles: NDArray[np.uint32], count: int, minima: NDArray[np.uint32], bins: int, spare: NDArray[np.uint32]
) -> bool:
    """Lower `minima` by shingles[:count], and tell whether every bin is now filled."""
    store(shingles, count, EMPTY)
    floor, largest = 0, _largest(minima, bins)
    # Only the least few shingles can win a bin. Those below a guess go first, and most often settle it.
    ceiling = _SHINGLES_TO_FILL_A_BIN * bins * EMPTY // count
    while floor < largest:
        ceiling = min(ceiling, largest)
        if ceiling - floor > EMPTY // 4 * 3:
            _lower(shingles, count, minima, bins)
            ceiling = EMPTY
        else:
            hopeful = 0
            for at in range(0, count, LANES):
                values = load(shingles, at)
                hopeful = append(spare, hopeful, values, lanes_below(values - floor, ceiling - floor))
            store(spare, hopeful, EMPTY)
            _lower(spare, hopeful, minima, bins)
        floor, ceiling, largest = ceiling, 2 * ceiling, _largest(minima, bins)
    return bool(largest != EMPTY)


@inlined
def _largest(minima: NDArray[np.uint32], bins: int) -> int:
    largest = np.uint32(0)
    for at in range(bins):
        largest = max(largest, minima[at])
    return int(largest)


@inlined
def _lower(shingles: NDArray[np.uint32], count: int, minima: NDArray[np.uint32], bins: int) -> None:
    for at in range(0, count, LANES):
        for lane in range(LANES):
            value = get(shingles, at + lane)
            place = (value & 0xFFFF) * bins >> 16
            put(minima, place, min(get(minima, place), value))


@subroutine
def fill_reserves(
    low: NDArray[np.uint32],
    high: NDArray[np.uint32],
    count: int,
    minima: NDArray[np.uint32],
    reserves: NDArray[np.uint32],
    bins: int,
    spare: NDArray[np.uint32],
) -> None:
    """Lower the reserve of each bin that is still empty: classic MinHash, sixteen bins at a time."""
    if count < _FEW_SHINGLES:
        for at in range(0, bins, 2 * LANES):
            numbers = load(LANE_NUMBERS, 0) + at
            _lower_reserves(low, high, count, numbers, numbers + LANES, reserves, at)
        return
    empty = 0
    for at in range(0, bins, LANES):
        unfilled = ~lanes_below(load(minima, at), EMPTY) & first_lanes(bins - at)
        empty = append(spare, empty, load(LANE_NUMBERS, 0) + at, unfilled)
    found = spare[bins + 2 * LANES :]
    for at in range(0, empty, 2 * LANES):
        store(found, at, EMPTY)
        store(found, at + LANES, EMPTY)
        _lower_reserves(low, high, count, load(spare, at), load(spare, at + LANES), found, at)
    for at in range(empty):
        place = get(spare, at)
        put(reserves, place, min(get(reserves, place), get(found, at)))


@inlined
def _lower_reserves(
    low: NDArray[np.uint32],
    high: NDArray[np.uint32],
    count: int,
    front_bins: Lanes,
    back_bins: Lanes,
    least: NDArray[np.uint32],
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
def finish_minhash(
    minima: NDArray[np.uint32],
    reserves: NDArray[np.uint32],
    bins: int,
    rows: int,
    spare: NDArray[np.uint32],
    keys: NDArray[np.uint64],
    signature: NDArray[np.uint8],
) -> None:
    for at in range(0, bins, LANES):
        values = load(minima, at)
        values = mix32(where_below(values, EMPTY, values, load(reserves, at)))
        store(spare, at, values)
    for at in range(len(signature)):
        signature[at] = spare[at]
    # Row by row, since each step of one band must wait for the step before.
    for band in range(len(keys)):
        keys[band] = band_seed(band)
    for row in range(rows):
        for band in range(len(keys)):
            state = (keys[band] ^ np.uint64(get(spare, band * rows + row))) * np.uint64(MIX64_FIRST)
            keys[band] = state ^ state >> np.uint64(32)
    for band in range(len(keys)):
        keys[band] = band_key(keys[band])
