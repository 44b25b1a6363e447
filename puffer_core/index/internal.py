"""Deduplicates a release against itself, one sorted batch of a band at a time."""

import numpy as np

from puffer_core.index.arrays import Indices, Keys, Mask, starts_of_runs
from puffer_core.index.layout import is_verified
from puffer_core.index.leaders import leaders_of
from puffer_core.index.table import Entries
from puffer_core.index.view import View
from puffer_core.index.witnesses import Emit, FirstMatches


class InternalDedup:
    """`view` holds the one release. At most about `at_once` signatures are in memory."""

    def __init__(self, view: View, first_matches: FirstMatches, at_once: int, emit: Emit) -> None:
        self._view, self._first_matches, self._at_once, self._emit = view, first_matches, at_once, emit
        self.crowded_keys: list[int] = []  # of each batch; threads share this object

    def leaders(self, entries: Entries) -> Entries:
        """Emit each document's earliest match in this batch, and return the entries that the index keeps."""
        band, keys, holders = entries
        repeats = ~starts_of_runs(keys)
        repeats[:-1] |= repeats[1:]
        if not len(shared := np.flatnonzero(repeats)):
            return entries
        buckets, members = keys[shared], holders[shared].astype(np.int64)
        if self._view.numbering.releases[0].ranked:
            members = members[np.lexsort((self._view.load(members, with_signatures=False).ranks, buckets))]
            entries = Entries(band, keys, holders.copy())
            entries.values[shared] = members
        resolve = self._verify if is_verified(self._view.rule, band) else self._trust
        return entries.without(shared[~resolve(buckets, members)])

    def _trust(self, buckets: Keys, members: Indices) -> Mask:
        leads = starts_of_runs(buckets)
        later = np.flatnonzero(~leads)
        self._emit(members[later], members[leads][later - np.arange(1, len(later) + 1)])
        return leads

    def _verify(self, buckets: Keys, members: Indices) -> Mask:
        leads = np.zeros(len(members), bool)
        crowded: set[int] = set()
        carried = np.empty(0, np.int64)  # the leaders so far of a bucket that goes on in the next piece
        for start in range(0, len(members), self._at_once):
            rows = np.concatenate([carried, np.arange(start, min(start + self._at_once, len(members)))])
            signatures = self._view.load(members[rows]).signatures
            leaders = leaders_of(buckets[rows], signatures, self._view.rule.bucket_limit)
            leads[rows[leaders.rows]] = True
            crowded.update(buckets[rows[leaders.is_surplus]].tolist())

            witness = np.arange(len(rows))
            probes = np.flatnonzero((leaders.original == witness) & (leaders.start < leaders.stop))
            found, _ = self._first_matches(
                signatures[probes], signatures[leaders.rows], leaders.start[probes], leaders.stop[probes]
            )
            witness[probes[found >= 0]] = leaders.rows[found[found >= 0]]
            # A copy's witness is its original's, or failing that the original itself.
            witness = rows[witness[leaders.original]]
            lost = (witness != rows) & (rows >= start)
            self._emit(members[rows[lost]], members[witness[lost]])
            carried = rows[leaders.rows[leaders.start[-1] :]]
        self.crowded_keys.append(len(crowded))
        return leads
