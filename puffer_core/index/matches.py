"""Compares the signatures of candidates, and lists the matches that could be a document's witness."""

from collections.abc import Callable
from typing import Any

import numpy as np

from puffer_core.arrays import Array, Indices, Mask, gathered, records, starts_of_runs
from puffer_core.index.candidates import Emit
from puffer_core.index.reader import IndexReader
from puffer_core.index.table import Entries
from puffer_core.rule import Rule

# (probes, holders, starts, stops) -> for each probe the first holder in its range that agrees, or -1;
# and in how many positions it agrees.
FirstMatches = Callable[[Array, Array, Indices, Indices], tuple[Indices, Indices]]

# A match of the document that it is listed under. A similarity of NaN makes it a horizon instead: that
# document has candidates after `holder` which were not compared.
MATCH = np.dtype([("holder", "<i8"), ("holder_rank", "<u8"), ("rank", "<u8"), ("similarity", "<f8")])

_FEW_MATCHES = 4


def shipment_type(rule: Rule) -> np.dtype[Any]:
    """A candidate with its signature, on the way to its target."""
    signature = ("signature", "u1", (rule.signature_bytes,))
    return np.dtype([("number", "<i8"), ("slot", "<i8"), ("rank", "<u8"), signature])


def match_pairs(reader: IndexReader, shipped: Entries, first_matches: FirstMatches, emit: Emit) -> None:
    """The keys of `shipped` are documents, and the values their candidates."""
    rule, askers, theirs = reader.rule, shipped.keys.view(np.int64), shipped.values
    starts = starts_of_runs(askers)
    ours, row_of = reader.load(askers[starts]), starts.cumsum() - 1
    matches = records(MATCH, holder=theirs["number"], holder_rank=theirs["rank"], rank=ours.ranks[row_of])
    matches["similarity"], agreeing = 1, np.arange(len(askers))
    if rule.verifies:
        probes, holders = ours.signatures.take(row_of, axis=0), np.ascontiguousarray(theirs["signature"])
        found, agreement = first_matches(probes, holders, agreeing, agreeing + 1)
        matches["similarity"], agreeing = rule.similarity(agreement), np.flatnonzero(found >= 0)
    emit(askers[agreeing], gathered(matches, agreeing))


def match_groups(
    rule: Rule,
    shipped: Entries,
    first_matches: FirstMatches,
    is_open: Callable[[Indices], Mask],
    effort: int,
    emit: Emit,
) -> int:
    """Lists each asker's matches up to the first that stands. Returns how many groups were crowded.

    An open holder may yet be removed, so the search goes on past it. In a cluster of near copies all are
    open and all match, so after a few the list ends in a horizon. One of those few nearly always stays.
    """
    groups, members = shipped.keys, shipped.values
    numbers, slots, ranks = (np.ascontiguousarray(members[name]) for name in ("number", "slot", "rank"))
    askers, holders = np.flatnonzero(slots < 0), np.flatnonzero(slots >= 0)
    holders = holders[np.lexsort((slots[holders], groups[holders]))]
    signatures = members["signature"][holders]
    start, sent = (groups[holders].searchsorted(groups[askers], side) for side in ("left", "right"))
    wanted, allowed = start + ~slots[askers], _within_limit(signatures, start, sent, rule.bucket_limit)
    crowded: set[int] = set()

    def report(which: Indices, found: Indices, similarity: Array | float) -> None:
        asker, holder = askers[which], holders[found]
        fields = {"holder": numbers[holder], "holder_rank": ranks[holder], "rank": ranks[asker]}
        emit(numbers[asker], records(MATCH, **fields, similarity=similarity))

    active = np.arange(len(askers))
    for _ in range(_FEW_MATCHES * effort):
        stop = np.minimum(wanted, allowed)[active]
        found, agreement = first_matches(
            members["signature"][askers[active]], signatures, start[active], stop
        )
        unfinished = active[(found < 0) & (stop < wanted[active])]
        gives_up = allowed[unfinished] < sent[unfinished]
        crowded.update(groups[askers[unfinished[gives_up]]].tolist())
        report(unfinished[~gives_up], sent[unfinished[~gives_up]] - 1, np.nan)

        active, agreement, found = active[found >= 0], agreement[found >= 0], found[found >= 0]
        report(active, found, rule.similarity(agreement))
        start[active] = found + 1
        has_more, goes_on = found + 1 < wanted[active], is_open(numbers[holders[found]]) & (not rule.chains)
        if not rule.chains:  # even a holder that stands may be displaced in this very round
            report(active[has_more & ~goes_on], found[has_more & ~goes_on], np.nan)
        active = active[has_more & goes_on]
        if not len(active):
            break
    report(active, start[active] - 1, np.nan)
    return len(crowded)


def _within_limit(signatures: Array, start: Indices, stop: Indices, limit: int | None) -> Indices:
    """Where each range of holders must end, to have at most `limit` distinct signatures."""
    allowed = stop.copy()
    for first in np.unique(start[stop - start > (limit or np.inf)]).tolist():
        theirs = np.flatnonzero(start == first)
        whole = signatures[first : stop[theirs[0]]].view(f"V{signatures.shape[1]}").ravel()
        if len(distinct := np.sort(np.unique(whole, return_index=True)[1])) > (limit or 0):
            allowed[theirs] = first + distinct[limit]
    return allowed
