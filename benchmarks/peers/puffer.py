"""PUFFER from Python, with a durable commit for each release. A small ingest first loads the kernels."""

from pathlib import Path

from benchmarks.common import Timing, ingest_all, releases_in, scratch, timed, total
from benchmarks.generated import key_stream
from benchmarks.inputs import Input, input_folder
from puffer_core import Corpus, Rule


def texts(output: Path, inputs: Path, preset: str = "default", **options: object) -> Timing:
    def ingest(url: Path, folder: Path) -> Timing:
        return timed(ingest_all, Corpus(url, rule=Rule.preset(preset)), releases_in(folder), **options)

    with scratch() as folder:
        ingest(folder, input_folder(Input(size="small")))
    return ingest(output, inputs)


def keys(output: Path, releases: int, documents: int) -> Timing:
    def ingest(url: Path, each: int) -> Timing:
        corpus, stream = Corpus(url, rule=Rule.preset("puffer")), enumerate(key_stream(releases, each))
        return total(timed(corpus.ingest_keys, rows, release=str(number)) for number, rows in stream)

    with scratch() as folder:
        ingest(folder, 1000)
    return ingest(output, documents)
