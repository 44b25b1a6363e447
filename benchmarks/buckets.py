"""The worst buckets: a million copies of one text, and a million pages on one template.

python -m benchmarks.buckets [--documents 1000000]
"""

import numpy as np

from benchmarks.common import header, parser_with, row, scratch, stage_times, timed
from benchmarks.generated import hashed, spelled, write_release
from puffer_core import Corpus

WORDS, FILE_ROWS = 240, 50_000
# The words that all pages share. Two thirds of a page is a pairwise Jaccard similarity of 0.5.
SHARED = {"unrelated": 0, "copies of one text": WORDS, "one template": WORDS * 2 // 3}


def pages(first: int, shared: int):
    words = hashed(np.arange(first + 1, first + 1 + FILE_ROWS), WORDS)
    words[:, :shared] = hashed(np.zeros(1), WORDS)[:, :shared]
    return spelled(words)


def measure(documents: int, shared: int):
    with scratch() as folder:
        inputs = write_release(folder / "in", (pages(at, shared) for at in range(0, documents, FILE_ROWS)))
        return timed(Corpus(folder / "out").ingest, inputs, release="r")


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000)
    documents = parser.parse_args().documents
    measure(1, SHARED["one template"])
    header("pages", "seconds", "times unrelated", "kept", "crowded keys", "seconds by stage")
    unrelated = None
    for name, shared in SHARED.items():
        seconds, _, report = measure(documents, shared)
        unrelated = unrelated or seconds
        row(
            name,
            seconds,
            seconds / unrelated,
            report.kept,
            report.crowded_keys,
            stage_times(report.seconds),
        )


if __name__ == "__main__":
    main()
