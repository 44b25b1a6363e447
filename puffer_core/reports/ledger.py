"""One version of a corpus, read a document at a time: where each lies, its id, its fate and its witness."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from puffer_core.arrays import Array
from puffer_core.catalog.manifest import OWN_RELEASE, Exclusion, Manifest
from puffer_core.catalog.marks import Marks, read_marks
from puffer_core.catalog.records import Chunk, FileRecord, ReleaseRecord
from puffer_core.catalog.tables import read_table
from puffer_core.documents.arrays import to_numpy
from puffer_core.execution.session import Session
from puffer_core.reports.results import Fate
from puffer_core.reports.withdrawn import require_live
from puffer_core.signatures import Signer
from puffer_core.storage.caches import MemoryCache

if TYPE_CHECKING:
    from puffer_core.exclusions.gate import Gate

CACHE_BYTES = 256 << 20


class Place(NamedTuple):
    """Names one document of a corpus."""

    commit: int  # the version that added its release
    position: int  # among the rows of all that release's files, from 0


class Removal(NamedTuple):
    """Why a document was removed: the one that it repeats, and how alike their signatures are."""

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


def with_witnesses(removals: Iterable[tuple[Place, Removal]]) -> Iterator[Place]:
    """Each removed document, followed by its witness."""
    return (place for removed, removal in removals for place in (removed, removal.witness))


class Ledger:
    """Looks up single documents in the stored lists of the manifest `head`, and caches those lists."""

    def __init__(self, session: Session, head: Manifest, cache_bytes: int = CACHE_BYTES) -> None:
        """`cache_bytes` is the room for each of marks, removal lists and ids."""
        self.session, self.head, self.rule = session, head, head.settings.rule
        self.releases = {release.commit: release for release in head.releases}
        self._marks = MemoryCache[Marks](cache_bytes)
        self._removals, self._ids = MemoryCache[Removals](cache_bytes), MemoryCache[pa.Table](cache_bytes)

    @cached_property
    def tokenizer_json(self) -> str | None:
        return self.session.tokenizer_json(self.head)

    @cached_property
    def signer(self) -> Signer:
        return self.session.open_signer(self.head, "cpu")

    @cached_property
    def gate(self) -> "Gate":
        from puffer_core.exclusions.gate import Gate

        return Gate(self.session.metadata, self.head, self.head.live_exclusions, lambda: self.signer)

    def marks(self, file: FileRecord) -> Marks:
        path, size = (file.marks.path, 16 * file.marks.size) if file.marks else ("", 0)
        return self._marks.get(path, size, lambda: read_marks(self.session.store, file))

    def exclusions(self, place: Place) -> list[Exclusion]:
        """The live exclusions that have marked the document, or that block its release."""
        if not (live := self.head.live_exclusions):
            return []
        number, row = self.file_and_row(place)
        marks = self.marks(self.record(place.commit).files[number])
        caught_by = marks.exclusions[marks.rows == row].tolist()
        return [one for one in live if one.number in caught_by or one.release == place.commit]

    def commits_of(self, release: str | None) -> list[int]:
        """The commit of the named release, or with None those of all, in the order of the corpus."""
        return (
            [one.commit for one in self.head.in_order]
            if release is None
            else [require_live(self.head, release).commit]
        )

    def record(self, commit: int) -> ReleaseRecord:
        return self.session.record(self.releases[commit].record)

    def chunks(self, commit: int) -> Iterator[tuple[Chunk, int]]:
        """A release's chunks, each with the position of its first document."""
        record = self.record(commit)
        return zip(record.chunks, record.chunk_starts, strict=False)

    def file_and_row(self, place: Place) -> tuple[int, int]:
        return _within(self.record(place.commit).file_starts, place.position)

    def removals(self, commit: int, chunk: Chunk) -> Removals:
        blob = chunk.removals
        assert blob

        def read() -> Removals:
            names = ["position", "match_commit", "match_position", *["similarity"] * self.rule.verifies]
            positions, commits, matched, *estimates = map(
                to_numpy, read_table(self.session.store, blob, names)
            )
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
        if self.problem(place):
            return "quarantined"
        return "excluded" if self.exclusions(place) else "kept"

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
            blob.path, 64 * chunk.documents, lambda: read_table(self.session.store, blob, names)
        )

    def _chunk_and_row(self, place: Place) -> tuple[Chunk, int]:
        record = self.record(place.commit)
        number, row = _within(record.chunk_starts, place.position)
        return record.chunks[number], row


def _within(starts: list[int], position: int) -> tuple[int, int]:
    """The number of the file or chunk that holds `position`, and the row within it."""
    number = bisect_right(starts, position) - 1
    return number, position - starts[number]
