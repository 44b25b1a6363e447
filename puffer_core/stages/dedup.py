"""Stage: deduplicate a release against itself, and write its level-0 segment."""

from collections.abc import Iterable
from itertools import accumulate

import msgspec
import numpy as np

from puffer_core.index.internal import InternalDedup
from puffer_core.index.layout import Part, Section, Segment, Span, shards_of
from puffer_core.index.merge import Feed, merged
from puffer_core.index.numbering import holder_type, shifted
from puffer_core.index.table import Entries, encode, sections_of
from puffer_core.index.view import View
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.job import Stage
from puffer_core.stages.sign import SIGN, documents_of, signed_chunks
from puffer_core.stages.spill import Spill
from puffer_core.threads import in_order


class Deduplicated(msgspec.Struct, frozen=True):
    part: Part
    matches: list[Part]
    crowded_keys: int


def dedup_internal(job: IngestJob, shard: int, threads: int) -> Deduplicated:
    attempt, chunks, documents = job.attempt, signed_chunks(job), documents_of(job)
    shards = index_shards(job)
    view = View(job.site.shelf, job.rule, [job.entry(documents)], {attempt.id: _segment(job, [])})
    spill = Spill(attempt)
    dedup = InternalDedup(view, attempt.first_matches, attempt.signatures_at_once, spill.add)
    firsts = list(accumulate((signed.chunk.documents for signed in chunks), initial=0))

    def batches(span: Span) -> Iterable[Entries]:
        feeds = [
            Feed(section, lambda rows, first=first: shifted(rows, first, holder_type(documents)))  # type: ignore[misc]
            for signed, first in zip(chunks, firsts, strict=False)
            for section in sections_of(attempt.scratch, [signed.run], np.dtype("<u4"), *span)
        ]
        return merged(job.store, feeds, span, attempt.batch_entries)

    leaders = in_order(dedup.leaders, (batch for span in shards[shard] for batch in batches(span)), threads)
    part = write_part(attempt, attempt.new_path("index", "keys-*"), leaders)
    job.advance(DEDUP.name, 1, len(shards))
    return Deduplicated(part, spill.flush(), sum(dedup.crowded_keys))


def write_part(attempt: Attempt, path: str, batches: Iterable[Entries]) -> Part:
    sections: list[Section] = []
    return Part(attempt.store.put_all(path, encode(path, batches, sections)), sections)


def index_shards(job: IngestJob) -> list[list[Span]]:
    documents = documents_of(job)
    return shards_of(job.rule, documents) if documents else []


DEDUP = Stage("dedup_internal", Deduplicated, lambda job: len(index_shards(job)), dedup_internal, (SIGN,))


def level_0(job: IngestJob) -> Segment:
    return _segment(job, [done.part for done in job.outputs(DEDUP)])


def _segment(job: IngestJob, parts: list[Part]) -> Segment:
    signatures = [signed.signatures for signed in signed_chunks(job) if signed.signatures]
    return Segment(documents_of(job), parts, signatures)
