"""Finds documents by id, or by file and row."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from puffer_core.catalog.fingerprints import fingerprints
from puffer_core.catalog.records import Chunk, ReleaseRecord
from puffer_core.catalog.tables import scan_column
from puffer_core.documents.arrays import one_chunk, strings, to_numpy, validity
from puffer_core.errors import DamageError, UsageError
from puffer_core.reports.ledger import Ledger, Place
from puffer_core.reports.withdrawn import gone, when_and_why
from puffer_core.summaries import first_of

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


def by_id(ledger: Ledger, commits: Sequence[int], wanted: str) -> list[Place]:
    """Spaces around `wanted` count only if some id has them."""
    records = dict(zip(commits, ledger.session.store.each(ledger.record, commits), strict=True))
    for spelling in dict.fromkeys([wanted, wanted.strip()]):
        if places := _with_id(ledger, records, spelling):
            return places
    wanted = wanted.strip()
    about_withdrawn = _about_withdrawn(ledger, commits, wanted)
    if not about_withdrawn and not any(record.id_type for record in records.values()):
        raise UsageError("No document here has an id. Name one by its file and row, or give its text.")
    raise UsageError(f"No document {_scope(ledger, commits)} has the id {wanted!r}.{about_withdrawn}")


def _with_id(ledger: Ledger, records: dict[int, ReleaseRecord], wanted: str) -> list[Place]:
    store = ledger.session.store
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

    chunks = [
        (commit, *chunk)
        for commit, record in records.items()
        for chunk in zip(record.chunks, record.chunk_starts, strict=False)
    ]
    return [place for some in store.each(search, chunks) for place in some]


def _about_withdrawn(ledger: Ledger, commits: Sequence[int], wanted: str) -> str:
    """A sentence for the error, if the id was or may have been in a release that is withdrawn.

    The ids of such a release can be searched until `gc` frees them.
    """
    names, unsearched = {ledger.releases[commit].name for commit in commits}, []
    for withdrawal in reversed(gone(ledger.head)):
        release = withdrawal.release
        if len(commits) < len(ledger.releases) and release.name not in names:
            continue
        try:
            if _with_id(ledger, {release.commit: ledger.session.record(release.record)}, wanted):
                return f" It was in release {release.name!r}, which was {when_and_why(withdrawal)}."
        except (DamageError, FileNotFoundError):
            unsearched.append(f"{release.name!r}, {when_and_why(withdrawal)}")
    if not unsearched:
        return ""
    return f" It may be from a withdrawn release, whose ids are no longer stored: {first_of(unsearched, 3)}."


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
