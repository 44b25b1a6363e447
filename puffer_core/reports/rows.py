"""One version of a corpus, read a file at a time: each row's id, fate and place in the published file."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from puffer_core.arrays import Array, Indices, Mask
from puffer_core.catalog.fates import KEPT, PUBLISHED, Fates, stored_rows
from puffer_core.catalog.manifest import Manifest, Snapshot
from puffer_core.catalog.records import overlapping
from puffer_core.catalog.snapshots import ListedFile, chosen, snapshot_files
from puffer_core.execution.session import Session
from puffer_core.reports.ledger import CACHE_BYTES, Ledger
from puffer_core.storage.caches import MemoryCache

FATE_NAMES = ["kept", "internal", "historical", "quarantined", "excluded"]
EXCLUDED = FATE_NAMES.index("excluded")


class FileRows(NamedTuple):
    """What became of each row of one input file."""

    fates: Array  # indexes into `FATE_NAMES`
    published: Mask  # the rows that its published file holds
    before_erasures: Mask  # those that it held when the snapshot was taken

    @property
    def published_rows(self) -> Indices:
        """Each row's number in the published file, or -1 if it is not there."""
        return np.where(self.published, self.published.cumsum() - 1, -1)


class RowReader:
    """Reads the rows of the live corpus at `head`, or of the corpus as it was when `snapshot` was taken."""

    def __init__(
        self, session: Session, head: Manifest, snapshot: Snapshot | None, cache_bytes: int = CACHE_BYTES
    ) -> None:
        self.ledger = Ledger(session, session.log.at(snapshot.by.version) if snapshot else head, cache_bytes)
        self.releases = chosen(self.ledger.head.in_order, snapshot.matching if snapshot else ())
        files: Iterable[ListedFile] = snapshot_files(session.metadata, snapshot) if snapshot else ()
        self._erased = {(file.release, file.path): file.erased for file in files if file.erased}
        self._fates, self._numbers = MemoryCache[Fates](4), MemoryCache[dict[str, int]](4)

    def file_numbers(self, commit: int) -> dict[str, int]:
        """The number of each file of a release, by its path."""
        files = self.ledger.record(commit).files
        return self._numbers.get(
            str(commit), 1, lambda: {file.path: number for number, file in enumerate(files)}
        )

    def rows(self, commit: int, number: int) -> FileRows:
        """Of file `number` of the release that `commit` added."""
        ledger, store = self.ledger, self.ledger.session.store
        release, record = ledger.releases[commit], ledger.record(commit)
        file = record.files[number]
        fates = self._fates.get(str(commit), 1, lambda: Fates(store, ledger.rule, record)).of_file(number)
        marks = ledger.marks(file)
        original = stored_rows(store, ledger.head.settings, file, fates, marks).rows == PUBLISHED
        published = original.copy()
        is_out = marks.held_out(file.rows) | release.blocked
        if erased := self._erased.get((release.name, file.path)):
            published[original] = ~np.frombuffer(store.read_blob(erased), bool)
        fates[(fates == KEPT) & (is_out | (published != original))] = EXCLUDED
        return FileRows(fates, published, original)

    def ids(self, commit: int, start: int, stop: int) -> pa.ChunkedArray:
        """The ids of a release's documents at a range of positions, as text."""
        record, pieces = self.ledger.record(commit), []
        starts = record.chunk_starts
        for at in overlapping(starts, start, stop):
            chunk = record.chunks[at]
            ids = self.ledger.ids(chunk)["id"] if chunk.ids else pa.chunked_array([pa.nulls(chunk.documents)])
            pieces += ids[max(0, start - starts[at]) : stop - starts[at]].cast(pa.string()).chunks
        return pa.chunked_array(pieces, pa.string())
