"""What exclusions and priorities cost, beside a plain ingest of the same releases.

    python -m benchmarks.changes LARGE EVALS [--repeats 3]

LARGE is what `yardstick.py large` makes: releases of Parquet files with `id`, `url` and `text`.
EVALS has benchmarks as JSON Lines, as for `benchmarks.passages`.
"""

import shutil
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import header, ingest_all, parser_with, releases_in, row, scratch, timed
from benchmarks.passages import inputs
from puffer_core import Corpus

LISTED, PRESENT = 1_000_000, 300


def write_list(path: Path, files: list[str]) -> Path:
    """Those that are present lie in the two `files`."""
    present = [pq.read_table(file, columns=["url"])["url"][: PRESENT // 2].to_pylist() for file in files]
    absent = (f"https://s{at % 997}.example/absent-{at}" for at in range(LISTED - PRESENT))
    path.write_text("\n".join([*present[0], *present[1], *absent]))
    return path


def write_hundredth(path: Path, files: list[Path], documents: int) -> Path:
    """Half of it repeats rows of one file, and half is new."""
    texts = pq.read_table(files[0], columns=["text"])["text"][: documents // 200].to_pylist()
    pq.write_table(pa.table({"text": texts + [one[::-1] for one in texts]}), path, compression="zstd")
    return path


def one_round(releases: list[Path], items: list[str]) -> dict[str, float]:
    files, seconds = sorted(releases[0].glob("*.parquet")), {}
    with scratch() as folder:
        corpus = Corpus(folder / "corpus")
        pq.write_table(pa.table({"text": items}), benchmark := folder / "items.parquet")
        seconds["ingest"], _, ingested = timed(ingest_all, corpus, releases)

        sample = write_hundredth(folder / "sample.parquet", files, ingested.documents)
        seconds["ingest 1% more"] = timed(corpus.ingest, sample, release="sample").seconds
        corpus.withdraw("sample")
        seconds["ingest it on top"], _, report = timed(corpus.ingest, sample, release="sample", priority=1)
        rewritten = sorted(corpus.files(), key=lambda url: -Path(url).stat().st_mtime)
        rewritten = [url for url in rewritten if "/sample/" not in url][: report.restoration.files_rewritten]
        seconds["copy the files that this rewrote"] = sum(
            timed(
                lambda url: pq.write_table(pq.read_table(url), folder / "copy", compression="zstd"), url
            ).seconds
            for url in rewritten
        )

        urls = write_list(folder / "urls.txt", corpus.files()[-2:])
        seconds["exclude a million URLs"], _, receipt = timed(
            corpus.exclude, name="x", values=urls, column="url"
        )
        assert receipt.entries_unmatched == LISTED - PRESENT
        seconds[f"exclude {len(items):,} items"] = timed(corpus.exclude, name="y", passages=benchmark).seconds

        live = {"those URLs": {"values": urls, "column": "url"}, "those items": {"passages": benchmark}}
        for name, exclusion in live.items():
            shutil.rmtree(corpus.url)
            (corpus := Corpus(corpus.url)).create()
            corpus.exclude(name="x", **exclusion)
            seconds[f"ingest with {name} live"] = timed(ingest_all, corpus, releases).seconds
    return seconds


def main() -> None:
    parser = parser_with(__doc__, "large", "evals")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    items = [text for items in inputs.read_evals(options.evals) for item in items for text in item][:15_000]
    rounds = [one_round(releases_in(options.large), items) for _ in range(options.repeats)]
    header("work", "median s", "share of the ingest")
    for name in rounds[0]:
        row(name, median(one[name] for one in rounds), median(one[name] / one["ingest"] for one in rounds))


if __name__ == "__main__":
    main()
