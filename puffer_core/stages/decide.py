"""Stage: give each document that has matches its witness, and see which documents that leaves open.

It is one shard, since a fate can depend on any earlier one. That scales, because it streams the matches
and holds only a few bits for each document.
"""

from typing import Any

import numpy as np

from puffer_core.arrays import (
    Array,
    Indices,
    are_among,
    concatenated,
    distinct,
    gathered,
    records,
    starts_of_runs,
)
from puffer_core.execution.job import Stage
from puffer_core.index.layout import Span
from puffer_core.index.matches import MATCH
from puffer_core.index.sorting import sort_entries
from puffer_core.index.table import Entries
from puffer_core.index.witnesses import UNDECIDED, choose_witnesses
from puffer_core.stages.change import ChangeJob, Round
from puffer_core.stages.spill import read_spilled
from puffer_core.stages.standing import NO_WITNESS, Standing
from puffer_core.stages.verify import VERIFY

# A change can run down a chain of near copies, one link in each round. After this many rounds in one
# release, it is cheaper to open all of that release, which settles it in one more.
_PATIENCE = 8


def decide(job: ChangeJob[Any], shard: int, threads: int) -> Round:
    standing = Standing.before(job)
    parts = job.completed([part for verified in job.outputs(VERIFY) for part in verified.matches])
    everyone = Span(0, 0, standing.numbering.documents)
    # First pass: only documents with a match stay open. The others are kept, and can be witnesses at once.
    standing.open = standing.new_set()
    for batch in read_spilled(job, parts, MATCH, everyone):
        askers, holders = batch.keys.view(np.int64), batch.values["holder"]
        # A match with a text of an exclusion marks a document, and has no bearing on its witness.
        is_catch = holders < standing.numbering.stand_in_documents
        is_match = is_catch & ~np.isnan(batch.values["similarity"])
        standing.catch(askers[is_match], holders[is_match])
        standing.open.put(askers[~is_catch], True)
        if not job.rule.chains:
            standing.removed.put(askers[~is_catch], False)
    asked = standing.open.releases.copy()

    # Second pass: settle them in order of number. Where scores or priorities put a later number first, a
    # document waits for that one's fate, and all that wait are settled together at the end.
    waiting = [
        _settle(standing, *_with_old_witnesses(standing, batch))
        for batch in read_spilled(job, parts, MATCH, everyone)
    ]
    effort = 1
    if waiting and len(undecided := _settle(standing, *map(concatenated, zip(*waiting, strict=True)))[0]):
        # All the matches that they found were removed, so they look further in the next round.
        standing.give_verdicts(distinct(undecided), NO_WITNESS, 0)
        effort = 8 * standing.round.effort

    if not job.rule.chains and asked.any():
        fallen = standing.numbering.commits[asked].tolist()
        standing.reopen_orphans((), fallen, asked | job.order.seeing(asked))
    return _next_round(standing, effort)


def _settle(standing: Standing, askers: Indices, matches: Array) -> tuple[Indices, Array]:
    """Gives verdicts, and returns the matches of the documents that are still undecided."""
    job = standing.job
    documents, chosen = choose_witnesses(
        askers, matches, standing.numbering, job.order, job.rule.chains, standing.open, standing.removed
    )
    is_decided = chosen != UNDECIDED
    best = gathered(matches, chosen[is_decided].clip(min=0))
    witnesses = np.where(chosen[is_decided] >= 0, best["holder"], NO_WITNESS)
    standing.give_verdicts(documents[is_decided], witnesses, best["similarity"])
    rest = np.flatnonzero(~is_decided[starts_of_runs(askers).cumsum() - 1])
    return askers[rest], gathered(matches, rest)


def _with_old_witnesses(standing: Standing, batch: Entries) -> tuple[Indices, Array]:
    """The batch's matches, and for each document that is already removed its present witness as one more.

    So it keeps that witness unless a fresh one comes earlier. A second row with NaN for its similarity says
    that matches after the witness were never looked for, so that it searches again if the witness is removed.
    """
    askers, matches = batch.keys.view(np.int64), batch.values
    if stand_ins := standing.numbering.stand_in_documents:
        real = np.flatnonzero(matches["holder"] >= stand_ins)
        askers, matches = askers[real], gathered(matches, real)
    job, numbers, added = standing.job, [askers], [matches]
    for commit, chunk, run in standing.chunks_of(askers):
        if job.record(commit).chunks[chunk].removals or chunk in standing.round.changed.get(commit, ()):
            old, base = standing.witnesses(commit, chunk), standing.numbering.base_of(commit)
            old = old.only(are_among(old.documents + base, askers[run]))
            holders = standing.numbers_of(commit, old)
            ranks = job.reader.load(holders, with_signatures=False).ranks
            for similarity in (old.similarity, np.nan):
                numbers.append(old.documents + base)
                added.append(records(MATCH, holder=holders, holder_rank=ranks, similarity=similarity))
    if len(added) == 1:
        return askers, matches
    keys, values = sort_entries(concatenated(numbers).view(np.uint64), concatenated(added))
    return keys.view(np.int64), values


def _next_round(standing: Standing, effort: int) -> Round:
    commits = standing.numbering.commits[standing.open.releases]
    in_order = commits[np.argsort(standing.job.order.places[standing.open.releases])].tolist()
    first = next((commit for commit in in_order if standing.open.of_release(commit).any()), 0)
    rounds = standing.round.stuck[1] + 1 if first == standing.round.stuck[0] else 1
    if first and rounds % _PATIENCE == 0:
        standing.reopen_release(first)
        effort = 1
    return standing.next_round({}, effort, (first, rounds))


DECIDE = Stage("decide", Round, lambda job: 1, decide)
