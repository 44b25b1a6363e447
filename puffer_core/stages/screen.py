"""Stage: screen a release against history."""

from collections.abc import Callable, Sequence

import msgspec

from puffer_core.index.layout import Part, Span
from puffer_core.index.manifest import SegmentRef
from puffer_core.index.merge import Feeds, merged
from puffer_core.index.screen import Screen
from puffer_core.index.view import View
from puffer_core.stages.attempt import Attempt
from puffer_core.stages.dedup import DEDUP, index_shards, view_with_history
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.job import Stage
from puffer_core.stages.spill import Spill
from puffer_core.threads import on_threads


class Screened(msgspec.Struct, frozen=True):
    pairs: list[Part]
    crowded_keys: int


def screen_history(job: IngestJob, shard: int, threads: int) -> Screened:
    shards, (view, entry) = index_shards(job), view_with_history(job)
    earlier = [ref for ref in job.history.segments if ref.commits[0] < entry.commit]
    spill = Spill(job.attempt)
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
    probes: Callable[[Span], Feeds],
    spill: Spill,
    threads: int,
) -> int:
    """Spill the candidates of `probes` in `segments`. Returns how many keys were past the bucket limit."""

    def screen_spans(share: Sequence[Span]) -> int:
        screening = Screen(view, segments, attempt.first_matches, attempt.signatures_at_once, spill.add)
        for span in share:
            for batch in merged(attempt.store, probes(span), span, attempt.batch_entries):
                screening.probe(batch)
        return screening.crowded_keys

    shares = [spans[first::threads] for first in range(min(threads, len(spans)))]
    return sum(on_threads(screen_spans, shares, threads)) if segments else 0


SCREEN = Stage("screen_history", Screened, lambda job: len(index_shards(job)), screen_history, (DEDUP,))
