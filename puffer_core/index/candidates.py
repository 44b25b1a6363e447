"""From documents that share a key to the pairs that must be compared. No signature is read here.

A near copy finds the same candidate in most bands, so a small bucket only names its pairs, and each is
compared once. A large bucket would name too many: its documents travel together instead, as a group.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from puffer_core.arrays import Array, Indices, Keys, Mask, expand, records, starts_of_runs
from puffer_core.index.layout import is_verified
from puffer_core.index.numbering import Numbering
from puffer_core.index.order import Order
from puffer_core.index.sorting import sorting_order
from puffer_core.rule import Rule

# Asks for a document's signature to be sent to `target`: a later document, or from FIRST_GROUP up a group.
# In a group, the holders' slots count from 0, and an asker's is ~(how many holders come before it).
CANDIDATE = np.dtype([("target", "<u8"), ("slot", "<i8")])
FIRST_GROUP = 1 << 63
PLACE_BITS = 24  # for a release's place in the order

_MOST_ASKERS = 1 << 14  # in one group
_USUAL_LIMIT = 4096
_ODD_FACTOR = np.uint64(0xD6E8FEB86659FD93)

Emit = Callable[[Indices, Array], None]  # takes documents, and a value for each


class Members(NamedTuple):
    """Documents by the bucket that they are in, and within a bucket in the order of the corpus."""

    buckets: Indices
    documents: Indices

    def only(self, which: Array) -> "Members":
        return Members(self.buckets[which], self.documents[which])


class Questions(NamedTuple):
    """The candidates of `askers[i]` are `holders[start[i] : stop[i]]`, earliest first."""

    askers: Indices
    start: Indices
    stop: Indices
    holders: Indices


def within(members: Members, asks: Mask, counts: Mask) -> Questions:
    """For buckets of one release each: a member that `asks` meets the earlier ones that `count`."""
    before = counts.cumsum() - counts
    start = np.maximum.accumulate(before * starts_of_runs(members.buckets))
    asking = np.flatnonzero(asks & (start < before))
    return Questions(members.documents[asking], start[asking], before[asking], members.documents[counts])


def across(askers: Members, holders: Members, numbering: Numbering, order: Order) -> Iterator[Questions]:
    """Each asker meets the holders of its bucket in the releases that its own is screened against."""
    asking, holding = numbering.release_of(askers.documents), numbering.release_of(holders.documents)
    is_present = np.bincount(holding, minlength=len(order.places)) > 0
    for scope in (scope for scope in order.scopes if (scope.named & is_present).any()):
        named = scope.named[holding]
        places = (holders.buckets << PLACE_BITS | order.places[holding])[named]
        start = places.searchsorted(askers.buckets << PLACE_BITS)
        stop = places.searchsorted(askers.buckets << PLACE_BITS | order.places[asking])
        mine = np.flatnonzero(scope.members[asking] & (start < stop))
        yield Questions(askers.documents[mine], start[mine], stop[mine], holders.documents[named])


def emit_candidates(rule: Rule, band: int, questions: Questions, effort: int, emit: Emit) -> None:
    """A group leaves out the holders past a depth that grows with `effort`. Few askers need those."""
    askers, start, stop, holders = questions
    if not len(askers):
        return
    if not is_verified(rule, band):
        emit(holders[start], records(CANDIDATE, target=askers))
        return
    limit, depths = rule.bucket_limit or _USUAL_LIMIT, stop - start
    firsts = np.flatnonzero(starts_of_runs(start))
    sizes, deepest = np.diff(firsts, append=len(start)), np.maximum.reduceat(depths, firsts)
    is_large = (np.add.reduceat(depths, firsts) > 2 * (sizes + deepest)) | (deepest > limit)
    is_grouped = is_large.repeat(sizes)

    paired = np.where(is_grouped, 0, depths)
    emit(holders[expand(start, paired)], records(CANDIDATE, target=askers.repeat(paired)))
    if is_large.any():
        grouped = Questions(askers[is_grouped], start[is_grouped], stop[is_grouped], holders)
        _emit_groups(grouped, band, limit, 2 * limit * effort, emit)


def _emit_groups(questions: Questions, band: int, limit: int, most_holders: int, emit: Emit) -> None:
    """A group is named by a hash of its members, so one that several bands find is compared only once."""
    askers, start, stop, holders = questions
    begins, depths = starts_of_runs(start), stop - start
    begins[::_MOST_ASKERS] = True
    firsts = np.flatnonzero(begins)
    deepest = np.maximum.reduceat(depths, firsts)
    counts = np.minimum(deepest, most_holders)
    slots = expand(np.zeros_like(counts), counts)
    sent = holders[slots + start[firsts].repeat(counts)]
    groups = np.add.reduceat(_hashed(askers, ~depths), firsts)
    groups += np.add.reduceat(_hashed(sent, slots), counts.cumsum() - counts)
    # Crowded keys are counted by their groups, so those of different bands stay apart.
    groups += _hashed(band * (deepest > limit), deepest)
    groups |= np.uint64(FIRST_GROUP)
    emit(askers, records(CANDIDATE, target=groups[begins.cumsum() - 1], slot=~depths))
    emit(sent, records(CANDIDATE, target=groups.repeat(counts), slot=slots))


def _hashed(numbers: Indices, slots: Indices) -> Keys:
    mixed = numbers.astype(np.uint64)
    for added in (1, slots.astype(np.uint64), 1):
        mixed = (mixed + added) * _ODD_FACTOR
        mixed ^= mixed >> np.uint64(32)
    return mixed


def distinct_candidates(numbers: Indices, candidates: Array) -> tuple[Indices, Indices]:
    """The rows of pairs and the rows of groups, each once though most bands name it. `numbers` are sorted."""
    targets = np.ascontiguousarray(candidates["target"])
    # A document can be in one group twice: as a holder, and as an asker.
    roles = targets ^ ((candidates["slot"] < 0) & (targets >= FIRST_GROUP))
    rows = sorting_order(roles)
    rows = rows[starts_of_runs(roles[rows]) | starts_of_runs(numbers[rows])]
    is_pair = targets[rows] < FIRST_GROUP
    return rows[is_pair], rows[~is_pair]
