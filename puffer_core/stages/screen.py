"""Stage: screen a release against history."""

from collections.abc import Callable, Sequence

import msgspec

from puffer_core.index.layout import Part, Span
from puffer_core.index.manifest import SegmentRef
from puffer_core.index.merge import Feed, merged
from puffer_core.index.screen import Screen
from puffer_core.index.view import View
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.dedup import DEDUP, index_shards, level_0
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.job import Stage
from puffer_core.stages.spill import Spill
from puffer_core.threads import on_threads


class Screened(msgspec.Struct, frozen=True):
    matches: list[Part]
    crowded_keys: int


def screen_history(job: IngestJob, shard: int, threads: int) -> Screened:
    shards, segment = index_shards(job), level_0(job)
    entry = job.entry(segment.documents)
    view = View(job.site.shelf, job.rule, job.history.having(entry).releases, {entry.id: segment})
    earlier = [ref for ref in job.history.segments if ref.commits[0] < entry.commit]
    spill = Spill(job.attempt, view.numbering.base_of(entry.commit))
    crowded = screen(
        job.attempt, view, earlier, shards[shard], lambda span: view.level_0(entry, span), spill, threads
    )
    job.advance(SCREEN.name, 1, len(shards))
    return Screened(spill.flush(), crowded)


def screen(
    attempt: Attempt,
    view: View,
    segments: Sequence[SegmentRef],
    spans: Sequence[Span],
    probes: Callable[[Span], list[Feed]],
    spill: Spill,
    threads: int,
) -> int:
    """Spill the matches of `probes` in `segments`. Returns how many keys were past the bucket limit."""

    def screen_spans(share: Sequence[Span]) -> int:
        screening = Screen(view, segments, attempt.first_matches, attempt.signatures_at_once, spill.add)
        for span in share:
            for batch in merged(attempt.store, probes(span), span, attempt.batch_entries):
                screening.probe(batch)
        return screening.crowded_keys

    shares = [spans[first::threads] for first in range(min(threads, len(spans)))]
    return sum(on_threads(screen_spans, shares, threads)) if segments else 0


SCREEN = Stage("screen_history", Screened, lambda job: len(index_shards(job)), screen_history, (DEDUP,))
