"""Streams several sorted tables as one, in batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from puffer_core.index.arrays import Array, Keys, starts_of_runs
from puffer_core.index.layout import Span
from puffer_core.index.scratch import HeldSection
from puffer_core.index.sorting import sort_entries
from puffer_core.index.table import BLOCK, Entries, SectionReader
from puffer_core.storage import Store

Source = TypeVar("Source", bound=SectionReader | HeldSection, covariant=True)


class Feed(NamedTuple, Generic[Source]):
    """A section to merge, and how its values become the merged table's."""

    section: Source
    renumber: Callable[[Array], Array] = np.asarray
    share: float = 1.0  # of its entries, how many it yields


Feeds = Sequence[Feed[SectionReader | HeldSection]]


def merged(store: Store, feeds: Feeds, span: Span, batch_entries: int) -> Iterator[Entries]:
    """No key is split between two batches. Entries of one key keep the order of `feeds`."""
    for low, high in _batch_ranges(store, feeds, span, batch_entries):

        def read(feed: Feed[Any], low: int = low, high: int = high) -> list[tuple[Keys, Array]]:
            return [
                (keys, feed.renumber(values)) for keys, values in feed.section.read(low, high) if len(keys)
            ]

        pieces = [piece for pieces in store.each(read, feeds) for piece in pieces]
        if len(pieces) > 1:
            keys, values = (np.concatenate(column) for column in zip(*pieces, strict=True))
            is_sorted = all(pieces[at - 1][0][-1] <= pieces[at][0][0] for at in range(1, len(pieces)))
            pieces = [(keys, values)]
            del keys, values
            if not is_sorted:
                pieces = [sort_entries(*pieces[0])]
        if pieces:
            yield Entries(span.band, *pieces.pop())


def earliest_only(entries: Entries) -> Entries:
    """Each key once, with its lowest holder."""
    repeats = np.flatnonzero(~starts_of_runs(entries.keys))
    firsts = entries.without(repeats)
    np.minimum.at(firsts.values, repeats - np.arange(1, len(repeats) + 1), entries.values[repeats])
    return firsts


def _batch_ranges(store: Store, feeds: Feeds, span: Span, batch_entries: int) -> list[tuple[int, int]]:
    if sum(feed.section.entries * feed.share for feed in feeds) <= batch_entries:
        return [(span.low, span.high)]
    # A fence stands for one block of entries, so counting fences measures any range of keys.
    fences = store.each(lambda feed: feed.section.fences_between(span.low, span.high), feeds)
    weights = np.repeat([feed.share * BLOCK for feed in feeds], [len(some) for some in fences])
    keys = np.concatenate(fences)
    order = keys.argsort()
    batches = weights[order].cumsum() // batch_entries
    cuts = sorted({key for key in keys[order][starts_of_runs(batches)][1:].tolist() if key > span.low})
    return list(zip([span.low, *cuts], [*(cut - 1 for cut in cuts), span.high], strict=True))
