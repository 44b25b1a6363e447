"""Finds a key among sorted, evenly spread 64-bit keys in about two reads of memory."""

import numpy as np
from numpy.typing import NDArray

from puffer_core.arrays import Keys
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures.lanes import get

Directory = NDArray[np.uint32]  # (slots + 1): slot s has keys[directory[s] : directory[s + 1]]


def directory_of(keys: Keys) -> Directory:
    """A slot for about every two of the sorted `keys`. A key's upper 32 bits choose its slot."""
    directory = np.zeros(len(keys) // 2 + 2, np.uint32)
    _count(keys, directory)
    return np.cumsum(directory, out=directory)


@kernel_without_allocation
def _count(keys: Keys, directory: Directory) -> None:
    for key in keys:
        directory[_slot(key, directory) + 1] += 1


@inlined
def _slot(key: np.uint64, directory: Directory) -> int:
    return np.int64((key >> np.uint64(32)) * np.uint64(len(directory) - 1) >> np.uint64(32))  # type: ignore[return-value]


@inlined
def places_for(key: np.uint64, directory: Directory) -> range:
    """The places in the sorted keys to look at: every key with the same upper 32 bits is among them."""
    slot = _slot(key, directory)
    return range(get(directory, slot), get(directory, slot + 1))
