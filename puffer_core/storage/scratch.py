"""Intermediates of a job that runs in one process: in memory while they fit."""

import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from puffer_core.errors import DamageError
from puffer_core.storage.store import Blob, Bytes, Store


class Scratch:
    """With no room, everything goes to the store, where other processes can read it."""

    def __init__(self, store: Store, room: int) -> None:
        self.store = store
        self.read_gap = store.read_gap
        self._room = room
        self._held: dict[str, tuple[list[int], list[memoryview]]] = {}
        self._lock = threading.Lock()

    def reserve(self, size: int) -> bool:
        with self._lock:
            if size > self._room:
                return False
            self._room -= size
            return True

    def put(self, path: str, pieces: Iterable[memoryview], size: int) -> Blob:
        """`size` is an estimate. The pieces themselves may be kept, so the caller must not change them."""
        if not self.reserve(size):
            return self.store.put_all(path, pieces)
        held = list(pieces)
        offsets = list(accumulate((piece.nbytes for piece in held), initial=0))
        self._held[path] = offsets, held
        return Blob(path, offsets[-1], digest="")

    def damaged(self, path: str, problem: str) -> DamageError:
        return self.store.damaged(path, problem)

    def read_ranges(self, blob: Blob, ranges: Sequence[tuple[int, int]], needed: int) -> Iterator[Bytes]:
        """No range may span two pieces."""
        if blob.path not in self._held:
            yield from self.store.read_ranges(blob, ranges, needed)
            return
        offsets, pieces = self._held[blob.path]
        for start, stop in ranges:
            at = bisect_right(offsets, start) - 1
            yield pieces[at][start - offsets[at] : stop - offsets[at]]
