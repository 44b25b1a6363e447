"""Manifests are stored as differences, and read back whole."""

import random

from msgspec.structs import replace

from puffer_core import Rule
from puffer_core.catalog.log import Log
from puffer_core.catalog.manifest import Manifest, Release, SegmentRef, Settings
from puffer_core.index.tiers import due_merges
from puffer_core.storage.local import LocalStore


class Unsynced(LocalStore):
    """Thousands of commits would otherwise wait for the disk."""

    def create(self, path, data):
        self.put(path, data)


def grow(store, releases, withdrawing):
    """As ingests, compactions and withdrawals do. Returns every manifest."""
    rng, log, head = random.Random(0), Log(store), Manifest(Settings(Rule(), False, 16))
    made = []

    def commit(changed, kind, **details):
        made.append(
            changed.with_commit(changed.next_commit(kind, f"{changed.version}-{'a' * 12}", **details))
        )
        assert log.append(made[-1])
        return made[-1]

    head = commit(head, "init")
    for number in range(releases):
        name, attempt = f"crawl-{number:05}", f"{head.version}-{rng.getrandbits(48):012x}"
        counts = {
            "documents": 10**6,
            "kept": 7 * 10**5,
            "removed_internal": 10**5,
            "removed_historical": 2 * 10**5,
        }
        release = Release(
            name=name, id=attempt, commit=head.version + 1, record=f"{attempt}/0a1b2c3d", **counts
        )
        head = commit(
            replace(head.with_release(release), unpublished=()).republishing(name, None),
            "ingest",
            release=name,
        )
        if rng.random() < withdrawing:
            gone = rng.choice(head.releases)
            head = head.withdrawing(gone, head.next_commit("withdraw"))
            head = commit(
                head.with_release(*(replace(r, kept=number) for r in head.releases[-2:])), "withdraw"
            )
        for at, merge in enumerate(due_merges(head)):
            merged = [ref for ref in head.merged if ref not in merge.inputs]
            merged.append(SegmentRef(f"{attempt}/{at}", merge.level, merge.commits))
            head = commit(replace(head, merged=tuple(merged)), "compact")
    return made


def test_every_version_reads_back_as_it_was_written(tmp_path):
    store = Unsynced(str(tmp_path))

    def comparable(manifest):
        return replace(manifest, merged=tuple(sorted(manifest.merged, key=lambda ref: ref.id)))

    for written in grow(store, 120, withdrawing=0.2):
        assert comparable(Log(store).at(written.version)) == comparable(written)


def test_two_thousand_releases_leave_few_bytes_and_open_in_few_reads(tmp_path):
    store = Unsynced(str(tmp_path))
    grow(store, 2000, withdrawing=0)
    assert sum(file.size for file in store.walk("manifests")) < 15_000_000

    before = store.traffic.requests
    assert len(Log(store).head().releases) == 2000
    assert store.traffic.requests - before <= 6
