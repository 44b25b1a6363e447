"""Streams several sorted tables as one, in batches of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from puffer_core.arrays import Array, Keys, repeats_in, starts_of_runs
from puffer_core.index.layout import Span
from puffer_core.index.scratch import HeldSection
from puffer_core.index.sorting import merge_entries
from puffer_core.index.table import BLOCK, Entries, SectionReader
from puffer_core.storage import Store
from puffer_core.threads import checkpoint

Source = TypeVar("Source", bound=SectionReader | HeldSection, covariant=True)


class MergeInput(NamedTuple, Generic[Source]):
    """A section to merge, and how its values become the merged table's."""

    section: Source
    renumber: Callable[[Array], Array] = np.asarray
    share: float = 1.0  # of its entries, how many it yields


MergeInputs = Sequence[MergeInput[SectionReader | HeldSection]]


def merged(store: Store, inputs: MergeInputs, span: Span, batch_entries: int) -> Iterator[Entries]:
    """No key is split between two batches. Entries of one key keep the order of `inputs`."""
    for low, high in _batch_ranges(store, inputs, span, batch_entries):
        checkpoint()

        def read(one: MergeInput[Any], low: int = low, high: int = high) -> list[tuple[Keys, Array]]:
            return [(keys, one.renumber(values)) for keys, values in one.section.read(low, high) if len(keys)]

        pieces = [piece for pieces in store.each(read, inputs) for piece in pieces]
        if pieces:
            yield Entries(span.band, *merge_entries(pieces))


def earliest_only(entries: Entries, bases: Array) -> Entries:
    """Each key once, with its first holder in its lowest release. Releases begin at the holders `bases`.

    That need not be the lowest holder, since a release with scores lists its best one first.
    """
    repeats = repeats_in(entries.keys)
    firsts, slots = entries.without(repeats), repeats - np.arange(1, len(repeats) + 1)
    holders = entries.values[repeats]
    releases = bases.searchsorted(holders, "right")
    lower = np.flatnonzero(releases < bases.searchsorted(firsts.values[slots], "right"))
    lower = lower[np.lexsort((releases[lower], slots[lower]))]
    lower = lower[starts_of_runs(slots[lower])]
    firsts.values[slots[lower]] = holders[lower]
    return firsts


def _batch_ranges(store: Store, inputs: MergeInputs, span: Span, batch_entries: int) -> list[tuple[int, int]]:
    if sum(one.section.entries * one.share for one in inputs) <= batch_entries:
        return [(span.low, span.high)]
    # A fence stands for one block of entries, so counting fences measures any range of keys.
    fences = store.each(lambda one: one.section.fences_between(span.low, span.high), inputs)
    weights = np.repeat([one.share * BLOCK for one in inputs], [len(some) for some in fences])
    keys = np.concatenate(fences)
    order = keys.argsort()
    batches = weights[order].cumsum() // batch_entries
    cuts = sorted({key for key in keys[order][starts_of_runs(batches)][1:].tolist() if key > span.low})
    return list(zip([span.low, *cuts], [*(cut - 1 for cut in cuts), span.high], strict=True))
