"""What one stage hands to the next: in memory while they fit, and otherwise in the store."""

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from puffer_core.arrays import Array, Keys, between
from puffer_core.index.layout import Part, Section, Span
from puffer_core.index.table import BLOCK, Entries, SectionReader, sections_of, write_part
from puffer_core.storage import Blob, Store


class HeldSection:
    """Reads like a stored section. What it yields must not be changed."""

    def __init__(self, batch: Entries) -> None:
        self.band, self._keys, self._values = batch
        self.entries = len(self._keys)
        self.section = Section(self.band, 0, self.entries, int(self._keys[0]), int(self._keys[-1]), 0)

    def fences_between(self, low: int, high: int) -> Keys:
        return self._keys[between(self._keys, low, high)][::BLOCK]

    def read(self, low: int, high: int) -> Iterator[tuple[Keys, Array]]:
        inside = between(self._keys, low, high)
        yield self._keys[inside], self._values[inside]


class Scratch:
    """With no room, everything goes to the store, where other processes can read it."""

    def __init__(self, store: Store, room: int) -> None:
        self._store, self._room = store, room
        self._held: dict[str, list[HeldSection]] = {}
        self._held_bytes: dict[str, Array] = {}
        self._lock = threading.Lock()

    def reserve(self, size: int) -> bool:
        with self._lock:
            if size > self._room:
                return False
            self._room -= size
            return True

    def release(self, size: int) -> None:
        with self._lock:
            self._room += size

    def put(self, path: str, batches: Iterable[Entries], size: int) -> Part:
        """`size` is an estimate. The batches themselves may be kept, so the caller must not change them."""
        if not self.reserve(size):
            return write_part(self._store, path, batches)
        self._held[path] = [HeldSection(batch) for batch in batches if len(batch.keys)]
        return Part(Blob(path, size, digest=""), [held.section for held in self._held[path]])

    def put_bytes(self, path: str, data: Array) -> Blob:
        if not self.reserve(data.nbytes):
            return self._store.put(path, data)
        self._held_bytes[path] = data
        return Blob(path, data.nbytes, digest="")

    def read_bytes(self, blob: Blob) -> Array:
        held = self._held_bytes.get(blob.path)
        return np.frombuffer(self._store.read_blob(blob), np.uint8) if held is None else held

    def sections(
        self, part: Part, value_type: np.dtype[Any], span: Span
    ) -> list[SectionReader | HeldSection]:
        if (held := self._held.get(part.blob.path)) is None:
            return [*sections_of(self._store, [part], value_type, span)]
        return [one for one in held if span.reaches(one.section)]
