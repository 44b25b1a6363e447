"""What the benchmarks share."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from puffer_core import Corpus

# Generated inputs are kept here for the next run.
CACHE = Path(tempfile.gettempdir(), "puffer-benchmark-inputs")
# Daft and Hugging Face would report their use over the network.
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DAFT_ANALYTICS_ENABLED": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}


def parser_with(doc: str | None, *paths: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)
    for name in paths:
        parser.add_argument(name, type=Path)
    return parser


def parser_with_corpus(doc: str | None) -> argparse.ArgumentParser:
    either = (parser := parser_with(doc)).add_mutually_exclusive_group()
    either.add_argument("--corpus", type=Path, help="real text: a folder of Parquet files for each release")
    either.add_argument("--scale", type=float, default=1, help="multiplies the generated documents")
    return parser


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder under TMPDIR. What earlier work left for the disk to write is written first."""
    os.sync()
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


class Timing(NamedTuple):
    seconds: float
    processor: float  # of this process and its children, which other work on the machine disturbs far less
    result: Any = None


def _processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work: Callable, /, *arguments: object, **keywords: object) -> Timing:
    start, spent = time.perf_counter(), _processor_seconds()
    result = work(*arguments, **keywords)
    return Timing(time.perf_counter() - start, _processor_seconds() - spent, result)


def median_run(run: Callable[[], Timing], repeats: int, enough: float = float("inf")) -> Timing:
    """No further run starts once they have taken `enough` seconds. Of two middle ones, the faster."""
    runs = [run()]
    while len(runs) < repeats and sum(one.seconds for one in runs) < enough:
        runs.append(run())
    return sorted(runs, key=lambda one: one.seconds)[(len(runs) - 1) // 2]


def shown(cell: object) -> str:
    if isinstance(cell, float):
        if 0 < cell < 0.001:
            return f"{cell:.4f}"
        return f"{cell:.3f}" if 0 < cell < 0.1 else f"{cell:.2f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def row(*cells: object) -> None:
    print("|", " | ".join(map(shown, cells)), "|", flush=True)


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def releases_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir())


def parquet_files(folder: Path) -> list[Path]:
    """Of all its releases, in order."""
    return sorted(folder.glob("*/*.parquet"))


class Outcome(NamedTuple):
    kept: int
    seconds: Mapping[str, float] = {}  # by stage


def _together(reports: list) -> Outcome:
    stages = sum((Counter(report.seconds) for report in reports), Counter())
    return Outcome(sum(report.kept for report in reports), stages)


def total(runs: Iterable[Timing]) -> Timing:
    """Of runs whose results are outcomes or ingest reports."""
    seconds, processor, reports = zip(*runs, strict=True)
    return Timing(sum(seconds), sum(processor), _together(reports))


def ingest_all(corpus: Corpus, releases: list, **options: object) -> Outcome:
    return _together([corpus.ingest(one, release=os.path.basename(one), **options) for one in releases])


def stage_times(stages: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {seconds:.2f}" for name, seconds in stages.items() if seconds >= 0.005)


def puffer_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "puffer_core", *map(str, arguments)]


def command_seconds(*arguments: object) -> float:
    return timed(subprocess.check_output, puffer_command(*arguments)).seconds
