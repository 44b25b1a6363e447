"""What became of each row of a release, and so which stored file holds it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from puffer_core.arrays import Array, Mask
from puffer_core.catalog.manifest import OWN_RELEASE, Settings
from puffer_core.catalog.marks import Marks
from puffer_core.catalog.records import FileRecord, ReleaseRecord, overlapping
from puffer_core.catalog.removals import Witnesses, read_removals
from puffer_core.catalog.tables import read_table
from puffer_core.documents.arrays import one_chunk, validity
from puffer_core.rule import Rule
from puffer_core.storage import Store
from puffer_core.storage.caches import MemoryCache

# A row's fate. KEPT is any row that was not removed, even if an exclusion holds it out.
KEPT, INTERNAL, HISTORICAL, QUARANTINED = range(4)
# The stored file that holds a row.
NOWHERE, PUBLISHED, RESERVE, QUARANTINE = range(4)


class Fates:
    """The fate of each row of a release: by its stored removal lists, or by `witnesses_of` a chunk."""

    def __init__(
        self,
        store: Store,
        rule: Rule,
        record: ReleaseRecord,
        witnesses_of: Callable[[int], Witnesses] | None = None,
    ) -> None:
        self._store, self._chunks = store, record.chunks
        self._witnesses_of = witnesses_of or (lambda at: read_removals(store, rule, self._chunks[at]))
        self._file_starts, self._chunk_starts = record.file_starts, record.chunk_starts
        self._known = MemoryCache[Array](16 << 20)

    def of_chunk(self, number: int) -> Array:
        chunk = self._chunks[number]

        def work_out() -> Array:
            found, fates = self._witnesses_of(number), np.full(chunk.documents, KEPT, np.uint8)
            rows = found.documents - self._chunk_starts[number]
            fates[rows] = np.where(found.commits == OWN_RELEASE, INTERNAL, HISTORICAL)
            if chunk.quarantined and chunk.ids:
                problems = one_chunk(read_table(self._store, chunk.ids, ["problem"])["problem"])
                fates[validity(problems)] = QUARANTINED
            return fates

        return self._known.get(str(number), chunk.documents, work_out)

    def of_file(self, number: int) -> Array:
        start, stop = self._file_starts[number : number + 2]
        pieces = [np.empty(0, np.uint8)]
        for at in overlapping(self._chunk_starts, start, stop):
            first = self._chunk_starts[at]
            pieces.append(self.of_chunk(at)[max(0, start - first) : stop - first])
        return np.concatenate(pieces)


class Placement(NamedTuple):
    """For each row of an input, the stored file that holds it."""

    rows: Array
    spare: int  # where a row goes that is not published, but could come back

    @classmethod
    def of(cls, settings: Settings, fates: Array, marks: Marks) -> "Placement":
        spare = RESERVE if settings.keep_removed else NOWHERE
        # With chains, no change can bring back an internal removal, so no reserve holds it.
        by_fate = np.array(
            [PUBLISHED, NOWHERE if settings.rule.chains else spare, spare, QUARANTINE], np.uint8
        )
        placement = cls(by_fate[fates], spare)
        placement.hold_out(marks)
        return placement

    def hold_out(self, marks: Marks) -> None:
        """Marked rows are not published, and erased ones are not stored at all."""
        self.rows[marks.rows[self.rows[marks.rows] == PUBLISHED]] = self.spare
        self.rows[marks.rows[marks.erases == 1]] = NOWHERE

    def defer(self, owed: Mask) -> None:
        """Leave `owed` rows unpublished for now."""
        self.rows[owed & (self.rows == PUBLISHED)] = self.spare


def stored_rows(store: Store, settings: Settings, file: FileRecord, fates: Array, marks: Marks) -> Placement:
    """Where the rows of `file` lie now, given the fates and marks that it was last written with."""
    placement = Placement.of(settings, fates, marks)
    if not file.published:
        placement.rows[:] = NOWHERE
    elif file.owed:
        bits = np.frombuffer(store.read_blob(file.owed), np.uint8)
        placement.defer(np.unpackbits(bits, count=file.rows).view(bool))
    return placement
