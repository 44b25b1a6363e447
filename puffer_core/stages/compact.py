"""Stage: merge the segments of full tiers, and commit them."""

from collections.abc import Iterator
from functools import cached_property

import msgspec
from msgspec.structs import replace

from puffer_core.index.layout import Part, Segment, Span, is_verified, segment_path, shards_of
from puffer_core.index.manifest import Manifest, SegmentRef
from puffer_core.index.merge import earliest_only, merged
from puffer_core.index.numbering import holder_type
from puffer_core.index.table import Entries, write_part
from puffer_core.index.tiers import Merge, due_merges
from puffer_core.index.view import View
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.job import Job, Stage, task_count
from puffer_core.stages.site import new_commit

TASK_DOCUMENTS = 16_000_000
_BATCH_ENTRIES = 1 << 20


class CompactPlan(msgspec.Struct, frozen=True):
    merges: list[Merge]


class CompactJob(Job[CompactPlan]):
    plan_type = CompactPlan

    @classmethod
    def of(cls, attempt: Attempt, everything: bool) -> "CompactJob":
        return cls(attempt, CompactPlan(due_merges(attempt.base, everything)))

    @cached_property
    def views(self) -> list[View]:
        by_commit = {release.commit: release for release in self.attempt.base.releases}
        return [View(self.site.shelf, self.rule, [by_commit[c] for c in m.commits]) for m in self.plan.merges]

    @cached_property
    def shards(self) -> list[tuple[int, list[Span]]]:
        """Each as the number of its merge, and its spans."""
        sizes = [view.numbering.documents for view in self.views]
        return [(number, spans) for number, size in enumerate(sizes) for spans in shards_of(self.rule, size)]

    def tasks(self, at_least: int = 1) -> dict[str, int]:
        by_size = task_count(sum(view.numbering.documents for view in self.views), TASK_DOCUMENTS)
        return {MERGE.name: max(1, min(len(self.shards), max(at_least, by_size)))}


def merge(job: CompactJob, shard: int, threads: int) -> Part:
    number, spans = job.shards[shard]
    view, inputs = job.views[number], job.plan.merges[number].inputs

    def batches() -> Iterator[Entries]:
        for span in spans:
            feeds = view.feeds(inputs, span, holder_type(view.numbering.documents))
            for batch in merged(job.store, feeds, span, min(_BATCH_ENTRIES, job.attempt.batch_entries)):
                yield batch if is_verified(job.rule, span.band) else earliest_only(batch)

    part = write_part(job.store, job.attempt.new_path("index", f"{number}/keys-*"), batches())
    job.advance(MERGE.name, 1, len(job.shards))
    return part


MERGE = Stage("compact", Part, lambda job: len(job.shards), merge)


def commit_merges(job: CompactJob) -> int:
    """Commit the merges whose inputs still stand, and return how many those are."""
    parts = job.outputs(MERGE)
    made = []
    for number, planned in enumerate(job.plan.merges):
        ref = SegmentRef(f"{job.attempt.id}/{number}", planned.level, planned.commits)
        mine = [part for part, (owner, _) in zip(parts, job.shards, strict=True) if owner == number]
        job.site.shelf.put(segment_path(ref.id), Segment(job.views[number].numbering.documents, mine))
        made.append((ref, set(planned.inputs)))

    def change(head: Manifest) -> Manifest | None:
        protected = {release.commit for release in head.releases if release.protected}
        live = set(head.segments)
        fit = [(ref, inputs) for ref, inputs in made if inputs <= live and protected.isdisjoint(ref.commits)]
        if not fit:
            return None
        rest = [ref for ref in head.merged if not any(ref in inputs for _, inputs in fit)]
        changed = replace(head, merged=(*rest, *(ref for ref, _ in fit)))
        return changed.after(new_commit(head, "compact", job.attempt.id))

    committed = job.attempt.commit(change)
    return sum(ref in committed.merged for ref, _ in made) if committed else 0
