"""What the stages of one ingest share."""

from functools import cached_property
from typing import TYPE_CHECKING

from puffer_core.index.manifest import Manifest, Release
from puffer_core.options import Scorer
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.job import Job
from puffer_core.stages.plan import IngestPlan
from puffer_core.storage.locations import is_local

if TYPE_CHECKING:
    import pyarrow as pa

    from puffer_core.documents.files import DocumentFile

TINY_FILE_BYTES = 48 << 10


class IngestJob(Job[IngestPlan]):
    plan_type = IngestPlan

    def __init__(self, attempt: Attempt, plan: IngestPlan, scorer: Scorer | None = None) -> None:
        super().__init__(attempt, plan, scorer)
        # Records that signing read and that fit in memory, by file, so that writing need not decode again.
        self.decoded: dict[int, tuple[DocumentFile, list[pa.Table]]] = {}

    @cached_property
    def history(self) -> Manifest:
        """What the release is screened against."""
        base = self.attempt.base
        same_name = base.find(self.plan.release)
        return base.without(same_name) if same_name and self.plan.rebuilds is None else base

    @cached_property
    def writes_files(self) -> bool:
        rebuilt = self.history.find(self.plan.release)
        return self.plan.reading.publish and not self.plan.dry_run and not (rebuilt and rebuilt.blocked)

    @cached_property
    def file_workers(self) -> int:
        """A tiny local file is mostly work for the interpreter, and threads would only queue for it."""
        files = [file.source for file in self.plan.files]
        are_local = self.store.concurrency == 1 and all(is_local(file.url) for file in files)
        are_tiny = sum(file.size for file in files) < TINY_FILE_BYTES * len(files)
        return 1 if are_local and are_tiny and self.rule.shingle != "token" else self.attempt.workers

    def entry(self, documents: int, after: Manifest | None = None) -> Release:
        """The release as it would stand in the version that follows `after`, but for its counts."""
        return Release(
            name=self.plan.release,
            id=self.attempt.id,
            commit=self.plan.rebuilds or (after or self.history).version + 1,
            record="",
            documents=documents,
            kept=0,
            removed_internal=0,
            removed_historical=0,
            ranked=self.plan.reading.ranked,
            publishes=self.plan.reading.publish,
            protected=self.plan.protect,
            run_id=self.plan.run_id,
        )
