"""32 bits for each string id, stored beside it, so that looking one up need not decompress them all."""

import numpy as np
import pyarrow as pa

from puffer_core.arrays import Array
from puffer_core.documents.arrays import Bytes, Integers, bytes_of, offsets_of, to_arrow
from puffer_core.jit import kernel_without_allocation

_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    def of_chunk(chunk: pa.Array) -> pa.Array:
        out = np.empty(len(chunk), np.uint32)
        _fingerprint(bytes_of(chunk), offsets_of(chunk).astype(np.int64), out)
        return to_arrow(out)

    return pa.chunked_array(map(of_chunk, ids.chunks), pa.uint32())


@kernel_without_allocation
def _fingerprint(data: Bytes, offsets: Integers, out: Array) -> None:
    """Part of the stored format."""
    for row in range(len(out)):
        at, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        state = stop - at
        while at + np.uint64(8) <= stop:
            word = np.uint64(0)
            for byte in range(8):
                word |= np.uint64(data[at + np.uint64(byte)]) << np.uint64(8 * byte)
            state = (state ^ word ^ state >> np.uint64(32)) * _FACTOR
            at += np.uint64(8)
        for rest in range(at, stop):
            state = (state ^ np.uint64(data[rest]) ^ state >> np.uint64(32)) * _FACTOR
        out[row] = ((state ^ state >> np.uint64(32)) * _FACTOR) >> np.uint64(32)
