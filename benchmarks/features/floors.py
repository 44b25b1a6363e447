"""The least that an operation has to do, done with the libraries alone. None of it waits for the disk."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from benchmarks.common import Timing, timed
from puffer_core.documents.compression import compress, decompress
from puffer_core.documents.formats import format_of

PIECE_BYTES = 8 << 20


def _on_threads(place, work, *items) -> Timing:
    with ThreadPoolExecutor(place.threads) as pool:
        return timed(lambda: list(pool.map(work, *items)))


def _decoded(content: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)


def _recoded(path: str, content: bytes) -> bytes:
    """With the libraries and levels that an ingest uses."""
    kind, codec = format_of(path)
    if kind == "parquet":
        pq.write_table(_decoded(content), sink := pa.BufferOutputStream(), compression="zstd")
        return sink.getvalue().to_pybytes()
    if codec is None:
        return content
    members, held = [], bytearray()
    for piece in decompress(pa.BufferReader(content), codec, PIECE_BYTES):
        held += piece
        if len(held) >= PIECE_BYTES:
            members.append(compress(memoryview(held), codec))
            held = bytearray()
    return b"".join([*members, compress(memoryview(held), codec)])


def rewrite(place, paths: list[str], change=_recoded) -> Timing:
    """Read each file, decode and encode it, and write it."""
    with place.fresh() as target:

        def one(number: int, path: str) -> None:
            place.fs.pipe_file(f"{target}/{number}", change(path, place.fs.cat_file(path)))

        return _on_threads(place, one, range(len(paths)), paths)


def tokenise(place, paths: list[str], tokenizer) -> Timing:
    def one(path: str) -> None:
        for text in _decoded(place.fs.cat_file(path))["text"].to_pylist():
            tokenizer.encode(text, add_special_tokens=False)

    return _on_threads(place, one, paths)


def copy(place, paths: list[str]) -> Timing:
    return rewrite(place, paths, lambda _, content: content)


def decode(place, paths: list[str]) -> Timing:
    return _on_threads(place, lambda path: len(_decoded(place.fs.cat_file(path))), paths)


def read_and_hash(place, paths: list[str]) -> Timing:
    return _on_threads(place, lambda path: xxhash.xxh3_128_digest(place.fs.cat_file(path)), paths)


def delete(place, sizes: list[int]) -> Timing:
    """Of files of these sizes that are on the disk."""
    with place.fresh() as folder:
        files = {f"{folder}/{number}": bytes(size) for number, size in enumerate(sizes)}
        place.fs.pipe(files)
        os.sync()
        return timed(place.fs.rm, list(files))


def start_python(modules: tuple[str, ...]) -> Timing:
    return timed(subprocess.run, [sys.executable, "-c", f"import {', '.join(modules)}"], check=True)
