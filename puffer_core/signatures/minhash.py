"""The MinHash sketch: each shingle falls in one bin, and only bins left empty get a hash function each."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from puffer_core.jit import inlined, subroutine
from puffer_core.signatures import MAX_PLANES, Layout
from puffer_core.signatures.constants import EMPTY, MIX64_FIRST
from puffer_core.signatures.lanes import (
    LANES,
    append,
    get,
    instruction,
    lanes_below,
    load,
    put,
    read_vector,
    store,
    where_below,
    write_vector,
)
from puffer_core.signatures.mixing import band_key, band_seed, mix32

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
def finish_minhash(
    minima: NDArray[np.uint32],
    reserves: NDArray[np.uint32],
    layout: Layout,
    rows: int,
    spare: NDArray[np.uint32],
    keys: NDArray[np.uint64],
    signature: NDArray[np.uint8],
) -> None:
    bins, bits, plane_bytes = layout
    for at in range(0, bins, LANES):
        values = load(minima, at)
        values = mix32(where_below(values, EMPTY, values, load(reserves, at)))
        store(spare, at, values)
    if plane_bytes:
        for at in range(bins, 8 * plane_bytes):
            put(spare, at, 0)
        for at in range(0, plane_bytes, 8):
            _write_planes(signature, at, plane_bytes, bits, spare, 8 * at)
    else:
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


@instruction(types.none, "aiiiai")
def _write_planes(
    builder: Any, signature: Any, at: Any, step: Any, planes: Any, values: Any, first: Any
) -> None:
    """Put bit p of 64 values into the word at `at` of plane p."""
    low_bytes = builder.trunc(read_vector(builder, values, first, 64), ir.VectorType(ir.IntType(8), 64))
    for plane in range(MAX_PLANES):
        with builder.if_then(builder.icmp_signed(">", planes, planes.type(plane)), likely=True):
            raised = builder.shl(low_bytes, low_bytes.type([7 - plane] * 64))
            is_set = builder.icmp_signed("<", raised, low_bytes.type(None))
            word = builder.bitcast(is_set, ir.VectorType(ir.IntType(8), 8))
            write_vector(builder, signature, builder.add(at, builder.mul(step, step.type(plane))), word)
