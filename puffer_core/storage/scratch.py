"""Intermediates of a job that runs in one process: in memory while they fit."""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from puffer_core.storage.store import Blob, Bytes, Store


class Scratch:
    """With no room, everything goes to the store, where other processes can read it."""

    def __init__(self, store: Store, room: int) -> None:
        self.store = store
        self._room = room
        self._held: dict[str, tuple[list[int], list[memoryview]]] = {}
        self._lock = threading.Lock()

    def reserve(self, size: int) -> bool:
        with self._lock:
            if size > self._room:
                return False
            self._room -= size
            return True

    def put(self, path: str, pieces: list[memoryview]) -> Blob:
        """Keeps the pieces themselves, so the caller must not change them."""
        offsets = list(accumulate((piece.nbytes for piece in pieces), initial=0))
        if self.reserve(offsets[-1]):
            self._held[path] = offsets, pieces
            return Blob(path, offsets[-1], digest="")
        with self.store.writer(path) as sink:
            for piece in pieces:
                sink.write(piece)
        return sink.blob

    def read_ranges(self, blob: Blob, ranges: Sequence[tuple[int, int]], needed: int) -> Iterator[Bytes]:
        """No range may span two pieces."""
        if blob.path not in self._held:
            yield from self.store.read_ranges(blob, ranges, needed)
            return
        offsets, pieces = self._held[blob.path]
        for start, stop in ranges:
            at = bisect_right(offsets, start) - 1
            yield pieces[at][start - offsets[at] : stop - offsets[at]]
