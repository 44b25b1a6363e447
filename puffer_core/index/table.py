"""Sorted tables: keys with values, in sections that can be read a block at a time.

A section is blocks of 256 keys, 256 values and a checksum, then its fences: each block's first key, and
the last key. Segments, the sorted runs of a release and its candidate pairs are all tables.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xxhash

from puffer_core.arrays import Array, Indices, Keys, as_bytes, between
from puffer_core.index.layout import Part, Section, Span
from puffer_core.index.rows import Window, add_checksums, checked_windows, salt_of
from puffer_core.jit import kernel_without_allocation
from puffer_core.signatures.lanes import copy
from puffer_core.storage import Blob, Store

BLOCK = 256


class Entries(NamedTuple):
    """Keys of one band in rising order, each with a value such as the document that holds it."""

    band: int
    keys: Keys
    values: Array

    def without(self, rows: Indices) -> "Entries":
        return Entries(self.band, without(self.keys, rows), without(self.values, rows))


@cache
def block_type(value_type: np.dtype[Any]) -> np.dtype[Any]:
    plain = as_bytes(np.empty(0, value_type)).dtype
    return np.dtype([("keys", "<u8", BLOCK), ("values", plain, BLOCK), ("checksum", "<u8")])


def write_part(store: Store, path: str, batches: Iterable[Entries]) -> Part:
    """One file, with a section for each sorted batch."""
    sections = []
    with store.writer(path) as sink:
        for band, keys, values in batches:
            if len(keys):
                blocks = np.empty(-(-len(keys) // BLOCK), block_type(values.dtype))
                _fill(blocks["keys"], keys)
                _fill(blocks["values"], as_bytes(values))
                add_checksums(blocks.view(np.uint64).reshape(len(blocks), -1), salt_of(path, sink.tell()))
                fences = np.append(keys[::BLOCK], keys[-1])
                digest = xxhash.xxh3_64_intdigest(fences.data)
                sections.append(Section(band, sink.tell(), len(keys), int(keys[0]), int(keys[-1]), digest))
                sink.write(blocks.view(np.uint8))
                sink.write(fences)
    return Part(sink.blob, sections)


def _fill(blocks: Array, column: Array) -> None:
    whole, rest = divmod(len(column), BLOCK)
    blocks[-1] = np.zeros((), blocks.dtype)
    blocks[:whole] = column[: whole * BLOCK].reshape(whole, BLOCK)
    blocks[-1, :rest] = column[whole * BLOCK :]


class SectionReader:
    """Given `wanted`, it reads only the entries whose value names a set bit of it."""

    def __init__(
        self,
        store: Store,
        blob: Blob,
        section: Section,
        value_type: np.dtype[Any],
        wanted: Array | None = None,
    ) -> None:
        self.store, self.blob, self.section, self._wanted = store, blob, section, wanted
        self.block, self.entries, self._value_type = block_type(value_type), section.entries, value_type
        self._fences: Keys | None = None

    @property
    def fences(self) -> Keys:
        if self._fences is None:
            blocks = -(-self.entries // BLOCK)
            start, size = self.section.offset + blocks * self.block.itemsize, 8 * (blocks + 1)
            (data,) = self.store.read_ranges(self.blob, [(start, start + size)], size)
            if xxhash.xxh3_64_intdigest(data) != self.section.fence_digest:
                raise self.store.damaged(self.blob.path, "fails a checksum")
            self._fences = np.frombuffer(data, np.uint64).copy()
        return self._fences

    def uncache(self) -> None:
        start = self.section.offset
        self.store.uncache(self.blob, start, start + -(-self.entries // BLOCK) * self.block.itemsize)

    def fences_between(self, low: int, high: int) -> Keys:
        return self.fences[self.blocks_between(low, high)]

    def blocks_between(self, low: int, high: int) -> Indices:
        if high < self.section.first or self.section.last < low:
            return np.arange(0)
        if low <= self.section.first and self.section.last <= high:
            return np.arange(-(-self.entries // BLOCK))
        first = self.fences[1:].searchsorted(np.uint64(low))
        return np.arange(first, self.fences[:-1].searchsorted(np.uint64(high), "right"))

    def take(self, window: Window, field: str, entries: Array) -> Array:
        """The "keys" or the plain "values" of `entries`, which count on through the window's blocks."""
        column, stride = self._column(window, field)
        _take(column, stride, entries, taken := np.empty(len(entries), column.dtype))
        return taken

    def _column(self, window: Window, field: str) -> tuple[Array, int]:
        """The window as items of a field, from its first on, and how many lie between two blocks."""
        kind = self.block[field].base
        return window.words.reshape(-1)[BLOCK * (field == "values") :].view(
            kind
        ), self.block.itemsize // kind.itemsize

    def read(self, low: int, high: int) -> Iterator[tuple[Keys, Array]]:
        """The entries with low <= key <= high."""
        numbers = self.blocks_between(low, high)
        for window in checked_windows(
            self.store, self.blob, self.section.offset, self.block.itemsize, numbers
        ):
            blocks = window.words.reshape(-1).view(self.block)
            count = min(len(blocks) * BLOCK, self.entries - window.first * BLOCK)
            if self._wanted is None:
                keys, values = blocks["keys"].flatten()[:count], blocks["values"].flatten()[:count]
            else:
                where = np.empty(count, np.uint32)
                where = where[: _list_wanted(*self._column(window, "values"), count, self._wanted, where)]
                keys, values = self.take(window, "keys", where), self.take(window, "values", where)
            inside = between(keys, low, high)
            yield keys[inside], values[inside].view(self._value_type)


def sections_of(
    store: Store, parts: Iterable[Part], value_type: np.dtype[Any], span: Span, wanted: Array | None = None
) -> list[SectionReader]:
    return [
        SectionReader(store, part.blob, section, value_type, wanted)
        for part in parts
        for section in part.sections
        if span.reaches(section)
    ]


@kernel_without_allocation
def _take(column: Array, stride: int, entries: Array, out: Array) -> None:
    for at, entry in enumerate(entries):
        out[at] = column[entry // BLOCK * stride + entry % BLOCK]


def without(column: Array, rows: Indices) -> Array:
    """`rows` are sorted. They are usually few, which makes this much faster than a mask."""
    if not len(rows):
        return column
    rest = np.empty(len(column) - len(rows), column.dtype)
    _copy_around(column, rows, rest)
    return rest


@kernel_without_allocation
def _copy_around(column: Array, rows: Indices, out: Array) -> None:
    start = 0
    for at in range(len(rows) + 1):
        stop = rows[at] if at < len(rows) else len(column)
        if start < stop:
            copy(out, start - at, column, start, stop - start)
        start = stop + 1


@kernel_without_allocation
def _list_wanted(values: Array, stride: int, count: int, wanted: Array, found: Array) -> int:
    total = np.uint64(0)
    for block in range(-(-count // BLOCK)):
        for at in range(min(BLOCK, count - block * BLOCK)):
            value = np.uint64(values[block * stride + at])
            if wanted[value >> np.uint64(3)] >> (value & np.uint64(7)) & np.uint64(1):
                found[total] = block * BLOCK + at
                total += np.uint64(1)
    return int(np.int64(total))
