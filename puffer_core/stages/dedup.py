"""Stage: deduplicate a release against itself, and write its level-0 segment."""

from collections.abc import Iterable
from functools import partial
from itertools import accumulate

import msgspec
import numpy as np

from puffer_core.index.internal import InternalDedup
from puffer_core.index.layout import Part, Segment, Span, shards_of
from puffer_core.index.manifest import Release
from puffer_core.index.merge import Feed, merged
from puffer_core.index.numbering import holder_type, shifted
from puffer_core.index.table import Entries, write_part
from puffer_core.index.view import View
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.job import Stage
from puffer_core.stages.sign import SIGN, documents_of, signed_chunks
from puffer_core.stages.spill import Spill
from puffer_core.threads import in_order


class Deduplicated(msgspec.Struct, frozen=True):
    part: Part
    pairs: list[Part]
    crowded_keys: int


def dedup_internal(job: IngestJob, shard: int, threads: int) -> Deduplicated:
    attempt, chunks, documents = job.attempt, signed_chunks(job), documents_of(job)
    shards = index_shards(job)
    entry = job.entry(documents)
    view = View(job.site.shelf, job.rule, [entry], {attempt.id: _segment(job, [])})
    spill = Spill(attempt, sum(r.documents for r in job.history.releases if r.commit < entry.commit))
    dedup = InternalDedup(view, attempt.first_matches, attempt.signatures_at_once, spill.add)
    firsts = list(accumulate((signed.chunk.documents for signed in chunks), initial=0))

    def batches(span: Span) -> Iterable[Entries]:
        feeds = [
            Feed(section, partial(shifted, base=first, kind=holder_type(documents)))
            for signed, first in zip(chunks, firsts, strict=False)
            for section in attempt.scratch.sections(signed.run, np.dtype("<u4"), span)
        ]
        return merged(job.store, feeds, span, attempt.batch_entries)

    leaders = in_order(dedup.leaders, (batch for span in shards[shard] for batch in batches(span)), threads)
    part = write_part(job.store, attempt.new_path("index", "keys-*"), leaders)
    job.advance(DEDUP.name, 1, len(shards))
    return Deduplicated(part, spill.flush(), sum(dedup.crowded_keys))


def index_shards(job: IngestJob) -> list[list[Span]]:
    documents = documents_of(job)
    return shards_of(job.rule, documents) if documents else []


DEDUP = Stage("dedup_internal", Deduplicated, lambda job: len(index_shards(job)), dedup_internal, (SIGN,))


def level_0(job: IngestJob) -> Segment:
    return _segment(job, [done.part for done in job.outputs(DEDUP)])


def view_with_history(job: IngestJob) -> tuple[View, Release]:
    """The release among the others, and its entry there. Candidate pairs are numbered in this view."""
    entry = job.entry(documents_of(job))
    return View(job.site.shelf, job.rule, job.history.having(entry).releases, {entry.id: level_0(job)}), entry


def _segment(job: IngestJob, parts: list[Part]) -> Segment:
    signatures = [signed.signatures for signed in signed_chunks(job) if signed.signatures]
    return Segment(documents_of(job), parts, signatures)
