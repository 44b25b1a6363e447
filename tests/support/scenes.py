"""A corpus, an operation on it, and the releases that are live before and after."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from puffer_core import Corpus, Rule
from tests.support.oracle import copies_of, rows_in
from tests.support.releases import make_release, text
from tests.support.training import contents, live_ids

NAMES = ["ingest", "replace", "withdraw", "withdraw from reserve", "block", "compact", "gc"]
NAMES += ["ingest on top", "reorder", "exclude", "lift", "snapshot"]
# What follows a comma in a scene's name sets up its corpus in another way.
SET_UP = [
    "ingest, newest wins", "withdraw, newest wins", "replace, newest wins, chains", "exclude, newest wins",
    "ingest, against", "withdraw, against, chains", "reorder, against", "ingest on top, against, chains",
]  # fmt: skip
AGAINST = {"b": ("none",), "c": ("[ad]",), "d": ("b", "c")}
TAKEN_DOWN = (3, 6, 8)


@dataclass
class Scene:
    before: list
    after: list
    run: Callable
    excluded_before: tuple = ()
    excluded_after: tuple = ()
    erased: range | tuple = ()  # the seeds of the texts that the snapshot loses
    pinned_ids: dict | None = None  # what the snapshot held when it was taken
    pinned_texts: list | None = None


def overlapping(folder, name, first):
    """Two files. It shares documents with the releases that start up to four either side of `first`."""
    texts = [text(seed) for seed in range(first, first + 5)]
    return make_release(folder, name, {f"{first}.parquet": [*texts[:2], texts[0]], "x/y.parquet": texts[2:]})


def takedown(folder, rule):
    """Of texts that `a`, `b` and `c` keep, and that a release starting at 6 repeats."""
    texts = [text(seed) for seed in TAKEN_DOWN]
    copies = make_release(folder, "takedown", texts).folder
    return lambda corpus: corpus.exclude(name="takedown", copies_of=copies, workers=1), copies_of(rule, texts)


def pinned_texts(corpus, options=None):
    return [one for data in contents(corpus.files("pinned"), options).values() for _, one in rows_in(data)]


def stage(name, url, folder, options=None, pinned=False):
    name, *set_up = name.split(", ")
    corpus = Corpus(
        url,
        options,
        rule=Rule(chains="chains" in set_up),
        fanout=2,
        keep_removed=name in ("withdraw from reserve", "exclude"),
        newest_wins="newest wins" in set_up,
    )

    def release(name, first):
        against = AGAINST.get(name, ()) if "against" in set_up else ()
        return dataclasses.replace(overlapping(folder, name, first), against=against)

    before = [release("a", 0), release("b", 2), release("c", 4)]
    for one in before:
        one.ingest(corpus, workers=1)
    ids, texts = live_ids(corpus, options), [text(seed) for seed in range(9)]
    if pinned and name != "snapshot":
        corpus.snapshot("pinned")
        texts = pinned_texts(corpus, options) if set_up else texts
    scene = _scene(name, corpus, before, release, folder)
    return dataclasses.replace(scene, pinned_ids=ids, pinned_texts=texts)


def _scene(name, corpus, before, release, folder):
    a, b, c = before
    if name == "snapshot":
        return Scene(before, before, lambda corpus: corpus.snapshot("pinned"))
    if name == "ingest":
        d = release("d", 7)
        return Scene(before, [a, b, c, d], lambda corpus: d.ingest(corpus, workers=1))
    if name == "ingest on top":
        d = dataclasses.replace(release("d", 3), priority=1)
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
        new = release("a", 6)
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
