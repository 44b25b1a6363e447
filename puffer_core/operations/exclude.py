"""Adds an exclusion to a corpus, or lifts one, in one commit."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from puffer_core.catalog.manifest import Commit, Exclusion, Manifest, exclusion_number, unknown
from puffer_core.errors import ConflictError, SupersededError, VoidedError
from puffer_core.execution.budget import Budget
from puffer_core.execution.job import Job
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.operations.erase import erase, finish_snapshots
from puffer_core.operations.receipts import receipt_of, with_receipt
from puffer_core.operations.reconcile import Change
from puffer_core.options import ExcludeOptions, LiftOptions
from puffer_core.results import ExcludeReport, LiftReport, Restoration

if TYPE_CHECKING:
    from puffer_core.operations.definitions import Definition
    from puffer_core.stages.change import ChangeJob


class Exclude(Change[ExcludeReport]):
    def __init__(self, session: Session, options: ExcludeOptions) -> None:
        super().__init__(session, Budget.of(options))
        self.options, self.dry_run = options, options.dry_run
        # A preview starts its run too, so that an approval cannot undo what came after it.
        self._started = session.run_start(options.run_id)
        self._entry: Exclusion  # once there is a plan

    @cached_property
    def _definition(self) -> "Definition":
        from puffer_core.operations.definitions import read_definition

        return read_definition(self.session, self.options, self.budget)

    def resolve_existing(self, head: Manifest, job: "ChangeJob[Any] | None") -> ExcludeReport | None:
        name, run_id = self.options.name, self.options.run_id
        if job:
            self._entry = job.plan.target.exclusions[-1]
        for other in reversed([one for one in head.exclusions if one.name == name]):
            is_own = run_id and other.by.run_id == run_id
            if other.lifted and (is_own or (run_id and other.lifted.version > self._started)):
                raise SupersededError(
                    f"Exclusion {name!r} was lifted after this run first started, so it stays lifted."
                )
            if other.lifted:
                break
            if is_own or other.definition == (self._entry.definition if job else self._definition.digest):
                return self._report("unchanged", head, other)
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
        self._entry = self._definition.stored(entry, transaction, head)
        return super().plan(transaction, head, slots)

    def describe(self, head: Manifest, attempt: str) -> Commit:
        details = {"run_id": self.options.run_id, "reason": self.options.reason}
        return head.next_commit("exclude", attempt, exclusion=self.options.name, **details)

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        return head.with_exclusion(replace(self._entry, by=commit))

    def catch_up(self, head: Manifest, job: "ChangeJob[Any]") -> Job[Any] | None:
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

    def outcome(
        self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]"
    ) -> ExcludeReport:
        report = self._report(
            "dry_run" if self.dry_run else "excluded", head if self.dry_run else result, result.exclusions[-1]
        )
        return replace(report, seconds=job.seconds)

    def publish(self) -> None:
        erase(self.session, self.budget) if self.options.kind != "passages" else super().publish()

    def _report(self, outcome: Any, head: Manifest, exclusion: Exclusion) -> ExcludeReport:
        return ExcludeReport(
            **asdict(receipt_of(self.session, exclusion)), outcome=outcome, manifest_version=head.version
        )


class Lift(Change[LiftReport]):
    def __init__(self, session: Session, options: LiftOptions) -> None:
        super().__init__(session, Budget.of(options))
        self.options = options
        self.take(options)
        self._started = session.run_start(options.run_id)

    def prepare(self) -> None:
        super().prepare()
        if not self.dry_run:  # an erasure that was cut short still counts
            finish_snapshots(self.session, self.budget)

    def resolve_existing(self, head: Manifest, job: Any) -> LiftReport | None:
        name, run_id = self.options.name, self.options.run_id
        named = [one for one in head.exclusions if one.name == name]
        if not named:
            raise unknown("exclusion", name, [one.name for one in head.live_exclusions])
        if named[-1].lifted or any(run_id and one.lifted and one.lifted.run_id == run_id for one in named):
            return self._report("unchanged", head, Restoration())
        if named[-1].by.version > self._started:
            raise SupersededError(f"Exclusion {name!r} was made after this run started, so it stays.")
        return None

    def describe(self, head: Manifest, attempt: str) -> Commit:
        details = {"run_id": self.options.run_id, "reason": self.options.reason}
        return head.next_commit("lift", attempt, exclusion=self.options.name, **details)

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        exclusion = next(one for one in head.live_exclusions if one.name == self.options.name)
        unblocked = [replace(one, blocked=False) for one in head.releases if one.commit == exclusion.release]
        return head.with_exclusion(replace(exclusion, lifted=commit)).with_release(*unblocked)

    def outcome(
        self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]"
    ) -> LiftReport:
        report = self._report(
            "dry_run" if self.dry_run else "lifted", head if self.dry_run else result, effect
        )
        return replace(report, seconds=job.seconds)

    def _report(self, outcome: Any, head: Manifest, effect: Restoration) -> LiftReport:
        about: dict[str, Any] = {
            "name": self.options.name,
            "reason": self.options.reason,
            "run_id": self.options.run_id,
        }
        return LiftReport(**asdict(effect), **about, outcome=outcome, manifest_version=head.version)
