"""Gives releases another priority, in one commit."""

from typing import Any

from msgspec.structs import asdict, replace

from puffer_core.catalog.manifest import Commit, Manifest, Release
from puffer_core.errors import SupersededError
from puffer_core.operations.requested import RequestedChange
from puffer_core.options import ReorderOptions, names
from puffer_core.results import ReorderReport, Restoration


class Reorder(RequestedChange[ReorderOptions, ReorderReport]):
    """Moves releases within the order of the corpus, which restores some documents and displaces others."""

    done = "reordered"

    @property
    def _moved(self) -> list[str]:
        return names(self.options.release)

    def resolve_existing(self, head: Manifest, job: Any) -> ReorderReport | None:
        priorities = {head.require(name).priority for name in self._moved}
        if priorities == {self.options.priority}:
            return self.unchanged(head)
        if self.options.run_id:
            started = self.session.log.at(self.started)
            for now in map(head.require, self._moved):
                if now.commit > self.started or self._has_moved(now, started):
                    raise SupersededError(
                        f"Release {now.name!r} was ingested or moved after this run started, so it stays."
                    )
        return None

    def _has_moved(self, release: Release, started: Manifest) -> bool:
        """Whether another run has changed its priority since `started`, also if that undid this run."""
        if any(one.run_id == self.options.run_id for one in self.session.log.history(self.started)):
            return True
        return release.priority not in (started.require(release.name).priority, self.options.priority)

    def describe(self, head: Manifest, attempt: str) -> Commit:
        return head.next_commit("reorder", attempt, release=", ".join(self._moved), **self.origin)

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        return head.with_release(
            *(replace(head.require(name), priority=self.options.priority) for name in self._moved)
        )

    def report(self, head: Manifest, result: Manifest, effect: Restoration, **ending: Any) -> ReorderReport:
        return ReorderReport(
            **(asdict(effect) | self.origin | ending),
            releases=self._moved,
            priority=self.options.priority,
            order=[release.name for release in result.in_order],
        )
