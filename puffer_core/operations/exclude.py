"""Adds an exclusion to a corpus, or lifts one, in one commit."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from puffer_core.catalog.manifest import Commit, Exclusion, Manifest, exclusion_number, unknown
from puffer_core.errors import ConflictError, SupersededError, VoidedError
from puffer_core.execution.job import Job
from puffer_core.execution.transaction import Transaction
from puffer_core.operations.erase import erase, finish_snapshots
from puffer_core.operations.receipts import receipt_of, with_receipt
from puffer_core.operations.requested import RequestedChange
from puffer_core.options import ExcludeOptions, LiftOptions
from puffer_core.results import ExcludeReport, LiftReport, Restoration

if TYPE_CHECKING:
    from puffer_core.operations.definitions import Definition
    from puffer_core.stages.change import ChangeJob


class Exclude(RequestedChange[ExcludeOptions, ExcludeReport]):
    """Stores an exclusion, and takes the rows that it catches out of every release."""

    done = "excluded"
    _entry: Exclusion  # as the manifest will hold it; known once there is a plan

    @cached_property
    def _definition(self) -> "Definition":
        from puffer_core.operations.definitions import read_definition

        return read_definition(self.session, self.options, self.budget)

    def resolve_existing(self, head: Manifest, job: "ChangeJob[Any] | None") -> ExcludeReport | None:
        name, run_id = self.options.name, self.options.run_id
        if job:  # another process may have made the plan
            self._entry = job.plan.target.exclusions[-1]
        for other in reversed([one for one in head.exclusions if one.name == name]):
            is_own = run_id and other.by.run_id == run_id
            if other.lifted and (is_own or (run_id and other.lifted.version > self.started)):
                raise SupersededError(
                    f"Exclusion {name!r} was lifted after this run first started, so it stays lifted."
                )
            if other.lifted:
                break
            if is_own or other.definition == (self._entry.definition if job else self._definition.digest):
                return self.unchanged(head)
            raise ConflictError(
                f"There is another exclusion called {name!r}. Choose a new name, or lift that one."
            )
        return None

    def plan(self, transaction: Transaction, head: Manifest, slots: int) -> Job[Any]:
        entry = Exclusion(
            name=self.options.name,
            kind=self.options.kind,
            number=exclusion_number(transaction.id),
            by=self.describe(head, transaction.id),
        )
        self._entry = self._definition.store(entry, transaction, head)
        return super().plan(transaction, head, slots)

    def describe(self, head: Manifest, attempt: str) -> Commit:
        return head.next_commit("exclude", attempt, exclusion=self.options.name, **self.origin)

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        return head.with_exclusion(replace(self._entry, by=commit))

    def catch_up(self, head: Manifest, job: "ChangeJob[Any]") -> Job[Any] | None:
        # The plan stored the keys of the listed documents that it saw. If more have come, it starts again.
        if self._entry.kind == "ids" and (
            unseen := [r for r in head.releases if r.commit > job.base.version]
        ):
            from puffer_core.operations.definitions import listed_documents

            if listed_documents(self.session, job.gate.list_of(self._entry), unseen):
                raise VoidedError("A release with some of these ids was ingested meanwhile.")
        return super().catch_up(head, job)

    def concluded(
        self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]"
    ) -> Manifest:
        return with_receipt(job, head, result, effect, is_confirmed=self.options.confirm or self.dry_run)

    def publish(self) -> None:
        if self.options.kind == "passages":
            super().publish()
        else:
            erase(self.session, self.budget)

    def report(self, head: Manifest, result: Manifest, effect: Restoration, **ending: Any) -> ExcludeReport:
        exclusion = next(one for one in result.live_exclusions if one.name == self.options.name)
        return ExcludeReport(**asdict(receipt_of(self.session, exclusion)), **ending)


class Lift(RequestedChange[LiftOptions, LiftReport]):
    """Ends an exclusion, and restores the rows that nothing else holds out."""

    done = "lifted"

    def prepare(self) -> None:
        super().prepare()
        # An erasure that crashed before it reached the snapshots can be finished only while it is live.
        if not self.dry_run:
            finish_snapshots(self.session, self.budget)

    def resolve_existing(self, head: Manifest, job: Any) -> LiftReport | None:
        name, run_id = self.options.name, self.options.run_id
        named = [one for one in head.exclusions if one.name == name]
        if not named:
            raise unknown("exclusion", name, [one.name for one in head.live_exclusions])
        if named[-1].lifted or any(run_id and one.lifted and one.lifted.run_id == run_id for one in named):
            return self.unchanged(head)
        if named[-1].by.version > self.started:
            raise SupersededError(f"Exclusion {name!r} was made after this run started, so it stays.")
        return None

    def describe(self, head: Manifest, attempt: str) -> Commit:
        return head.next_commit("lift", attempt, exclusion=self.options.name, **self.origin)

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        exclusion = next(one for one in head.live_exclusions if one.name == self.options.name)
        unblocked = [replace(one, blocked=False) for one in head.releases if one.commit == exclusion.release]
        return head.with_exclusion(replace(exclusion, lifted=commit)).with_release(*unblocked)

    def report(self, head: Manifest, result: Manifest, effect: Restoration, **ending: Any) -> LiftReport:
        return LiftReport(**(asdict(effect) | self.origin | ending), name=self.options.name)
