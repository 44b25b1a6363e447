"""Sorted tables: keys with values, in sections that can be read a block at a time.

A section is blocks of 256 keys, 256 values and a checksum, then its fences: each block's first key, and
the last key. Segments, the sorted runs of a release and its matches are all tables.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash

from puffer_core.index.arrays import Array, Indices, Keys
from puffer_core.index.layout import Part, Section
from puffer_core.index.rows import RangeReader, Window, add_checksums, checked_windows, salt_of
from puffer_core.jit import kernel
from puffer_core.storage import Blob

BLOCK = 256


class Entries(NamedTuple):
    band: int
    keys: Keys
    values: Array


def block_type(value_type: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("keys", "<u8", BLOCK), ("values", value_type, BLOCK), ("checksum", "<u8")])


def encode(path: str, batches: Iterable[Entries], sections: list[Section]) -> Iterator[memoryview]:
    """Yield the bytes of a part with one section for each sorted batch, and add those to `sections`."""
    offset = 0
    for band, keys, values in batches:
        if not len(keys):
            continue
        blocks = np.empty(-(-len(keys) // BLOCK), block_type(values.dtype))
        blocks[-1:].view(np.uint8)[:] = 0
        whole, rest = divmod(len(keys), BLOCK)
        for name, column in (("keys", keys), ("values", values)):
            blocks[name][:whole] = column[: whole * BLOCK].reshape(whole, BLOCK)
            blocks[name][-1, :rest] = column[whole * BLOCK :]
        add_checksums(blocks.view(np.uint64).reshape(len(blocks), -1), salt_of(path, offset))
        fences = np.append(keys[::BLOCK], keys[-1])
        digest = xxhash.xxh3_64_intdigest(fences.data)
        sections.append(Section(band, offset, len(keys), int(keys[0]), int(keys[-1]), digest))
        offset += blocks.nbytes + fences.nbytes
        yield blocks.view(np.uint8).data
        yield fences.view(np.uint8).data


class SectionReader:
    def __init__(self, reader: RangeReader, blob: Blob, section: Section, value_type: np.dtype[Any]) -> None:
        self.reader, self.blob, self.section, self.value_type = reader, blob, section, value_type
        self.block = block_type(value_type)
        self._fences: Keys | None = None

    @property
    def fences(self) -> Keys:
        if self._fences is None:
            blocks = -(-self.section.entries // BLOCK)
            start, size = self.section.offset + blocks * self.block.itemsize, 8 * (blocks + 1)
            (data,) = self.reader.read_ranges(self.blob, [(start, start + size)], size)
            if xxhash.xxh3_64_intdigest(data) != self.section.fence_digest:
                raise self.reader.damaged(self.blob.path, "fails a checksum")
            self._fences = np.frombuffer(data, np.uint64).copy()
        return self._fences

    def overlaps(self, low: int, high: int) -> bool:
        return self.section.first <= high and low <= self.section.last

    def blocks_between(self, low: int, high: int) -> Indices:
        if low <= self.section.first and self.section.last <= high:
            return np.arange(-(-self.section.entries // BLOCK))
        first = self.fences[1:].searchsorted(np.uint64(low))
        return np.arange(first, self.fences[:-1].searchsorted(np.uint64(high), "right"))

    def blocks_of(self, window: Window) -> Array:
        return window.words.reshape(-1).view(self.block)

    def read(self, low: int, high: int, wanted: Array | None = None) -> Iterator[tuple[Keys, Array]]:
        """The entries with low <= key <= high; given `wanted`, those whose value names a set bit of it."""
        numbers = self.blocks_between(low, high)
        for window in checked_windows(
            self.reader, self.blob, self.section.offset, self.block.itemsize, numbers
        ):
            blocks = self.blocks_of(window)
            count = self.section.entries - window.first * BLOCK
            if wanted is None:
                keys, values = blocks["keys"].flatten()[:count], blocks["values"].flatten()[:count]
            else:
                where = np.divmod(_wanted_entries(blocks["values"], count, wanted), BLOCK)
                keys, values = blocks["keys"][where], blocks["values"][where]
            inside = slice(keys.searchsorted(np.uint64(low)), keys.searchsorted(np.uint64(high), "right"))
            yield keys[inside], values[inside]


def sections_of(
    reader: RangeReader, parts: Iterable[Part], value_type: np.dtype[Any], band: int, low: int, high: int
) -> list[SectionReader]:
    return [
        SectionReader(reader, part.blob, section, value_type)
        for part in parts
        for section in part.sections
        if section.band == band and section.first <= high and low <= section.last
    ]


@kernel
def _wanted_entries(values: Array, count: int, wanted: Array) -> Indices:
    found = np.empty(values.size + 1, np.int64)
    total = np.uint64(0)
    for block in range(len(values)):
        for at in range(min(BLOCK, count - block * BLOCK)):
            value = np.uint64(values[block, at])
            if wanted[value >> np.uint64(3)] >> (value & np.uint64(7)) & np.uint64(1):
                found[total] = block * BLOCK + at
                total += np.uint64(1)
    return found[:total]
