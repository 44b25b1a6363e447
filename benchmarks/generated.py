"""Seeded inputs of any size, made without holding what came before."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

WORD_BYTES = 6
_LETTERS = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (1 << 16, WORD_BYTES), np.uint8)
_LETTERS[:, -1] = ord(" ")
_VOCABULARY = _LETTERS.view(f"V{WORD_BYTES}")[:, 0]


def as_strings(rows: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(rows))]
    return pa.Array.from_buffers(pa.binary(rows[0].nbytes), len(rows), buffers).cast(pa.string())


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """A random-looking uint64 that follows from each number."""
    mixed = numbers.astype(np.uint64)
    for _ in range(2):
        mixed *= np.uint64(0xD6E8FEB86659FD93)
        mixed ^= mixed >> np.uint64(32)
    return mixed


def hashed(numbers: np.ndarray, width: int) -> np.ndarray:
    """(numbers, width) random-looking uint64 that follow from each number."""
    return scrambled(numbers.astype(np.int64)[:, None] * width + np.arange(1, width + 1))


def spelled(words: np.ndarray) -> pa.Array:
    return as_strings(_VOCABULARY[words & np.uint64(0xFFFF)])


def _topics(first: int, documents: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Each document's own number, or for `share` of them that of an earlier one; and which those are."""
    chance, topics = np.random.default_rng(first), np.arange(first, first + documents)
    copies = np.flatnonzero(chance.random(documents) < share)
    topics[copies] = chance.integers(topics[copies] + 1)
    return topics, copies


def key_rows(first: int, documents: int) -> np.ndarray:
    """15% of the rows take one band's key from an earlier row."""
    topics, copies = _topics(first, documents, 0.15)
    keys, bands = hashed(np.arange(first, first + documents), 8), copies % 8
    keys[copies, bands] = hashed(topics[copies], 8)[np.arange(len(copies)), bands]
    return keys


def key_stream(releases: int, documents: int) -> Iterator[np.ndarray]:
    return (key_rows(number * documents, documents) for number in range(releases))


def letters(size: int, seed: int) -> bytes:
    """Random words, which no codec can shrink by much."""
    return np.random.default_rng(seed).bytes(size).translate(b"abcdefghijklmnopqrstuvwxyz      " * 8)


def short_texts(first: int, documents: int, words: int = 24) -> pa.Array:
    """30% repeat an earlier topic, half of those with another last word."""
    topics, copies = _topics(first, documents, 0.3)
    chosen = hashed(topics, words)
    chosen[copies[::2], -1] += copies[::2].astype(np.uint64)
    return spelled(chosen)


def write_release(folder: Path, files: Iterable[pa.Array]) -> Path:
    folder.mkdir(parents=True)
    for number, texts in enumerate(files):
        pq.write_table(pa.table({"text": texts}), folder / f"{number:04}.parquet", compression="zstd")
    return folder
