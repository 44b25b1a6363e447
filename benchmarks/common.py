"""What the benchmarks share."""

import argparse
import json
import os
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from puffer_core import Corpus


def parser_with(doc: str | None, *paths: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawTextHelpFormatter)
    for name in paths:
        parser.add_argument(name, type=Path)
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


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        if 0 < cell < 0.001:
            return f"{cell:.4f}"
        return f"{cell:.3f}" if 0 < cell < 0.1 else f"{cell:.2f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def row(*cells: object) -> None:
    print("|", " | ".join(map(_shown, cells)), "|", flush=True)


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def run_yardstick(script: Path, *arguments: object) -> dict:
    with scratch() as folder:
        return json.loads(subprocess.check_output([sys.executable, script, *map(str, arguments), folder]))


def key_stream(script: Path, releases: int, documents: int) -> Iterator[np.ndarray]:
    return runpy.run_path(str(script))["key_stream"](releases, documents)


def releases_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir())


class Ingested(NamedTuple):
    documents: int
    kept: int
    stages: Counter  # their seconds


def ingest_all(corpus: Corpus, releases: list) -> Ingested:
    reports = [corpus.ingest(release, release=os.path.basename(release)) for release in releases]
    stages = sum((Counter(report.seconds) for report in reports), Counter())
    return Ingested(sum(r.documents for r in reports), sum(r.kept for r in reports), stages)


def stage_times(stages: Counter) -> str:
    return ", ".join(f"{name} {seconds:.2f}" for name, seconds in stages.items() if seconds >= 0.005)


def puffer_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "puffer_core", *map(str, arguments)]


def command_seconds(*arguments: object) -> float:
    return timed(subprocess.check_output, puffer_command(*arguments)).seconds
