"""How long a snapshot and labels take on a large corpus of short texts with ids, and in how much memory.

    python -m benchmarks.training [--folder FOLDER] [--releases 20] [--memory 512MB]

FOLDER is that of `benchmarks.explain`, and is filled in the same way.
"""

from pathlib import Path

from benchmarks.common import header, parser_with, row, scratch, timed
from benchmarks.explain import FOLDER, build
from benchmarks.memory import in_own_process, own_peak_megabytes
from puffer_core import Corpus


def measure(url: str, method: str, keywords: dict) -> tuple[float, int]:
    return timed(getattr(Corpus(url), method), **keywords).seconds, own_peak_megabytes()


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--releases", type=int, default=20)
    parser.add_argument("--memory", default="512MB")
    options = parser.parse_args()
    corpus = build(options.folder.absolute(), options.releases)
    print(f"{corpus.status().documents:,} documents.")
    header("in a new process", "seconds", "peak RSS, MB")
    row("snapshot", *in_own_process(measure, corpus.url, "snapshot", {"name": "timed"}))
    corpus.snapshot("timed", delete=True)
    for run in ("labels, first", "labels"):
        with scratch() as folder:
            row(
                run,
                *in_own_process(measure, corpus.url, "labels", {"output": folder, "memory": options.memory}),
            )


if __name__ == "__main__":
    main()
