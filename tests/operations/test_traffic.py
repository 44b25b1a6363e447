"""What a release costs in requests and bytes on object storage."""

import numpy as np
from s3fs import S3FileSystem

from puffer_core import Corpus, Rule
from tests.support.scenes import overlapping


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
    report = Corpus(url, s3.options).ingest_keys(keys[::20_000], release="small")
    assert report.removed_historical == 20
    assert report.traffic.bytes_read < 0.05 * stored.bytes_written
