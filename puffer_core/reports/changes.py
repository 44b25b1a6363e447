"""What differs between a snapshot and the live corpus, or a later snapshot."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core.arrays import Array, Mask
from puffer_core.catalog.fates import KEPT
from puffer_core.catalog.manifest import Manifest
from puffer_core.catalog.snapshots import ListedFile, live_files, snapshot_files
from puffer_core.documents.arrays import strings, to_arrow
from puffer_core.execution.session import Session
from puffer_core.options import ChangesOptions, locations
from puffer_core.reports.output import output_store, require_unused
from puffer_core.reports.results import ChangedFile, Changes
from puffer_core.reports.rows import EXCLUDED, FileRows, RowReader
from puffer_core.storage import Store
from puffer_core.threads import on_threads, usable_cores

_WHY = ["ingested", "restored", "lifted", "withdrawn", "displaced", "excluded"]
_INGESTED, _RESTORED, _LIFTED, _WITHDRAWN, _DISPLACED, _EXCLUDED = range(len(_WHY))

Name = tuple[str, str]  # the name of a release, and the path of a file in it


def changes(session: Session, options: ChangesOptions) -> Changes:
    url = require_unused(session, *locations(options.output)) if options.output else None
    output, written = output_store(session, url) if url else None, list[str]()
    return session.on_head(lambda head: _changes(session, head, options, output, written))


def _changes(
    session: Session, head: Manifest, options: ChangesOptions, output: Store | None, written: list[str]
) -> Changes:
    """`written` gathers the output's paths, so that a try at a newer head leaves none of an earlier try."""
    since = head.require_snapshot(options.since)
    until = head.require_snapshot(options.until) if options.until else None
    later = (
        snapshot_files(session.metadata, until)
        if until
        else live_files(session.metadata, head, since.matching)
    )
    old, new = (
        {(f.release, f.path): f for f in files} for files in (snapshot_files(session.metadata, since), later)
    )
    # A file that an erasure has changed in both also counts, since a reader may have its original bytes.
    differing = [
        name
        for name in new
        if name in old and {old[name].origin, old[name].blob.digest} != {new[name].blob.digest}
    ]
    added, gone = [name for name in new if name not in old], [name for name in old if name not in new]

    def described(file: ListedFile) -> ChangedFile:
        return ChangedFile(
            release=file.release, file=file.path, url=f"{session.store.url}/{file.blob.path}", rows=file.rows
        )

    counts = None
    if output:
        before, after = RowReader(session, head, since), RowReader(session, head, until)
        names = added + differing + gone
        output.delete(written)
        written[:] = map(_output_path, names)
        listed = on_threads(lambda name: _list_documents(before, after, name, output), names, usable_cores())
        counts = {why: sum(one.get(why, 0) for one in listed) for why in _WHY}
    return Changes(
        since=since.name,
        until=options.until,
        manifest_version=head.version,
        new=[described(new[name]) for name in added],
        changed=[described(new[name]) for name in differing],
        gone=[described(old[name]) for name in gone],
        documents=counts,
        output=output.url if output else None,
    )


class _File(NamedTuple):
    """An input file, in one of the two versions that are compared."""

    reader: RowReader
    commit: int  # of its release
    number: int
    rows: FileRows

    @classmethod
    def find(cls, reader: RowReader, name: Name) -> "_File | None":
        commit = next((release.commit for release in reader.releases if release.name == name[0]), None)
        if commit is None or (number := reader.file_numbers(commit).get(name[1])) is None:
            return None
        return cls(reader, commit, number, reader.rows(commit, number))

    def listed(self, name: Name, change: str, which: Mask, why: Array | int) -> pa.Table:
        """The output's rows for the documents `which`. `why` indexes `_WHY`, for each row or for all."""
        rows, start = np.flatnonzero(which), self.reader.ledger.record(self.commit).file_starts[self.number]
        published_row = self.rows.published_rows[rows]
        return pa.table(
            {
                "release": pa.repeat(name[0], len(rows)),
                "file": pa.repeat(name[1], len(rows)),
                "change": pa.repeat(change, len(rows)),
                "row": to_arrow(rows),
                "id": self.reader.ids(self.commit, start, start + len(which)).take(to_arrow(rows)),
                "why": strings(_WHY).take(to_arrow(np.broadcast_to(why, len(which))[rows])),
                "published_row": pa.array(published_row, mask=published_row < 0),
            }
        )


def _output_path(name: Name) -> str:
    return f"{name[0]}/{name[1]}.parquet"


def _list_documents(before: RowReader, after: RowReader, name: Name, output: Store) -> dict[str, int]:
    """Writes the documents of one file that came or went, and returns how many did for each reason."""
    old, new, tables = _File.find(before, name), _File.find(after, name), []
    if old and new and old.commit == new.commit:
        then, now = old.rows, new.rows
        why_went = np.where(np.isin(now.fates, (KEPT, EXCLUDED)), _EXCLUDED, _DISPLACED)
        why_came = np.where(then.fates == EXCLUDED, _LIFTED, _RESTORED)
        tables.append(old.listed(name, "went", then.before_erasures & ~now.published, why_went))
        tables.append(new.listed(name, "came", now.published & ~then.published, why_came))
    else:
        if old:
            tables.append(old.listed(name, "went", old.rows.before_erasures, _WITHDRAWN))
        if new:
            tables.append(new.listed(name, "came", new.rows.published, _INGESTED))
    table = pa.concat_tables(tables)
    with output.writer(_output_path(name)) as sink:
        pq.write_table(table, sink, compression="zstd")
    return {one["values"]: one["counts"] for one in table["why"].value_counts().to_pylist()}
