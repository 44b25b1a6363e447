"""A corpus, an operation on it, and the releases that are live before and after."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from puffer_core import Corpus
from tests.support.oracle import copies_of
from tests.support.releases import make_release, text

NAMES = ["ingest", "replace", "withdraw", "withdraw from reserve", "block", "compact", "gc"]
NAMES += ["ingest on top", "reorder", "exclude", "lift", "snapshot"]
TAKEN_DOWN = (3, 6, 8)


@dataclass
class Scene:
    before: list
    after: list
    run: Callable
    excluded_before: tuple = ()
    excluded_after: tuple = ()
    erased: range | tuple = ()  # the seeds of the texts that the snapshot loses


def overlapping(folder, name, first):
    """Two files. It shares documents with the releases that start up to four either side of `first`."""
    texts = [text(seed) for seed in range(first, first + 5)]
    return make_release(folder, name, {f"{first}.parquet": [*texts[:2], texts[0]], "x/y.parquet": texts[2:]})


def takedown(folder, rule):
    """Of texts that `a`, `b` and `c` keep, and that a release starting at 6 repeats."""
    texts = [text(seed) for seed in TAKEN_DOWN]
    copies = make_release(folder, "takedown", texts).folder
    return lambda corpus: corpus.exclude(name="takedown", copies_of=copies, workers=1), copies_of(rule, texts)


def stage(name, url, folder, options=None, pinned=False):
    corpus = Corpus(url, options, fanout=2, keep_removed=name in ("withdraw from reserve", "exclude"))
    a, b, c = before = [overlapping(folder, name, first) for name, first in (("a", 0), ("b", 2), ("c", 4))]
    for release in before:
        release.ingest(corpus, workers=1)
    if name == "snapshot":
        return Scene(before, before, lambda corpus: corpus.snapshot("pinned"))
    if pinned:
        corpus.snapshot("pinned")
    if name == "ingest":
        d = overlapping(folder, "d", 7)
        return Scene(before, [a, b, c, d], lambda corpus: d.ingest(corpus, workers=1))
    if name == "ingest on top":
        d = dataclasses.replace(overlapping(folder, "d", 3), priority=1)
        return Scene(before, [a, b, c, d], lambda corpus: d.ingest(corpus, workers=1))
    if name == "reorder":
        after = [a, b, dataclasses.replace(c, priority=1)]
        return Scene(before, after, lambda corpus: corpus.reorder("c", priority=1, workers=1))
    if name in ("exclude", "lift"):
        exclude, catches = takedown(folder, corpus.rule)
        if name == "exclude":
            return Scene(before, before, exclude, excluded_after=(catches,), erased=TAKEN_DOWN)
        exclude(corpus)
        return Scene(
            before,
            before,
            lambda corpus: corpus.lift("takedown", workers=1),
            excluded_before=(catches,),
            erased=TAKEN_DOWN,
        )
    if name == "replace":
        new = overlapping(folder, "a", 6)
        return Scene(before, [b, c, new], lambda corpus: new.ingest(corpus, replace=True, workers=1))
    if name.startswith("withdraw"):
        return Scene(before, [b, c], lambda corpus: corpus.withdraw("a", workers=1))
    if name == "block":
        after = [dataclasses.replace(a, publishes=False), b, c]
        return Scene(before, after, lambda corpus: corpus.withdraw("a", block=True), erased=range(5))
    if name == "compact":
        return Scene(before, before, lambda corpus: corpus.compact(everything=True, workers=1))
    corpus.withdraw("a")
    return Scene([b, c], [b, c], lambda corpus: corpus.gc(abandoned_after=0))
