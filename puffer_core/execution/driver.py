"""The one way through for every change: plan, stages, commit, publish."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec

from puffer_core.catalog.manifest import Manifest
from puffer_core.errors import PufferError, VoidedError
from puffer_core.execution.budget import Budget
from puffer_core.execution.job import Job, Step
from puffer_core.execution.session import TRIES, Address, Session
from puffer_core.execution.transaction import Transaction, crowded_out
from puffer_core.options import Runner, Scorer
from puffer_core.storage import Traffic

Outcome = TypeVar("Outcome")

_RESTARTS = 10


class Operation(ABC, Generic[Outcome]):
    """One kind of change to a corpus. `run` calls its methods in the order in which they stand here."""

    dry_run = False
    can_restart = True  # false if its input can be read only once
    scorer: Scorer | None = None
    before_commit: Callable[[Manifest, Outcome], None] | None = None  # it refuses the commit by raising

    def __init__(self, session: Session, budget: Budget) -> None:
        self.session, self.budget = session, budget

    @property
    @abstractmethod
    def job_type(self) -> type[Job[Any]]: ...

    def prepare(self) -> None:
        """Whatever must be in place before there can be a plan."""

    @abstractmethod
    def resolve_existing(self, head: Manifest, job: Any) -> Outcome | None:
        """The outcome, if `head` leaves nothing to do. Raises if it rules the change out.

        `job` is None until the stages have run.
        """

    @abstractmethod
    def plan(self, transaction: Transaction, head: Manifest, slots: int) -> Job[Any]:
        """The job whose stages do the work, starting from `head`. `slots` tasks can run at once."""

    def catch_up(self, head: Manifest, job: Any) -> Job[Any] | None:
        """A further job, if other writers have committed something that the outputs of `job` depend on."""
        return None

    @abstractmethod
    def apply(self, head: Manifest, job: Any) -> tuple[Manifest | None, Outcome]:
        """The manifest to commit after `head`, or None for no commit, and the outcome to report."""

    def publish(self) -> None:
        """Whatever follows the commit. It must be safe to repeat."""


def run(operation: Operation[Outcome], runner: Runner | None = None) -> Outcome:
    """From start to finish. The stages run on `runner`, or else on this process's threads."""
    session = operation.session
    # A dry run writes to a temporary folder, unless a runner's machines must share its files in the corpus.
    is_private = operation.dry_run and not (runner and session.log.exists())
    with session.sandboxed() if is_private else nullcontext():
        operation.prepare()
        attempt = partial(_attempt, operation, None if is_private else runner)
        return restarting(attempt) if operation.can_restart else attempt()


def restarting(attempt: Callable[[], Outcome]) -> Outcome:
    """Tries again if `gc` or an erasure voids the attempt."""
    for _ in range(_RESTARTS):
        with suppress(VoidedError):
            return attempt()
    return attempt()


def _attempt(operation: Operation[Outcome], runner: Runner | None) -> Outcome:
    if (outcome := resolve_existing(operation)) is not None:
        return _published(operation, outcome)
    resolved = operation.session.log.seen()
    with Transaction.begin(operation.session, is_shared=runner is not None).running() as transaction:
        # Taking the lease read the head again. If that has moved, the work may have been done meanwhile.
        if operation.session.log.seen() is resolved or (outcome := resolve_existing(operation)) is None:
            job = operation.plan(transaction, operation.session.log.seen(), runner.slots if runner else 1)
            _run_job(operation, job, runner)
            outcome = commit(operation, job, runner)
        return _published(operation, outcome)


def resolve_existing(operation: Operation[Outcome], job: Job[Any] | None = None) -> Outcome | None:
    return operation.session.on_head(lambda head: operation.resolve_existing(head, job))


def commit(operation: Operation[Outcome], job: Job[Any], runner: Runner | None = None) -> Outcome:
    """Add the outputs of a finished job to the corpus, after catching up with whatever came first."""
    log, transaction = operation.session.log, job.transaction
    if operation.dry_run:
        return operation.apply(job.base, job)[1]
    for _ in range(TRIES):
        log.head()
        if (outcome := resolve_existing(operation, job)) is not None:
            return outcome
        transaction.require_valid(head := log.seen())
        if further := operation.catch_up(head, job):
            _run_job(operation, job := further, runner)
            continue
        manifest, outcome = operation.apply(head, job)
        if manifest and operation.before_commit:
            operation.before_commit(manifest, outcome)
        if manifest is None or transaction.commit(manifest):
            return outcome
    raise crowded_out(operation.session)


def _published(operation: Operation[Outcome], outcome: Outcome) -> Outcome:
    if not operation.dry_run:
        operation.publish()
    return outcome


def _run_job(operation: Operation[Any], job: Job[Any], runner: Runner | None) -> None:
    job.scorer = operation.scorer
    if job.transaction.is_shared:
        job.share()
    for step in job.pipeline:
        _run_steps(job, [step], runner)
        run_further_rounds(job, step, runner)


def run_further_rounds(job: Job[Any], after: Step, runner: Runner | None = None) -> None:
    while steps := job.another_round(after):
        job.round += 1
        _run_steps(job, steps, runner)
    job.round = 0


def _run_steps(job: Job[Any], steps: Sequence[Step], runner: Runner | None) -> None:
    for name, cut in steps:
        if runner is None or cut is None:
            job.run(job.stages[name])
            continue
        tasks = job.task_counts(runner.slots)[cut]
        identity = job.session.address, type(job), job.transaction.id, job.number, job.round
        job.session.monitor.start(name)
        for result in runner.map(_RemoteTask(*identity, name, tasks, job.scorer, runner.threads), tasks):
            if isinstance(result, PufferError):
                raise result
            job.store.count(*msgspec.structs.astuple(result))
            job.session.monitor.advance(name, 1, tasks)


def run_task(job: Job[Any], stage: str, task: int, tasks: int) -> list[Any]:
    """One task's share of a stage of a shared job. Returns the outputs of its shards."""
    job.transaction.require_valid(job.session.log.head())
    with job.transaction.watching_for_gc():
        return job.run(job.stages[stage], task, tasks)


class _RemoteTask(msgspec.Struct, frozen=True):
    """What a runner pickles and sends out: all that another machine needs to run its share of a stage."""

    address: Address
    job_type: type[Job[Any]]
    attempt: str
    number: int
    round: int
    stage: str
    tasks: int
    scorer: Scorer | None
    threads: int

    def __call__(self, task: int) -> Traffic | PufferError:
        session = Session(self.address)
        try:
            job = self.job_type.resume(session, self.attempt, self.number, self.threads)
            job.scorer, job.round = self.scorer, self.round
            with job.transaction.on_exit:
                run_task(job, self.stage, task, self.tasks)
        except PufferError as error:
            # Returned, since a runner would retry it and then bury its message.
            return error
        return session.traffic
