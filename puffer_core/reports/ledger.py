"""One version of a corpus, read a document at a time: where each lies, its id, its fate and its witness."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from puffer_core.documents.arrays import to_numpy
from puffer_core.index.arrays import Array
from puffer_core.index.manifest import OWN_RELEASE, Manifest
from puffer_core.operations.upkeep import require_release
from puffer_core.reports.results import Fate
from puffer_core.stages.release.records import Chunk, ReleaseRecord
from puffer_core.stages.release.tables import read_table
from puffer_core.stages.site import Site
from puffer_core.storage.caches import MemoryCache

CACHE_BYTES = 256 << 20


class Place(NamedTuple):
    commit: int
    position: int


class Removal(NamedTuple):
    witness: Place
    estimate: float | None


class Removals(NamedTuple):
    """A chunk's removal list, by rising position."""

    positions: Array
    commits: Array
    match_positions: Array
    estimates: Array | None

    def at(self, index: int) -> Removal:
        estimate = None if self.estimates is None else float(self.estimates[index])
        return Removal(Place(int(self.commits[index]), int(self.match_positions[index])), estimate)


class Ledger:
    def __init__(self, site: Site, head: Manifest) -> None:
        self.site, self.head, self.rule = site, head, head.settings.rule
        self.releases = {release.commit: release for release in head.releases}
        self._removals, self._ids = MemoryCache[Removals](CACHE_BYTES), MemoryCache[pa.Table](CACHE_BYTES)

    @cached_property
    def tokenizer_json(self) -> str | None:
        blob = self.head.settings.tokenizer
        return bytes(self.site.store.read_blob(blob)).decode() if blob else None

    def commits_of(self, release: str | None) -> list[int]:
        """Of one release, or of all."""
        return list(self.releases) if release is None else [require_release(self.head, release).commit]

    def record(self, commit: int) -> ReleaseRecord:
        return self.site.record(self.releases[commit].record)

    def chunks(self, commit: int) -> Iterator[tuple[Chunk, int]]:
        """Each with the position of its first document."""
        record = self.record(commit)
        return zip(record.chunks, record.chunk_starts, strict=False)

    def file_and_row(self, place: Place) -> tuple[int, int]:
        return _within(self.record(place.commit).file_starts, place.position)

    def removals(self, commit: int, chunk: Chunk) -> Removals:
        blob = chunk.removals
        assert blob

        def read() -> Removals:
            names = ["position", "match_commit", "match_position", *["similarity"] * self.rule.verifies]
            positions, commits, matched, *estimates = map(to_numpy, read_table(self.site.store, blob, names))
            commits = commits + (commits == OWN_RELEASE) * commit
            return Removals(positions, commits, matched, estimates[0] if estimates else None)

        return self._removals.get(blob.path, 32 * sum(chunk.witnesses.values()), read)

    def removal(self, place: Place) -> Removal | None:
        chunk, _ = self._chunk_and_row(place)
        if not chunk.removals:
            return None
        removals = self.removals(place.commit, chunk)
        index = int(removals.positions.searchsorted(place.position))
        return removals.at(index) if place.position in removals.positions[index : index + 1] else None

    def chain(self, place: Place) -> list[Removal]:
        """Its witness, that one's witness and so on, to a document that was kept."""
        chain: list[Removal] = []
        while removal := self.removal(place):
            chain.append(removal)
            place = removal.witness
        return chain

    def fate(self, place: Place) -> Fate:
        if removal := self.removal(place):
            return "internal" if removal.witness.commit == place.commit else "historical"
        return "quarantined" if self.problem(place) else "kept"

    def id_of(self, place: Place) -> str | int | None:
        chunk, row = self._chunk_and_row(place)
        return self.ids(chunk)["id"][row].as_py() if chunk.ids else None

    def problem(self, place: Place) -> str | None:
        """Why it was quarantined."""
        chunk, row = self._chunk_and_row(place)
        return self.ids(chunk)["problem"][row].as_py() if chunk.quarantined else None

    def ids(self, chunk: Chunk) -> pa.Table:
        blob = chunk.ids
        assert blob
        names = ["id", *["problem"] * bool(chunk.quarantined)]
        return self._ids.get(
            blob.path, 64 * chunk.documents, lambda: read_table(self.site.store, blob, names)
        )

    def _chunk_and_row(self, place: Place) -> tuple[Chunk, int]:
        record = self.record(place.commit)
        number, row = _within(record.chunk_starts, place.position)
        return record.chunks[number], row


def _within(starts: list[int], position: int) -> tuple[int, int]:
    number = bisect_right(starts, position) - 1
    return number, position - starts[number]
