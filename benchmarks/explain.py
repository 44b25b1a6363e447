"""How long `explain`, `report` and the Corpus page take on a large corpus.

    python -m benchmarks.explain [--folder FOLDER] [--releases 20] [--no-airflow]

Generates releases of a million short texts with UUIDs, and ingests those that FOLDER does not have yet.
Twenty take 15 GB there, which is left for the next run. By default it lies under TMPDIR.
"""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import CACHE, command_seconds, header, parser_with, row, timed
from benchmarks.generated import as_strings, spelled
from puffer_core import Corpus

FILES, FILE_ROWS = 4, 250_000
WORDS = 32
COPIES = 0.3
RUNS = 5
FOLDER = CACHE / "large-corpus"


def file_table(number: int, topics: list[np.ndarray]) -> pa.Table:
    """A text follows from its topic. A copy takes that of an earlier document, and may change one word."""
    chance = np.random.default_rng(number)
    own = chance.integers(1 << 63, size=FILE_ROWS, dtype=np.uint64)
    topics.append(own)
    copies = np.flatnonzero(chance.random(FILE_ROWS) < COPIES)
    own[copies] = chance.choice(np.concatenate(topics), len(copies))
    words = (own[:, None] * np.random.default_rng(0).integers(1 << 63, size=WORDS, dtype=np.uint64)) >> 48
    edited = copies[::2]
    words[edited, chance.integers(WORDS, size=len(edited))] ^= 1
    ids = np.tile(np.frombuffer(b"<urn:uuid:xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx>", np.uint8), (FILE_ROWS, 1))
    ids[:, ids[0] == ord("x")] = chance.choice(np.frombuffer(b"0123456789abcdef", np.uint8), (FILE_ROWS, 32))
    return pa.table({"id": as_strings(ids), "text": spelled(words)})


def build(folder: Path, releases: int) -> Corpus:
    corpus = Corpus(folder / "corpus")
    if corpus.exists() and len(corpus.status().releases) >= releases:
        return corpus
    topics: list[np.ndarray] = []
    for release in range(releases):
        (inputs := folder / f"r{release:02}").mkdir(parents=True, exist_ok=True)
        for part in range(FILES):
            table = file_table(release * FILES + part, topics)
            pq.write_table(table, inputs / f"part-{part}.parquet", use_dictionary=False)
        corpus.ingest(inputs, release=inputs.name)
    return corpus


def measure(name: str, action: Callable[[], object]) -> None:
    seconds = [timed(action).seconds for _ in range(RUNS)]
    row(name, seconds[0], statistics.median(seconds))


def measure_pages(home: Path, corpus: Corpus, pages: dict[str, str]) -> None:
    from benchmarks.embedded import airflow_for, pages_of

    with airflow_for(home, url=corpus.url) as airflow, pages_of(airflow) as http:
        for name, path in pages.items():
            measure(f"page: {name}", partial(http.get, path))


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    parser.add_argument("--releases", type=int, default=20)
    parser.add_argument("--no-airflow", action="store_true")
    options = parser.parse_args()
    corpus = build(options.folder.absolute(), options.releases)
    status = corpus.status()
    last = status.releases[-1].name
    removed = corpus.removals(last).to_table().to_pylist()[-1]  # the last row, so the slowest to reach
    text = corpus.explain(removed["id"]).documents[0].document.excerpt

    def puffer(command: str, *arguments: object) -> Callable[[], object]:
        return partial(command_seconds, command, corpus.url, *arguments)

    print(f"{status.documents:,} documents, {status.kept:,} kept.")
    header("", "first, s", f"median of {RUNS}, s")
    place = ["--release", last, "--file", removed["file"], "--row", removed["row"]]
    measure("`puffer explain --id`", puffer("explain", "--id", removed["id"]))
    measure("`puffer explain --file --row`", puffer("explain", *place))
    measure("`puffer explain --text`", puffer("explain", "--text", text))
    measure("`puffer report`", puffer("report", "--output", options.folder / "report.html"))
    if not options.no_airflow:
        pages = {
            "overview": "",
            "explain by id": f"explain?id={removed['id']}",
            "release": f"release?name={last}",
            "removals": "removals?page=1000",
        }
        measure_pages(options.folder / "airflow", corpus, pages)


if __name__ == "__main__":
    main()
