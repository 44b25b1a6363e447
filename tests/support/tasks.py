"""Runs operations as the DAGs do: each phase and each share of a stage in a session of its own."""

import pickle

from puffer_core import Corpus
from puffer_core.errors import VoidedError
from puffer_core.execution import scheduled
from puffer_core.execution.budget import Budget
from puffer_core.index.tiers import due_merges
from puffer_core.operations.compact import Compact
from puffer_core.operations.exclude import Exclude, Lift
from puffer_core.operations.ingest import Ingest
from puffer_core.operations.reorder import Reorder
from puffer_core.operations.withdraw import Withdraw
from puffer_core.options import (
    CompactOptions,
    ExcludeOptions,
    IngestOptions,
    LiftOptions,
    ReorderOptions,
    WithdrawOptions,
)
from puffer_core.results import ExcludeReport, IngestReport, LiftReport, ReorderReport, WithdrawReport

REPORTS = {
    Ingest: IngestReport,
    Withdraw: WithdrawReport,
    Reorder: ReorderReport,
    Exclude: ExcludeReport,
    Lift: LiftReport,
}


class Pickling:
    """A runner whose tasks share nothing but the store."""

    threads = 1

    def __init__(self, slots):
        self.slots = slots

    def map(self, task, count):
        return [pickle.loads(pickle.dumps(task))(number) for number in range(count)]


class DagRun:
    """`make` takes a session and returns the operation. Nothing but the ticket passes between tasks."""

    def __init__(self, corpus, make, min_tasks=1):
        self.corpus, self.make, self.min_tasks = corpus, make, min_tasks
        self.requests = {}

    @classmethod
    def ingest(cls, corpus, *arguments, min_tasks=1, **keywords):
        options = IngestOptions(*arguments, **keywords)
        return cls(corpus, lambda session: Ingest(session, options, corpus.expected), min_tasks)

    @classmethod
    def withdraw(cls, corpus, *arguments, min_tasks=1, **keywords):
        return cls(
            corpus, lambda session: Withdraw(session, WithdrawOptions(*arguments, **keywords)), min_tasks
        )

    @classmethod
    def compact(cls, corpus, min_tasks=1, **keywords):
        options = CompactOptions(**keywords)
        return cls(
            corpus, lambda session: Compact(session, Budget.of(options), options.everything), min_tasks
        )

    def task(self, name):
        for share in range(self.ticket.tasks[name]) if name not in ("plan", "commit", "publish") else [0]:
            session = self.corpus.uncached_session()
            if name == "plan":
                operation = self.make(session)
                self.job_type, self.scorer = operation.job_type, operation.scorer
                self.ticket = scheduled.plan(operation, self.min_tasks)
            elif name == "commit":
                self.report = self._commit(self.make(session))
            elif name == "publish":
                scheduled.publish(self.make(session), self.ticket)
            else:
                shares = share, self.ticket.tasks[name]
                scheduled.run_task(session, self.job_type, self.ticket, name, shares, self.scorer)
            self.requests[name] = self.requests.get(name, 0) + session.traffic.requests

    def _commit(self, operation):
        kind = REPORTS.get(type(operation))
        return (
            scheduled.commit_once(operation, self.ticket, kind)
            if kind
            else scheduled.commit(operation, self.ticket)
        )

    def until_commit(self):
        self.task("plan")
        for stage in self.ticket.tasks:
            self.task(stage)
        return self

    def finish(self):
        self.task("commit")
        self.task("publish")
        return self.report

    def whole(self):
        try:
            return self.until_commit().finish()
        except VoidedError:  # a person clears the run
            return self.whole()


class CorpusOfTasks(Corpus):
    def ingest(self, *arguments, **keywords):
        return self._compacted(DagRun.ingest(self, *arguments, min_tasks=2, **keywords).whole())

    def withdraw(self, *arguments, **keywords):
        return self._compacted(DagRun.withdraw(self, *arguments, min_tasks=2, **keywords).whole())

    def reorder(self, *arguments, **keywords):
        return self._change(Reorder, ReorderOptions(*arguments, **keywords))

    def exclude(self, **keywords):
        return self._change(Exclude, ExcludeOptions(**keywords))

    def lift(self, *arguments, **keywords):
        return self._change(Lift, LiftOptions(*arguments, **keywords))

    def compact(self, **keywords):
        DagRun.compact(self, min_tasks=2, **keywords).whole()

    def _change(self, operation, options):
        return self._compacted(DagRun(self, lambda session: operation(session, options), 2).whole())

    def _compacted(self, report):
        if due_merges(self.session().log.head()):
            self.compact(workers=1)
        return report


WAYS = {"in one process": Corpus, "as tasks": CorpusOfTasks}
