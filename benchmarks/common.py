"""What the benchmarks of ingest and withdrawal share."""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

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


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(*cells: object) -> None:
    shown = (f"{c:,}" if isinstance(c, int) else f"{c:.2f}" if isinstance(c, float) else c for c in cells)
    print("|", " | ".join(map(str, shown)), "|", flush=True)


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def run_yardstick(script: Path, *arguments: object) -> dict:
    with scratch() as folder:
        return json.loads(subprocess.check_output([sys.executable, script, *map(str, arguments), folder]))


def key_stream(script: Path, releases: int, documents: int) -> Iterator[np.ndarray]:
    return runpy.run_path(str(script))["key_stream"](releases, documents)


def releases_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir())


def ingest_all(corpus: Corpus, releases: list) -> tuple[float, int, Counter]:
    """Seconds, documents kept, and seconds by stage."""
    start = time.perf_counter()
    reports = [corpus.ingest(release, release=os.path.basename(release)) for release in releases]
    stages = sum((Counter(report.seconds) for report in reports), Counter())
    return time.perf_counter() - start, sum(report.kept for report in reports), stages


def stage_times(stages: Counter) -> str:
    return ", ".join(f"{name} {seconds:.2f}" for name, seconds in stages.items() if seconds >= 0.005)


def command_seconds(*arguments: object) -> float:
    command = [sys.executable, "-m", "puffer_core", *map(str, arguments)]
    return seconds_of(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
