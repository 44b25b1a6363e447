"""PUFFER beside the fastest rival and a plain copy, from Parquet to Parquet; and a cold start.

    python -m benchmarks.headline [--corpus FOLDER | --scale 1] [--rows rival default ...] [--repeats 1]

The text is 1.7 GB of generated pages, 15% of them copies, in two releases of eight files. Each row runs in a
new process. Only the command's time includes imports and loading compiled code.
"""

import json
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.cold import new_installation
from benchmarks.common import (
    Outcome,
    header,
    median_run,
    parquet_files,
    parser_with_corpus,
    puffer_command,
    releases_in,
    row,
    scratch,
    stage_times,
    timed,
    total,
)
from benchmarks.inputs import CRAWL, Input, chosen_inputs, documents_in, input_folder
from benchmarks.memory import command_with_peak
from benchmarks.peers.isolation import Measured, measure
from puffer_core.threads import usable_cores

ROW_GROUP_ROWS = 1000


def as_one_file(inputs: Path) -> Measured:
    files = parquet_files(inputs)
    with scratch() as folder:
        (release := folder / "all").mkdir()
        with pq.ParquetWriter(
            release / "all.parquet", pq.read_schema(files[0]), compression="zstd"
        ) as writer:
            for file in files:
                writer.write_table(pq.read_table(file), ROW_GROUP_ROWS)
        return measure("puffer:texts", folder)


def by_command(inputs: Path) -> Measured:
    runs, peaks = [], []
    with scratch() as folder:
        for release in releases_in(inputs):
            took, peak = command_with_peak("ingest", folder, release, "--release", release.name, "--json")
            report = json.loads(took.result)
            runs.append(took._replace(result=Outcome(report["kept"], report["seconds"])))
            peaks.append(peak)
        return Measured.of(total(runs), max(peaks), folder)


ROWS: dict[str, tuple[str, Callable[[Path], Measured]]] = {
    "rival": ("Daft and NumPy, in memory", partial(measure, "daft_minhash:run")),
    "copy": ("a plain copy", partial(measure, "in_memory:copy")),
    "default": ("PUFFER", partial(measure, "puffer:texts")),
    "no-publish": ("PUFFER, `--no-publish`", partial(measure, "puffer:texts", publish=False)),
    "workers": ("PUFFER, `--workers 64`", partial(measure, "puffer:texts", workers=64)),
    "one-file": ("PUFFER, the same text as one file", as_one_file),
    "command": ("`puffer ingest`, once for each release", by_command),
}
BASELINES = ("rival", "copy")


def compare(inputs: Path, names: list[str], repeats: int) -> None:
    files = parquet_files(inputs)
    megabytes = sum(len(file.read_bytes()) for file in files) / 1e6  # and so they are in the page cache
    print(f"{documents_in(inputs):,} documents in {len(files)} files of {megabytes:,.0f} MB in all.")
    header(
        *("work", "seconds", "processor", "peak memory, MB", "kept", "output bytes", "other bytes"),
        *("times as fast as the rival", "seconds by stage"),
    )
    done = {}
    for name in names:
        title, run = ROWS[name]
        done[name] = one = median_run(partial(run, inputs), repeats)
        ratio = done["rival"].seconds / one.seconds if "rival" in done else ""
        row(title, *one[:-1], ratio, stage_times(one.stages))
    if len({one.kept for name, one in done.items() if name not in BASELINES}) > 1:
        raise SystemExit("Every run of PUFFER should have kept the same rows.")


def cold_start() -> None:
    release = releases_in(input_folder(Input(size="small")))[0]

    def show(title: str, environment: dict[str, str], *arguments: object) -> None:
        row(
            title,
            *timed(subprocess.check_output, puffer_command(*arguments), env=os.environ | environment)[:2],
        )

    def ingest(title: str, environment: dict[str, str]) -> None:
        with scratch() as folder:
            show(title, environment, "ingest", folder, release, "--release", "first", "--json")

    header("100 pages, in a new installation", "seconds", "processor")
    with new_installation() as environment:
        ingest("the first `puffer ingest`", environment)
        ingest("the second", environment)
    with new_installation() as environment:
        show("`puffer warm`", environment, "warm")
        ingest("the first `puffer ingest` after it", environment)


def main() -> None:
    parser, choices = parser_with_corpus(__doc__), [*ROWS, "cold"]
    parser.add_argument("--rows", nargs="+", default=choices, choices=choices)
    parser.add_argument("--repeats", type=int, default=1, help="a row is the median of so many runs")
    options = parser.parse_args()
    print(f"{usable_cores()} cores, load {os.getloadavg()[0]:.1f}.")
    if names := [name for name in ROWS if name in options.rows]:
        # An ingest of more than a few pages may need more kernels.
        measure("puffer:texts", input_folder(CRAWL, 0.02))
        compare(chosen_inputs(options, CRAWL), names, options.repeats)
    if "cold" in options.rows:
        cold_start()


if __name__ == "__main__":
    main()
