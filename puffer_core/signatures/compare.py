"""Verification on the CPU: the first holder whose signature agrees with a probe's."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures.lanes import instruction, read_vector, to_bits


@instruction(types.int64, "aiai")
def _unequal_bytes(builder: Any, left: Any, left_at: Any, right: Any, right_at: Any) -> Any:
    sides = read_vector(builder, left, left_at, 32), read_vector(builder, right, right_at, 32)
    return builder.ctpop(to_bits(builder, builder.icmp_unsigned("!=", *sides)))


@inlined
def _distance(probes: Any, probe: int, holders: Any, holder: int, bitwise: bool) -> int:
    width = probes.shape[1]
    distance = 0
    if bitwise:
        for at in range(width):
            for bit in range(8):
                distance += (probes[probe, at] ^ holders[holder, at]) >> bit & 1
        return distance
    for at in range(0, width - 31, 32):
        distance += _unequal_bytes(probes, probe * width + at, holders, holder * width + at)
    for at in range(width & ~31, width):
        distance += probes[probe, at] != holders[holder, at]
    return distance


@kernel_without_allocation
def find_first(
    probes: NDArray[np.uint8],
    holders: NDArray[np.uint8],
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    bitwise: bool,
    allowed: int,
    found: NDArray[np.int64],
    distances: NDArray[np.int64],
) -> None:
    for probe in range(len(probes)):
        for holder in range(starts[probe], stops[probe]):
            distance = _distance(probes, probe, holders, holder, bitwise)
            if distance <= allowed:
                found[probe], distances[probe] = holder, distance
                break
