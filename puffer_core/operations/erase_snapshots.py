"""Takes the rows that an erasing exclusion catches out of every snapshot. Each file keeps its URL."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from puffer_core.catalog.manifest import Manifest, Snapshot
from puffer_core.catalog.snapshots import ListedFile, live_files, snapshot_files, with_files
from puffer_core.documents.categories import UsedCategories
from puffer_core.documents.files import Columns, DocumentFile, open_documents, select
from puffer_core.exclusions.gate import Gate
from puffer_core.execution.budget import Budget
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.threads import checkpoint, on_threads

Marked = dict[tuple[int, str], set[int]]  # numbers of exclusions, by a release's commit and a file's path


def erase_in_snapshots(transaction: Transaction, head: Manifest, budget: Budget) -> None:
    """Stages the new files and commits their listings, unless another writer changes the snapshots first."""
    session, outdated = transaction.session, head.snapshots_to_erase
    judged = min((one.judged for one in outdated), default=head.version)
    unmet = [one for one in head.erasures if one.by.version > judged]
    gate = Gate(session.metadata, head, unmet, cache(partial(session.open_signer, head, budget.device)))
    marked = _marked_files(session, head, {one.number for one in unmet})
    # A file with the same bytes as a published one needs no reading: that has been through every exclusion.
    clean = {(file.release, file.blob.digest) for file in live_files(session.metadata, head)}
    due = {
        file.blob.path: (one, file)
        for one in outdated
        for file in snapshot_files(session.metadata, one)
        if (file.release, file.blob.digest) not in clean
    }
    erased = on_threads(
        lambda item: _without_caught_rows(transaction, marked, budget, gate, *item),
        due.values(),
        budget.threads,
    )
    changed = dict(zip(due, erased, strict=True))

    def updated(one: Snapshot) -> Snapshot:
        files = snapshot_files(session.metadata, one)
        if (new := [changed.get(file.blob.path, file) for file in files]) != files:
            one = with_files(one, new, transaction.save(new))
        return replace(one, judged=max(one.judged, head.version))

    by_commit = {one.by: updated(one) for one in outdated}
    while True:  # another commit may win the race, and need not concern the snapshots
        newest = session.log.head()
        if newest.bars(transaction.id) or newest.snapshots_to_erase != outdated:
            return
        result = replace(newest, snapshots=tuple(by_commit.get(one.by, one) for one in newest.snapshots))
        if not outdated or transaction.commit(
            result.with_commit(newest.next_commit("erase", transaction.id))
        ):
            return


def _without_caught_rows(
    transaction: Transaction, marked: Marked, budget: Budget, gate: Gate, snapshot: Snapshot, file: ListedFile
) -> ListedFile:
    """`file` as it is to be listed. If rows of it are caught, a copy without them is staged."""
    session, store = transaction.session, transaction.session.store
    release = session.log.at(snapshot.by.version).require(file.release)
    columns = session.record(release.record).reading.columns.without_quality
    opened = partial(open_documents, partial(store.open, file.blob.path), file.path)
    marked_by = marked.get((release.commit, file.path))
    # A file is judged in full, which is slow, only if it has marks or if a takedown could leave none:
    # its release is no longer in the index. For an opt-out, a look at one column is enough.
    is_suspect = not all(one.reads_rows for one in gate.exclusions) if marked_by is None else bool(marked_by)
    if not (is_suspect or (gate.reads_rows and _is_opted_out(gate, opened, columns))):
        return file
    is_caught, categories, rows = np.zeros(file.rows, bool), UsedCategories(), 0
    catching = {one.number for one in gate.exclusions if one.release == release.commit}
    is_caught[:] = bool(catching)  # a block takes every row of its release
    with opened() as source:
        for records in source.records(budget.text_bytes(16 << 20)):
            checkpoint()
            marks = gate.judge_in_full(source, records, columns)
            is_caught[marks.rows + rows] = True
            catching.update(marks.exclusions.tolist())
            if source.has_scales:
                categories.add(select(records, ~is_caught[rows : rows + len(records)]))
            rows += len(records)
    if len(categories.unused):  # they may be those of an erased row that was never published
        catching |= marked_by or set()
        catching |= gate.listing_unused(categories)
    if not catching:
        return file

    with opened() as source, store.writer(transaction.new_path("work", "staged-*")) as sink:
        rows = 0
        source.forget_listed_categories()
        with source.writer(sink, 1) as writer:
            for records in source.records(budget.text_bytes(8 << 20)):
                if (stays := ~is_caught[rows : rows + len(records)]).any():
                    writer.write(categories.narrow(select(records, stays)))
                rows += len(records)
    gone = (
        np.frombuffer(store.read_blob(file.erased), bool).copy() if file.erased else np.zeros(file.rows, bool)
    )
    gone[~gone] = is_caught  # `gone` counts the rows that the file was published with
    return replace(
        file,
        blob=replace(sink.blob, path=file.blob.path),
        rows=int((~is_caught).sum()),
        erased=store.put(transaction.new_path("releases", "erased-*"), gone),
        erased_by=(*file.erased_by, *(one.name for one in gate.exclusions if one.number in catching)),
        staged=sink.path,
    )


def _marked_files(session: Session, head: Manifest, numbers: set[int]) -> Marked:
    """Which of the exclusions `numbers` catch a row of each input file of a live release.

    Ids and copies are found through the index, and so also among rows that only a snapshot still holds.
    """
    releases = [release for release in head.releases if not release.blocked]
    records = session.store.each(session.record, [release.record for release in releases])
    return {
        (release.commit, file.path): numbers.intersection(file.marked_by)
        for release, record in zip(releases, records, strict=True)
        for file in record.files
    }


def _is_opted_out(gate: Gate, opened: Callable[[], DocumentFile], columns: Columns) -> bool:
    with opened() as source:
        return gate.lists_a_category_of(source) or len(gate.scan(source, columns, set())[0].rows) > 0
