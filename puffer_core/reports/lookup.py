"""Finds documents by id, or by file and row."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from puffer_core.catalog.fingerprints import fingerprints
from puffer_core.catalog.records import Chunk
from puffer_core.catalog.tables import scan_column
from puffer_core.documents.arrays import one_chunk, strings, to_numpy, validity
from puffer_core.errors import UsageError
from puffer_core.reports.ledger import Ledger, Place

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def by_id(ledger: Ledger, commits: Sequence[int], wanted: str) -> list[Place]:
    store = ledger.session.store
    records = store.each(ledger.record, commits)
    if not any(record.id_type for record in records):
        raise UsageError("No document here has an id. Name one by its file and row, or give its text.")
    fingerprint = to_numpy(fingerprints(pa.chunked_array([strings([wanted])])))[0]

    def search(item: tuple[int, Chunk, int]) -> list[Place]:
        commit, chunk, first = item
        if not chunk.ids:
            return []
        if (stored := scan_column(store, chunk.ids, "fingerprint")) is not None:
            rows = np.flatnonzero(to_numpy(stored) == fingerprint).tolist()
            rows = [row for row in rows if ledger.ids(chunk)["id"][row].as_py() == wanted]
        elif _INTEGER.fullmatch(wanted) and (ids := one_chunk(ledger.ids(chunk)["id"])).type == pa.int64():
            rows = np.flatnonzero((to_numpy(ids) == int(wanted)) & validity(ids)).tolist()
        else:
            rows = []
        return [Place(commit, first + row) for row in rows]

    chunks = [(commit, *chunk) for commit in commits for chunk in ledger.chunks(commit)]
    if places := [place for some in store.each(search, chunks) for place in some]:
        return places
    raise UsageError(f"No document {_scope(ledger, commits)} has the id {wanted!r}.")


def by_row(ledger: Ledger, commits: Sequence[int], path: str, row: int) -> list[Place]:
    """`path` is relative to the release, or is where the input lay."""
    records = ledger.session.store.each(ledger.record, commits)
    files = [
        (Place(commit, start + row), file.rows)
        for commit, record in zip(commits, records, strict=True)
        for file, start in zip(record.files, record.file_starts, strict=False)
        if path in (file.path, file.source and file.source.url)
    ]
    if not files:
        example = (
            f" Its path is relative to its release, like {records[0].files[0].path!r}." if records else ""
        )
        raise UsageError(f"There is no file {path!r} {_scope(ledger, commits)}.{example}")
    if places := [place for place, rows in files if 0 <= row < rows]:
        return places
    raise UsageError(f"{path!r} has no row {row}: it has {max(rows for _, rows in files):,}, counted from 0.")


def _scope(ledger: Ledger, commits: Sequence[int]) -> str:
    return f"in release {ledger.releases[commits[0]].name!r}" if len(commits) == 1 else "in any live release"
