"""The stored record of a release: where it came from, and what became of each file."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

import msgspec
from msgspec.structs import replace

from puffer_core.documents.columns import Columns
from puffer_core.index.manifest import OWN_RELEASE, Release
from puffer_core.storage import Blob, SourceFile, digest_of

IdType = Literal["int", "string"]


class Reading(msgspec.Struct, frozen=True):
    """With the inputs' content, what makes a release the same one."""

    columns: Columns = Columns()
    bad_rows: str = "error"
    publish: bool = True
    quality_function: str | None = None

    @property
    def ranked(self) -> bool:
        return bool(self.columns.quality or self.quality_function)


class FileRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    source: SourceFile | None  # None for keys that were computed elsewhere
    digest: str
    rows: int
    published: Blob | None = None  # its path is where it was staged
    published_rows: int = 0
    reserve: Blob | None = None  # with keep_removed: the rows lost to history, or owed
    quarantine: Blob | None = None
    owed: Blob | None = None  # one bit a row
    owed_rows: int = 0


class Chunk(msgspec.Struct, frozen=True, omit_defaults=True):
    """Documents at consecutive positions: as many as one stage holds in memory."""

    documents: int
    ids: Blob | None = None  # Parquet: `id`, a string id's `fingerprint`, and a quarantined row's `problem`
    quarantined: int = 0
    removals: Blob | None = None
    witnesses: dict[int, int] = {}  # how many removals have a witness in each commit


class ReleaseRecord(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    reading: Reading
    files: list[FileRecord]
    chunks: list[Chunk]
    id_type: IdType | None
    empty: int
    screened: int = 0  # every release up to this version has been screened against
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

    def blobs(self) -> Iterator[Blob]:
        """All that it keeps, apart from the published files."""
        yield from filter(None, (blob for chunk in self.chunks for blob in (chunk.ids, chunk.removals)))
        yield from filter(None, (blob for f in self.files for blob in (f.reserve, f.quarantine, f.owed)))

    def counted_in(self, release: Release) -> Release:
        """`release`, with this record's counts."""
        documents = self.chunk_starts[-1]
        internal = sum(chunk.witnesses.get(OWN_RELEASE, 0) for chunk in self.chunks)
        removed = sum(sum(chunk.witnesses.values()) for chunk in self.chunks)
        return replace(
            release,
            documents=documents,
            kept=documents - removed - self.quarantined,
            removed_internal=internal,
            removed_historical=removed - internal,
            owed=sum(file.owed_rows for file in self.files),
        )

    def without_files(self) -> "ReleaseRecord":
        return replace(self, files=[FileRecord(f.path, f.source, f.digest, f.rows) for f in self.files])


def record_path(record_id: str) -> str:
    return f"releases/{record_id}.json"


def data_folder(release: str) -> str:
    return f"data/{release}"


def data_path(release: str, path: str) -> str:
    return f"{data_folder(release)}/{path}"
