"""Looks documents' keys up in segments, one sorted batch of a band at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from puffer_core.arrays import Indices, Keys, expand, repeats_in, starts_of_runs
from puffer_core.catalog.manifest import SegmentRef
from puffer_core.index.candidates import PLACE_BITS, Members, Questions, across, within
from puffer_core.index.document_sets import DocumentSet
from puffer_core.index.layout import Span
from puffer_core.index.merge import MergeInput
from puffer_core.index.order import Order
from puffer_core.index.probe import find_probes
from puffer_core.index.reader import IndexReader
from puffer_core.index.sorting import sort_entries
from puffer_core.index.table import BLOCK, Entries, SectionReader, without


@dataclass
class Screen:
    """An open document asks the earlier holders of its keys. A fresh one offers itself to the later ones."""

    reader: IndexReader
    order: Order
    segments: Sequence[SegmentRef]
    open: DocumentSet
    removed: DocumentSet  # these cannot be witnesses
    fresh: DocumentSet | None  # None if there is nobody to offer them to
    within_releases: bool  # whether documents also meet the others of their own release
    most_hits: int  # to hold at once

    def questions(self, entries: Entries) -> Iterator[Questions]:
        """The values of `entries` are the numbers of open and fresh documents, in the order of the corpus."""
        band, keys, documents = entries
        distinct = without(keys, repeats := repeats_in(keys))
        if (hits := self._holders_of(band, distinct)) is None:
            half = keys.searchsorted(distinct[len(distinct) // 2])
            yield from self.questions(Entries(band, keys[:half], documents[:half]))
            yield from self.questions(Entries(band, keys[half:], documents[half:]))
            return
        if not len(hits.buckets):
            return

        # Within a release, a key's holders are stored in the order of the corpus, which a stable sort keeps.
        numbering = self.reader.numbering
        places = hits.buckets << PLACE_BITS | self.order.places[numbering.release_of(hits.documents)]
        places, holders = (
            a.view(np.int64) for a in sort_entries(places.view("u8"), hits.documents.view("u8"))
        )
        found = Members(places >> PLACE_BITS, holders)
        rows = buckets = found.buckets[starts_of_runs(found.buckets)]
        if len(repeats):
            # `buckets` count distinct keys. Each repeat of a key puts the later ones a row further on.
            repeated = repeats - np.arange(1, len(repeats) + 1)
            before, through = (repeated.searchsorted(buckets, side) for side in ("left", "right"))
            sizes = through - before + 1
            rows, buckets = expand(buckets + before, sizes), buckets.repeat(sizes)
        own = Members(buckets, documents[rows].astype(np.int64))

        counts = ~self.removed.holds(holders)
        yield from across(own.only(self.open.holds(own.documents)), found.only(counts), numbering, self.order)
        if self.fresh:
            is_open = self.open.holds(holders)
            offered = own.only(self.fresh.holds(own.documents))
            yield from across(found.only(~is_open), offered, numbering, self.order)
            if self.within_releases:
                yield within(Members(places, holders), is_open, counts)
                yield within(
                    Members(places, holders),
                    ~is_open & (holders >= numbering.stand_in_documents),
                    self.fresh.holds(holders),
                )

    def _holders_of(self, band: int, keys: Keys) -> Members | None:
        """Each holder of a key, beside the key's index. None if they are too many to hold at once."""
        room = self.most_hits if len(keys) > 1 else np.inf
        sizes: list[int] = []

        def search(source: MergeInput[SectionReader]) -> list[Members]:
            hits = []
            for found, holders in find_probes(keys, source.section) if sum(sizes) <= room else ():
                some = Members(found, source.renumber(holders))
                # A much-copied text has a great many removed holders, which matter only to a fresh document.
                is_many = len(found) > BLOCK and not self.fresh
                hits.append(some.only(~self.removed.holds(some.documents)) if is_many else some)
                sizes.append(len(hits[-1].buckets))
            return hits

        sections = self.reader.sections(self.segments, Span(band, int(keys[0]), int(keys[-1])))
        hits = [hit for some in self.reader.store.each(search, sections) for hit in some]
        if sum(sizes) > room:
            return None
        nothing: Indices = np.empty(0, np.int64)
        return Members(*map(np.concatenate, zip((nothing, nothing), *hits, strict=True)))
