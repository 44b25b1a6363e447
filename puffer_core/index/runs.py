"""Turns documents' band keys into index keys, sorted band by band."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from puffer_core.arrays import Array, Keys, records
from puffer_core.index.layout import band_count, has_identity_band
from puffer_core.index.sorting import sort_entries
from puffer_core.index.table import Entries
from puffer_core.jit import kernel_without_allocation
from puffer_core.rule import Rule
from puffer_core.threads import in_order

_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def index_keys(rule: Rule, keys: Keys, signatures: Array) -> Keys:
    """(documents, bands) to (bands, documents), with the identity band if the rule has one."""
    spread = np.empty((band_count(rule), len(keys)), np.uint64)
    keys = np.require(keys, requirements=["C", "W"])
    _spread(keys, spread)
    if has_identity_band(rule):
        padded = (
            np.pad(signatures, ((0, 0), (0, spare))) if (spare := -signatures.shape[1] % 8) else signatures
        )
        _identify(keys, np.require(padded, requirements=["C", "A", "W"]).view(np.uint64), spread[-1])
    return spread


def run_type(is_ranked: bool) -> np.dtype[Any]:
    """The values of a run: row numbers, and with scores their ranks, so that none has to be looked up."""
    return np.dtype([("row", "<u8"), ("rank", "<u8")] if is_ranked else "<u4")


def sorted_bands(keys: Keys, ranks: Keys | None, workers: int) -> Iterator[Entries]:
    """Each band of `index_keys`, as a section of a run."""
    rows: Array = np.arange(keys.shape[1], dtype=np.uint32)
    if ranks is not None:
        rows = records(run_type(is_ranked=True), row=rows, rank=ranks)
    return in_order(lambda band: Entries(band, *sort_entries(keys[band], rows)), range(len(keys)), workers)


@kernel_without_allocation
def _spread(keys: Keys, out: Keys) -> None:
    """An odd factor loses nothing, keeps 0, and spreads keys made elsewhere over all key ranges."""
    documents, bands = keys.shape
    for start in range(0, documents, 256):
        for band in range(bands):
            for row in range(np.uint64(start), np.uint64(min(start + 256, documents))):
                out[band, row] = keys[row, band] * _SPREAD


@kernel_without_allocation
def _identify(keys: Keys, signatures: Keys, out: Keys) -> None:
    """Hashes the band keys too, so that two documents that share this key match under the rule."""
    for row in range(len(keys)):
        state = np.uint64(0)
        for word in keys[row]:
            state = ((state >> np.uint64(32)) ^ state ^ word) * _SPREAD
        for word in signatures[row]:
            state = ((state >> np.uint64(32)) ^ state ^ word) * _SPREAD
        out[row] = max(state, np.uint64(1)) if keys[row, 0] else np.uint64(0)
