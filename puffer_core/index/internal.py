"""Deduplicates a release against itself, one sorted batch of a band at a time."""

from collections.abc import Callable

import numpy as np

from puffer_core.index.arrays import Indices, Keys, Mask, starts_of_runs
from puffer_core.index.layout import is_verified
from puffer_core.index.leaders import leaders_of
from puffer_core.index.manifest import OWN_RELEASE
from puffer_core.index.matches import FirstMatches, Matches, matches
from puffer_core.index.table import Entries
from puffer_core.index.view import View


class InternalDedup:
    """`view` holds the one release. At most about `signatures_at_once` signatures are in memory."""

    def __init__(
        self,
        view: View,
        first_matches: FirstMatches,
        signatures_at_once: int,
        emit: Callable[[Matches], None],
    ) -> None:
        self._view, self._first_matches, self._at_once, self._emit = (
            view,
            first_matches,
            signatures_at_once,
            emit,
        )
        self.crowded_keys: list[int] = []  # of each batch; threads share this object

    def leaders(self, entries: Entries) -> Entries:
        """Emit each document's earliest match in this batch, and return the entries that the index keeps."""
        band, keys, holders = entries
        repeats = ~starts_of_runs(keys)
        if not repeats.any():
            return entries
        repeats[:-1] |= repeats[1:]
        shared = np.flatnonzero(repeats)
        buckets, members = keys[shared], holders[shared].astype(np.int64)
        ranks = np.zeros(len(members), np.uint64)
        if self._view.numbering.releases[0].ranked:
            ranks = self._view.load(members, with_signatures=False).ranks
            order = np.lexsort((ranks, buckets))
            members, ranks = members[order], ranks[order]
            holders[shared] = members

        resolve = self._verify if is_verified(self._view.rule, band) else self._trust
        stays = np.ones(len(keys), bool)
        stays[shared] = resolve(buckets, members, ranks)
        return Entries(band, keys[stays], holders[stays])

    def _trust(self, buckets: Keys, members: Indices, ranks: Keys) -> Mask:
        leads = starts_of_runs(buckets)
        later = np.flatnonzero(~leads)
        first = np.flatnonzero(leads)[later - np.arange(1, len(later) + 1)]
        for start in range(0, len(later), self._at_once):
            some, witness = later[start : start + self._at_once], first[start : start + self._at_once]
            self._emit(
                matches(
                    members[some], OWN_RELEASE, ranks[witness], members[witness], self._view.rule.positions
                )
            )
        return leads

    def _verify(self, buckets: Keys, members: Indices, ranks: Keys) -> Mask:
        rule = self._view.rule
        leads = np.zeros(len(members), bool)
        crowded: set[int] = set()
        carried = np.empty(0, np.int64)  # the leaders so far of a bucket that goes on in the next piece
        for start in range(0, len(members), self._at_once):
            rows = np.concatenate([carried, np.arange(start, min(start + self._at_once, len(members)))])
            signatures = self._view.load(members[rows]).signatures
            leaders = leaders_of(buckets[rows], signatures, rule.bucket_limit)
            leads[rows[leaders.rows]] = True
            crowded.update(np.unique(buckets[rows[leaders.is_surplus]]).tolist())

            is_copy = leaders.original != np.arange(len(rows))
            probes = np.flatnonzero(~is_copy & (leaders.start < leaders.stop))
            found, agreed = self._first_matches(
                signatures[probes], signatures[leaders.rows], leaders.start[probes], leaders.stop[probes]
            )
            # A copy's witness is its original's, or failing that the original itself.
            witness, agreement = np.arange(len(rows)), np.full(len(rows), rule.positions)
            witness[probes[found >= 0]] = leaders.rows[found[found >= 0]]
            agreement[probes[found >= 0]] = agreed[found >= 0]
            witness, agreement = rows[witness[leaders.original]], agreement[leaders.original]
            lost = np.flatnonzero((witness != rows) & (rows >= start))
            self._emit(
                matches(
                    members[rows[lost]],
                    OWN_RELEASE,
                    ranks[witness[lost]],
                    members[witness[lost]],
                    agreement[lost],
                )
            )
            carried = rows[leaders.rows[leaders.start[-1] :]]
        self.crowded_keys.append(len(crowded))
        return leads
