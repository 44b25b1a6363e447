"""Bijections that spread every input bit over the whole result, and what both sketches derive from them."""

import numpy as np

from puffer_core.jit import inlined
from puffer_core.signatures.constants import (
    GOLDEN32,
    GOLDEN64,
    MIX32_FIRST,
    MIX32_SECOND,
    MIX64_FIRST,
    MIX64_SECOND,
)
from puffer_core.signatures.lanes import Lanes


@inlined
def mix32(values: Lanes) -> Lanes:
    values = (values ^ values >> 16) * MIX32_FIRST
    values = (values ^ values >> 15) * MIX32_SECOND
    return values ^ values >> 15


@inlined
def mix64(value: np.uint64) -> np.uint64:
    value = (value ^ value >> np.uint64(30)) * np.uint64(MIX64_FIRST)
    value = (value ^ value >> np.uint64(27)) * np.uint64(MIX64_SECOND)
    return value ^ value >> np.uint64(31)


@inlined
def reserve_factors(bins: Lanes) -> Lanes:
    return mix32(bins + GOLDEN32)


@inlined
def band_seed(band: int) -> np.uint64:
    return np.uint64(band + 1) * np.uint64(GOLDEN64)


@inlined
def band_key(state: np.uint64) -> np.uint64:
    return max(mix64(state), np.uint64(1))
