"""What exclusions and priorities cost, beside a plain ingest of the same releases.

    python -m benchmarks.changes [--corpus FOLDER | --scale 1] [--evals FOLDER] [--repeats 3]

The text is that of `benchmarks.headline`. A corpus of your own needs the columns `url` and `text`.
--evals has benchmarks as JSON Lines, as for `benchmarks.passages`. Without it, the items are generated.
"""

import shutil
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.additions import write_hundredth, write_urls
from benchmarks.common import header, ingest_all, parser_with_corpus, releases_in, row, scratch, timed
from benchmarks.inputs import CRAWL, chosen_inputs
from benchmarks.passages.inputs import generated_items, read_evals
from puffer_core import Corpus

LISTED, PRESENT = 1_000_000, 300
ITEMS = 15_000


def urls_in(files: list[str]) -> list[str]:
    columns = (pq.read_table(file, columns=["url"])["url"] for file in files)
    return [url for column in columns for url in column[: PRESENT // len(files)].to_pylist()]


def one_round(inputs: Path, items: list[str]) -> dict[str, float]:
    releases, seconds = releases_in(inputs), {}
    with scratch() as folder:
        corpus = Corpus(folder / "corpus")
        pq.write_table(pa.table({"text": items}), benchmark := folder / "items.parquet")
        seconds["ingest"] = timed(ingest_all, corpus, releases).seconds

        sample = write_hundredth(folder / "sample.parquet", inputs)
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

        urls = write_urls(
            folder / "urls.txt",
            urls_in([url for url in corpus.files() if "/sample/" not in url][-2:]),
            LISTED,
        )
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
    parser = parser_with_corpus(__doc__)
    parser.add_argument("--evals", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    sets = read_evals(options.evals) if options.evals else [generated_items(ITEMS // 2, 260)]
    items = [text for items in sets for item in items for text in item][:ITEMS]
    rounds = [one_round(chosen_inputs(options, CRAWL), items) for _ in range(options.repeats)]
    header("work", "median s", "share of the ingest")
    for name in rounds[0]:
        row(name, median(one[name] for one in rounds), median(one[name] / one["ingest"] for one in rounds))


if __name__ == "__main__":
    main()
