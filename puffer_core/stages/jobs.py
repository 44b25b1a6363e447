"""The kinds of job: each is a plan, a pipeline, and what becomes of its outputs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from puffer_core.catalog.manifest import Manifest, Release
from puffer_core.catalog.paths import segment_path
from puffer_core.catalog.records import ReleaseRecord
from puffer_core.execution.job import Cut, Job, Stage, task_count
from puffer_core.index.layout import Part, Segment
from puffer_core.index.reader import IndexReader
from puffer_core.stages import pipelines
from puffer_core.stages.change import ChangeJob, ChangePlan
from puffer_core.stages.decide import DECIDE
from puffer_core.stages.dedup import DEDUP, level_0, matches_of_copies
from puffer_core.stages.fetch import FETCH
from puffer_core.stages.merge import MERGE, CompactPlan, merge_shards, readers_of
from puffer_core.stages.plan import IngestPlan, weight_of
from puffer_core.stages.screen import RESCREEN, SCREEN
from puffer_core.stages.sign import SIGN, signed_record
from puffer_core.stages.verify import VERIFY
from puffer_core.stages.write import WRITE

TASK_BYTES = 256 << 20
INDEX_TASK_BYTES = 2 << 30  # of input; the index stages do far less work for each byte
TASK_DOCUMENTS = 16_000_000  # of an index that is searched or merged
TASK_CHUNKS = 4  # of releases whose files are written again
CHUNK_DOCUMENTS = 250_000  # a guess, which spares reading the records

_ALL: list[Stage[Any]] = [SIGN, DEDUP, SCREEN, RESCREEN, FETCH, VERIFY, DECIDE, WRITE, MERGE]
STAGES = {stage.name: stage for stage in _ALL}


class ReconcileJob(ChangeJob[ChangePlan]):
    """Brings the stored releases up to date with a change. It signs nothing."""

    plan_type, pipeline, stages = ChangePlan, pipelines.RECONCILE, STAGES

    def task_counts(self, at_least: int) -> dict[Cut, int]:
        start, documents = self.plan.start, sum(release.documents for release in self.target.releases)
        chunks = sum(map(len, (*start.changed.values(), *self.plan.revisit.values())))
        chunks += sum(self.releases[commit].documents for commit in self.plan.unmet) // CHUNK_DOCUMENTS
        by_key = task_count(documents if start.open or start.fresh else 0, TASK_DOCUMENTS, at_least)
        return {
            "keys": by_key,
            "files": task_count(chunks, TASK_CHUNKS, at_least),
        }


class IngestJob(ChangeJob[IngestPlan]):
    """Signs a new release, and then settles its fates and any others that it changes."""

    plan_type, pipeline, stages = IngestPlan, pipelines.INGEST, STAGES

    def task_counts(self, at_least: int) -> dict[Cut, int]:
        slices, weight = len(self.plan.slices), weight_of(self.plan.files)
        by_file = min(slices, task_count(weight, TASK_BYTES, at_least))
        return {"files": by_file, "keys": task_count(weight, INDEX_TASK_BYTES, min(at_least, slices))}

    @property
    def bytes_to_sign(self) -> int:
        tasks = self.task_counts(1)["files"] if self.transaction.is_shared else 1
        return sum(file.source.size for file in self.plan.files) // tasks

    @cached_property
    def _entry(self) -> Release:
        return self.plan.target.require(self.plan.release)

    @property
    def newcomer(self) -> int:
        return self._entry.commit

    @cached_property
    def target(self) -> Manifest:
        """It is known once the release has been signed."""
        return self.plan.target.with_release(self.once(signed_record).counted_in(self._entry))

    @cached_property
    def reader(self) -> IndexReader:
        unsaved = {self.transaction.id: level_0(self)}
        return IndexReader(self.session.metadata, self.rule, self.indexed.releases, unsaved)

    def record(self, commit: int) -> ReleaseRecord:
        return self.once(signed_record) if commit == self.newcomer else super().record(commit)

    def screened(self) -> list[Any]:
        return super().screened() if self.round else [*self.outputs(DEDUP), *self.outputs(SCREEN)]

    def completed(self, matches: list[Part]) -> list[Part]:
        return matches if self.round else matches + matches_of_copies(self, matches)

    def finished(self, commit: int, record: ReleaseRecord) -> ReleaseRecord:
        if commit != self.newcomer:
            return record
        self.session.metadata.put(segment_path(self.transaction.id), level_0(self))
        crowded = sum(verified.crowded_keys for verified in self.outputs(VERIFY))
        return replace(record, crowded_keys=crowded, seconds=self.seconds)


class CompactJob(Job[CompactPlan]):
    """Makes the merges that are due."""

    plan_type, pipeline, stages = CompactPlan, pipelines.COMPACT, STAGES

    def task_counts(self, at_least: int) -> dict[Cut, int]:
        documents = sum(reader.numbering.documents for reader in self.once(readers_of))
        return {
            "segments": max(
                1, min(len(self.once(merge_shards)), task_count(documents, TASK_DOCUMENTS, at_least))
            )
        }

    def segments(self) -> list[Segment]:
        """One for each merge."""
        parts = list(zip(self.once(merge_shards), self.outputs(MERGE), strict=True))
        return [
            Segment(reader.numbering.documents, [part for (owner, _), part in parts if owner == number])
            for number, reader in enumerate(self.once(readers_of))
        ]


def job_type_of(pipeline: Sequence[str]) -> type[Job[Any]]:
    """For a scheduler, which can pass only the names of the stages."""
    kinds: list[type[Job[Any]]] = [IngestJob, ReconcileJob, CompactJob]
    return next(kind for kind in kinds if [step.name for step in kind.pipeline] == list(pipeline))
