"""After any sequence of operations, the corpus is that of its live releases ingested from scratch."""

import dataclasses
import random
import shutil

import pytest

from puffer_core import Corpus
from tests.support.oracle import assert_matches_oracle, assert_removals_match
from tests.support.releases import Texts
from tests.support.rules import KINDS, rule_of, shrink


class Model:
    def __init__(self, folder, kind, seed):
        self.folder, self.rng, self.texts = folder, random.Random(f"{kind}{seed}"), Texts(seed)
        self.keep_removed = seed % 2 == 1
        rule, fanout = rule_of(kind, folder), self.rng.choice([2, 3])
        self.corpus = Corpus(folder / "corpus", rule=rule, fanout=fanout, keep_removed=self.keep_removed)
        self.live, self.blocked = [], set()

    def add(self, name, **options):
        release = self.texts.release(self.folder, name, most_rows=10, ranked=self.rng.random() < 0.3)
        release.publishes = self.rng.random() > 0.1
        report = release.ingest(self.corpus, protect=self.rng.random() < 0.15, **options)
        if self.keep_removed:
            shutil.rmtree(release.folder)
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
            report = release.ingest(self.corpus, workers=1, memory="64MB")
            assert report.outcome == "unchanged"
            assert report.manifest_version == version + bool(report.merges)

    def replace(self):
        if release := self.pick(lambda release: release.publishes):
            self.add(release.name, replace=True)

    def withdraw(self, **options):
        if release := self.pick():
            self.corpus.withdraw(release.name, unblock=True, **options)
            self.live.remove(release)
            self.blocked.discard(release.name)

    def withdraw_and_owe(self):
        self.withdraw(restore=False)
        self.withdraw(restore=self.rng.random() < 0.5)
        assert_removals_match(self.corpus, self.live)
        assert self.corpus.repair().ok

    def block(self):
        if release := self.pick():
            self.corpus.withdraw(release.name, block=True)
            self.live[self.live.index(release)] = dataclasses.replace(release, publishes=False)
            self.blocked.add(release.name)

    def protect(self):
        if release := self.pick():
            self.rng.choice([self.corpus.protect, self.corpus.unprotect])(release.name)

    def compact(self):
        self.corpus.compact(everything=self.rng.random() < 0.5)

    def gc(self):
        self.corpus.gc()
        assert self.corpus.gc(dry_run=True).objects == 0


WEIGHTS = {"ingest": 9, "retry": 1, "replace": 2, "withdraw": 2, "withdraw_and_owe": 1, "block": 1}
WEIGHTS |= {"protect": 2, "compact": 2, "gc": 2}


@pytest.mark.parametrize(
    ("kind", "seed"), [*((kind, seed) for seed, kind in enumerate(KINDS)), ("default", 11), ("puffer", 12)]
)
def test_every_step_equals_the_oracle(kind, seed, tmp_path, monkeypatch):
    if seed % 3 == 2:
        shrink(monkeypatch, 12)
    model = Model(tmp_path, kind, seed)
    for step in ["ingest", "ingest", *model.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=28)]:
        getattr(model, step)()
        assert_matches_oracle(model.corpus, model.live)
        status = model.corpus.status()
        protected = {release.commit for release in status.releases if release.protected}
        assert all(protected.isdisjoint(segment.commits) for segment in status.segments if segment.level)
    assert model.corpus.check().problems == []
