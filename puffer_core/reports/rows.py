"""One version of a corpus, read a file at a time: each row's id, fate and place in the published file."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from puffer_core.arrays import Array, Mask
from puffer_core.catalog.fates import KEPT, PUBLISHED, Fates, stored_rows
from puffer_core.catalog.manifest import Manifest, Snapshot
from puffer_core.catalog.paths import FOLDERS
from puffer_core.catalog.records import overlapping
from puffer_core.catalog.snapshots import ListedFile, snapshot_files
from puffer_core.errors import UsageError
from puffer_core.execution.session import Session
from puffer_core.reports.ledger import CACHE_BYTES, Ledger
from puffer_core.storage import Store
from puffer_core.storage.caches import MemoryCache
from puffer_core.storage.opening import open_store

FATE_NAMES = ["kept", "internal", "historical", "quarantined", "excluded"]  # by the codes of `FileRows`
EXCLUDED = FATE_NAMES.index("excluded")


class FileRows(NamedTuple):
    fates: Array
    published: Mask  # the rows that the file holds
    originally: Mask  # and those that it held, before any erasure in a snapshot


class Version:
    """The live corpus at `head`, or the one that `snapshot` was taken of."""

    def __init__(
        self, session: Session, head: Manifest, snapshot: Snapshot | None, cache_bytes: int = CACHE_BYTES
    ) -> None:
        self.ledger = Ledger(session, session.log.at(snapshot.by.version) if snapshot else head, cache_bytes)
        files: Iterable[ListedFile] = snapshot_files(session.metadata, snapshot) if snapshot else ()
        self._erased = {(file.release, file.path): file.erased for file in files if file.erased}
        self._fates, self._numbers = MemoryCache[Fates](4), MemoryCache[dict[str, int]](4)

    def file_numbers(self, commit: int) -> dict[str, int]:
        files = self.ledger.record(commit).files
        return self._numbers.get(
            str(commit), 1, lambda: {file.path: number for number, file in enumerate(files)}
        )

    def rows(self, commit: int, number: int) -> FileRows:
        ledger, store = self.ledger, self.ledger.session.store
        release, record = ledger.releases[commit], ledger.record(commit)
        file = record.files[number]
        fates = self._fates.get(str(commit), 1, lambda: Fates(store, ledger.rule, record)).of_file(number)
        marks = ledger.marks(file)
        originally = stored_rows(store, ledger.head.settings, file, fates, marks).rows == PUBLISHED
        published = originally.copy()
        is_out = marks.held_out(file.rows) | release.blocked
        if erased := self._erased.get((release.name, file.path)):
            published[originally] = ~np.frombuffer(store.read_blob(erased), bool)
        fates[(fates == KEPT) & (is_out | (published != originally))] = EXCLUDED
        return FileRows(fates, published, originally)

    def ids(self, commit: int, start: int, stop: int) -> pa.ChunkedArray:
        """Of a range of positions, as text."""
        record, pieces = self.ledger.record(commit), []
        starts = record.chunk_starts
        for at in overlapping(starts, start, stop):
            chunk = record.chunks[at]
            ids = self.ledger.ids(chunk)["id"] if chunk.ids else pa.chunked_array([pa.nulls(chunk.documents)])
            pieces += ids[max(0, start - starts[at]) : stop - starts[at]].cast(pa.string()).chunks
        return pa.chunked_array(pieces, pa.string())


def output_store(session: Session, location: str) -> Store:
    """A folder for results. It is reached with the options of the inputs, since it is the user's too."""
    url = session.sources.normalise(location)
    return open_store(url, session.address.input_storage_options, None, 0)


def require_unused(session: Session, location: str) -> str:
    """The URL of `location`, if results can go there without touching or mixing with other files."""
    url, resolve = session.sources.normalise(location), session.sources.resolve
    if f"{resolve(url)}/".startswith(tuple(f"{resolve(session.store.url)}/{name}/" for name in FOLDERS)):
        raise UsageError(f"{url} lies inside the corpus. Choose another folder for the output.")
    if session.sources.stat(url) or output_store(session, url).first_under(""):
        raise UsageError(f"{url} is not empty. Choose a new folder for the output, or delete that one.")
    return url
