"""Time and peak memory with `memory="512MB"`, at full size and at a tenth of it.

    python -m benchmarks.scale [--cases releases one-release texts] [--sizes 0.1 1]

Each case runs in a process of its own. Making the input is left out of the time, not out of the memory.
The largest takes 20 GB under TMPDIR.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.common import header, parser_with, row, scratch, seconds_of
from benchmarks.generated import key_rows, short_texts, write_release
from puffer_core import Corpus, Rule

MEMORY = "512MB"
BATCH = 125_000
CASES = {"releases": (100_000_000, 40), "one-release": (50_000_000, 1), "texts": (20_000_000, 4)}


def ingest_keys(folder: Path, documents: int, releases: int) -> float:
    corpus, each, making = Corpus(folder / "corpus", rule=Rule.preset("puffer")), documents // releases, 0.0

    def batches(first):
        nonlocal making
        for at in range(first, first + each, BATCH):
            start = time.perf_counter()
            keys = key_rows(at, min(BATCH, first + each - at))
            making += time.perf_counter() - start
            yield keys

    start = time.perf_counter()
    for number in range(releases):
        corpus.ingest_keys(batches(number * each), release=str(number), memory=MEMORY)
    return time.perf_counter() - start - making


def ingest_texts(folder: Path, documents: int, releases: int) -> float:
    corpus, each, seconds = Corpus(folder / "corpus"), documents // releases, 0.0
    for first in range(0, documents, each):
        files = (short_texts(at, min(BATCH, each)) for at in range(first, first + each, BATCH))
        inputs = write_release(folder / str(first), files)
        seconds += seconds_of(lambda inputs=inputs: corpus.ingest(inputs, release=inputs.name, memory=MEMORY))
    return seconds


def measure(case: str, size: float):
    documents, releases = int(CASES[case][0] * size), CASES[case][1]
    with scratch() as folder:
        seconds = (ingest_texts if case == "texts" else ingest_keys)(folder, documents, releases)
        corpus = Corpus(folder / "corpus")
        kept = sum(release.kept for release in corpus.status().releases)
        stored = sum(found.size for part in ("index", "releases") for found in corpus.site().store.walk(part))
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 // 10**6
    return documents, kept, seconds, int(documents / seconds), peak, stored // documents


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--sizes", nargs="+", type=float, default=[0.1, 1])
    options = parser.parse_args()
    header("case", "documents", "kept", "seconds", "documents a second", "peak RSS, MB", "bytes a document")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in options.cases:
            pool.submit(measure, case, 0.001).result()  # compiles the kernels
            for size in options.sizes:
                row(case, *pool.submit(measure, case, size).result())


if __name__ == "__main__":
    main()
