"""Matches: a document, and an earlier one that may be its witness."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from puffer_core.index.arrays import Array, Indices, Keys
from puffer_core.jit import kernel

NO_WITNESS = 2**32 - 1

# The earliest witness is the least by (commit, rank, position).
WITNESS = np.dtype([("commit", "<u4"), ("agreement", "<u4"), ("rank", "<u8"), ("position", "<u8")])

# (probes, holders, starts, stops) -> for each probe the first holder in its range that agrees, or -1;
# and in how many positions it agrees.
FirstMatches = Callable[[Array, Array, Indices, Indices], tuple[Indices, Indices]]


class Matches(NamedTuple):
    documents: Indices
    witnesses: Array  # WITNESS


def matches(
    documents: Array, commit: Array | int, rank: Keys, position: Array, agreement: Array | int
) -> Matches:
    witnesses = np.empty(len(documents), WITNESS)
    witnesses["commit"], witnesses["agreement"] = commit, agreement
    witnesses["rank"], witnesses["position"] = rank, position
    return Matches(documents.astype(np.int64, copy=False), witnesses)


def no_witnesses(documents: int) -> Array:
    witnesses = np.empty(documents, WITNESS)
    witnesses["commit"] = NO_WITNESS
    return witnesses


@kernel
def keep_earliest(best: Array, rows: Indices, offered: Array) -> None:
    """Each offered witness takes its row of `best` if it is earlier than the one there."""
    for at in range(len(rows)):
        old, new = best[rows[at]], offered[at]
        if (new["commit"], new["rank"], new["position"]) < (old["commit"], old["rank"], old["position"]):
            best[rows[at]] = new
