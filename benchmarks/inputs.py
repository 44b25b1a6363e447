"""The kinds of input, in every format, made once and kept in a folder."""

import hashlib
import json
import shutil
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import CACHE, parquet_files
from benchmarks.prose import Prose, zipf
from puffer_core.documents.compression import compress
from puffer_core.documents.formats import format_of

RELEASES = 4
HOSTS = 1_000
ENDINGS = [".parquet", ".arrow", ".jsonl", ".jsonl.zst", ".jsonl.gz", ".jsonl.bz2", ".wet", ".wet.gz"]
SIZES = {"small": 0.01, "large": 1}


class Kind(NamedTuple):
    documents: int  # at the large size
    mean_bytes: int
    spread: float = 0.9
    copies: float = 0.05
    script: str = "latin"
    file_rows: int = 2_500
    more_columns: int = 0
    releases: int = RELEASES
    row_group_rows: int | None = None


KINDS = {
    "pages": Kind(40_000, 4_000),
    "short": Kind(1_000_000, 100, spread=0.3, copies=0.15, file_rows=125_000),
    "books": Kind(400, 400_000, spread=0.6, copies=0.15, file_rows=25),
    "cjk": Kind(40_000, 4_000, copies=0.15, script="cjk"),
    "files": Kind(40_000, 2_000, file_rows=10),
    "wide": Kind(80_000, 1_000, copies=0.15, file_rows=10_000, more_columns=200),
}
# Too large to put through every operation.
_ALL_KINDS = KINDS | {
    "crawl": Kind(720_000, 2_360, copies=0.15, file_rows=45_000, releases=2, row_group_rows=1_000)
}


class Input(NamedTuple):
    kind: str = "pages"
    size: str = "large"
    ending: str = ".parquet"
    one_file: bool = False  # everything in one file of one release

    def __str__(self) -> str:
        return f"{self.size} {self.kind}"


CRAWL = Input("crawl")


def chosen_inputs(options: Namespace, otherwise: Input, scale: float = 1) -> Path:
    """For the options of `parser_with_corpus`."""
    if options.corpus is None:
        return input_folder(otherwise, scale * options.scale)
    if not parquet_files(options.corpus):
        raise SystemExit(f"{options.corpus} should hold a folder of Parquet files for each release.")
    return options.corpus.absolute()


def documents_in(folder: Path) -> int:
    return sum(pq.read_metadata(file).num_rows for file in parquet_files(folder))


def input_folder(wanted: Input, scale: float = 1) -> Path:
    """It holds one folder for each release."""
    kind = _ALL_KINDS[wanted.kind]
    documents = max(4 * RELEASES, round(kind.documents * SIZES[wanted.size] * scale))
    name = f"{wanted.kind}-{documents}{'-in-one' * wanted.one_file}{wanted.ending}"
    folder = CACHE / _makers_digest() / name
    if not folder.exists():
        unfinished = folder.with_name(f"{name}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        _write_releases(unfinished, wanted, documents)
        unfinished.rename(folder)
    return folder


def _makers_digest() -> str:
    """So that a change to a generator is never measured on what it made before."""
    makers = map(Path(__file__).with_name, ("inputs.py", "prose.py", "generated.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in makers)).hexdigest()[:8]


def _write_releases(folder: Path, wanted: Input, documents: int) -> None:
    kind = _ALL_KINDS[wanted.kind]
    prose = Prose(kind.script, documents, kind.mean_bytes, kind.spread, kind.copies)
    tables = (
        (f"r{release}/part-{part:05}", _table(prose, rows[at : at + kind.file_rows], kind.more_columns))
        for release, rows in enumerate(np.array_split(np.arange(documents), kind.releases), 1)
        for part, at in enumerate(range(0, len(rows), kind.file_rows))
    )
    if wanted.one_file:
        tables = [("r1/all", pa.concat_tables(table for _, table in tables))]
    for name, table in tables:
        _save(table, folder / f"{name}{wanted.ending}", kind.row_group_rows)


def _table(prose: Prose, rows: np.ndarray, more_columns: int) -> pa.Table:
    chance = np.random.default_rng([1, rows[0]])
    ids = [f"<urn:id:{number:016x}>" for number in chance.integers(1 << 63, size=len(rows))]
    more = {f"column_{number}": _column(number, len(rows), chance) for number in range(more_columns)}
    urls = [f"https://site-{row % HOSTS}.example/{row}" for row in rows]
    return pa.table({"id": ids, "url": urls, "text": prose.texts(rows), **more})


def _column(number: int, rows: int, chance: np.random.Generator) -> pa.Array:
    """In turn: scores, counts, labels with nulls, and lists."""
    ranks = zipf(chance.random(rows), 1_000)
    match number % 4:
        case 0:
            return pa.array(chance.random(rows, np.float32))
        case 1:
            return pa.array(ranks)
        case 2:
            return pa.array(np.char.add("label-", ranks.astype(str)), mask=chance.random(rows) < 0.2)
    offsets = np.concatenate([[0], np.cumsum(ranks % 4)])
    return pa.ListArray.from_arrays(offsets, chance.integers(100, size=offsets[-1]))


def _save(table: pa.Table, path: Path, row_group_rows: int | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    kind, codec = format_of(path.name)
    if kind == "parquet":
        pq.write_table(table, path, row_group_rows, compression="zstd")
    elif kind == "arrow":
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=1000)
    elif kind == "wet":
        path.write_bytes(b"".join(compress(_wet_record(row), codec) for row in table.to_pylist()))
    else:
        lines = "".join(json.dumps(row) + "\n" for row in table.to_pylist())
        path.write_bytes(compress(lines.encode(), codec))


def _wet_record(row: dict[str, str]) -> bytes:
    body = row["text"].encode()
    headers = f"WARC-Type: conversion\r\nWARC-Record-ID: {row['id']}\r\nContent-Length: {len(body)}"
    return f"WARC/1.0\r\n{headers}\r\n\r\n".encode() + body + b"\r\n\r\n"
