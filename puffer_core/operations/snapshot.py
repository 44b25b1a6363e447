"""Takes a snapshot, or deletes one."""

import secrets
from typing import Any

from msgspec.structs import asdict, replace

from puffer_core.catalog.manifest import Manifest, Snapshot
from puffer_core.catalog.snapshots import ListedFile, live_files, snapshot_files, with_files
from puffer_core.errors import ConflictError
from puffer_core.execution.budget import Budget
from puffer_core.execution.driver import restarting
from puffer_core.execution.session import TRIES, Session
from puffer_core.execution.transaction import Transaction, amend, crowded_out
from puffer_core.operations.publish import is_published
from puffer_core.operations.reconcile import publish_whole
from puffer_core.options import Resources, SnapshotOptions, names
from puffer_core.results import ErasedFile, SnapshotInfo, SnapshotReport


def take_snapshot(session: Session, options: SnapshotOptions) -> SnapshotReport:
    if options.delete:
        return _delete(session, options)
    return restarting(lambda: _take(session, options))


def describe_snapshot(session: Session, one: Snapshot) -> SnapshotInfo:
    files = snapshot_files(session.metadata, one) if one.is_erased else []
    erased = [
        ErasedFile(url=f"{session.store.url}/{f.blob.path}", exclusions=[*f.erased_by])
        for f in files
        if f.erased_by
    ]
    return SnapshotInfo(
        name=one.name,
        commit=one.by.version,
        time=one.by.time,
        reason=one.by.reason,
        run_id=one.by.run_id,
        matching=[*one.matching],
        files=one.files,
        rows=one.rows,
        bytes=one.bytes,
        erased=erased,
    )


def _take(session: Session, options: SnapshotOptions) -> SnapshotReport:
    """Copies the files of one manifest, and commits only if that is still the newest. If not, it repeats."""
    globs, copies = tuple(names(options.matching)), dict[tuple[str, str, str], ListedFile]()
    if report := _resolve_existing(session, options, session.log.head()):
        return report
    if options.dry_run:
        head = session.log.seen()
        entry = _entry(options, head, live_files(session.metadata, head, globs), "", None)
        return _report(session, entry, "dry_run")
    with Transaction.begin(session, is_shared=False).running() as transaction:
        for _ in range(TRIES):
            transaction.require_valid(head := session.log.seen())
            if report := _resolve_existing(session, options, head):
                return report
            live = live_files(session.metadata, head, globs)
            held = (file for other in head.snapshots for file in snapshot_files(session.metadata, other))
            shared = {_identity(file): file for file in held if not file.erased} | copies
            made = _copy(transaction, head, [file for file in live if _identity(file) not in shared])
            # A copy counts only if its release did not change while it was being made.
            newest = session.log.head()
            same = {
                r.name for r in newest.releases if (before := head.find(r.name)) and before.record == r.record
            }
            copies |= {_identity(file): file for file in made if file.release in same}
            if newest.version == head.version:
                shared |= copies
                files = [shared[_identity(file)] for file in live]
                entry = _entry(options, head, files, transaction.save(files), transaction.id)
                if transaction.commit(
                    replace(head, snapshots=(*head.snapshots, entry)).with_commit(entry.by)
                ):
                    return replace(_report(session, entry, "taken"), copied=len(copies))
    raise crowded_out(session)


def _resolve_existing(session: Session, options: SnapshotOptions, head: Manifest) -> SnapshotReport | None:
    globs = names(options.matching)
    if not (old := next((one for one in head.snapshots if one.name == options.name), None)):
        head.require_matches(globs)
        return None
    now, then = live_files(session.metadata, head, globs), snapshot_files(session.metadata, old)
    is_own = options.run_id and old.by.run_id == options.run_id
    if is_own or [*map(_identity, now)] == [*map(_identity, then)]:
        return _report(session, old, "unchanged")
    raise ConflictError(
        f"Snapshot {old.name!r} exists, with other files. Choose a new name, or delete that one."
    )


def _identity(file: ListedFile) -> tuple[str, str, str]:
    return file.release, file.path, file.blob.digest


def _copy(transaction: Transaction, head: Manifest, files: list[ListedFile]) -> list[ListedFile]:
    session, folder = transaction.session, f"snapshots/{transaction.id}/{secrets.token_hex(4)}"
    for name in dict.fromkeys(file.release for file in files):
        if not is_published(session, head, name):
            publish_whole(session, Budget.of(Resources()), name)
    copies = [
        replace(file, blob=replace(file.blob, path=f"{folder}/{file.release}/{file.path}")) for file in files
    ]
    sources = {copy.blob.path: file.blob.path for copy, file in zip(copies, files, strict=True)}
    if (missing := session.store.copy(sources)) and session.log.head().version == head.version:
        raise session.store.damaged(sources[missing[0]], "is missing")
    return [copy for copy in copies if copy.blob.path not in missing]


def _entry(
    options: SnapshotOptions, head: Manifest, files: list[ListedFile], listing: str, attempt: str | None
) -> Snapshot:
    commit = head.next_commit(
        "snapshot", attempt, snapshot=options.name, run_id=options.run_id, reason=options.reason
    )
    entry = Snapshot(
        name=options.name, by=commit, matching=tuple(names(options.matching)), judged=commit.version
    )
    return with_files(entry, files, listing)


def _delete(session: Session, options: SnapshotOptions) -> SnapshotReport:
    doomed = session.log.head().require_snapshot(options.name)

    def change(head: Manifest) -> Manifest | None:
        if options.dry_run or not any(one.by == doomed.by for one in head.snapshots):
            return None
        details = {"snapshot": doomed.name, "run_id": options.run_id, "reason": options.reason}
        rest = tuple(one for one in head.snapshots if one.by != doomed.by)
        return replace(head, snapshots=rest).with_commit(head.next_commit("delete_snapshot", None, **details))

    amend(session, change)
    return _report(session, replace(doomed, is_erased=False), "dry_run" if options.dry_run else "deleted")


def _report(session: Session, one: Snapshot, outcome: Any) -> SnapshotReport:
    fields, version = asdict(describe_snapshot(session, one)), session.log.seen().version
    return SnapshotReport(**fields, outcome=outcome, manifest_version=version, traffic=session.traffic)
