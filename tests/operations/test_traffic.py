"""What a release costs in requests and bytes on object storage."""

from itertools import pairwise

import numpy as np
import pytest
from s3fs import S3FileSystem

from benchmarks.requests import scattered_duplicates
from puffer_core import Corpus, Rule
from puffer_core.sizes import SIZES
from tests.support.releases import make_release, text
from tests.support.scenes import overlapping
from tests.support.tasks import DagRun


def test_a_small_release_keeps_to_its_budget_of_requests(s3, tmp_path, monkeypatch):
    url, sent, send = s3.new_url(), [], S3FileSystem._call_s3
    for number in range(3):
        overlapping(tmp_path, f"r{number}", 2 * number).ingest(Corpus(url, s3.options))

    async def counted(self, method, *arguments, **keywords):
        sent.append(method)
        return await send(self, method, *arguments, **keywords)

    monkeypatch.setattr(S3FileSystem, "_call_s3", counted)
    report = overlapping(tmp_path, "new", 6).ingest(Corpus(url, s3.options))
    assert len(sent) <= 55, sent
    # s3fs asks twice when a listing comes back empty.
    assert len(sent) - 2 <= report.traffic.requests <= len(sent)


def test_a_small_release_reads_little_of_a_large_index(s3):
    url, keys = s3.new_url(), np.random.default_rng(0).integers(1, 2**64, (400_000, 8), np.uint64)
    stored = Corpus(url, s3.options, rule=Rule.preset("puffer")).ingest_keys(keys, release="large").traffic
    report = Corpus(url, s3.options).ingest_keys(keys[:1], release="small")
    assert report.removed_historical == 1
    assert report.traffic.bytes_read < 0.05 * stored.bytes_written


def test_bookkeeping_is_linear_in_tasks_and_slices(tmp_path, monkeypatch):
    monkeypatch.setattr(SIZES, "slice_bytes", 1)

    def requests(slices):
        release = make_release(
            tmp_path, "r", {f"{at}.parquet": [text(at), text(at + 1)] for at in range(slices)}
        )
        run = DagRun.ingest(
            Corpus(tmp_path / f"corpus-{slices}"), release.folder, release="r", min_tasks=slices
        )
        assert run.whole().kept == slices + 1
        assert set(run.ticket.tasks.values()) == {1, slices}
        return run.requests

    for fewer, more in pairwise(map(requests, (8, 16, 32))):
        assert {task: more[task] / count for task, count in fewer.items() if more[task] > 2.2 * count} == {}


@pytest.mark.parametrize("files", [1, 10])
def test_requests_grow_with_bytes_and_not_with_duplicates(files, s3, tmp_path):
    """`python -m benchmarks.requests` has forty times this history, and the same number of duplicates."""
    counts = scattered_duplicates(
        s3, tmp_path, history=100_000, documents=30_000, duplicates=20_000, files=files
    )
    assert counts["removed"] == counts["restored"] + counts["still removed"] == 20_000
    assert counts["ingest"] < 200
    assert counts["withdrawal"] < 200
