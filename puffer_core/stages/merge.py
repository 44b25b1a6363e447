"""Stage: merge the segments of full tiers."""

from collections.abc import Iterator

import msgspec

from puffer_core.execution.job import Job, Stage
from puffer_core.index.layout import Part, Span, is_verified, shards_of
from puffer_core.index.merge import earliest_only, merged
from puffer_core.index.numbering import holder_type
from puffer_core.index.reader import IndexReader
from puffer_core.index.table import Entries, write_part
from puffer_core.index.tiers import Merge

_BATCH_ENTRIES = 1 << 20  # each batch becomes a section, whose fences cost a small release one request


class CompactPlan(msgspec.Struct, frozen=True):
    """The merges that one compaction makes."""

    merges: list[Merge]
    thins: bool  # whether a key that needs no verifying keeps only its first holder


def readers_of(job: Job[CompactPlan]) -> list[IndexReader]:
    """For each merge, a reader that numbers only the documents of its releases."""
    by_commit = {release.commit: release for release in job.base.releases}
    releases = ([by_commit[commit] for commit in merge.commits] for merge in job.plan.merges)
    return [IndexReader(job.session.metadata, job.rule, some) for some in releases]


def merge_shards(job: Job[CompactPlan]) -> list[tuple[int, list[Span]]]:
    """For each shard, the number of its merge and its ranges of keys."""
    sizes = [reader.numbering.documents for reader in job.once(readers_of)]
    return [(number, spans) for number, size in enumerate(sizes) for spans in shards_of(job.rule, size)]


def merge(job: Job[CompactPlan], shard: int, threads: int) -> Part:
    shards = job.once(merge_shards)
    number, spans = shards[shard]
    reader, inputs = job.once(readers_of)[number], job.plan.merges[number].inputs

    def batches() -> Iterator[Entries]:
        for span in spans:
            sections = reader.sections(inputs, span, holder_type(reader.numbering.documents))
            thins = job.plan.thins and not is_verified(job.rule, span.band)
            for batch in merged(job.store, sections, span, min(_BATCH_ENTRIES, job.budget.index_entries)):
                yield earliest_only(batch, reader.numbering.bases) if thins else batch
            # The system would keep these dead segments in memory, since every screen so far has read them.
            for one in sections:
                if one.section.section.last <= span.high:
                    one.section.uncache()

    part = write_part(job.store, job.transaction.new_path("index", f"{number}/keys-*"), batches())
    job.session.monitor.advance(MERGE.name, 1, len(shards))
    return part


MERGE = Stage("compact", Part, lambda job: len(job.once(merge_shards)), merge)
