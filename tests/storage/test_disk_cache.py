import random

import numpy as np
import pytest

from puffer_core import Corpus, DamageError, Rule
from puffer_core.storage import Blob, digest_of
from puffer_core.storage.caches import PAGE, DiskCache
from puffer_core.storage.opening import open_store


class Remote:
    def __init__(self, size):
        self.data = random.Random(size).randbytes(size)
        self.blob = Blob("index/a", size, digest_of([self.data]))
        self.fetched = 0

    def fetch(self, start, stop):
        self.fetched += stop - start
        return self.data[start:stop]

    def cost_of_reading(self, cache, start, stop):
        before = self.fetched
        assert cache.read(self.blob, start, stop, self.fetch) == self.data[start:stop]
        return self.fetched - before


def test_what_one_process_fetched_serves_the_next(tmp_path):
    remote = Remote(3 * PAGE + 5)
    assert remote.cost_of_reading(DiskCache(tmp_path, 10 * PAGE), 7, 3 * PAGE + 1) == 3 * PAGE + 5
    later = DiskCache(tmp_path, 10 * PAGE)
    for start, stop in ((0, 1), (PAGE - 1, PAGE + 1), (3 * PAGE, 3 * PAGE + 5)):
        assert remote.cost_of_reading(later, start, stop) == 0


def test_a_small_read_fetches_no_more_than_it_needs(tmp_path):
    assert Remote(3 * PAGE).cost_of_reading(DiskCache(tmp_path, 10 * PAGE), PAGE - 5, PAGE + 5) == 10


@pytest.mark.parametrize("capacity", [0, PAGE // 2, PAGE + 100, 5 * PAGE])
def test_the_cap_holds_and_other_files_stay(tmp_path, capacity):
    (tmp_path / "notes").touch()
    remote, cache = Remote(12 * PAGE), DiskCache(tmp_path, capacity)
    for page in range(12):
        remote.cost_of_reading(cache, page * PAGE, (page + 1) * PAGE)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= capacity
    DiskCache(tmp_path, 0)
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


@pytest.mark.parametrize(
    "spoil",
    [lambda page: b"", lambda page: page[:-1], lambda page: page[:99] + bytes([page[99] ^ 1]) + page[100:]],
    ids=["emptied", "cut", "flipped"],
)
def test_a_spoilt_page_is_fetched_again(tmp_path, spoil):
    remote, cache = Remote(PAGE), DiskCache(tmp_path, 10 * PAGE)
    remote.cost_of_reading(cache, 0, PAGE)
    (page,) = tmp_path.iterdir()
    page.write_bytes(spoil(page.read_bytes()))
    assert [remote.cost_of_reading(cache, 0, PAGE) for _ in range(2)] == [PAGE, 0]


def test_a_cache_folder_that_vanishes_costs_only_time(tmp_path):
    remote, cache = Remote(PAGE), DiskCache(tmp_path / "cache", 10 * PAGE)
    (tmp_path / "cache").rmdir()
    assert remote.cost_of_reading(cache, 0, PAGE) == PAGE


def test_damage_in_the_store_is_not_remembered_once_it_is_mended(s3, tmp_path):
    url = s3.new_url()

    def reopen():
        return open_store(url, s3.options, str(tmp_path), 10 * PAGE)

    blob, reader = reopen().put("releases/a", b"good"), reopen()
    reopen().put(blob.path, b"evil")
    with pytest.raises(DamageError):
        reader.read_blob(blob)
    reopen().put(blob.path, b"good")
    assert reader.read_blob(blob) == reopen().read_blob(blob) == b"good"


def test_a_warm_cache_spares_a_corpus_most_of_its_reading(s3, tmp_path):
    url, keys = s3.new_url(), np.random.default_rng(0).integers(1, 2**64, (20_000, 8), np.uint64)
    Corpus(url, s3.options, rule=Rule.preset("puffer")).ingest_keys(keys, release="history")
    cold, warm = (
        Corpus(url, s3.options, cache_dir=tmp_path).ingest_keys(keys[:10], release=name) for name in "ab"
    )
    assert cold.removed_historical == warm.removed_historical == 10
    assert warm.traffic.bytes_read < cold.traffic.bytes_read / 10
