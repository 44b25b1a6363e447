"""Stage: look up the keys of open and fresh documents in the index, and list their candidates."""

from functools import partial
from typing import Any

import msgspec
import numpy as np

from puffer_core.arrays import Mask
from puffer_core.execution.job import Stage
from puffer_core.index.candidates import CANDIDATE, emit_candidates
from puffer_core.index.layout import Part, Span, shards_of
from puffer_core.index.merge import merged
from puffer_core.index.screen import Screen
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.spill import Spill
from puffer_core.stages.standing import Standing
from puffer_core.threads import on_threads


class Screened(msgspec.Struct, frozen=True):
    """The candidates that one shard found in the index."""

    candidates: list[Part]


def screen(name: str, job: ChangeJob[Any], shard: int, threads: int) -> Screened:
    standing, spill, shards = job.once(Standing.before, per_round=True), Spill(job, CANDIDATE), _shards(job)
    asking = standing.open.releases | standing.fresh.releases
    # A newcomer has just met its own documents, which spares reading its segment a second time.
    is_new = (job.reader.numbering.commits == job.newcomer) & (job.round == 0)
    for releases, within_releases in ((asking & is_new, False), (asking & ~is_new, not job.rule.chains)):
        if releases.any():
            _screen(standing, releases, within_releases, shards[shard], spill, threads)
    job.session.monitor.advance(name, 1, len(shards))
    return Screened(spill.flush())


def _screen(
    standing: Standing, releases: Mask, within_releases: bool, spans: list[Span], spill: Spill, threads: int
) -> None:
    job, round = standing.job, standing.round
    reader, order, commits = job.reader, job.order, job.reader.numbering.commits
    later = order.seeing(releases & standing.fresh.releases)
    own = releases & (commits > 0) & within_releases
    wanted = set(commits[order.seen_by(releases & standing.open.releases) | later | own].tolist())
    # An exclusion must meet every holder of its keys, and not only the first.
    manifest = job.indexed.unthinned() if (releases & (commits < 0)).any() else job.indexed
    if not (segments := [ref for ref in manifest.segments if not wanted.isdisjoint(ref.commits)]):
        return
    fresh = standing.fresh if within_releases or later.any() else None
    most_hits = job.budget.index_entries // 2
    lookup = Screen(
        reader, order, segments, standing.open, standing.removed, fresh, within_releases, most_hits
    )
    in_order = commits[releases][np.argsort(order.places[releases])].tolist()
    bits = {
        commit: standing.open.of_release(commit) | standing.fresh.of_release(commit)
        for commit in in_order
        if round.open.get(commit, True) is not None
    }

    def screen_span(span: Span) -> None:
        sections = job.store.each(lambda c: reader.level_0(job.releases[c], span, bits.get(c)), in_order)
        for batch in merged(
            job.store, [one for some in sections for one in some], span, job.budget.index_entries
        ):
            for questions in lookup.questions(batch):
                emit_candidates(job.rule, span.band, questions, round.effort, spill.add)

    on_threads(screen_span, spans, threads)


def _shards(job: ChangeJob[Any]) -> list[list[Span]]:
    round = job.before_round(job.round)
    documents = sum(job.releases[commit].documents for commit in {*round.open, *round.fresh})
    return shards_of(job.rule, documents) if documents else []


def _stage(name: str) -> Stage[Screened]:
    return Stage(name, Screened, lambda job: len(_shards(job)), partial(screen, name))


SCREEN, RESCREEN = _stage("screen_history"), _stage("rescreen")
