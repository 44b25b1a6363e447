"""The driver's phases one at a time, for a scheduler whose tasks share only the store and a small ticket.

Each can be run again at any time. Once the transaction has ended, none changes anything.
"""

from bisect import bisect_right
from contextlib import suppress
from datetime import datetime
from typing import Any

from puffer_core.catalog.paths import ATTEMPT_FOLDERS
from puffer_core.errors import VoidedError
from puffer_core.execution import driver
from puffer_core.execution.driver import Operation, Outcome
from puffer_core.execution.job import Job
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.options import Scorer
from puffer_core.results import Report


class Ticket(Report, frozen=True, kw_only=True):
    """What the plan hands to the later tasks."""

    attempt: str | None  # None if no stage has anything to do
    tasks: dict[str, int]  # for each stage, in order
    manifest_version: int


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
            outputs = driver.run_task(job, stage, *share)
            with job.transaction.watching_for_gc():
                driver.run_further_rounds(job, next(step for step in job.pipeline if step.name == stage))
            return outputs
    return []


def commit(operation: Operation[Outcome], ticket: Ticket) -> Outcome:
    session = operation.session
    if ticket.attempt:
        try:
            job = operation.job_type.resume(session, ticket.attempt)
            with job.transaction.watching_for_gc():
                outcome = driver.commit(operation, job)
            if operation.dry_run:
                job.transaction.end(ATTEMPT_FOLDERS)
            return outcome
        except VoidedError as error:
            if (outcome_so_far := driver.resolve_existing(operation)) is not None:
                return outcome_so_far
            # Only work that was never shared out fits into this one task.
            if max(ticket.tasks.values()) > 1:
                raise VoidedError(
                    f"{error} Clear this run from its first task to do the work again."
                ) from None
    return driver.run(operation)


def publish(operation: Operation[Any], ticket: Ticket) -> None:
    if not operation.dry_run:
        operation.publish()
        if ticket.attempt:
            Transaction(operation.session, ticket.attempt, is_shared=True).end()
