"""Compaction and protection: changes to the layout of the index that change no result."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from puffer_core.catalog.manifest import Manifest, SegmentRef
from puffer_core.catalog.paths import segment_path
from puffer_core.execution import driver
from puffer_core.execution.budget import Budget
from puffer_core.execution.driver import Operation
from puffer_core.execution.job import Job
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction, amend
from puffer_core.index.tiers import due_merges
from puffer_core.options import Runner

if TYPE_CHECKING:
    from puffer_core.stages.jobs import CompactJob

_ROUNDS = 3  # a merge is dropped if a rival changes its inputs first


class Compact(Operation[int]):
    """Merges the segments of full tiers, or with `everything` all. The outcome is a count of merges."""

    def __init__(self, session: Session, budget: Budget, everything: bool = False) -> None:
        super().__init__(session, budget)
        self._everything = everything

    @property
    def job_type(self) -> type[Job[Any]]:
        from puffer_core.stages.jobs import CompactJob

        return CompactJob

    def resolve_existing(self, head: Manifest, job: Any) -> int | None:
        return None if job or due_merges(head, self._everything) else 0

    def plan(self, transaction: Transaction, head: Manifest, slots: int) -> Job[Any]:
        thins = head.settings.rule.chains and head.is_plain
        plan = self.job_type.plan_type(due_merges(head, self._everything), thins)
        return self.job_type(transaction, plan, head.version, self.budget)

    def apply(self, head: Manifest, job: "CompactJob") -> tuple[Manifest | None, int]:
        """Commits only the merges whose input segments no other writer has dropped or protected since."""
        protected, live = {r.commit for r in head.releases if r.protected}, set(head.segments)
        fit = {
            ref: merge.inputs
            for ref, merge in zip(job.once(_save_segments), job.plan.merges, strict=True)
            if live.issuperset(merge.inputs) and protected.isdisjoint(ref.commits)
        }
        if not fit or (job.plan.thins and not head.is_plain):
            return None, 0
        rest = [ref for ref in head.merged if not any(ref in inputs for inputs in fit.values())]
        changed = replace(head, merged=(*rest, *fit))
        return changed.with_commit(head.next_commit("compact", job.transaction.id)), len(fit)


def _save_segments(job: "CompactJob") -> list[SegmentRef]:
    refs = []
    for number, (merge, segment) in enumerate(zip(job.plan.merges, job.segments(), strict=True)):
        refs.append(SegmentRef(f"{job.transaction.id}/{number}", merge.level, merge.commits, job.plan.thins))
        job.session.metadata.put(segment_path(refs[-1].id), segment)
    return refs


def compact(session: Session, budget: Budget, everything: bool = False, runner: Runner | None = None) -> int:
    """Returns how many merges were committed."""
    merges = 0
    for _ in range(_ROUNDS):
        if due_merges(session.log.seen(), everything):
            with session.monitor.timed("compact"):
                merges += driver.run(Compact(session, budget, everything), runner)
    return merges


def protect(session: Session, name: str, protected: bool) -> None:
    def change(head: Manifest) -> Manifest | None:
        release = head.require(name)
        if release.protected == protected:
            return None
        changed = head.unmerge(release).with_release(replace(release, protected=protected))
        return changed.with_commit(head.next_commit("protect" if protected else "unprotect", release=name))

    amend(session, change)
