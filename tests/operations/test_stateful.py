"""After any sequence of operations, the corpus is that of its live releases ingested from scratch."""

import dataclasses
import random
import shutil
from functools import cache

import numpy as np
import pytest

from tests.exclusions.oracle import Benchmark
from tests.support.oracle import assert_matches_oracle, assert_removals_match, copies_of, rows_in, rows_of
from tests.support.releases import Texts, make_release
from tests.support.rules import KINDS, rule_of, shrink
from tests.support.tasks import WAYS
from tests.support.training import (
    assert_changes_lead_to_the_live_corpus,
    assert_labels_match,
    contents,
    live_ids,
)


class Model:
    def __init__(self, folder, kind, seed, way):
        self.folder, self.rng, self.texts = folder, random.Random(f"{kind}{seed}"), Texts(seed)
        self.keep_removed = seed % 2 == 1
        rule, fanout = rule_of(kind, folder), self.rng.choice([2, 3])
        self.is_plain = seed % 4 == 0  # in the order of its commits, each against all
        settings = {"keep_removed": self.keep_removed, "newest_wins": seed % 4 == 3}
        self.corpus = WAYS[way](folder / "corpus", rule=rule, fanout=fanout, **settings)
        self.live, self.blocked, self.exclusions = [], {}, {}
        self.archive = folder / "archive"  # where inputs go that only erased rows may need
        self.archive.mkdir()
        self.has_erased = False
        self.snapshots = {}  # by name: the ids that were published, and the bytes of its files

    def add(self, name, **options):
        release = self.texts.release(self.folder, name, most_rows=10, ranked=self.rng.random() < 0.3)
        release.publishes = self.rng.random() > 0.1
        if not self.is_plain:
            release.priority = self.rng.choice([0, 0, 0, 1, -1, 5])
            release.against = self.rng.choice([(), (), (), ("none",), ("r[0-2]",), ("r1", "r[3-9]*")])
        report = release.ingest(self.corpus, protect=self.rng.random() < 0.15, **options)
        if self.keep_removed:
            shutil.move(release.folder, self.archive)
            release.folder.mkdir()  # keeps its name taken
        if report.outcome != "unchanged":
            self.live = [other for other in self.live if other.name != name] + [release]

    def pick(self, among=lambda release: True):
        return self.rng.choice([release for release in self.live if among(release)] or [None])

    def ingest(self):
        # Names come round again after a withdrawal.
        self.add(min({f"r{at}" for at in range(99)} - {release.name for release in self.live}))

    def retry(self):
        if not self.keep_removed and (release := self.pick(lambda r: r.name not in self.blocked)):
            version = self.corpus.status().manifest_version
            has_merges = self.corpus.status().compaction_due
            report = release.ingest(self.corpus, workers=1, memory="64MB")
            assert report.outcome == "unchanged"
            assert self.corpus.status().manifest_version == version + has_merges

    def replace(self):
        if release := self.pick(lambda release: release.publishes):
            self.add(release.name, replace=True)

    def withdraw(self, **options):
        if release := self.pick():
            inputs_at = self.archive if self.blocked or self.has_erased else ()
            self.corpus.withdraw(release.name, unblock=True, inputs_at=inputs_at, **options)
            self.live.remove(release)
            self.blocked.pop(release.name, None)

    def withdraw_and_owe(self):
        self.withdraw(restore=False)
        self.withdraw(restore=self.rng.random() < 0.5)
        assert_removals_match(self.corpus, self.live, self.exclusions.values())
        assert self.corpus.repair(inputs_at=self.archive).ok

    def block(self):
        if release := self.pick():
            self.corpus.withdraw(release.name, block=True)
            self.live[self.live.index(release)] = dataclasses.replace(release, publishes=False)
            is_new = release.name not in self.blocked
            self.blocked.setdefault(release.name, release.publishes)
            self.has_erased = True
            ids, copies = (
                [r["id"] for r in rows_of(release)],
                copies_of(self.corpus.rule, [r["text"] for r in rows_of(release)]),
            )
            self.erasing = is_new and (lambda rows: copies(rows) | np.isin([row["id"] for row in rows], ids))

    def exclude(self):
        rng, rule, name = self.rng, self.corpus.rule, f"x{self.corpus.status().manifest_version}"
        if not (
            rows := [row for release in self.live for row in rows_of(release) if len(row["text"] or "") > 99]
        ):
            return
        chosen, listed = rng.sample(rows, min(len(rows), 2)), self.folder / f"{name}.txt"
        ids, texts = [row["id"] for row in chosen], [row["text"] for row in chosen]
        listed.write_text("\n".join(ids))
        kind = rng.choice(["ids", "values", "copies_of", "passages"])
        if kind == "passages":
            texts = [" ".join(one.split()[10:40]) for one in texts]
        given = (
            listed if kind in ("ids", "values") else make_release(self.folder / "lists", name, texts).folder
        )
        self.corpus.exclude(name=name, column="id" if kind == "values" else None, **{kind: given})
        copies, contains = copies_of(rule, texts), cache(lambda text: bool(Benchmark(texts).find(text)))
        self.has_erased |= kind != "passages"
        self.exclusions[name] = {
            "ids": lambda rows: copies(rows) | np.isin([row["id"] for row in rows], ids),
            "values": lambda rows: np.isin([row["id"] for row in rows], ids),
            "copies_of": copies,
            "passages": lambda rows: [contains(row["text"] or "") for row in rows],
        }[kind]
        self.erasing = kind != "passages" and self.exclusions[name]

    def lift(self):
        if name := self.rng.choice([*self.exclusions, *(f"block:{name}" for name in self.blocked)] or [None]):
            self.corpus.lift(name, inputs_at=self.archive if self.has_erased else ())
            if self.exclusions.pop(name, None) is None:
                release = self.pick(lambda release: f"block:{release.name}" == name)
                release.publishes = self.blocked.pop(release.name)

    def reorder(self):
        moved, priority = (
            self.rng.sample(self.live, min(len(self.live), self.rng.randint(1, 2))),
            self.rng.randint(-1, 2),
        )
        if moved and not self.is_plain:
            self.corpus.reorder([release.name for release in moved], priority=priority)
            for release in moved:
                release.priority = priority

    def snapshot(self):
        if self.snapshots and self.rng.random() < 0.3:
            self.corpus.snapshot(name := min(self.snapshots), delete=True)
            del self.snapshots[name]
        self.corpus.snapshot(name := f"s{self.corpus.status().manifest_version}")
        self.snapshots[name] = live_ids(self.corpus), contents(self.corpus.files(name))

    def assert_snapshots_hold(self, erasing):
        """`erasing` says which of some rows the last step was to erase."""
        for name, (_, files) in self.snapshots.items():
            now = contents(files)
            for url, data in files.items():
                rows = [{"id": id, "text": one} for id, one in rows_in(data)]
                if erasing and any(caught := erasing(rows)):
                    assert rows_in(now[url]) == [
                        row for row, gone in zip(rows_in(data), caught, strict=True) if not gone
                    ]
                else:
                    assert now[url] == data, name
            files.update(now)

    def protect(self):
        if release := self.pick():
            self.rng.choice([self.corpus.protect, self.corpus.unprotect])(release.name)

    def compact(self):
        self.corpus.compact(everything=self.rng.random() < 0.5)

    def gc(self):
        self.corpus.gc()
        assert self.corpus.gc(dry_run=True).objects == 0


WEIGHTS = {"ingest": 9, "retry": 1, "replace": 2, "withdraw": 2, "withdraw_and_owe": 1, "block": 1}
WEIGHTS |= {"exclude": 3, "lift": 2, "reorder": 3, "protect": 2, "compact": 2, "gc": 2, "snapshot": 2}


RUNS = [(kind, seed) for seed, kind in enumerate(KINDS)]
RUNS += [("default", 11), ("puffer", 12), ("default", 13), ("short bands", 15), ("default", 18)]


@pytest.mark.parametrize(
    ("kind", "seed", "way"),
    [(*run, "in one process") for run in RUNS] + [(*run, "as tasks") for run in RUNS[1::3]],
)
def test_every_step_equals_the_oracle(kind, seed, way, tmp_path, monkeypatch):
    if seed % 3 == 2:
        shrink(monkeypatch, 12)
    model = Model(tmp_path, kind, seed, way)
    for step in [
        "ingest",
        "ingest",
        "snapshot",
        *model.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=26),
    ]:
        model.erasing = None
        getattr(model, step)()
        model.assert_snapshots_hold(model.erasing)
        assert_matches_oracle(model.corpus, model.live, exclusions=model.exclusions.values())
        status = model.corpus.status()
        protected = {release.commit for release in status.releases if release.protected}
        assert all(protected.isdisjoint(segment.commits) for segment in status.segments if segment.level)
    assert model.corpus.check().problems == []
    for name, (ids, _) in model.snapshots.items():
        assert_changes_lead_to_the_live_corpus(model.corpus, name, ids, tmp_path / f"since-{name}")
    exclusions = model.exclusions.values()
    assert_labels_match(model.corpus, model.live, tmp_path / "labels", exclusions, inputs_at=model.archive)
