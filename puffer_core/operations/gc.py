"""Frees what no manifest, and no running job, needs."""

import errno
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from puffer_core.catalog import paths
from puffer_core.catalog.manifest import Manifest, Snapshot
from puffer_core.catalog.paths import attempt_of, began_at, lease_path, record_path, segment_path
from puffer_core.catalog.snapshots import snapshot_files
from puffer_core.errors import DamageError
from puffer_core.execution.budget import Budget
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import amend
from puffer_core.index.layout import Segment
from puffer_core.operations.publish import publish, strays
from puffer_core.operations.reconcile import publish_pending
from puffer_core.options import GcOptions, Resources
from puffer_core.results import GcReport
from puffer_core.storage import Listed, Upload

_log = logging.getLogger("puffer_core")
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


def collect(session: Session, options: GcOptions) -> GcReport:
    session.log.head()
    try:
        return _Collection(session, options).run()
    except OSError as error:
        if error.errno not in _NO_SPACE:
            raise
    made_room = _Collection(session, options).make_room()
    report = _Collection(session, options).run()
    return replace(
        report, objects=report.objects + len(made_room), bytes=report.bytes + sum(f.size for f in made_room)
    )


def collect_barred(session: Session) -> None:
    """Free all that barred attempts have left, whatever its age. That takes no commit."""
    _Collection(session, GcOptions(abandoned_after=0), only_barred=True).run()


class _Collection:
    """One pass of gc. It lists the files, then reads the manifest, and only then lists the leases.

    That order protects a job that starts meanwhile. A job writes its lease before any other file, so if the
    first listing holds one of its files, the second holds its lease, and the job counts as running.
    With `only_barred`, it takes only the files of attempts that can no longer commit, and commits nothing.
    """

    def __init__(self, session: Session, options: GcOptions, only_barred: bool = False) -> None:
        self._session, self._store, self._options = session, session.store, options
        self._only_barred = only_barred
        self._cutoff = time.time() - options.abandoned_after * 3600
        self._owned: dict[str, list[Listed | Upload]] = defaultdict(list)  # by attempt
        self._loose: list[Listed | Upload] = []  # old, and covered by no lease
        self._garbage: dict[str, list[Listed | Upload]] = {}
        self._running: set[str] = set()

    def run(self) -> GcReport:
        session, is_dry = self._session, self._options.dry_run
        if not is_dry:
            publish_pending(session, Budget.of(Resources()))
        self._list()
        amend(session, self._barring)
        stray = strays(session, session.log.seen())
        doomed = [file for files in self._garbage.values() for file in files] + self._loose
        if not is_dry:
            self._delete(doomed)
            for name in stray:
                publish(session, name)
        return GcReport(
            dry_run=is_dry,
            objects=len(doomed) + sum(map(len, stray.values())),
            bytes=sum(file.size for file in doomed) + sum(sum(sizes.values()) for sizes in stray.values()),
            running_jobs=len(self._running),
            manifest_version=session.log.head().version,
        )

    def make_room(self) -> list[Listed | Upload]:
        """On a full disk no manifest can bar an attempt, so this takes only what is safe to take without.

        That is all that an attempt which has ended left behind, and the working files of one that still has
        its lease. Should that one wake and commit, publishing finds its files lost and writes them again.
        """
        self._list()
        head = self._session.log.seen()
        leased = self._sort(head)
        if self._session.log.head().version != head.version:
            return []  # another writer has found room
        doomed = self._loose + [
            file
            for attempt, files in self._garbage.items()
            for file in files
            if attempt not in leased or (file.path.startswith("work/") and file.path != lease_path(attempt))
        ]
        self._delete(doomed)
        return doomed

    def _list(self) -> None:
        files: list[Listed | Upload] = []
        try:
            files += self._store.unfinished_uploads()
        except PermissionError as error:
            _log.warning("Unfinished uploads cannot be listed, so any that there are stay: %s", error)
        files += [file for folder in paths.FOLDERS if folder != "data" for file in self._store.walk(folder)]
        head = self._session.log.head()
        folders = tuple(
            f"{paths.data_folder(r.name)}/" for r in (*head.releases, *(w.release for w in head.withdrawals))
        )
        for file in files:
            attempt = attempt_of(file.path)
            # An upload into data/ is a large file on its way to being published. No lease covers it.
            is_copy = isinstance(file, Upload) and file.path.startswith(folders)
            if is_copy or (paths.is_loose_draft(file.path) and not self._only_barred):
                self._loose += [file] * (_last_write(file) < self._cutoff)
            # A folder named for a future version is someone else's, and only looks like an attempt's.
            elif attempt and began_at(attempt) <= head.version and not paths.is_loose_draft(file.path):
                self._owned[attempt].append(file)

    def _barring(self, head: Manifest) -> Manifest | None:
        """Before an attempt's files are deleted, this commit makes sure that it can never commit them."""
        self._sort(head)
        if self._options.dry_run or self._only_barred or not self._garbage:
            return None
        # The horizon bars many attempts with one number; only those past it need naming.
        horizon = max(
            head.horizon, min([max(map(began_at, self._garbage)) + 1, *map(began_at, self._running)])
        )
        voided = sorted(one for one in {*head.voided, *self._garbage} if began_at(one) >= horizon)
        return replace(head, horizon=horizon, voided=tuple(voided)).with_commit(head.next_commit("gc"))

    def _sort(self, head: Manifest) -> set[str]:
        """Finds the running attempts and the garbage. Returns the attempts that hold a lease."""
        listed = ((attempt_of(file.path), file) for file in self._store.walk("work"))
        leases = {
            one: file for one, file in listed if one and file.path == lease_path(one) and not head.bars(one)
        }
        self._running = {
            attempt
            for attempt, lease in leases.items()
            if self._only_barred
            or max(map(_last_write, [lease, *self._owned.get(attempt, [])])) > self._cutoff
        }
        # An attempt that has committed may have crashed before it gave up its lease.
        self._running -= {manifest.commits[-1].id for manifest in self._read_by_running(head)}
        needed = self._needed(head)
        unneeded = {one: [f for f in files if f.path not in needed] for one, files in self._owned.items()}
        can_go = head.bars if self._only_barred else lambda attempt: attempt not in self._running
        self._garbage = {attempt: files for attempt, files in unneeded.items() if files and can_go(attempt)}
        return set(leases)

    def _read_by_running(self, head: Manifest) -> Iterator[Manifest]:
        """Every manifest that a running attempt may be working from."""
        oldest = min(map(began_at, self._running), default=head.version + 1)
        return map(self._session.log.at, range(oldest, head.version + 1))

    def _needed(self, head: Manifest) -> set[str]:
        """The paths that must stay: for `head`, for running attempts, and for snapshots."""
        session = self._session

        def named(manifest: Manifest) -> set[tuple[str, str]]:
            segments = [release.segment for release in manifest.releases]
            segments += [ref.id for ref in manifest.merged]
            segments += [one.segment for one in manifest.live_exclusions if one.segment]
            return {("segment", one) for one in segments} | {("record", r.record) for r in manifest.releases}

        def files_of(item: tuple[str, str]) -> list[str]:
            kind, name = item
            if kind == "segment":
                path = segment_path(name)
                return [path, *(blob.path for blob in session.metadata.get(path, Segment).blobs)]
            return [record_path(name), *(blob.path for blob in session.record(name).blobs())]

        current = named(head)
        needed = {path for some in self._store.each(files_of, current) for path in some}
        for item in set().union(*map(named, self._read_by_running(head))) - current:
            # An earlier gc may have taken it before that job had its lease.
            with suppress(DamageError):
                needed.update(files_of(item))
        for manifest in (head, *self._read_by_running(head)):
            needed.update(
                blob.path for one in manifest.live_exclusions for blob in (one.matcher, one.items) if blob
            )
        needed.update(record_path(one.receipt) for one in head.exclusions if one.receipt)
        for snapshot in head.snapshots:
            needed.update(self._needed_by(snapshot))
        # The record of a withdrawn release is how its files are recognised if they come back.
        needed.update(record_path(withdrawal.release.record) for withdrawal in head.withdrawals)
        for entry in set(head.unpublished) - session.published:
            needed.update(map(record_path, entry.retired))
            if release := head.find(entry.release):
                needed.update(f.published.path for f in session.record(release.record).files if f.published)
        return needed

    def _needed_by(self, snapshot: Snapshot) -> Iterator[str]:
        session = self._session
        yield record_path(snapshot.listing)
        for file in snapshot_files(session.metadata, snapshot):
            yield from filter(None, [file.blob.path, file.erased and file.erased.path, file.staged])
        # Its labels and changes are worked out from the records that were current when it was taken.
        then = session.log.at(snapshot.by.version)
        for release in then.releases:
            yield record_path(release.record)
            yield from (blob.path for blob in session.record(release.record).blobs(with_text=False))
        # To label a release that publishes nothing, its inputs are judged by the exclusions of that time.
        if not all(release.publishes for release in then.releases):
            yield from (one.matcher.path for one in then.live_exclusions if one.matcher)

    def _delete(self, files: list[Listed | Upload]) -> None:
        self._store.abort_uploads(file for file in files if isinstance(file, Upload))
        self._store.delete(file.path for file in files if isinstance(file, Listed))


def _last_write(file: Listed | Upload) -> float:
    return file.last_active if isinstance(file, Upload) else file.modified
