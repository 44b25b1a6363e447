"""The same releases into a local folder and into MinIO on loopback, and a small release into a large index.

    python -m benchmarks.object_storage [--corpus FOLDER | --scale 1] [--history 20000000]

The text is 160 MB of generated pages, and is read from a local folder. Needs `minio` on PATH.
"""

import asyncio
from contextlib import contextmanager
from statistics import median
from unittest import mock

from s3fs import S3FileSystem

from benchmarks.common import header, ingest_all, parser_with_corpus, releases_in, row, scratch, timed
from benchmarks.generated import key_rows
from benchmarks.inputs import Input, chosen_inputs
from puffer_core import Corpus, Rule
from tests.support.s3 import s3_server

HISTORY_RELEASES = 40


@contextmanager
def delayed(seconds):
    """Yields a list that gains an item for each request that is sent."""
    send, requests = S3FileSystem._call_s3, []

    async def slow(self, method, *arguments, **keywords):
        requests.append(method)
        await asyncio.sleep(seconds)
        return await send(self, method, *arguments, **keywords)

    with mock.patch.object(S3FileSystem, "_call_s3", slow):
        yield requests


def whole_corpus(s3, releases, delay):
    with scratch() as folder, delayed(delay or 0) as requests:
        corpus = Corpus(folder) if delay is None else Corpus(s3.new_url(), s3.options)
        return timed(ingest_all, corpus, releases).seconds, len(requests)


def small_release(s3, documents):
    url, each = s3.new_url(), documents // HISTORY_RELEASES
    corpus = Corpus(url, s3.options, rule=Rule.preset("puffer"))
    with delayed(0) as requests:
        for first in range(0, documents, each):
            corpus.ingest_keys(key_rows(first, each), release=str(first))
    print(f"\n{documents:,} key rows in {HISTORY_RELEASES} releases took {len(requests):,} requests.")
    stored = {f.path: f.size for f in corpus.session().store.walk("index")}
    live = sum(n for s in corpus.status().segments for path, n in stored.items() if f"/{s.id}/" in path)
    header("100 documents, delay in ms", "seconds", "requests", "MB read", "of the live segments")
    for number, delay in enumerate((0, 0.03)):
        keys, fresh = key_rows(documents + 100 * number, 100), Corpus(url, s3.options)
        with delayed(delay) as requests:
            seconds = timed(fresh.ingest_keys, keys, release=f"small-{number}").seconds
        read = fresh.session().store.traffic.bytes_read
        row(int(delay * 1000), seconds, len(requests), read / 1e6, f"{read / live:.1%}")


def main() -> None:
    parser = parser_with_corpus(__doc__)
    parser.add_argument("--history", type=int, default=20_000_000)
    options = parser.parse_args()
    releases = releases_in(chosen_inputs(options, Input()))
    with scratch() as folder, s3_server(folder) as s3:
        assert s3.is_minio, "minio is not on PATH"
        whole_corpus(s3, releases[:2], 0)
        header("corpus", "median of 5, s", "times local", "requests")
        local = None
        for name, delay in {"local": None, "MinIO": 0, "MinIO, 30 ms added to each request": 0.03}.items():
            seconds, requests = map(
                median, zip(*(whole_corpus(s3, releases, delay) for _ in range(5)), strict=True)
            )
            local = local or seconds
            row(name, seconds, seconds / local, requests)
        if options.history:
            small_release(s3, options.history)


if __name__ == "__main__":
    main()
