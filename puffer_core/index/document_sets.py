"""Sets of documents, as one bit each: the lowest bit of a byte comes first."""

import threading
from collections.abc import Callable, Mapping

import numpy as np

from puffer_core.arrays import Array, Indices, Mask
from puffer_core.index.numbering import Numbering
from puffer_core.jit import inlined, kernel_without_allocation
from puffer_core.storage import Store


class DocumentSet:
    """`sources` give the bits of releases, by commit. Each is called only when its release is asked about."""

    def __init__(
        self, store: Store, numbering: Numbering, sources: Mapping[int, Callable[[], Array]] | None = None
    ) -> None:
        self._store, self._numbering = store, numbering
        self._unread = {numbering.index_of(commit): read for commit, read in (sources or {}).items()}
        self.bits = np.zeros(numbering.documents // 8 + 2, np.uint8)  # untouched pages take no memory
        self.releases = np.zeros(len(numbering.releases), bool)  # those that may have members
        self.releases[list(self._unread)] = True
        self._lock = threading.Lock()

    def holds(self, numbers: Indices) -> Mask:
        found = np.zeros(len(numbers), bool)
        if self.releases.any():
            if self._unread:
                self._read(self._releases_of(numbers))
            _test(self.bits, numbers, found)
        return found

    def put(self, numbers: Indices, is_member: bool) -> None:
        self._read(touched := self._releases_of(numbers))
        self.releases[touched] = True
        _put_all(self.bits, numbers, is_member)

    def of_release(self, commit: int) -> Array:
        self._read([index := self._numbering.index_of(commit)])
        first, shift = divmod(int(self._numbering.bases[index]), 8)
        members = all_of(self._numbering.releases[index].documents)
        low, high = (self.bits[at : at + len(members)] for at in (first, first + 1))
        members &= low >> shift | high << 8 - shift
        return members

    def _releases_of(self, numbers: Indices) -> list[int]:
        indices: list[int] = np.flatnonzero(np.bincount(self._numbering.release_of(numbers))).tolist()
        return indices

    def _read(self, indices: list[int]) -> None:
        with self._lock:
            due = [index for index in indices if index in self._unread]
            for index, bits in zip(due, self._store.each(lambda at: self._unread[at](), due), strict=True):
                first, shift = divmod(int(self._numbering.bases[index]), 8)
                self.bits[first : first + len(bits)] |= bits << shift
                self.bits[first + 1 : first + 1 + len(bits)] |= bits >> 8 - shift
                del self._unread[index]


def all_of(documents: int) -> Array:
    """The bits of a release, all set."""
    bits = np.full(-(-documents // 8), 255, np.uint8)
    bits[-1:] >>= -documents % 8
    return bits


@inlined
def has_bit(bits: Array, number: int) -> bool:
    return bool(bits[number >> 3] >> (number & 7) & 1)


@inlined
def put_bit(bits: Array, number: int, value: bool) -> None:
    bits[number >> 3] = bits[number >> 3] & ~(1 << (number & 7)) | value << (number & 7)


@kernel_without_allocation
def _test(bits: Array, numbers: Indices, out: Mask) -> None:
    for at in range(len(numbers)):
        out[at] = has_bit(bits, numbers[at])


@kernel_without_allocation
def _put_all(bits: Array, numbers: Indices, value: bool) -> None:
    for number in numbers:
        put_bit(bits, number, value)
