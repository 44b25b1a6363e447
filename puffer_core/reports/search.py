"""Finds the documents that a piece of text matches, through the index."""

from collections.abc import Sequence

import numpy as np

from puffer_core.documents.arrays import strings
from puffer_core.index.layout import Span
from puffer_core.index.merge import Feed
from puffer_core.index.probe import Probes
from puffer_core.index.runs import index_keys
from puffer_core.index.table import SectionReader
from puffer_core.index.view import View
from puffer_core.reports.ledger import Ledger, Place, Removal
from puffer_core.signatures import open_signer


def matches_of(ledger: Ledger, commits: Sequence[int], text: str) -> list[Removal]:
    """In the corpus's order. The index holds only the first of documents that it cannot tell apart."""
    rule, head = ledger.rule, ledger.head
    signer = open_signer(rule, "cpu", ledger.tokenizer_json)
    signed = signer.sign(strings([text]))
    view = View(ledger.site.shelf, rule, head.releases)

    def feeds(span: Span) -> list[Feed[SectionReader]]:
        if len(commits) == 1:
            return view.level_0(ledger.releases[commits[0]], span)
        return view.feeds(head.segments, span)

    def holders_in(probe: tuple[Probes, Feed[SectionReader]]) -> list[int]:
        key, feed = probe
        return [one for _, holders in key.find_in(feed.section) for one in feed.renumber(holders).tolist()]

    probes = [
        (Probes(key), feed)
        for band, key in enumerate(index_keys(rule, *signed))
        for feed in (feeds(Span(band, int(key[0]), int(key[0]))) if key[0] else ())
    ]
    holders = np.array(sorted(set().union(*view.store.each(holders_in, probes))), np.int64)
    if not len(holders):
        return []
    signatures, ranks = view.load(holders)
    releases = view.numbering.release_of(holders)
    order, agreement = np.lexsort((ranks, releases)), None
    if rule.verifies:
        starts = np.zeros(len(holders), np.int64)
        found, agreement = signer.first_matches(signatures, signed.signatures, starts, starts + 1)
        order = order[found[order] >= 0]
    positions = holders - view.numbering.bases[releases]
    return [
        Removal(
            Place(head.releases[releases[at]].commit, int(positions[at])),
            None if agreement is None else rule.similarity(int(agreement[at])),
        )
        for at in order
    ]
