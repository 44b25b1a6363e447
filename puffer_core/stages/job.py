"""A job: a plan, and the stages that carry it out shard by shard. Every runner runs these."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec

from puffer_core.errors import VoidedError
from puffer_core.options import Scorer
from puffer_core.stages.attempt import Attempt, Budget
from puffer_core.stages.site import Site
from puffer_core.storage.sealed import seal, unseal
from puffer_core.threads import on_threads

Plan = TypeVar("Plan")
Output = TypeVar("Output")

MAX_TASKS = 512  # Airflow refuses to map over more than 1,024


@dataclass(frozen=True)
class Stage(Generic[Output]):
    name: str
    output: type[Output]
    shards: Callable[[Any], int]  # of a job
    run: Callable[[Any, int, int], Output]  # (job, shard, threads)
    needs: "tuple[Stage[Any], ...]" = ()
    workers: Callable[[Any], int] = attrgetter("attempt.workers")  # of a job


class _Receipt(msgspec.Struct, Generic[Output], frozen=True):
    output: Output
    started: float
    finished: float


class _Saved(msgspec.Struct, Generic[Plan], frozen=True):
    plan: Plan
    base: int
    budget: Budget


class Job(Generic[Plan]):
    plan_type: ClassVar[Any]

    def __init__(self, attempt: Attempt, plan: Plan, scorer: Scorer | None = None) -> None:
        self.attempt, self.plan, self.scorer = attempt, plan, scorer
        self.site, self.store, self.rule = attempt.site, attempt.store, attempt.rule
        self._receipts: dict[str, dict[int, _Receipt[Any]]] = {}
        self._meters: dict[str, Callable[[int], None]] = {}
        self._lock = threading.Lock()

    @classmethod
    def resume(
        cls, site: Site, attempt_id: str, scorer: Scorer | None = None, threads: int | None = None
    ) -> Self:
        path = _plan_path(attempt_id)
        if (data := site.store.find(path)) is None:
            raise VoidedError(f"Attempt {attempt_id} has ended, and its working files are gone.")
        saved: _Saved[Plan] = unseal(site.store, path, data, _Saved.__class_getitem__(cls.plan_type))  # type: ignore[attr-defined]
        budget = msgspec.structs.replace(saved.budget, workers=saved.budget.workers or threads)
        attempt = Attempt(site, attempt_id, site.log.at(saved.base), budget, shared=True)
        return cls(attempt, saved.plan, scorer)

    def share(self) -> None:
        """Store the plan, so that other processes can `resume`."""
        attempt = self.attempt
        self.store.claim(
            _plan_path(attempt.id), seal(_Saved(self.plan, attempt.base.version, attempt.budget))
        )

    def outputs(self, stage: Stage[Output], task: int = 0, tasks: int = 1) -> list[Output]:
        """Of one task's share of the shards. Those that no process has finished are run here."""
        for earlier in stage.needs:
            self.outputs(earlier)
        receipts = self._receipts.setdefault(stage.name, {})
        mine = range(task, stage.shards(self), tasks)
        if self.attempt.shared:
            unknown = [shard for shard in mine if shard not in receipts]
            stored = self.store.each(lambda shard: self.store.find(self._path(stage, shard)), unknown)
            for shard, data in zip(unknown, stored, strict=True):
                if data is not None:
                    receipts[shard] = self._decode(stage, shard, data)
        if missing := [shard for shard in mine if shard not in receipts]:
            workers = stage.workers(self)
            threads = -(-workers // len(missing))
            # One more keeps the cores busy while a shard waits for the store.
            on_threads(lambda shard: self._run(stage, shard, threads), missing, workers + (workers > 1))
        return [receipts[shard].output for shard in mine]

    def adopt(self, stage: Stage[Output], outputs: list[Output], started: float) -> None:
        """Take outputs that the caller made itself."""
        self._receipts[stage.name] = {
            at: _Receipt(one, started, time.time()) for at, one in enumerate(outputs)
        }

    @property
    def seconds(self) -> dict[str, float]:
        return {
            name: round(max(r.finished for r in done.values()) - min(r.started for r in done.values()), 4)
            for name, done in self._receipts.items()
            if done
        }

    def advance(self, stage: str, amount: int, total: int | None) -> None:
        with self._lock:
            if stage not in self._meters:
                self._meters[stage] = self.site.meter(stage, total)
        self._meters[stage](amount)

    def _run(self, stage: Stage[Any], shard: int, threads: int) -> None:
        started = time.time()
        receipt = _Receipt(stage.run(self, shard, threads), started, time.time())
        self.attempt.tidy()
        if self.attempt.shared:
            # The first run of a shard to finish is the one that counts.
            receipt = self._decode(stage, shard, self.store.claim(self._path(stage, shard), seal(receipt)))
        self._receipts[stage.name][shard] = receipt

    def _path(self, stage: Stage[Any], shard: int) -> str:
        return f"work/{self.attempt.id}/{stage.name}-{shard}.json"

    def _decode(self, stage: Stage[Any], shard: int, data: bytes) -> _Receipt[Any]:
        kind: type[_Receipt[Any]] = _Receipt.__class_getitem__(stage.output)  # type: ignore[attr-defined]
        return unseal(self.store, self._path(stage, shard), data, kind)


def _plan_path(attempt_id: str) -> str:
    return f"work/{attempt_id}/plan.json"


def task_count(amount: int, per_task: int) -> int:
    return max(1, min(MAX_TASKS, -(-amount // per_task)))
