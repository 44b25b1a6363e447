"""The stored list of a snapshot's files."""

from collections.abc import Iterable

import msgspec

from puffer_core.catalog.manifest import Manifest, Release, Snapshot, matches
from puffer_core.catalog.paths import data_path, record_path
from puffer_core.catalog.records import ReleaseRecord
from puffer_core.catalog.sealed import MetadataCache
from puffer_core.storage import Blob


class ListedFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A published file that has rows: where it lies in `data/`, or its copy in a snapshot."""

    release: str
    path: str
    blob: Blob
    rows: int
    origin: str  # the digest that it was published with
    erased: Blob | None = None  # a byte for each row that it was published with: 1 where that is gone
    erased_by: tuple[str, ...] = ()
    staged: str | None = None  # after an erasure, where its new bytes waited for the commit


def chosen(releases: Iterable[Release], globs: Iterable[str]) -> list[Release]:
    """Those whose name matches a glob; with no globs, all."""
    return [r for r in releases if not globs or any(matches(r.name, glob) for glob in globs)]


def snapshot_files(metadata: MetadataCache, snapshot: Snapshot) -> list[ListedFile]:
    return metadata.get(record_path(snapshot.listing), list[ListedFile])


def live_files(metadata: MetadataCache, head: Manifest, globs: Iterable[str] = ()) -> list[ListedFile]:
    """The published files that have rows, in the order of the corpus."""
    releases = [release for release in chosen(head.in_order, globs) if release.has_files]
    records = metadata.store.each(lambda r: metadata.get(record_path(r.record), ReleaseRecord), releases)
    return [
        ListedFile(
            record.name,
            file.path,
            Blob(data_path(record.name, file.path), blob.size, blob.digest),
            file.published_rows,
            blob.digest,
        )
        for record in records
        for file in record.files
        if (blob := file.published) and file.published_rows
    ]


def with_files(snapshot: Snapshot, files: list[ListedFile], listing: str) -> Snapshot:
    """`listing` is the record in which `files` are stored."""
    return msgspec.structs.replace(
        snapshot,
        listing=listing,
        files=len(files),
        rows=sum(file.rows for file in files),
        bytes=sum(file.blob.size for file in files),
        is_erased=any(file.erased for file in files),
    )
