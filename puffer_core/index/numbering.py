"""Numbers for the documents of several releases: by release, then by position."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from puffer_core.arrays import Array, Indices
from puffer_core.catalog.manifest import Release
from puffer_core.jit import kernel_without_allocation
from puffer_core.signatures.lanes import choose, get


def holder_type(documents: int) -> np.dtype[Any]:
    return np.dtype("<u4" if documents <= 2**32 else "<u8")


def shifted(holders: Array, base: int, kind: Any) -> Array:
    if not base:
        return holders.astype(kind, copy=False)
    numbers: Array = np.add(holders, base, dtype=kind, casting="unsafe")
    return numbers


class Numbering:
    """`releases` come by commit, whatever their order in the corpus."""

    def __init__(self, releases: Sequence[Release]) -> None:
        self.releases = releases
        self.bases: Indices = np.cumsum([0, *(release.documents for release in releases)])
        self.commits: Indices = np.array([release.commit for release in releases], np.int64)

    @property
    def documents(self) -> int:
        return int(self.bases[-1])

    @property
    def stand_in_documents(self) -> int:
        """Those of exclusions have the lowest numbers."""
        return self.base_of(0)

    def base_of(self, commit: int) -> int:
        return int(self.bases[self.index_of(commit)])

    def index_of(self, commit: int) -> int:
        return int(self.commits.searchsorted(commit))

    def release_of(self, numbers: Indices) -> Indices:
        """Indices into `releases`."""
        found = np.empty(len(numbers), np.int64)
        _find_releases(self.bases, np.require(numbers, np.int64, ["C", "A", "W"]), found)
        return found

    def from_holders(self, commits: Sequence[int], holders: Array, kind: Any = np.int64) -> Array:
        """Renumber the holders of a segment that holds the releases `commits`."""
        places = self.commits.searchsorted(commits)
        if places[-1] - places[0] == len(places) - 1:
            return shifted(holders, int(self.bases[places[0]]), kind)
        sizes = self.bases[places + 1] - self.bases[places]
        ends = np.cumsum(sizes)
        wide = holders.astype(np.int64)
        shifts = self.bases[places] - (ends - sizes)
        return np.asarray(wide + shifts[ends.searchsorted(wide, "right")], kind)


@kernel_without_allocation
def _find_releases(bases: Indices, numbers: Indices, found: Indices) -> None:
    """A binary search without branches. On numbers in no order, `searchsorted` takes five times as long."""
    for at in range(len(numbers)):
        release, left = 0, len(bases)
        while left > 1:
            half = left >> 1
            release += choose(get(bases, release + half) <= numbers[at], half, 0)
            left -= half
        found[at] = release
