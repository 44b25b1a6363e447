"""The driver's phases one at a time, for a scheduler whose tasks share only the store and a small ticket.

Each can be run again at any time. Once the transaction has ended, none changes anything.
"""

from bisect import bisect_right
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar, cast

from puffer_core.catalog.manifest import Manifest
from puffer_core.catalog.paths import ATTEMPT_FOLDERS, lease_path
from puffer_core.catalog.sealed import seal, unseal
from puffer_core.errors import VoidedError
from puffer_core.execution import driver
from puffer_core.execution.driver import Operation, Outcome
from puffer_core.execution.job import Job
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.options import Scorer
from puffer_core.results import Report

Reported = TypeVar("Reported", bound=Report)


class Ticket(Report, frozen=True, kw_only=True):
    """What the plan hands to the later tasks."""

    attempt: str | None  # None if no stage has anything to do
    tasks: dict[str, int]  # for each stage, in order
    manifest_version: int
    folded: tuple[str, ...] = ()  # the last stages, where `commit` runs them and they get no task

    @property
    def is_small(self) -> bool:
        return max(self.tasks.values()) == 1


def begin_run(session: Session, run_id: str, asked_at: datetime | None = None) -> None:
    """Fix which commits came before a run, ahead of anything that can fail.

    A repeated run gives `asked_at`: its first try may have ended before this, or before there was a corpus.
    """

    def time_of(version: int) -> datetime:
        return datetime.fromisoformat(session.log.at(version).commits[-1].time)

    if head := session.log.find_head():
        versions = range(1, head.version + 1)
        session.run_start(run_id, bisect_right(versions, asked_at, key=time_of) if asked_at else None)


def plan(operation: Operation[Any], min_tasks: int = 1) -> Ticket:
    return driver.restarting(lambda: _plan(operation, min_tasks))


def _plan(operation: Operation[Any], min_tasks: int) -> Ticket:
    session = operation.session
    idle = {step.name: 1 for step in operation.job_type.pipeline}
    if operation.dry_run and not session.log.exists():
        return Ticket(attempt=None, tasks=idle, manifest_version=0)
    operation.prepare()
    if driver.resolve_existing(operation) is None:
        transaction, resolved = Transaction.begin(session, is_shared=True), session.log.seen()
        if driver.resolve_existing(operation) is None:
            with transaction.watching_for_gc():
                job = operation.plan(transaction, session.log.seen(), min_tasks)
                job.share()
            return Ticket(
                attempt=transaction.id, tasks=job.tasks(min_tasks), manifest_version=resolved.version
            )
        transaction.end()
    return Ticket(attempt=None, tasks=idle, manifest_version=session.log.seen().version)


def run_task(
    session: Session,
    job_type: type[Job[Any]],
    ticket: Ticket,
    stage: str,
    share: tuple[int, int] = (0, 1),
    scorer: Scorer | None = None,
) -> list[Any]:
    """Task `share[0]` of `share[1]`. Returns its shards' outputs: none if the transaction has ended."""
    with suppress(VoidedError):  # `commit` says what that means for the run
        if ticket.attempt:
            job = job_type.resume(session, ticket.attempt)
            job.scorer = scorer
            return _run_share(job, stage, share)
    return []


def _run_share(job: Job[Any], stage: str, share: tuple[int, int]) -> list[Any]:
    outputs = driver.run_task(job, stage, *share)
    with job.transaction.watching_for_gc():
        driver.run_further_rounds(job, next(step for step in job.pipeline if step.name == stage))
    return outputs


def commit(operation: Operation[Outcome], ticket: Ticket) -> Outcome:
    """Runs the ticket's `folded` stages first."""
    session = operation.session
    if ticket.attempt:
        try:
            job = operation.job_type.resume(session, ticket.attempt)
            for stage in ticket.folded:
                _run_share(job, stage, (0, 1))
            with job.transaction.watching_for_gc():
                outcome = driver.commit(operation, job)
            if operation.dry_run:
                job.transaction.end(ATTEMPT_FOLDERS)
            return outcome
        except VoidedError as error:
            if (outcome_so_far := driver.resolve_existing(operation)) is not None:
                return outcome_so_far
            # Only work that was never shared out fits into this one task.
            if not ticket.is_small:
                raise VoidedError(
                    f"{error} Clear this run from its first task to do the work again."
                ) from None
    return driver.run(operation)


def commit_once(operation: Operation[Reported], ticket: Ticket, kind: type[Reported]) -> Reported:
    """As `commit`. If a try commits and then fails, the next gives its report, and not "unchanged"."""
    session, path = operation.session, f"work/{ticket.attempt}/report.json"
    if ticket.attempt and (data := session.store.find(path)) is not None:
        version, report = unseal(session.store, path, data, tuple[int, kind])  # type: ignore[valid-type]
        if version <= session.log.head().version and session.log.at(version).commits[-1].id == ticket.attempt:
            return cast(Reported, report)
    vet = operation.before_commit

    def save(manifest: Manifest, report: Reported) -> None:
        if vet:
            vet(manifest, report)
        if manifest.commits[-1].id == ticket.attempt:
            session.store.put(path, seal((manifest.version, report)))

    operation.before_commit = save
    return commit(operation, ticket)


def has_ended(session: Session, ticket: Ticket) -> bool:
    return not ticket.attempt or session.store.find(lease_path(ticket.attempt)) is None


def abandon(session: Session, ticket: Ticket) -> None:
    """Delete the work of a run that was refused its commit."""
    if ticket.attempt:
        Transaction(session, ticket.attempt, is_shared=True).end(ATTEMPT_FOLDERS)


def publish(operation: Operation[Any], ticket: Ticket) -> None:
    if not operation.dry_run:
        operation.publish()
        if ticket.attempt:
            Transaction(operation.session, ticket.attempt, is_shared=True).end()
