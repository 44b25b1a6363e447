"""Carries matches from the stages that work by key to those that work by document."""

import threading
from collections.abc import Sequence

import numpy as np

from puffer_core.index.arrays import Array
from puffer_core.index.layout import Part, Section
from puffer_core.index.matches import WITNESS, Matches, keep_earliest
from puffer_core.index.sorting import sorting_order
from puffer_core.index.table import Entries, encode, sections_of
from puffer_core.stages.attempt import Attempt

_PACKED = np.dtype(f"V{WITNESS.itemsize}")  # numpy copies this whole, and a record field by field


class Spill:
    """Any thread may add. Documents are stored by their number less `base`."""

    def __init__(self, attempt: Attempt, base: int = 0) -> None:
        self._attempt, self._base = attempt, base
        self._room = attempt.fits(1000, 1 << 20)
        self._waiting: list[Matches] = []
        self._parts: list[Part] = []
        self._lock = threading.RLock()

    def add(self, matches: Matches) -> None:
        with self._lock:
            if len(matches.documents):
                self._waiting.append(matches)
            if sum(len(some.documents) for some in self._waiting) >= self._room:
                self.flush()

    def flush(self) -> list[Part]:
        """Store what waits. Returns every part so far."""
        with self._lock:
            if self._waiting:
                documents = np.concatenate([some.documents for some in self._waiting]) - self._base
                witnesses = np.concatenate([some.witnesses.view(_PACKED) for some in self._waiting])
                self._waiting = []
                order = sorting_order(documents)
                batch = Entries(0, documents[order].view(np.uint64), witnesses.take(order))
                path = self._attempt.new_path("work", "matches-*")
                sections: list[Section] = []
                pieces = encode(path, [batch], sections)
                self._parts.append(Part(self._attempt.scratch.put(path, pieces, len(order) * 32), sections))
            return self._parts


def fold(attempt: Attempt, parts: Sequence[Part], first: int, witnesses: Array) -> None:
    """Improve the witnesses of the documents numbered from `first` with the matches in `parts`."""
    last = first + len(witnesses) - 1
    for section in sections_of(attempt.scratch, parts, _PACKED, 0, first, last):
        for documents, offered in section.read(first, last):
            keep_earliest(witnesses, documents.view(np.int64) - first, offered.view(WITNESS))
