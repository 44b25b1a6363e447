"""A corpus, an operation on it, and the releases that are live before and after."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from puffer_core import Corpus
from tests.support.releases import make_release, text

NAMES = ["ingest", "replace", "withdraw", "withdraw from reserve", "block", "compact", "gc"]


@dataclass
class Scene:
    before: list
    after: list
    run: Callable


def overlapping(folder, name, first):
    """Two files. It shares documents with the releases that start up to four either side of `first`."""
    texts = [text(seed) for seed in range(first, first + 5)]
    return make_release(folder, name, {f"{first}.parquet": [*texts[:2], texts[0]], "x/y.parquet": texts[2:]})


def stage(name, url, folder, options=None):
    corpus = Corpus(url, options, fanout=2, keep_removed=name == "withdraw from reserve")
    a, b, c = before = [overlapping(folder, name, first) for name, first in (("a", 0), ("b", 2), ("c", 4))]
    for release in before:
        release.ingest(corpus, workers=1)
    if name == "ingest":
        d = overlapping(folder, "d", 7)
        return Scene(before, [a, b, c, d], lambda corpus: d.ingest(corpus, workers=1))
    if name == "replace":
        new = overlapping(folder, "a", 6)
        return Scene(before, [b, c, new], lambda corpus: new.ingest(corpus, replace=True, workers=1))
    if name.startswith("withdraw"):
        return Scene(before, [b, c], lambda corpus: corpus.withdraw("a", workers=1))
    if name == "block":
        after = [dataclasses.replace(a, publishes=False), b, c]
        return Scene(before, after, lambda corpus: corpus.withdraw("a", block=True))
    if name == "compact":
        return Scene(before, before, lambda corpus: corpus.compact(everything=True, workers=1))
    corpus.withdraw("a")
    return Scene([b, c], [b, c], lambda corpus: corpus.gc(abandoned_after=0))
