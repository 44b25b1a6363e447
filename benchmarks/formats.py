"""Ingest time in each format, beside the time to decompress and compress the same files and do no more.

    python -m benchmarks.formats CORPUS [--formats .parquet .jsonl.zst]

CORPUS has a folder of Parquet files for each release, with the columns `id` and `text`.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from puffer_core import Corpus
from puffer_core.documents.compression import compress, decompress
from puffer_core.documents.formats import format_of
from puffer_core.threads import usable_cores

ENDINGS = [".parquet", ".arrow", ".jsonl", ".jsonl.zst", ".jsonl.gz", ".jsonl.bz2", ".wet", ".wet.gz"]
PIECE_BYTES = 8 << 20


class Timing(NamedTuple):
    wall: float
    processor: float  # which other work on the machine disturbs far less

    def __str__(self) -> str:
        return f"{self.wall:.2f} / {self.processor:.2f}"


def best_of(repeats: int, work: Callable[[], object]) -> Timing:
    timings = []
    for _ in range(repeats):
        wall, processor = time.perf_counter(), time.process_time()
        work()
        timings.append(Timing(time.perf_counter() - wall, time.process_time() - processor))
    return Timing(*map(min, zip(*timings, strict=True)))


def wet_record(row: dict[str, str]) -> bytes:
    body = row["text"].encode()
    headers = f"WARC-Type: conversion\r\nWARC-Record-ID: {row['id']}\r\nContent-Length: {len(body)}"
    return f"WARC/1.0\r\n{headers}\r\n\r\n".encode() + body + b"\r\n\r\n"


def save(table: pa.Table, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    kind, codec = format_of(path.name)
    if kind == "parquet":
        pq.write_table(table, path, compression="zstd")
    elif kind == "arrow":
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=1000)
    elif kind == "wet":
        path.write_bytes(b"".join(compress(wet_record(row), codec) for row in table.to_pylist()))
    else:
        path.write_bytes(
            compress("".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode(), codec)
        )


def recode(path: Path, output: Path) -> None:
    """With the libraries and levels that an ingest uses."""
    kind, codec = format_of(path.name)
    if kind == "parquet":
        pq.write_table(pq.ParquetFile(path).read(use_threads=False), output, compression="zstd")
        return
    with pa.OSFile(str(path)) as source, output.open("wb") as target:
        held = bytearray()
        for piece in decompress(source, codec, PIECE_BYTES):
            held += piece
            if len(held) >= PIECE_BYTES:
                target.write(compress(memoryview(held), codec))
                held = bytearray()
        target.write(compress(memoryview(held), codec))


def recode_all(releases: list[Path]) -> None:
    files = [file for release in releases for file in release.iterdir()]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(recode, files, (Path(folder, str(number)) for number in range(len(files)))))


def ingest_all(releases: list[Path], kept: set[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        corpus = Corpus(f"{folder}/corpus")
        kept.add(sum(corpus.ingest(str(release), release=release.name).kept for release in releases))


def measure(tables: dict[Path, pa.Table], ending: str, repeats: int, kept: set[int]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for path, table in tables.items():
            save(table, Path(folder, "releases", path.parent.name, path.stem + ending))
        save(pa.concat_tables(tables.values()), Path(folder, "one", f"all{ending}"))
        releases = sorted(Path(folder, "releases").iterdir())
        megabytes = sum(file.stat().st_size for release in releases for file in release.iterdir()) / 1e6
        alone = best_of(repeats, partial(recode_all, releases))
        ingest = best_of(repeats, partial(ingest_all, releases, kept))
        one = best_of(repeats, partial(ingest_all, [Path(folder, "one")], kept))
    ratio = Timing(ingest.wall / alone.wall, ingest.processor / alone.processor)
    return f"| `{ending}` | {megabytes:.0f} | {alone} | {ingest} | {ratio} | {one} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--formats", nargs="+", default=ENDINGS, choices=ENDINGS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    tables = {path: pq.read_table(path) for path in sorted(options.corpus.glob("*/*.parquet"))}
    kept: set[int] = set()
    print(
        f"{sum(map(len, tables.values())):,} documents, {usable_cores()} cores, best of {options.repeats}\n"
    )
    print("Seconds on the clock / of processor time.\n")
    print("| format | MB | recode alone | ingest | ratio | ingest as one file |")
    print("|---|---|---|---|---|---|")
    for ending in options.formats:
        print(measure(tables, ending, options.repeats, kept), flush=True)
    if len(kept) != 1:
        raise SystemExit(f"The formats kept different numbers of documents: {sorted(kept)}")
    print(f"\nEvery run kept {kept.pop():,} documents.")


if __name__ == "__main__":
    main()
