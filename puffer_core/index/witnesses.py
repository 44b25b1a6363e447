"""Chooses each document's witness from its candidates: the earlier documents that share a key with it.

A near copy finds the same candidate in most bands. So the bands only name pairs, and signatures are read
here, once for each pair and in the order in which they are stored.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from puffer_core.index.arrays import Array, Indices, Keys, Mask, starts_of_runs
from puffer_core.index.manifest import OWN_RELEASE
from puffer_core.index.sorting import sorting_order
from puffer_core.index.table import Entries
from puffer_core.index.view import View
from puffer_core.jit import kernel

# (probes, holders, starts, stops) -> for each probe the first holder in its range that agrees, or -1;
# and in how many positions it agrees.
FirstMatches = Callable[[Array, Array, Indices, Indices], tuple[Indices, Indices]]
# Takes documents, and a candidate for each.
Emit = Callable[[Array, Array], None]


class Witnesses(NamedTuple):
    """Removed documents of one release, in order, and where the witness of each lies."""

    documents: Indices  # positions in their release
    commits: Indices
    positions: Indices
    agreement: Indices

    def only(self, which: Array) -> "Witnesses":
        return Witnesses(*(column[which] for column in self))


NO_WITNESSES = Witnesses(*np.empty((4, 0), np.int64))


def joined(parts: Sequence[Witnesses]) -> Witnesses:
    if len(parts) == 1:
        return parts[0]
    together = Witnesses(*map(np.concatenate, zip(NO_WITNESSES, *parts, strict=True)))
    return together.only(sorting_order(together.documents))


def earliest_witnesses(view: View, pairs: Entries, first_matches: FirstMatches, at_once: int) -> Witnesses:
    """The keys of `pairs` are documents of one release, and the values all their candidates."""
    numbering = view.numbering
    own = numbering.release_of(pairs.keys[:1].view(np.int64))[0]
    documents, holders = _distinct(
        pairs.keys.view(np.int64), pairs.values.view(np.int64), numbering.bases[own]
    )
    releases = numbering.release_of(holders)
    commits = np.where(releases == own, OWN_RELEASE, numbering.commits[releases])
    agrees, agreement, ranks = _compare(view, documents, holders, first_matches, at_once)
    best = _earliest(documents, agrees, commits, ranks, holders)
    positions = holders[best] - numbering.bases[releases[best]]
    return Witnesses(documents[best] - numbering.bases[own], commits[best], positions, agreement[best])


def _compare(
    view: View, documents: Indices, holders: Indices, first_matches: FirstMatches, at_once: int
) -> tuple[Mask, Indices, Keys]:
    """For each pair: whether it matches, in how many positions, and its holder's rank."""
    agrees, agreement = np.ones(len(holders), bool), np.full(len(holders), view.rule.hashes)
    if not view.rule.verifies:
        return agrees, agreement, view.load(holders).ranks
    starts = starts_of_runs(documents)
    ours, row_of = view.load(documents[starts]).signatures, starts.cumsum() - 1
    order, ranks = sorting_order(holders), np.empty(len(holders), np.uint64)
    for start in range(0, len(order), at_once):
        some = order[start : start + at_once]
        theirs, ranks[some] = view.load(holders[some])
        each = np.arange(len(some))
        found, agreement[some] = first_matches(ours.take(row_of[some], axis=0), theirs, each, each + 1)
        agrees[some] = found >= 0
    return agrees, agreement, ranks


@kernel
def _distinct(documents: Indices, holders: Indices, own_base: int) -> tuple[Indices, Indices]:
    """Each pair once. A candidate in a document's own release is a match, and puts history's out of play."""
    kept_documents, kept_holders = np.empty_like(documents), np.empty_like(holders)
    count = first = 0
    for at in range(len(documents)):
        if at and documents[at] != documents[at - 1]:
            first = count
        is_own, has_own = holders[at] >= own_base, first < count and kept_holders[first] >= own_base
        if is_own and not has_own:
            count = first
        is_new = is_own or not has_own
        for other in range(first, count):
            is_new &= kept_holders[other] != holders[at]
        kept_documents[count], kept_holders[count] = documents[at], holders[at]
        count += is_new
    return kept_documents[:count], kept_holders[:count]


@kernel
def _earliest(documents: Indices, agrees: Mask, commits: Indices, ranks: Keys, holders: Indices) -> Indices:
    """For each document with a pair that agrees, which of those is first in the order of the corpus."""
    best, count = np.empty(len(documents), np.int64), 0
    for at in range(len(documents)):
        if not agrees[at]:
            continue
        old = best[count - 1] if count else at
        if not count or documents[old] != documents[at]:
            best[count] = at
            count += 1
        elif (commits[at], ranks[at], holders[at]) < (commits[old], ranks[old], holders[old]):
            best[count - 1] = at
    return best[:count]
