"""Follows every chain of witnesses to its kept copy, with one removal list in memory at a time."""

import heapq
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from puffer_core.arrays import Array, Indices
from puffer_core.index.numbering import Numbering, holder_type
from puffer_core.reports.ledger import Ledger, Place
from puffer_core.sizes import SIZES


class ClusterRef(NamedTuple):
    """A cluster without its texts: its kept copy, how many removals lead there, and one of them."""

    kept: Place
    removed: int
    example: Place


class Clusters:
    """Knows the kept copy of every removed document, and how many removals lead to each kept copy.

    It counts only removals in the releases `commits`, but follows their chains through any earlier release.
    Documents go by their numbers in the whole corpus, and a chain's kept copy is called its root.
    """

    def __init__(self, ledger: Ledger, commits: Sequence[int], with_sizes: bool = True) -> None:
        self._ledger = ledger
        self._numbering = Numbering(ledger.head.releases)
        documents = self._numbering.documents
        # For each document its root. For each root, how many removals lead to it, and one of them.
        self._roots, self._sizes, self._examples = _zeros((3, documents), holder_type(documents + 1))
        self.chained = 0  # removals whose witness was itself removed
        advance = partial(ledger.session.monitor.advance, "follow chains", total=documents)
        in_order = ledger.head.in_order
        last = max((at for at, release in enumerate(in_order) if release.commit in commits), default=-1)
        for release in in_order[: last + 1]:
            self._resolve(release.commit, release.documents)
            if with_sizes and release.commit in commits:
                self._count(release.commit)
            advance(release.documents)

    def largest(self, count: int) -> list[ClusterRef]:
        candidates: list[tuple[int, int]] = []
        for start in range(0, len(self._sizes), SIZES.cluster_block):
            sizes = self._sizes[start : start + SIZES.cluster_block]
            rows = np.flatnonzero(sizes)
            rows = rows[(~sizes[rows]).argsort(kind="stable")[:count]]  # `~` reverses their order
            candidates += [(-int(sizes[row]), start + int(row)) for row in rows]
        return [
            ClusterRef(self._place(root), -size, self._place(int(self._examples[root])))
            for size, root in heapq.nsmallest(count, candidates)
        ]

    def members(self, commit: int) -> Iterator[tuple[Indices, Array]]:
        """The removed documents of a release and their kept copies, by number."""
        return ((removed, self._roots[removed]) for removed, _ in self._edges(commit))

    def _edges(self, commit: int) -> Iterator[tuple[Indices, Indices]]:
        """Removed documents and their witnesses, by number."""
        numbering = self._numbering
        for chunk, _ in self._ledger.chunks(commit):
            if chunk.removals:
                positions, commits, matched, _ = self._ledger.removals(commit, chunk)
                bases = numbering.bases[numbering.commits.searchsorted(commits)]
                yield positions + numbering.base_of(commit), matched + bases

    def _resolve(self, commit: int, documents: int) -> None:
        """Sets the roots of one release. Those of all earlier releases must be set."""
        roots, base = self._roots, self._numbering.base_of(commit)
        for start in range(base, base + documents, SIZES.cluster_block):
            stop = min(start + SIZES.cluster_block, base + documents)
            roots[start:stop] = np.arange(start, stop, dtype=roots.dtype)
        for removed, witnesses in self._edges(commit):
            roots[removed] = roots[witnesses]
        # In a release ordered by quality, a witness may lie in a later chunk, whose roots were not yet set.
        # So with chains, follow each root further until none moves.
        is_settled = not self._ledger.rule.chains
        while not is_settled:
            is_settled = True
            for removed, _ in self._edges(commit):
                further = roots[nearer := roots[removed]]
                is_settled &= np.array_equal(further, nearer)
                roots[removed] = further

    def _count(self, commit: int) -> None:
        for removed, witnesses in self._edges(commit):
            roots = self._roots[removed]
            self.chained += int((roots != witnesses).sum())
            np.add.at(self._sizes, roots, self._sizes.dtype.type(1))
            self._examples[roots] = removed

    def _place(self, number: int) -> Place:
        index = int(self._numbering.release_of(np.array([number]))[0])
        return Place(self._numbering.releases[index].commit, number - int(self._numbering.bases[index]))


def _zeros(shape: tuple[int, int], kind: np.dtype[Any]) -> Array:
    """In memory, or for a very large corpus in a temporary file."""
    if shape[1] <= SIZES.clusters_in_memory:
        return np.zeros(shape, kind)
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, kind, "w+", shape=shape))
