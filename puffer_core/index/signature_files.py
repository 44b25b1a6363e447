"""Stored signatures. A row holds a signature, its rank if the release has scores, and a checksum."""

from typing import NamedTuple

import numpy as np

from puffer_core.arrays import Array, Indices, Keys, runs_of
from puffer_core.index.layout import SignatureFile
from puffer_core.index.rows import CHECKSUM_BYTES, add_checksums, checked_windows, salt_of
from puffer_core.jit import kernel_without_allocation
from puffer_core.signatures.lanes import copy
from puffer_core.storage import Store


class Stored(NamedTuple):
    """What the index holds of some documents, apart from their keys."""

    signatures: Array  # (documents, signature bytes) uint8
    ranks: Keys  # lower comes first; 0 throughout a release with no scores


def ranks_of(scores: Array) -> Keys:
    """Integers that rise as float64 scores fall, with NaN last."""
    bits = (scores + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    ranks: Keys = np.where(scores < 0, bits, ~bits ^ np.uint64(1 << 63))
    ranks[np.isnan(scores)] = np.iinfo(np.uint64).max
    return ranks


def row_bytes(signature_bytes: int, ranked: bool) -> int:
    return -(-signature_bytes // 8) * 8 + 8 * ranked + CHECKSUM_BYTES


def write_signatures(store: Store, path: str, signatures: Array, ranks: Keys | None) -> SignatureFile:
    documents, width = signatures.shape
    words = np.zeros((documents, row_bytes(width, ranks is not None) // 8), np.uint64)
    words.view(np.uint8)[:, :width] = signatures
    if ranks is not None:
        words[:, -2] = ranks
    add_checksums(words, salt_of(path, 0))
    return SignatureFile(store.put(path, words), documents)


def read_signatures(
    store: Store,
    files: list[SignatureFile],
    signature_bytes: int,
    ranked: bool,
    positions: Indices,
    places: Indices,
    out: Stored,
) -> None:
    """Put the rows at sorted `positions` of one release at `places` of `out`."""
    size = row_bytes(signature_bytes, ranked)
    firsts = np.cumsum([0, *(file.documents for file in files)])
    for number, run in runs_of(firsts.searchsorted(positions, "right") - 1):
        for window in checked_windows(store, files[number].blob, 0, size, positions[run] - firsts[number]):
            into = places[run][window.asked]
            _copy_rows(window.words.view(np.uint8), window.rows, out.signatures, into)
            if ranked:
                out.ranks[into] = window.words[window.rows, -2]


@kernel_without_allocation
def _copy_rows(source: Array, rows: Indices, target: Array, places: Indices) -> None:
    """As many bytes of each row as `target` is wide."""
    width = target.shape[1]
    for at in range(len(rows)):
        copy(target, places[at] * width, source, rows[at] * source.shape[1], width)
