"""The SimHash sketch: each shingle votes on 128 bits."""

import numpy as np
from numpy.typing import NDArray

from puffer_core.jit import subroutine
from puffer_core.signatures import SIMHASH_BITS
from puffer_core.signatures.lanes import LANE_NUMBERS, LANES, get, load, spread, store
from puffer_core.signatures.mixing import band_key, band_seed, mix32, mix64, reserve_factors

_MAX_BYTE = 255


@subroutine
def cast_votes(
    low: NDArray[np.uint32],
    high: NDArray[np.uint32],
    count: int,
    votes: NDArray[np.uint64],
    spare: NDArray[np.uint32],
) -> None:
    """Add to votes[b] the shingles whose 128-bit hash has bit b set."""
    shifts = load(LANE_NUMBERS, 0)
    for quarter in range(SIMHASH_BITS // 32):
        factor = reserve_factors(spread(quarter))
        for start in range(0, count, _MAX_BYTE):
            size = min(_MAX_BYTE, count - start)
            for at in range(0, size, LANES):
                store(spare, at, mix32(factor * load(low, start + at) + load(high, start + at)))
            # Byte b of lane l counts bit 8b + l.
            tallies = spread(0)
            for at in range(size):
                tallies += spread(get(spare, at)) >> shifts & 0x01010101
            store(spare, 0, tallies)
            for bit in range(32):
                votes[32 * quarter + bit] += np.uint64(spare[bit & 7] >> (bit & 24) & 0xFF)


@subroutine
def finish_simhash(
    votes: NDArray[np.uint64], shingles: int, keys: NDArray[np.uint64], signature: NDArray[np.uint8]
) -> None:
    bands = len(keys)
    for band in range(bands):
        state, bits = band_seed(band), np.uint64(0)
        # Dealt out in turn, so that bands differ by at most one bit in length.
        for place, bit in enumerate(range(band, SIMHASH_BITS, bands)):
            if place == 64:
                state, bits = mix64(state ^ bits), np.uint64(0)
            majority = 2 * np.int64(votes[bit]) > shingles
            signature[bit >> 3] |= majority << (bit & 7)
            bits = bits << np.uint64(1) | np.uint64(majority)
        keys[band] = band_key(state ^ bits)
