"""A short script around a MinHash library: hold everything in memory, and keep the first row of each key.

It has no index, verifies nothing, and does not wait for the disk.
"""

import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import Outcome, Timing, parquet_files, timed
from puffer_core.threads import usable_cores

BATCH_ROWS = 512
BandKeys = Callable[[pa.Array], np.ndarray]  # texts to (texts, bands) uint64


def on_threads(work: Callable, *items: Iterable) -> list:
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(work, *items))


def in_processes(work: Callable, batches: Iterable[pa.Array]) -> list:
    """For a library that holds the GIL. A slice is copied, or its whole array would be pickled with it."""
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("fork")) as pool:
        return list(pool.map(work, (pa.concat_arrays([batch]) for batch in batches)))


def repeats(keys: np.ndarray) -> np.ndarray:
    """The rows of one band whose key an earlier row has."""
    order = keys.argsort()
    ranked = keys[order]
    starts = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1]]))
    is_repeat = np.ones(len(keys), bool)
    is_repeat[np.minimum.reduceat(order, starts)] = False
    return np.flatnonzero(is_repeat)


def _first_of_their_keys(keys: np.ndarray) -> np.ndarray:
    is_kept = np.ones(len(keys), bool)
    is_kept[np.concatenate(on_threads(repeats, keys.T.copy()))] = False
    return is_kept


def _save(table: pa.Table, output: Path, source: Path) -> None:
    (folder := output / "data" / source.parent.name).mkdir(parents=True, exist_ok=True)
    pq.write_table(table, folder / source.name, compression="zstd")


def deduplicate(
    files: list[Path],
    output: Path,
    band_keys: BandKeys,
    each: Callable = on_threads,
    choose: Callable[[np.ndarray], np.ndarray] = _first_of_their_keys,
) -> Outcome:
    tables = on_threads(pq.read_table, files)
    batches = [batch["text"] for table in tables for batch in table.to_batches(BATCH_ROWS)]
    is_kept = choose(np.concatenate(each(band_keys, batches)))

    def save(file: Path, table: pa.Table, end: int) -> None:
        _save(table.filter(is_kept[end - len(table) : end]), output, file)

    on_threads(save, files, tables, np.cumsum(list(map(len, tables))))
    return Outcome(int(is_kept.sum()))


def copy(output: Path, inputs: Path) -> Timing:
    """The floor: decode each file, and encode it again."""

    def one(file: Path) -> int:
        _save(table := pq.read_table(file), output, file)
        return len(table)

    return timed(lambda: Outcome(sum(on_threads(one, parquet_files(inputs)))))
