"""Requests to object storage for a release with scattered duplicates, and for withdrawing what they repeat.

python -m benchmarks.requests [--history 4000000] [--documents 200000] [--duplicates 20000]
"""

import numpy as np

from benchmarks.common import header, parser_with, row, scratch
from benchmarks.generated import hashed, spelled, write_release
from puffer_core import Corpus
from tests.support.s3 import s3_server

RELEASES = 4
WORDS = 24


def texts(topics: np.ndarray):
    return spelled(hashed(topics, WORDS))


def scattered_duplicates(s3, folder, history: int, documents: int, duplicates: int, files: int) -> dict:
    url, rng = s3.new_url(), np.random.default_rng(0)
    for number, topics in enumerate(np.array_split(np.arange(history), RELEASES)):
        inputs = write_release(folder / f"old-{number}", map(texts, np.array_split(topics, 4)))
        Corpus(url, s3.options).ingest(inputs, release=inputs.name, publish=False)
    topics = np.arange(history, history + documents)
    copied = rng.choice(history, duplicates, replace=False)
    topics[rng.choice(documents, duplicates, replace=False)] = copied
    inputs = write_release(folder / "new", map(texts, np.array_split(topics, files)))
    # Each on a new object, which has nothing cached.
    ingested = Corpus(url, s3.options).ingest(inputs, release="new")
    withdrawn = Corpus(url, s3.options).withdraw("old-0")
    return {
        "removed": ingested.removed,
        "ingest": ingested.traffic.requests,
        "MB read": ingested.traffic.bytes_read // 10**6,
        "restored": withdrawn.restored,
        "still removed": int((copied >= history // RELEASES).sum()),
        "withdrawal": withdrawn.traffic.requests,
    }


def main() -> None:
    parser = parser_with(__doc__)
    for name, default in (("history", 4_000_000), ("documents", 200_000), ("duplicates", 20_000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--files", type=int, nargs="+", default=[1, 10, 100])
    options = parser.parse_args()
    header("files", "removed", "requests to ingest", "MB read", "restored", "requests to withdraw")
    for files in options.files:
        with scratch() as folder, s3_server(folder / "s3") as s3:
            counts = scattered_duplicates(
                s3, folder, options.history, options.documents, options.duplicates, files
            )
            row(files, *(counts[name] for name in ("removed", "ingest", "MB read", "restored", "withdrawal")))


if __name__ == "__main__":
    main()
