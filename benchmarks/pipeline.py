"""Text to Parquet through the Python API beside the yardstick, and withdrawal beside a replay.

    python -m benchmarks.pipeline CORPUS YARDSTICK [--repeats 5] [--skip-yardstick]

CORPUS holds one folder of Parquet files for each release. YARDSTICK is a script with the jobs `copy`
and `pipeline`, which docs/performance.md describes.
"""

from statistics import median

import pyarrow.parquet as pq

from benchmarks.common import (
    header,
    ingest_all,
    parser_with,
    releases_in,
    row,
    run_yardstick,
    scratch,
    stage_times,
    timed,
)
from puffer_core import Corpus, Rule


def one_run(preset, releases):
    with scratch() as folder:
        return timed(ingest_all, Corpus(folder, rule=Rule.preset(preset)), releases)


def withdrawal(releases):
    with scratch() as folder:
        corpus, replayed = Corpus(folder / "withdrawn"), Corpus(folder / "replayed")
        ingest_all(corpus, releases)
        seconds = timed(corpus.withdraw, releases[1].name).seconds
        replay = timed(ingest_all, replayed, [releases[0], *releases[2:]]).seconds
        tables = [
            {str(path.relative_to(root)): pq.read_table(path) for path in root.rglob("*.parquet")}
            for root in (folder / "withdrawn/data", folder / "replayed/data")
        ]
        assert tables[0] == tables[1], "the withdrawal and the replay publish different rows"
        return seconds, replay


def main() -> None:
    parser = parser_with(__doc__, "corpus", "yardstick")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--skip-yardstick", action="store_true")
    options = parser.parse_args()
    releases, repeats = releases_in(options.corpus), range(options.repeats)
    header("work", "median s", "best s", "times the yardstick", "kept", "seconds by stage")
    yardstick = float("nan")
    if not options.skip_yardstick:
        done = run_yardstick(options.yardstick, "pipeline", options.corpus)
        row("yardstick pipeline", yardstick := done["seconds"], "", 1.0, done["kept"], "")
        copies = [run_yardstick(options.yardstick, "copy", options.corpus)["seconds"] for _ in repeats]
        row("yardstick copy", median(copies), min(copies), yardstick / median(copies), "", "")
    for preset in ("puffer", "default"):
        one_run(preset, releases[:2])
        runs = sorted((one_run(preset, releases) for _ in repeats), key=lambda run: run.seconds)
        seconds, _, (_, kept, stages) = runs[len(runs) // 2]
        row(preset, seconds, runs[0].seconds, yardstick / seconds, kept, stage_times(stages))
    header("withdrawing the second release, s", "ingesting the others again, s")
    row(*map(median, zip(*(withdrawal(releases) for _ in range(3)), strict=True)))


if __name__ == "__main__":
    main()
