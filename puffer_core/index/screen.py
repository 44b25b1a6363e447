"""Screens documents against history, one sorted batch of a band at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puffer_core.index.arrays import Array, Indices, Keys, expand, runs_of, starts_of_runs
from puffer_core.index.layout import Span, is_verified
from puffer_core.index.leaders import leaders_of
from puffer_core.index.manifest import SegmentRef
from puffer_core.index.merge import Feed
from puffer_core.index.probe import Probes
from puffer_core.index.sorting import sort_entries
from puffer_core.index.table import Entries, SectionReader
from puffer_core.index.view import View
from puffer_core.index.witnesses import Emit, FirstMatches
from puffer_core.jit import inlined, kernel

# A key with no more holders than this offers them all as candidates. Any other offers its first match.
_FEW_HOLDERS = 8
# Most documents match one of a key's first holders, so signatures are read in growing rounds.
_FIRST_ROUND = 2
_GROWTH = 16
_RELEASE_BITS = 32


class _Questions(NamedTuple):
    """Documents with candidates: the earlier holders of their key, which are `holders[start:stop]`."""

    documents: Indices
    start: Indices
    stop: Indices

    def only(self, which: Array | slice) -> "_Questions":
        return _Questions(self.documents[which], self.start[which], self.stop[which])


class Screen:
    """A holder counts only if its release is earlier than the document's, whatever `segments` hold."""

    def __init__(
        self,
        view: View,
        segments: Sequence[SegmentRef],
        first_matches: FirstMatches,
        at_once: int,
        emit: Emit,
    ) -> None:
        self._view, self._segments, self._first_matches = view, segments, first_matches
        self._at_once, self._emit = at_once, emit
        self.crowded_keys = 0

    def probe(self, entries: Entries) -> None:
        """Emit candidates for each entry, among them its earliest match. Values are numbers in the view."""
        band, keys, documents = entries
        distinct = keys if (starts := starts_of_runs(keys)).all() else keys[starts]
        if (hits := self._holders_of(band, distinct)) is None:
            half = keys.searchsorted(distinct[len(distinct) // 2])
            self.probe(Entries(band, keys[:half], documents[:half]))
            self.probe(Entries(band, keys[half:], documents[half:]))
            return

        (probes, holders), bases = hits, self._view.numbering.bases
        # Within a release, a key's holders are stored in the order of the rule, which a stable sort keeps.
        places, sorted_holders = sort_entries(_places(probes, holders, bases), holders.view(np.uint64))
        holders = sorted_holders.view(np.int64)
        edges = np.empty(0, np.int64) if distinct is keys else np.append(np.flatnonzero(starts), len(keys))
        questions = _Questions(*_questions(places.view(np.int64), edges, documents, bases))
        if not is_verified(self._view.rule, band):
            self._emit(questions.documents, holders[questions.start])
            return
        depths = questions.stop - questions.start
        is_deep = depths > min(_FEW_HOLDERS, self._view.rule.bucket_limit or _FEW_HOLDERS)
        depths[is_deep] = 0
        for _, some in runs_of(depths.cumsum() // self._at_once):
            candidates = holders[expand(questions.start[some], depths[some])]
            self._emit(questions.documents[some].repeat(depths[some]), candidates)
        self._verify(questions.only(is_deep), holders)

    def _holders_of(self, band: int, keys: Keys) -> tuple[Indices, Indices] | None:
        """Each holder of a key, beside the key's index. None if they are too many to hold at once."""
        probes = Probes(keys)
        room = 4 * self._at_once if len(keys) > 1 else np.inf
        sizes: list[int] = []

        def search(feed: Feed[SectionReader]) -> list[tuple[Indices, Indices]]:
            hits = []
            for found, holders in probes.find_in(feed.section) if sum(sizes) <= room else ():
                hits.append((found, feed.renumber(holders)))
                sizes.append(len(found))
            return hits

        feeds = self._view.feeds(self._segments, Span(band, int(keys[0]), int(keys[-1])))
        hits = [hit for some in self._view.store.each(search, feeds) for hit in some]
        if sum(sizes) > room:
            return None
        found, holders = zip((np.empty(0, np.int64),) * 2, *hits, strict=True)
        return np.concatenate(found), np.concatenate(holders)

    def _verify(self, questions: _Questions, holders: Indices) -> None:
        reach = _FIRST_ROUND
        while len(questions.documents):
            firsts = np.flatnonzero(starts_of_runs(questions.start))
            depths = np.minimum(np.maximum.reduceat(questions.stop, firsts) - questions.start[firsts], reach)
            askers = np.diff(firsts, append=len(questions.start))
            is_open = np.zeros(len(questions.documents), bool)
            for _, keys in runs_of((depths + askers).cumsum() // self._at_once):
                some = slice(firsts[keys.start], firsts[keys.start] + askers[keys].sum())
                is_open[some] = self._round(questions.only(some), holders, depths[keys], askers[keys])
            questions, reach = questions.only(is_open), reach * _GROWTH

    def _round(self, questions: _Questions, holders: Indices, depths: Indices, askers: Indices) -> Array:
        """Compare with the first `depths` holders of each key. Returns who needs a deeper round."""
        candidates = holders[expand(questions.start[askers.cumsum() - askers], depths)]
        signatures = self._view.load(np.concatenate([candidates, questions.documents])).signatures
        keys = np.arange(len(depths))
        leaders = leaders_of(keys.repeat(depths), signatures[: len(candidates)], self._view.rule.bucket_limit)

        key = keys.repeat(askers)
        first = (depths.cumsum() - depths)[key]
        seen = np.minimum(questions.stop - questions.start, depths[key])
        found, _ = self._first_matches(
            signatures[len(candidates) :],
            signatures[leaders.rows],
            leaders.start[first],
            leaders.rows.searchsorted(first + seen),
        )
        self._emit(questions.documents[found >= 0], candidates[leaders.rows[found[found >= 0]]])

        surplus = np.append(0, leaders.is_surplus.cumsum())
        gives_up = (found < 0) & (surplus[first + seen] > surplus[first])
        self.crowded_keys += len(np.unique(key[gives_up]))
        is_open: Array = (found < 0) & ~gives_up & (seen < questions.stop - questions.start)
        return is_open


@kernel
def _places(probes: Indices, holders: Indices, bases: Indices) -> Keys:
    """Numbers that order the holders by probe, and then by release."""
    places, release = np.empty(len(probes), np.uint64), 0
    for at, holder in enumerate(holders):
        release = _release_of(bases, holder, release)
        places[at] = probes[at] << _RELEASE_BITS | release
    return places


@kernel
def _questions(places: Indices, edges: Indices, documents: Array, bases: Indices) -> Indices:
    """The columns of `_Questions`. Probe p is the key of `documents[edges[p] : edges[p + 1]]`, or of one."""
    out = np.empty((3, len(documents) if len(edges) else len(places)), np.int64)
    count = release = 0
    for start in range(len(places)):
        probe = places[start] >> _RELEASE_BITS
        if start and places[start - 1] >> _RELEASE_BITS == probe:
            continue
        stop, limit = start, -1
        for row in range(edges[probe], edges[probe + 1]) if len(edges) else range(probe, probe + 1):
            release = _release_of(bases, documents[row], release)
            if limit != probe << _RELEASE_BITS | release:
                stop, limit = start, probe << _RELEASE_BITS | release
                while stop < len(places) and places[stop] < limit:
                    stop += 1
            out[0, count], out[1, count], out[2, count] = documents[row], start, stop
            count += start < stop
    return out[:, :count]


@inlined
def _release_of(bases: Indices, number: int, guess: int) -> int:
    if bases[guess] <= number < bases[guess + 1]:
        return guess
    low, high = 0, len(bases) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if bases[middle] <= number else (low, middle)
    return low
