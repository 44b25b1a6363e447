"""A job: a plan, and the stages that carry it out shard by shard."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, cast

import msgspec

from puffer_core.catalog.sealed import load, seal, unseal
from puffer_core.errors import VoidedError
from puffer_core.execution.budget import Budget
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.options import Scorer
from puffer_core.signatures import Signer
from puffer_core.storage.caches import MemoryCache
from puffer_core.threads import Crew, on_threads

Plan = TypeVar("Plan")
Output = TypeVar("Output")
Value = TypeVar("Value")
Cut = Literal["files", "keys", "segments"]  # what a stage's work is shared out by

MAX_TASKS = 512  # Airflow refuses to map over more than 1,024


class Step(NamedTuple):
    """A stage's place in a pipeline. With no `cut`, it is always one task."""

    name: str
    cut: Cut | None


@dataclass(frozen=True)
class Stage(Generic[Output]):
    """Work that is cut into shards. A shard reads the outputs of earlier stages, and may run twice."""

    name: str
    output: type[Output]
    shards: Callable[[Any], int]  # of a job
    run: Callable[[Any, int, int], Output]  # (job, shard, threads)


class _Receipt(msgspec.Struct, Generic[Output], frozen=True):
    """What one shard made, and when it ran."""

    output: Output
    started: float
    finished: float


class _Saved(msgspec.Struct, Generic[Plan], frozen=True):
    """All that another process needs to resume a job."""

    plan: Plan
    base: int
    budget: Budget


class Job(Generic[Plan]):
    """Runs shards, and keeps their outputs: in memory, or in the store if other processes share the job.

    `base` is the version that the plan was made from. A transaction's first job has `number` 0.
    """

    plan_type: ClassVar[Any]
    pipeline: ClassVar[Sequence[Step]]
    stages: ClassVar[dict[str, Stage[Any]]]

    def __init__(
        self, transaction: Transaction, plan: Plan, base: int, budget: Budget, number: int = 0
    ) -> None:
        from puffer_core.index.scratch import Scratch  # here, so that `status` starts without numba

        self.transaction, self.plan, self.budget, self.number = transaction, plan, budget, number
        self.session, self.store = transaction.session, transaction.session.store
        self.base = self.session.log.at(base)
        self.rule = self.base.settings.rule
        self.scratch = Scratch(self.store, 0 if transaction.is_shared else budget.scratch_bytes)
        self.crew = Crew(budget.threads)  # for the files that are being read or written
        self.scorer: Scorer | None = None
        self.round = 0  # stages that repeat have outputs for each round
        self._summaries: dict[tuple[str, int], list[_Receipt[Any]]] = {}
        self._shared = MemoryCache[Any](0)
        self._lock = threading.Lock()
        transaction.on_exit.callback(self.let_go)

    def let_go(self) -> None:
        """What a job caches refers back to it, and would otherwise wait for Python's cycle collector."""
        vars(self).clear()

    @classmethod
    def resume(cls, session: Session, attempt: str, number: int = 0, threads: int | None = None) -> Self:
        path = f"work/{attempt}/job-{number}/plan.json"
        if (data := session.store.find(path)) is None:
            raise VoidedError(f"Attempt {attempt} has ended, and its working files are gone.")
        saved = unseal(session.store, path, data, _generic(_Saved, cls.plan_type))
        budget = msgspec.structs.replace(saved.budget, workers=saved.budget.workers or threads)
        return cls(Transaction(session, attempt, is_shared=True), saved.plan, saved.base, budget, number)

    def share(self) -> None:
        """Store the plan, so that other processes can `resume`. One that an earlier try stored prevails."""
        saved = _Saved(self.plan, self.base.version, self.budget)
        self.plan = self._claim("plan", saved, _generic(_Saved, self.plan_type)).plan

    def task_counts(self, at_least: int) -> dict[Cut, int]:
        """How many tasks share the work of a stage."""
        raise NotImplementedError

    def tasks(self, at_least: int = 1) -> dict[str, int]:
        counts = self.task_counts(at_least)
        return {step.name: counts[step.cut] if step.cut else 1 for step in self.pipeline}

    def another_round(self, after: Step) -> Sequence[Step]:
        """The steps to repeat, if the one that has just run left work undone."""
        return ()

    def once(self, make: Callable[[Self], Value], per_round: bool = False) -> Value:
        """What all shards of this process share. The first thread that asks makes it."""
        if per_round:
            self._shared.forget(f"{make.__qualname__} {self.round - 1}")
        key = f"{make.__qualname__} {self.round if per_round else ''}"
        return cast(Value, self._shared.get(key, 0, lambda: make(self)))

    @property
    def bytes_to_sign(self) -> int:
        """By this process."""
        return 0

    @property
    def signer(self) -> Signer:
        return self.once(Job._open_signer)

    @property
    def seconds(self) -> dict[str, float]:
        totals: dict[str, float] = {}
        for (name, _), done in self._summaries.items():
            span = max(r.finished for r in done) - min(r.started for r in done) if done else 0
            totals[name] = round(totals.get(name, 0) + span, 4)
        return totals

    def outputs(self, stage: Stage[Output], round: int | None = None) -> list[Output]:
        """Of every shard of a finished stage: by default, in the round that is running."""
        key = stage.name, self.round if round is None else round
        with self._lock:
            if key not in self._summaries:
                path = self._path("{}-{}".format(*key))
                self._summaries[key] = load(
                    self.store, path, _generic(list, _generic(_Receipt, stage.output))
                )
        return [receipt.output for receipt in self._summaries[key]]

    def run(self, stage: Stage[Output], task: int = 0, tasks: int = 1) -> list[Output]:
        """One task's share of the shards. The task that finishes last writes the stage's summary."""
        name, shards = f"{stage.name}-{self.round}", range(stage.shards(self))
        mine, kind = shards[task::tasks], _generic(_Receipt, stage.output)
        is_shared, workers = self.transaction.is_shared, self.budget.threads
        receipts = self._stored(name, mine, kind) if is_shared else {}
        missing = [shard for shard in mine if shard not in receipts]

        def run_shard(shard: int) -> None:
            started = time.time()
            receipt = _Receipt(stage.run(self, shard, -(-workers // len(missing))), started, time.time())
            self.budget.tidy()
            receipts[shard] = self._claim(f"{name}/{shard}", receipt, kind) if is_shared else receipt

        self.session.monitor.start(stage.name)
        # One more keeps the cores busy while a shard waits for the store.
        on_threads(run_shard, missing, workers + (workers > 1))
        # Each task looks after it has stored its own receipts, so the last of them sees all.
        if mine and len(mine) < len(shards) <= self._count_receipts(name):
            receipts |= self._stored(name, [shard for shard in shards if shard not in receipts], kind)
        if len(receipts) == len(shards) and (mine or task == 0):
            summary = self._summaries[stage.name, self.round] = [receipts[shard] for shard in shards]
            if is_shared:
                self.store.put(self._path(name), seal(summary))
        return [receipts[shard].output for shard in mine]

    def _open_signer(self) -> Signer:
        return self.session.open_signer(self.base, self.budget.device_for(self.bytes_to_sign))

    def _path(self, name: str) -> str:
        return f"work/{self.transaction.id}/job-{self.number}/{name}.json"

    def _claim(self, name: str, document: Any, kind: Any) -> Any:
        """Of two processes that run the same shard, the first to finish is the one that counts."""
        path = self._path(name)
        return unseal(self.store, path, self.store.claim(path, seal(document)), kind)

    def _stored(self, name: str, shards: Sequence[int], kind: Any) -> dict[int, _Receipt[Any]]:
        paths = [self._path(f"{name}/{shard}") for shard in shards]
        found = zip(shards, paths, self.store.each(self.store.find, paths), strict=True)
        return {
            shard: unseal(self.store, path, data, kind) for shard, path, data in found if data is not None
        }

    def _count_receipts(self, name: str) -> int:
        listed = self.store.walk(self._path(name).removesuffix(".json"))
        return sum(found.path.endswith(".json") for found in listed)


def task_count(amount: int, per_task: int, at_least: int = 1) -> int:
    return min(MAX_TASKS, max(1, at_least, -(-amount // per_task)))


def _generic(kind: Any, parameter: Any) -> Any:
    """`kind[parameter]`, which a type checker would refuse for a type that is only known at run time."""
    return kind[parameter]
