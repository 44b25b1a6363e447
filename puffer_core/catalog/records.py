"""The stored record of a release: where it came from, and what became of each file."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

import msgspec
from msgspec.structs import replace

from puffer_core.catalog.manifest import OWN_RELEASE, Release
from puffer_core.documents.columns import Columns
from puffer_core.storage import Blob, SourceFile, digest_of

IdType = Literal["int", "string"]


class Reading(msgspec.Struct, frozen=True):
    """How a release's inputs were read. An ingest repeats another if this and the inputs' content agree."""

    columns: Columns = Columns()
    bad_rows: str = "error"
    publish: bool = True
    quality_function: str | None = None

    @property
    def ranked(self) -> bool:
        return bool(self.columns.quality or self.quality_function)


class FileRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """One input file of a release, and the stored files that its rows went to."""

    path: str
    source: SourceFile | None  # None for keys that were computed elsewhere
    digest: str
    rows: int
    published: Blob | None = None  # its path is where it was staged
    published_rows: int = 0
    reserve: Blob | None = None  # with keep_removed: the rows that could come back
    quarantine: Blob | None = None
    owed: Blob | None = None  # one bit a row, set where a kept row is not yet published
    owed_rows: int = 0
    marks: Blob | None = None  # the rows that exclusions have caught
    marked_by: tuple[int, ...] = ()  # the numbers of those exclusions
    excluded_rows: int = 0


class Chunk(msgspec.Struct, frozen=True, omit_defaults=True):
    """Documents at consecutive positions: as many as one stage holds in memory."""

    documents: int
    ids: Blob | None = None  # Parquet: `id`, a string id's `fingerprint`, and a quarantined row's `problem`
    quarantined: int = 0
    removals: Blob | None = None
    witnesses: dict[int, int] = {}  # how many removals have a witness in each commit
    copies: int = 0  # removals whose signature equals their witness's
    # The witness of the most inexact copies: its commit and position, and how many.
    commonest: tuple[int, int, int] | None = None


class ReleaseRecord(msgspec.Struct, frozen=True, kw_only=True):
    """All that is stored of a release apart from its segment. A change to it writes a new record."""

    name: str
    reading: Reading
    files: list[FileRecord]
    chunks: list[Chunk]
    id_type: IdType | None
    empty: int
    removed: Blob | None = None  # one bit a document, unless the rule has chains
    crowded_keys: int = 0
    skipped: list[str] = []
    device: str = "cpu"
    code_version: str = ""
    run_id: str | None = None
    seconds: dict[str, float] = {}

    @property
    def file_starts(self) -> list[int]:
        """The position of each file's first row, then the number of documents."""
        return list(accumulate((file.rows for file in self.files), initial=0))

    @property
    def chunk_starts(self) -> list[int]:
        return list(accumulate((chunk.documents for chunk in self.chunks), initial=0))

    @property
    def quarantined(self) -> int:
        return sum(chunk.quarantined for chunk in self.chunks)

    @property
    def input_digest(self) -> str:
        return digest_of([msgspec.json.encode([(file.path, file.digest) for file in self.files])])

    def slices(self) -> Iterator[tuple[range, range]]:
        """Files, and the chunks of the same documents. A slice ends where a file and a chunk both do."""
        chunk_at = {start: number for number, start in enumerate(self.chunk_starts)}
        first_file = first_chunk = 0
        for stop, position in enumerate(self.file_starts[1:], 1):
            if chunk_at.get(position, 0) > first_chunk or stop == len(self.files):
                yield range(first_file, stop), range(first_chunk, chunk_at[position])
                first_file, first_chunk = stop, chunk_at[position]

    def blobs(self, with_text: bool = True) -> Iterator[Blob]:
        """The files that it names, but not the published ones. Reserves and quarantines hold text."""
        yield from filter(None, [self.removed])
        yield from filter(None, (blob for chunk in self.chunks for blob in (chunk.ids, chunk.removals)))
        yield from filter(None, (blob for file in self.files for blob in (file.owed, file.marks)))
        yield from filter(None, (blob for f in self.files for blob in (f.reserve, f.quarantine) if with_text))

    def counted_in(self, release: Release) -> Release:
        """`release`, with this record's counts."""
        documents = self.chunk_starts[-1]
        internal = sum(chunk.witnesses.get(OWN_RELEASE, 0) for chunk in self.chunks)
        removed = sum(sum(chunk.witnesses.values()) for chunk in self.chunks)
        standing = documents - removed - self.quarantined
        excluded = (
            standing if release.blocked and release.publishes else sum(f.excluded_rows for f in self.files)
        )
        return replace(
            release,
            documents=documents,
            kept=standing - excluded,
            excluded=excluded,
            removed_internal=internal,
            removed_historical=removed - internal,
            owed=sum(file.owed_rows for file in self.files),
        )


def overlapping(starts: list[int], start: int, stop: int) -> range:
    """Of the files or chunks that begin at `starts`, those that reach into positions `start` to `stop`."""
    return range(bisect_right(starts, start) - 1, bisect_left(starts, stop)) if start < stop else range(0)
