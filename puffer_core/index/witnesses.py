"""Chooses each document's witness from its matches: the earliest that is not itself removed."""

from typing import NamedTuple

import numpy as np

from puffer_core.arrays import Array, Indices, Keys, starts_of_runs
from puffer_core.index.document_sets import DocumentSet, has_bit, put_bit
from puffer_core.index.numbering import Numbering
from puffer_core.index.order import Order
from puffer_core.jit import inlined, kernel_without_allocation

STAYS, UNDECIDED = -1, -2


class _Matches(NamedTuple):
    """Those of `documents[i]` are from `edges[i]` to `edges[i + 1]` of the other arrays."""

    documents: Indices
    edges: Indices
    holders: Indices
    places: Indices  # of the holders' releases
    ranks: Keys
    is_horizon: Array


def choose_witnesses(
    askers: Indices,
    matches: Array,
    numbering: Numbering,
    order: Order,
    chains: bool,
    undecided: DocumentSet,
    removed: DocumentSet,
) -> tuple[Indices, Indices]:
    """Each distinct one of sorted `askers`, and the index of its witness in `matches`, STAYS or UNDECIDED.

    They are taken in the order of the corpus, and the two sets are kept up to date on the way. So one pass
    settles a chain of any length.
    """
    firsts = np.flatnonzero(starts_of_runs(askers))
    holders, own = np.ascontiguousarray(matches["holder"]), numbering.release_of(askers)
    releases = numbering.release_of(holders)
    # With chains, a witness in the document's own release comes before all others.
    places = np.where((releases == own) & chains, -1, order.places[releases])
    ranks, is_horizon = np.ascontiguousarray(matches["holder_rank"]), np.isnan(matches["similarity"])
    listed = _Matches(askers[firsts], np.append(firsts, len(askers)), holders, places, ranks, is_horizon)
    sequence = np.lexsort((matches["rank"][firsts], order.places[own[firsts]]))
    chosen = np.empty(len(firsts), np.int64)
    _choose(listed, sequence, chains, undecided.bits, removed.bits, chosen)
    return listed.documents, chosen


@kernel_without_allocation
def _choose(
    matches: _Matches, sequence: Indices, chains: bool, undecided: Array, removed: Array, chosen: Indices
) -> None:
    for at in sequence:
        witness = doubt = -1  # the earliest match that counts, and the earliest that may
        for match in range(matches.edges[at], matches.edges[at + 1]):
            holder = matches.holders[match]
            if matches.is_horizon[match] or (not chains and has_bit(undecided, holder)):
                doubt = _earlier(matches, doubt, match)
            elif chains or not has_bit(removed, holder):
                witness = _earlier(matches, witness, match)
        # A horizon lies just after its holder, so that holder as a witness is in no doubt.
        if doubt >= 0 and _earlier(matches, witness, doubt) == doubt:
            chosen[at] = UNDECIDED
            continue
        chosen[at] = witness
        put_bit(undecided, matches.documents[at], False)
        put_bit(removed, matches.documents[at], witness >= 0 and not chains)


@inlined
def _earlier(matches: _Matches, first: int, second: int) -> int:
    """`first` wins a tie, and may be -1 for none."""
    if first < 0:
        return second
    ours = matches.places[first], matches.ranks[first], matches.holders[first]
    theirs = matches.places[second], matches.ranks[second], matches.holders[second]
    return first if ours <= theirs else second
