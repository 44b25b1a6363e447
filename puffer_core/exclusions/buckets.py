"""A directory over sorted, evenly spread 64-bit keys, which finds one in about two reads of memory."""

import numpy as np
from numpy.typing import NDArray

from puffer_core.arrays import Keys
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.signatures.lanes import get

Directory = NDArray[np.uint32]  # bucket b is keys[directory[b] : directory[b + 1]]


def directory_of(keys: Keys) -> Directory:
    directory = np.zeros(len(keys) // 2 + 2, np.uint32)
    _count(keys, directory)
    return np.cumsum(directory, out=directory)


@kernel_without_allocation
def _count(keys: Keys, directory: Directory) -> None:
    for key in keys:
        directory[_number(key, directory) + 1] += 1


@inlined
def _number(key: np.uint64, directory: Directory) -> int:
    return np.int64((key >> np.uint64(32)) * np.uint64(len(directory) - 1) >> np.uint64(32))  # type: ignore[return-value]


@inlined
def bucket(key: np.uint64, directory: Directory) -> range:
    """Places among which lies every key that has the same upper 32 bits."""
    number = _number(key, directory)
    return range(get(directory, number), get(directory, number + 1))
