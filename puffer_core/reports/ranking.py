"""All removals in one order, the least alike first, with one removal list in memory at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puffer_core.arrays import Array, Indices
from puffer_core.catalog.records import Chunk
from puffer_core.reports.ledger import Ledger, Place, Removal
from puffer_core.storage.caches import MemoryCache


class _Tally(NamedTuple):
    """One removal list's distinct estimates, and how often it has each."""

    estimates: Array
    counts: Indices


# Shared by all requests, so that after the first a page reads only the lists that it shows. That is safe,
# since a stored list never changes and a tally holds no text.
_tallies = MemoryCache[_Tally](64 << 20)


class Ranking:
    """Orders removals by the signatures' estimate, and then by release and position.

    A rule of bands alone stores no estimate, so there every removal counts as 1.
    """

    def __init__(self, ledger: Ledger, commits: Sequence[int]) -> None:
        self._ledger = ledger
        self._lists = [(c, chunk) for c in commits for chunk, _ in ledger.chunks(c) if chunk.removals]
        self._tallies = [self._tally(*one) for one in self._lists]
        counts: Counter[float] = Counter()
        for tally in self._tallies:
            counts.update(dict(zip(tally.estimates.tolist(), tally.counts.tolist(), strict=True)))
        self.counts = dict(sorted(counts.items()))  # by estimate, rising
        self.total = counts.total()

    def between(self, start: int, stop: int) -> dict[Place, Removal]:
        """The removals of ranks `start` to `stop`, in order."""
        found: dict[Place, Removal] = {}
        passed = 0
        for estimate, count in self.counts.items():
            if passed < stop and start < passed + count:
                found |= self._among_equals(estimate, start - passed, stop - passed)
            passed += count
        return found

    def _among_equals(self, estimate: float, start: int, stop: int) -> dict[Place, Removal]:
        found, passed = {}, 0
        for (commit, chunk), tally in zip(self._lists, self._tallies, strict=True):
            count = int(tally.counts[tally.estimates == estimate].sum())
            if count and passed < stop and start < passed + count:
                removals = self._ledger.removals(commit, chunk)
                equals = np.flatnonzero(self._estimates(commit, chunk) == estimate)
                for index in equals[max(0, start - passed) : stop - passed].tolist():
                    found[Place(commit, int(removals.positions[index]))] = removals.at(index)
            passed += count
        return found

    def _tally(self, commit: int, chunk: Chunk) -> _Tally:
        assert chunk.removals
        most = min(sum(chunk.witnesses.values()), self._ledger.rule.hashes + 1)
        return _tallies.get(
            chunk.removals.digest,
            1024 + 16 * most,
            lambda: _Tally(*np.unique(self._estimates(commit, chunk), return_counts=True)),
        )

    def _estimates(self, commit: int, chunk: Chunk) -> Array:
        removals = self._ledger.removals(commit, chunk)
        return np.ones(len(removals.positions)) if removals.estimates is None else removals.estimates
