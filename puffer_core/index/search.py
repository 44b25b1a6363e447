"""Finds the documents that some texts match, for texts that are in no release."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from puffer_core.arrays import Array, Indices, Keys, distinct, expand, starts_of_runs
from puffer_core.catalog.manifest import SegmentRef
from puffer_core.index.layout import Span
from puffer_core.index.probe import find_probes
from puffer_core.index.reader import IndexReader
from puffer_core.index.runs import index_keys, sorted_bands
from puffer_core.signatures import Signer

_MOST_HOLDERS = 1 << 13  # of one key in one stretch of a segment. A much-copied text has millions.


class Matching(NamedTuple):
    """Each text beside each document that it matches."""

    rows: Indices
    holders: Indices
    ranks: Keys
    similarity: Array


def matching(
    reader: IndexReader, segments: Sequence[SegmentRef], signer: Signer, texts: pa.Array
) -> Matching:
    rule, signed, documents = reader.rule, signer.sign(texts), reader.numbering.documents

    def candidates(band: int, keys: Keys, rows: Array) -> list[Indices]:
        """Each pair as one number."""
        rows, keys = rows[keys != 0].astype(np.int64), keys[keys != 0]
        edges = np.append(np.flatnonzero(starts_of_runs(keys)), len(keys))
        probes, pairs = keys[edges[:-1]], []
        for section, renumber, _ in (
            reader.sections(segments, Span(band, int(keys[0]), int(keys[-1]))) if len(keys) else ()
        ):
            for found, holders in find_probes(probes, section):
                is_early = np.arange(len(found)) - found.searchsorted(found) < _MOST_HOLDERS
                found, holders = found[is_early], renumber(holders[is_early])
                sizes = edges[found + 1] - edges[found]
                pairs.append(rows[expand(edges[found], sizes)] * documents + holders.repeat(sizes))
        return pairs

    by_band = reader.store.each(
        lambda entries: candidates(*entries), sorted_bands(index_keys(rule, *signed), None, 1)
    )
    pairs = distinct(np.concatenate([np.empty(0, np.int64), *(some for band in by_band for some in band)]))
    rows, holders = np.divmod(pairs, max(1, documents))
    stored, each = reader.load(holders), np.arange(len(pairs))
    if not rule.verifies:
        return Matching(rows, holders, stored.ranks, np.ones(len(rows)))
    found, agreement = signer.first_matches(signed.signatures[rows], stored.signatures, each, each + 1)
    agrees = found >= 0
    return Matching(rows[agrees], holders[agrees], stored.ranks[agrees], rule.similarity(agreement[agrees]))
