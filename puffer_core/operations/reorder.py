"""Gives releases another priority, in one commit."""

from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import asdict, replace

from puffer_core.catalog.manifest import Commit, Manifest, Release
from puffer_core.errors import SupersededError
from puffer_core.execution.budget import Budget
from puffer_core.execution.session import Session
from puffer_core.operations.reconcile import Change
from puffer_core.options import ReorderOptions, names
from puffer_core.results import ReorderReport, Restoration

if TYPE_CHECKING:
    from puffer_core.stages.change import ChangeJob


class Reorder(Change[ReorderReport]):
    def __init__(self, session: Session, options: ReorderOptions) -> None:
        super().__init__(session, Budget.of(options))
        self.options, self._moved = options, names(options.release)
        self.take(options)
        self._started = session.run_start(options.run_id)

    def resolve_existing(self, head: Manifest, job: Any) -> ReorderReport | None:
        priorities = {head.require(name).priority for name in self._moved}
        if priorities == {self.options.priority}:
            return self._report("unchanged", head, head, Restoration())
        if self.options.run_id:
            started = self.session.log.at(self._started)
            for now in map(head.require, self._moved):
                if now.commit > self._started or self._has_moved(now, started):
                    raise SupersededError(
                        f"Release {now.name!r} was ingested or moved after this run started, so it stays."
                    )
        return None

    def _has_moved(self, release: Release, started: Manifest) -> bool:
        """By another run since `started`; or by this one, and then back."""
        if any(one.run_id == self.options.run_id for one in self.session.log.history(self._started)):
            return True
        return release.priority not in (started.require(release.name).priority, self.options.priority)

    def describe(self, head: Manifest, attempt: str) -> Commit:
        details = {"run_id": self.options.run_id, "reason": self.options.reason}
        return head.next_commit("reorder", attempt, release=", ".join(self._moved), **details)

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        return head.with_release(
            *(replace(head.require(name), priority=self.options.priority) for name in self._moved)
        )

    def outcome(
        self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]"
    ) -> ReorderReport:
        report = self._report(
            "dry_run" if self.dry_run else "reordered", head if self.dry_run else result, result, effect
        )
        return replace(report, seconds=job.seconds)

    def _report(
        self,
        outcome: Literal["reordered", "unchanged", "dry_run"],
        head: Manifest,
        result: Manifest,
        effect: Restoration,
    ) -> ReorderReport:
        return ReorderReport(
            **asdict(effect),
            releases=self._moved,
            outcome=outcome,
            priority=self.options.priority,
            order=[release.name for release in result.in_order],
            manifest_version=head.version,
            reason=self.options.reason,
            run_id=self.options.run_id,
        )
