"""Mends what `check` finds, from the corpus where it can and otherwise from the inputs."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from puffer_core.catalog.inputs import locate
from puffer_core.catalog.manifest import Commit, Manifest
from puffer_core.catalog.snapshots import live_files, snapshot_files
from puffer_core.documents.discover import InputFile
from puffer_core.errors import DamageError, InputError, PufferError, UsageError, VoidedError
from puffer_core.execution import driver
from puffer_core.execution.budget import Budget
from puffer_core.execution.job import Job
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction, amend
from puffer_core.operations.check import check
from puffer_core.operations.compact import compact
from puffer_core.operations.erase import finish_snapshots
from puffer_core.operations.ingest import name_of
from puffer_core.operations.reconcile import (
    Change,
    Rewrite,
    missing_inputs,
    publish_pending,
    publish_whole,
)
from puffer_core.options import RepairOptions, locations
from puffer_core.results import Problem, RepairReport, Restoration
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.jobs import IngestJob
from puffer_core.stages.plan import IngestPlan, cut_slices


def repair(open_session: Callable[[], Session], options: RepairOptions) -> RepairReport:
    """`open_session` gives a session that remembers nothing."""
    session, budget, inputs_at = open_session(), Budget.of(options), locations(options.inputs_at)
    before = check(session)
    amend(session, lambda head: _mended(head, before.problems))
    publish_pending(session, budget)
    obstacles = []

    def mend(kind: str, action: Callable[[str], object]) -> None:
        places = {release.name: place for place, release in enumerate(session.log.head().in_order)}
        names = {problem.release for problem in before.problems if problem.kind == kind and problem.release}
        for name in sorted(names, key=lambda name: (places.get(name, -1), name)):
            try:
                action(name)
            except PufferError as error:
                obstacles.append(str(error))

    def restore_owed(name: str) -> None:
        record = session.record(session.log.head().require(name).record)
        if owing := {file.path for file in record.files if file.owed}:
            driver.run(Rewrite(session, budget, name, owing, inputs_at))

    # Rebuilding any release needs the segments of the blocked ones, and rebuilding one of those needs the
    # releases before it. So if several are damaged, the blocked ones get their segments back first.
    broken = {problem.release for problem in before.problems if problem.kind == "release"}
    for release in session.log.head().releases if len(broken) > 1 else ():
        if release.blocked and release.name in broken:
            with suppress(PufferError):  # the full rebuild meets the same obstacle, and reports it
                driver.run(_Reindex(session, release.name, options))
    mend("release", lambda name: driver.run(_Rebuild(session, name, options)))
    mend("published", lambda name: publish_whole(session, budget, name, inputs_at, distrust=True))
    mend("owed", restore_owed)
    damaged = {problem.path for problem in before.problems if problem.kind == "snapshot"}
    for last_step in (finish_snapshots, partial(_copy_again, damaged), compact):
        try:
            last_step(session, budget)
        except PufferError as error:
            obstacles.append(str(error))

    after = check(open_session()) if before.problems else before
    return RepairReport(
        ok=after.ok,
        repaired=[problem for problem in before.problems if problem not in after.problems],
        problems=after.problems,
        obstacles=obstacles,
        manifest_version=session.log.head().version,
        traffic=session.traffic,
    )


def _copy_again(damaged: set[str], session: Session, budget: Budget) -> None:
    """Replace `damaged` files of snapshots with the published files that still have the same bytes."""
    head = session.log.head()
    live = {file.blob.digest: file.blob for file in live_files(session.metadata, head)} if damaged else {}
    for snapshot in head.snapshots if damaged else ():
        for blob in (file.blob for file in snapshot_files(session.metadata, snapshot)):
            if blob.path in damaged and blob.digest in live and session.store.holds(live[blob.digest]):
                session.store.delete([blob.path])
                session.store.copy({blob.path: live[blob.digest].path})


def _mended(head: Manifest, problems: list[Problem]) -> Manifest | None:
    """Without its damaged merged segments. Their releases' own stand in until the next compaction."""
    damaged = [problem.path for problem in problems if problem.kind == "merged"]
    sound = tuple(
        ref for ref in head.merged if not any(path.startswith(f"index/{ref.id}/") for path in damaged)
    )
    # Every attempt that began before this commit stays barred.
    horizon = head.version + 1 if head.bars_every_attempt else head.horizon
    if sound == head.merged and not head.bars_every_attempt:
        return None
    return replace(head, merged=sound, horizon=horizon).with_commit(head.next_commit("repair"))


class _Rebuild(Change[bool]):
    """Ingests a release again, into its old place. It comes out the same, so no other release changes."""

    job_type = IngestJob

    def __init__(self, session: Session, name: str, options: RepairOptions) -> None:
        super().__init__(session, Budget.of(options))
        self.names, self.inputs_at = [name], locations(options.inputs_at)
        self.scorer = options.quality_function
        self._release = session.log.head().require(name)
        try:
            self._old = session.record(self._release.record)
        except DamageError as error:
            raise DamageError(
                f"The record of release {name!r}, which lists its inputs, is lost. Restore it from a backup, "
                "or withdraw the release and ingest it again."
            ) from error
        if self._old.files[0].source is None:
            raise UsageError(
                f"Release {name!r} came as keys, which are not kept. Withdraw it and ingest it again."
            )
        if (scorer := self._old.reading.quality_function) not in (None, name_of(self.scorer)):
            raise UsageError(f"To rebuild release {name!r}, pass quality_function {scorer}.")

    def resolve_existing(self, head: Manifest, job: Any) -> bool | None:
        live = head.find(self._release.name)
        return None if live and live.commit == self._release.commit else False

    def plan(self, transaction: Transaction, head: Manifest, slots: int) -> Job[Any]:
        old, name = self._old, self._release.name
        found = [(file, locate(self.session.sources, name, file, self.inputs_at)) for file in old.files]
        if missing := [file.source.url for file, source in found if file.source and not source]:
            raise missing_inputs(missing)
        files = [InputFile(file.path, source) for file, source in found if source]
        plan = IngestPlan(
            target=self._screened(self.target(head, self.describe(head, transaction.id))),
            release=name,
            reading=old.reading,
            files=files,
            skipped=old.skipped,
            slices=cut_slices(files, slots),
            run_id=old.run_id,
        )
        return IngestJob(transaction, plan, head.version, self.budget)

    def _screened(self, target: Manifest) -> Manifest:
        """Other releases are not screened against it again: their fates hold, and they may be damaged too."""
        name = self._release.name
        releases = tuple(r if r.name == name else replace(r, against=()) for r in target.releases)
        return replace(target, releases=releases)

    def describe(self, head: Manifest, attempt: str) -> Commit:
        return head.next_commit("repair", attempt, release=self._release.name)

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        return head.with_release(replace(head.require(self._release.name), rebuilt=commit.id))

    def catch_up(self, head: Manifest, job: ChangeJob[Any]) -> Job[Any] | None:
        if (
            head.releases[: len(job.base.releases)] != job.base.releases
            or head.exclusions != job.base.exclusions
        ):
            raise VoidedError(
                f"The corpus kept changing while release {self._release.name!r} was being rebuilt."
            )
        return None

    def outcome(self, head: Manifest, result: Manifest, effect: Restoration, job: ChangeJob[Any]) -> bool:
        if (
            self.session.record(result.require(self._release.name).record).input_digest
            != self._old.input_digest
        ):
            raise InputError(
                f"The inputs of release {self._release.name!r} changed while it was being rebuilt."
            )
        return True


class _Reindex(_Rebuild):
    """Rebuilds only the segment of a blocked release, which takes no other part of the index."""

    def _screened(self, target: Manifest) -> Manifest:
        return replace(target, releases=tuple(replace(r, against=()) for r in target.releases), exclusions=())

    def apply(self, head: Manifest, job: ChangeJob[Any]) -> tuple[Manifest | None, bool]:
        _, outcome = super().apply(head, job)
        # The new record was screened against nothing, so the old one stays.
        commit = self.describe(head, job.transaction.id)
        return self.target(head, commit).with_commit(commit), outcome
