"""Finds the documents that a piece of text matches, through the index."""

from collections.abc import Sequence

import numpy as np

from puffer_core.documents.arrays import strings
from puffer_core.index.order import Order
from puffer_core.index.reader import IndexReader
from puffer_core.index.search import matching
from puffer_core.reports.ledger import Ledger, Place, Removal


def matches_of(ledger: Ledger, commits: Sequence[int], text: str) -> list[Removal]:
    """In the corpus's order. A thinned segment holds only the first of the documents that share a key."""
    head = ledger.head
    reader = IndexReader(ledger.session.metadata, ledger.rule, head.releases)
    segments = [ledger.releases[commits[0]].level_0] if len(commits) == 1 else head.segments
    _, holders, ranks, similarity = matching(reader, segments, ledger.signer, strings([text]))
    releases = reader.numbering.release_of(holders)
    positions = holders - reader.numbering.bases[releases]
    return [
        Removal(
            Place(head.releases[releases[at]].commit, int(positions[at])),
            float(similarity[at]) if ledger.rule.verifies else None,
        )
        for at in np.lexsort((ranks, Order(head).places[releases]))
    ]
