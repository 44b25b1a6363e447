"""The kinds of input, in every format, made once and kept in a folder."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.features.prose import Prose, zipf
from puffer_core.documents.compression import compress
from puffer_core.documents.formats import format_of

RELEASES = 4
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


KINDS = {
    "pages": Kind(40_000, 4_000),
    "short": Kind(1_000_000, 100, spread=0.3, copies=0.15, file_rows=125_000),
    "books": Kind(400, 400_000, spread=0.6, copies=0.15, file_rows=25),
    "cjk": Kind(40_000, 4_000, copies=0.15, script="cjk"),
    "files": Kind(40_000, 2_000, file_rows=10),
    "wide": Kind(80_000, 1_000, copies=0.15, file_rows=10_000, more_columns=200),
}


class Input(NamedTuple):
    kind: str = "pages"
    size: str = "large"
    ending: str = ".parquet"
    one_file: bool = False  # everything in one file of one release

    def __str__(self) -> str:
        return f"{self.size} {self.kind}"


def input_folder(cache: Path, wanted: Input, scale: float) -> Path:
    """It holds one folder for each release."""
    kind = KINDS[wanted.kind]
    documents = max(4 * RELEASES, round(kind.documents * SIZES[wanted.size] * scale))
    name = f"{wanted.kind}-{documents}{'-in-one' * wanted.one_file}{wanted.ending}"
    folder = cache / _makers_digest() / name
    if not folder.exists():
        unfinished = folder.with_name(f"{name}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        _write_releases(unfinished, wanted, documents)
        unfinished.rename(folder)
    return folder


def _makers_digest() -> str:
    """So that a change to a generator is never measured on what it made before."""
    makers = (Path(__file__), Path(__file__).with_name("prose.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in makers)).hexdigest()[:8]


def _write_releases(folder: Path, wanted: Input, documents: int) -> None:
    kind = KINDS[wanted.kind]
    prose = Prose(kind.script, documents, kind.mean_bytes, kind.spread, kind.copies)
    tables = (
        (f"r{release}/part-{part:05}", _table(prose, rows[at : at + kind.file_rows], kind.more_columns))
        for release, rows in enumerate(np.array_split(np.arange(documents), RELEASES), 1)
        for part, at in enumerate(range(0, len(rows), kind.file_rows))
    )
    if wanted.one_file:
        tables = [("r1/all", pa.concat_tables(table for _, table in tables))]
    for name, table in tables:
        _save(table, folder / f"{name}{wanted.ending}")


def _table(prose: Prose, rows: np.ndarray, more_columns: int) -> pa.Table:
    chance = np.random.default_rng([1, rows[0]])
    ids = [f"<urn:id:{number:016x}>" for number in chance.integers(1 << 63, size=len(rows))]
    more = {f"column_{number}": _column(number, len(rows), chance) for number in range(more_columns)}
    return pa.table({"id": ids, "text": prose.texts(rows), **more})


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


def _save(table: pa.Table, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    kind, codec = format_of(path.name)
    if kind == "parquet":
        pq.write_table(table, path, compression="zstd")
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
