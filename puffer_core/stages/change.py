"""What the stages share while they bring a corpus's fates and files up to date with a change."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from puffer_core.catalog.manifest import Manifest, Release
from puffer_core.catalog.records import ReleaseRecord
from puffer_core.catalog.removals import Witnesses, read_removals
from puffer_core.exclusions.gate import Gate
from puffer_core.execution.job import Job, Step
from puffer_core.index.layout import Part
from puffer_core.index.order import Order
from puffer_core.index.reader import IndexReader
from puffer_core.results import Restoration
from puffer_core.stages.pipelines import ROUND
from puffer_core.storage import Blob
from puffer_core.storage.caches import MemoryCache


class Round(msgspec.Struct, frozen=True, kw_only=True):
    """The state that one round of reconciling starts from, as `decide` hands it to the next.

    Dictionaries go by a release's commit. A set of documents is a blob with one bit for each.
    A verdict is a document's new witness, or that it has none.
    """

    open: dict[int, Blob | None] = {}  # documents whose fate must be found; None for all of the release
    fresh: dict[int, Blob | None] = {}  # possible witnesses that later documents have not been compared with
    removed: dict[int, Blob | None] = {}  # the removed documents, where the release's record is out of date
    verdicts: list[Part] = []  # they overrule the removal lists, and later ones overrule earlier ones
    changed: dict[int, set[int]] = {}  # the chunks that have verdicts
    caught: list[Part] = []  # the documents that match a text of an exclusion
    caught_in: dict[int, set[int]] = {}  # their chunks
    effort: int = 1  # multiplies how many matches a document looks for in a large bucket
    stuck: tuple[int, int] = (0, 0)  # the first release with open documents, and for how many rounds


class Revision(msgspec.Struct, frozen=True):
    """A release's new record, which is stored but not yet committed."""

    origin: str  # the committed record that it follows from; empty for a release that is being ingested
    record: str
    effect: Restoration


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a new exclusion found in one file."""

    entries: dict[int, int] = {}  # how many rows each entry, text or item caught
    inputs: list[str] = []
    files_with_column: int = 0
    files_without_column: int = 0


class ChangePlan(msgspec.Struct, frozen=True, kw_only=True):
    """What a change is to bring about, and where its work starts."""

    target: Manifest  # the releases as they are to be, but with their records as they were
    start: Round = Round()
    carried: dict[str, Revision] = {}  # by release id: what earlier jobs of the transaction revised
    rewrite: dict[int, set[int]] = {}  # by commit: files to write again though no fate changes
    revisit: dict[int, set[int]] = {}  # by commit: files with marks of an exclusion that has been lifted
    unmet: dict[int, list[int]] = {}  # by commit: the exclusions that a release has yet to be judged by
    watched: list[int] = []  # the exclusions that this commit makes
    findings: dict[str, list[Finding]] = {}  # by release id: what those caught in earlier jobs
    restore: bool = True
    inputs_at: list[str] = []
    dry_run: bool = False


Plan = TypeVar("Plan", bound=ChangePlan)


class ChangeJob(Job[Plan]):
    """A job that settles fates in rounds, and then writes the files that they change."""

    keys: Iterable[Any] | None = None  # the band keys of a new release, if they were computed elsewhere

    @property
    def newcomer(self) -> int | None:
        """The commit of the release that this job signs."""
        return None

    @cached_property
    def target(self) -> Manifest:
        return self.plan.target

    @cached_property
    def indexed(self) -> Manifest:
        """The target as the index is searched: with a stand-in release for each exclusion that has texts."""
        return self.target.with_stand_ins()

    @cached_property
    def releases(self) -> dict[int, Release]:
        return {release.commit: release for release in self.indexed.releases}

    @cached_property
    def reader(self) -> IndexReader:
        return IndexReader(self.session.metadata, self.rule, self.indexed.releases)

    @cached_property
    def order(self) -> Order:
        return Order(self.indexed)

    @cached_property
    def _removal_lists(self) -> MemoryCache[Witnesses]:
        return MemoryCache(self.budget.memory // 16)

    @cached_property
    def gate(self) -> Gate:
        return Gate(
            self.session.metadata, self.plan.target, self.plan.target.live_exclusions, lambda: self.signer
        )

    def record(self, commit: int) -> ReleaseRecord:
        """A release's record as it was before this job."""
        return self.session.record(self.releases[commit].record)

    def finished(self, commit: int, record: ReleaseRecord) -> ReleaseRecord:
        """`record` as it is to be stored. An ingest adds what it learnt about its new release."""
        return record

    def stored_witnesses(self, commit: int, number: int) -> Witnesses:
        chunk = self.record(commit).chunks[number]
        size = 32 * sum(chunk.witnesses.values())
        return self._removal_lists.get(
            f"{commit}/{number}", size, lambda: read_removals(self.store, self.rule, chunk)
        )

    def before_round(self, number: int) -> Round:
        if number:
            decided: Round = self.outputs(self.stages["decide"], number - 1)[0]
            return decided
        everything = {self.newcomer: None} if self.newcomer and self.releases[self.newcomer].documents else {}
        start = self.plan.start
        return msgspec.structs.replace(start, open=start.open | everything, fresh=start.fresh | everything)

    def after_rounds(self) -> Round:
        """The final state, in which no document is open."""
        number = 1
        while self.before_round(number).open:
            number += 1
        return self.before_round(number)

    def screened(self) -> list[Any]:
        """The outputs of the stages that found this round's candidates."""
        return self.outputs(self.stages["rescreen"])

    def completed(self, matches: list[Part]) -> list[Part]:
        """All of this round's matches, given those that were found by comparing."""
        return matches

    def another_round(self, after: Step) -> Sequence[Step]:
        return ROUND if after == ROUND[-1] and self.before_round(self.round + 1).open else ()
