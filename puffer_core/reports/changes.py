"""What differs between a snapshot and the live corpus, or a later snapshot."""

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
from puffer_core.reports.results import ChangedFile, Changes
from puffer_core.reports.rows import EXCLUDED, FileRows, Version, output_store, require_unused
from puffer_core.storage import Store
from puffer_core.threads import on_threads, usable_cores

_WHY = ["ingested", "restored", "lifted", "withdrawn", "displaced", "excluded"]
_INGESTED, _RESTORED, _LIFTED, _WITHDRAWN, _DISPLACED, _EXCLUDED = range(len(_WHY))

Name = tuple[str, str]  # a release's, and a file's


def changes(session: Session, options: ChangesOptions) -> Changes:
    url = require_unused(session, *locations(options.output)) if options.output else None
    return session.on_head(
        lambda head: _changes(session, head, options, output_store(session, url) if url else None)
    )


def _changes(session: Session, head: Manifest, options: ChangesOptions, output: Store | None) -> Changes:
    since, until = (
        head.require_snapshot(options.since),
        head.require_snapshot(options.until) if options.until else None,
    )
    later = (
        snapshot_files(session.metadata, until)
        if until
        else live_files(session.metadata, head, since.matching)
    )
    old, new = (
        {(f.release, f.path): f for f in files} for files in (snapshot_files(session.metadata, since), later)
    )
    # Whoever read a file before an erasure reached into it must hear of that too.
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
        versions = Version(session, head, since), Version(session, head, until)
        listed = on_threads(
            lambda name: _list_documents(*versions, name, output), added + differing + gone, usable_cores()
        )
        counts = dict(zip(_WHY, np.sum([np.zeros(len(_WHY), int), *listed], axis=0).tolist(), strict=True))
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


def _list_documents(before: Version, after: Version, name: Name, output: Store) -> Array:
    """Writes those of one file that came or went, and returns how many did for each reason."""
    then, now = _find(before, name), _find(after, name)
    old, new = (version.rows(*place) if place else None for version, place in ((before, then), (after, now)))
    tables, reasons = [], []

    def add(
        version: Version, place: tuple[int, int], rows: FileRows, which: Mask, why: Array | int, change: str
    ) -> None:
        chosen, start = np.flatnonzero(which), version.ledger.record(place[0]).file_starts[place[1]]
        reasons.append(np.broadcast_to(why, len(which))[chosen])
        published_row = pa.array((rows.published.cumsum() - 1)[chosen], mask=~rows.published[chosen])
        constants = {"release": name[0], "file": name[1], "change": change}
        columns = {column: pa.repeat(value, len(chosen)) for column, value in constants.items()}
        columns |= {
            "row": to_arrow(chosen),
            "id": version.ids(place[0], start, start + len(which)).take(to_arrow(chosen)),
        }
        tables.append(
            pa.table(
                columns | {"why": strings(_WHY).take(to_arrow(reasons[-1])), "published_row": published_row}
            )
        )

    if then and now and old and new and then[0] == now[0]:
        went = np.where(new.fates == EXCLUDED, _EXCLUDED, _DISPLACED)
        add(
            before,
            then,
            old,
            old.originally & ~new.published,
            np.where(new.fates == KEPT, _EXCLUDED, went),
            "went",
        )
        add(
            after,
            now,
            new,
            new.published & ~old.published,
            np.where(old.fates == EXCLUDED, _LIFTED, _RESTORED),
            "came",
        )
    else:
        if then and old:
            add(before, then, old, old.originally, _WITHDRAWN, "went")
        if now and new:
            add(after, now, new, new.published, _INGESTED, "came")
    with output.writer(f"{name[0]}/{name[1]}.parquet") as sink:
        pq.write_table(pa.concat_tables(tables), sink, compression="zstd")
    return np.bincount(np.concatenate(reasons), minlength=len(_WHY))


def _find(version: Version, name: Name) -> tuple[int, int] | None:
    """The commit of the release, and the number of the file."""
    release = version.ledger.head.find(name[0])
    numbers = version.file_numbers(release.commit) if release else {}
    return (release.commit, numbers[name[1]]) if release and name[1] in numbers else None
