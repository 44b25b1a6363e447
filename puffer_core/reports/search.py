"""Finds the documents that a piece of text matches, through the index."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from puffer_core.documents.arrays import strings
from puffer_core.index.order import Order
from puffer_core.index.reader import IndexReader
from puffer_core.index.search import matching
from puffer_core.reports.ledger import Ledger, Place, Removal
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer


class SearchResult(NamedTuple):
    """The documents found for a text. Each is given as the witness that the text would have."""

    matches: list[Removal]  # in the corpus's order
    nearest: Removal | None  # if there is no match: the most alike of the candidates


class _Lenient:
    """Wraps a rule so that every candidate passes verification, and near misses are returned too."""

    needed = 0

    def __init__(self, rule: Rule) -> None:
        self._rule = rule

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rule, name)


def search(ledger: Ledger, commits: Sequence[int], text: str) -> SearchResult:
    """It may miss later copies: a merged segment can be thinned to the first document with each key."""
    head, rule = ledger.head, ledger.rule
    reader = IndexReader(ledger.session.metadata, rule, head.releases)
    segments = [ledger.releases[commits[0]].level_0] if len(commits) == 1 else head.segments
    signer = open_signer(_Lenient(rule), "cpu", ledger.tokenizer_json)
    _, holders, ranks, similarity = matching(reader, segments, signer, strings([text]))
    releases = reader.numbering.release_of(holders)
    positions = holders - reader.numbering.bases[releases]

    def found(at: int) -> Removal:
        place = Place(head.releases[releases[at]].commit, int(positions[at]))
        return Removal(place, float(similarity[at]) if rule.verifies else None)

    order = np.lexsort((ranks, Order(head).places[releases]))
    matches = [found(at) for at in order[similarity[order] >= rule.similarity(rule.needed)]]
    return SearchResult(
        matches, found(order[similarity[order].argmax()]) if len(order) and not matches else None
    )
