"""Bijections that spread every input bit over the whole result."""

import numpy as np

from puffer_core.jit import inlined
from puffer_core.signatures.constants import MIX32_FIRST, MIX32_SECOND, MIX64_FIRST, MIX64_SECOND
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
