"""Stage: merge a release's sorted runs into its own segment, and list the documents that share a key."""

from collections.abc import Iterable, Iterator
from functools import partial

import msgspec
import numpy as np

from puffer_core.arrays import Array, are_among, distinct, gathered, records, repeats_in
from puffer_core.execution.job import Stage
from puffer_core.index.candidates import CANDIDATE, Members, emit_candidates, within
from puffer_core.index.copies import COPY, distinct_matches, inherited
from puffer_core.index.document_sets import DocumentSet
from puffer_core.index.layout import Part, Segment, Span, is_verified, shards_of
from puffer_core.index.matches import MATCH
from puffer_core.index.merge import MergeInput, merged
from puffer_core.index.numbering import Numbering, holder_type, shifted
from puffer_core.index.runs import run_type
from puffer_core.index.table import Entries, write_part
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.plan import IngestPlan
from puffer_core.stages.sign import signed_chunks, signed_record
from puffer_core.stages.spill import Spill, read_spilled
from puffer_core.storage import Blob
from puffer_core.threads import in_order


class Deduplicated(msgspec.Struct, frozen=True):
    """One part of the release's segment, and the candidates that were found in it."""

    part: Part
    candidates: list[Part]


def dedup_internal(job: ChangeJob[IngestPlan], shard: int, threads: int) -> Deduplicated:
    rule, is_ranked, shards = job.rule, job.plan.reading.ranked, _shards(job)
    starts, spill = job.once(signed_record).chunk_starts, Spill(job, CANDIDATE)
    kind, base = holder_type(starts[-1]), Numbering(job.indexed.releases).base_of(job.newcomer or 0)

    def positioned(first: int, values: Array) -> Array:
        if is_ranked:
            return records(values.dtype, row=values["row"] + first, rank=values["rank"])
        return shifted(values, first, kind)

    def batches(span: Span) -> Iterable[Entries]:
        runs = [
            MergeInput(section, partial(positioned, first))
            for signed, first in zip(signed_chunks(job), starts, strict=False)
            for section in job.scratch.sections(signed.run, run_type(is_ranked), span)
        ]
        return merged(job.store, runs, span, job.budget.index_entries)

    def indexed(batch: Entries) -> Entries:
        """Emits the batch's candidates, and returns it with each key's holders in the order of the corpus."""
        band, keys, values = batch
        entries = Entries(band, keys, values["row"].astype(kind)) if is_ranked else batch
        repeats = repeats_in(keys)
        shared = distinct(np.concatenate([repeats - 1, repeats]))
        if is_ranked:
            entries.values[shared] = entries.values[
                shared[np.lexsort((values["rank"][shared], keys[shared]))]
            ]
        members = Members(keys[shared].view(np.int64), entries.values[shared].astype(np.int64) + base)
        takes_part = ~(job.once(_copies).holds(members.documents) & is_verified(rule, band))
        emit_candidates(rule, band, within(members, takes_part, takes_part), 1, spill.add)
        return entries

    sections = in_order(indexed, (batch for span in shards[shard] for batch in batches(span)), threads)
    part = write_part(job.store, job.transaction.new_path("index", "keys-*"), sections)
    job.session.monitor.advance(DEDUP.name, 1, len(shards))
    return Deduplicated(part, spill.flush())


def _copies(job: ChangeJob[IngestPlan]) -> DocumentSet:
    copies = DocumentSet(job.store, Numbering(job.indexed.releases))
    for chunk, rows in _copies_by_chunk(job):
        copies.put(rows["row"] + np.int64(chunk.low), True)
    return copies


def _copies_by_chunk(job: ChangeJob[IngestPlan]) -> Iterator[tuple[Span, Array]]:
    """Each beside the numbers of its chunk's documents."""
    starts, base = (
        job.once(signed_record).chunk_starts,
        Numbering(job.indexed.releases).base_of(job.newcomer or 0),
    )

    def read(item: tuple[int, Blob]) -> tuple[Span, Array]:
        number, blob = item
        return Span(0, base + starts[number], base + starts[number + 1] - 1), job.scratch.read_bytes(
            blob
        ).view(COPY)

    blobs = [(number, signed.copies) for number, signed in enumerate(signed_chunks(job)) if signed.copies]
    return in_order(read, blobs, job.store.concurrency)


def matches_of_copies(job: ChangeJob[IngestPlan], found: list[Part]) -> list[Part]:
    """Exact copies sat out the search within their release, and take the matches of their first."""
    spill, step = Spill(job, MATCH), job.budget.spilled_rows(32 * MATCH.itemsize)
    own = Numbering(job.indexed.releases).base_of(job.newcomer or 0)
    own_end = own + job.once(signed_record).chunk_starts[-1]
    for chunk, copies in _copies_by_chunk(job):
        firsts = distinct(copies["first"]) + np.int64(chunk.low)
        for _, keys, matches in read_spilled(job, found, MATCH, chunk):
            askers, holders = keys.view(np.int64), matches["holder"]
            rows = np.flatnonzero(are_among(askers, firsts) & (own <= holders) & (holders < own_end))
            theirs = distinct_matches(askers[rows], gathered(matches, rows))
            for at in range(0, len(copies) if len(rows) else 0, step):
                spill.add(*inherited(copies[at : at + step], chunk.low, *theirs))
    return spill.flush()


def _shards(job: ChangeJob[IngestPlan]) -> list[list[Span]]:
    documents = job.once(signed_record).chunk_starts[-1]
    return shards_of(job.rule, documents) if documents else []


DEDUP = Stage("dedup_internal", Deduplicated, lambda job: len(_shards(job)), dedup_internal)


def level_0(job: ChangeJob[IngestPlan]) -> Segment:
    signatures = [signed.signatures for signed in signed_chunks(job) if signed.signatures]
    parts = [deduplicated.part for deduplicated in job.outputs(DEDUP, 0)]
    return Segment(job.once(signed_record).chunk_starts[-1], parts, signatures, is_whole=True)
