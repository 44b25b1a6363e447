"""Carries candidate pairs from the stages that work by key to those that work by document."""

import threading
from collections.abc import Sequence

import numpy as np

from puffer_core.index.arrays import Array
from puffer_core.index.layout import Part, Span
from puffer_core.index.merge import Feed, merged
from puffer_core.index.sorting import sort_entries
from puffer_core.index.table import Entries
from puffer_core.index.view import View
from puffer_core.index.witnesses import Witnesses, earliest_witnesses, joined
from puffer_core.stages.attempt import Attempt

_NUMBER = np.dtype("<u8")


class Spill:
    """Any thread may add. `base` is added to both numbers of each pair."""

    def __init__(self, attempt: Attempt, base: int = 0) -> None:
        self._attempt, self._base = attempt, base
        self._room = attempt.fits(500, 1 << 21)
        self._waiting: list[tuple[Array, Array]] = []
        self._parts: list[Part] = []
        self._lock = threading.RLock()

    def add(self, documents: Array, candidates: Array) -> None:
        with self._lock:
            if len(documents):
                self._waiting.append((documents, candidates))
            if sum(len(some) for some, _ in self._waiting) >= self._room:
                self.flush()

    def flush(self) -> list[Part]:
        """Store what waits. Returns every part so far."""
        with self._lock:
            if self._waiting:
                columns = zip(*self._waiting, strict=True)
                self._waiting = []
                pairs = Entries(
                    0, *sort_entries(*((np.concatenate(c) + self._base).view(_NUMBER) for c in columns))
                )
                path = self._attempt.new_path("work", "pairs-*")
                self._parts.append(self._attempt.scratch.put(path, [pairs], 2 * pairs.keys.nbytes))
            return self._parts


def witnesses_among(attempt: Attempt, view: View, parts: Sequence[Part], first: int, count: int) -> Witnesses:
    """Of `count` documents of one release, numbered from `first` in `view`, by the pairs in `parts`."""
    span = Span(0, first, first + count - 1)
    feeds = [Feed(section) for part in parts for section in attempt.scratch.sections(part, _NUMBER, span)]
    batches = merged(attempt.store, feeds, span, attempt.batch_entries)
    at_once = attempt.signatures_at_once
    return joined([earliest_witnesses(view, pairs, attempt.first_matches, at_once) for pairs in batches])
