"""PUFFER beside datatrove from Parquet to Parquet, and beside datasketch on the yardstick's key stream.

    python -m benchmarks.peers CORPUS YARDSTICK [--parts texts keys] [--releases 10] [--documents 100000]

CORPUS holds one folder of Parquet files for each release. YARDSTICK is the script that docs/performance.md
describes. Each contender runs in a new process. The memory is the peak of that process and all below it.
"""

import os

from benchmarks.common import header, parser_with, row
from benchmarks.peers.isolation import measure

OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def table(title: str, contenders: dict[str, tuple]) -> list[int]:
    """The first is ours. Returns how many each kept."""
    header(title, "seconds", "times the first", "kept", "peak memory, MB")
    results = []
    for name, call in contenders.items():
        if call[0].startswith("puffer:"):
            measure(*call)  # fills the kernel cache and the page cache
        seconds, kept, peak = measure(*call)
        results.append((seconds, kept))
        row(name, seconds, seconds / results[0][0], kept, peak)
    return [kept for _, kept in results]


def main() -> None:
    parser = parser_with(__doc__, "corpus", "yardstick")
    parser.add_argument("--parts", nargs="+", default=["texts", "keys"], choices=["texts", "keys"])
    parser.add_argument("--releases", type=int, default=10)
    parser.add_argument("--documents", type=int, default=100_000, help="rows of keys in a release")
    options = parser.parse_args()
    os.environ |= OFFLINE
    corpus, stream = options.corpus.absolute(), (options.yardstick, options.releases, options.documents)
    if "texts" in options.parts:
        contenders = {
            "PUFFER, `fineweb` preset: word 5-grams, 14 bands of 8": ("puffer:texts", corpus, "fineweb"),
            "PUFFER, default rule": ("puffer:texts", corpus, "default"),
            "datatrove, word 5-grams, 14 bands of 8": ("datatrove_minhash:run", corpus, False),
            "the same, with words cut at whitespace": ("datatrove_minhash:run", corpus, True),
        }
        table("Parquet to Parquet", contenders)
    if "keys" in options.parts:
        contenders = {
            "PUFFER, `ingest_keys`": ("puffer:keys", *stream),
            "datasketch MinHashLSH": ("datasketch_lsh:run", *stream, False),
            "datasketch LSHBloom": ("datasketch_lsh:run", *stream, True),
        }
        ours, exact, _ = table(
            f"{options.releases} releases of {options.documents:,} rows of keys", contenders
        )
        if ours != exact:
            raise SystemExit("PUFFER and MinHashLSH are both exact, and should have kept the same rows.")


if __name__ == "__main__":
    main()
