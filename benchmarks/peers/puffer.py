"""PUFFER from Python, with a durable commit for each release. Loading the kernels is part of the time."""

from pathlib import Path

from benchmarks.common import ingest_all, key_stream, releases_in, scratch, timed
from puffer_core import Corpus, Rule


def texts(corpus: Path, preset: str) -> tuple[float, int]:
    with scratch() as folder:
        took = timed(ingest_all, Corpus(folder, rule=Rule.preset(preset)), releases_in(corpus))
    return took.seconds, took.result.kept


def keys(yardstick: Path, releases: int, documents: int) -> tuple[float, int]:
    with scratch() as folder:
        corpus, stream = (
            Corpus(folder, rule=Rule.preset("puffer")),
            key_stream(yardstick, releases, documents),
        )
        runs = [timed(corpus.ingest_keys, rows, release=str(number)) for number, rows in enumerate(stream)]
    return sum(run.seconds for run in runs), sum(run.result.kept for run in runs)
