"""Every request that one release makes, as a scale model of the average one of 40 in a billion documents.

    python -m benchmarks.projection

It has a twentieth as many documents as its history, of 3 KB each, and a tenth of them repeat scattered
earlier ones. Its inputs lie on S3 too, each stage runs as separate tasks, and a proxy does the counting.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from benchmarks.common import header, row, scratch
from benchmarks.generated import hashed, spelled, write_release
from benchmarks.requests import texts
from puffer_core import Corpus
from tests.support.proxy import faulty_proxy
from tests.support.s3 import s3_server
from tests.support.tasks import DagRun

HISTORY, DOCUMENTS, DUPLICATES, FILES = 4_000_000, 200_000, 20_000, 6
KINDS = {
    "inputs": "/landing",
    "stored keys": "/keys-",
    "stored signatures": "/signatures-",
    "staging and publishing": "/staged-|/data/",
    "sorted runs": "/run-",
    "candidates and matches": "/(spill|bits|copies)-",
    "ids, removal lists and bits": "/(ids|removals|removed)-",
    "manifests, records and receipts": "",
}


def count(requests: list) -> Counter:
    return Counter(
        next(kind for kind, pattern in KINDS.items() if re.search(pattern, str(one))) for one in requests
    )


def mixed(topics: np.ndarray) -> pa.Array:
    """The history's texts are short, since only their number matters to the index."""
    return pa.concat_arrays(
        [texts(topics[topics < HISTORY]), spelled(hashed(topics[topics >= HISTORY], 550))]
    )


def main() -> None:
    with scratch() as folder, s3_server(folder / "s3") as s3, faulty_proxy(s3) as proxy:
        url, landing = s3.new_url(), f"{s3.new_url()}/landing"
        for number, topics in enumerate(np.array_split(np.arange(HISTORY), 4)):
            inputs = write_release(folder / f"old-{number}", map(texts, np.array_split(topics, 4)))
            Corpus(url, s3.options).ingest(inputs, release=inputs.name, publish=False)
        topics, rng = np.arange(HISTORY, HISTORY + DOCUMENTS), np.random.default_rng(0)
        topics[rng.choice(DOCUMENTS, DUPLICATES, replace=False)] = rng.choice(HISTORY, DUPLICATES, False)
        inputs = write_release(folder / "new", map(mixed, np.array_split(topics, FILES)))
        s3.fs.put(f"{inputs}/", landing, recursive=True)

        corpus = Corpus(url, proxy.options)
        run = DagRun.ingest(corpus, landing, release="new")
        assert run.whole().removed == DUPLICATES
        ingest, proxy.requests = count(proxy.requests), []
        DagRun.compact(corpus, everything=True).whole()
        merge = count(proxy.requests)
        print(f"{s3.fs.du(landing) // 10**6} MB of input. Tasks: {run.ticket.tasks}")
        stored = {name: s3.fs.du(f"{url}/{name}") // 10**6 for name in ("index", "releases", "data")}
        print(f"MB stored: {stored}")
    header("requests for", "the ingest", f"merging {HISTORY + DOCUMENTS:,} documents")
    for kind in KINDS:
        row(kind, ingest[kind], merge[kind])


if __name__ == "__main__":
    main()
