"""Marin's dupekit: its three Rust steps from texts to buckets, on Arrow batches, with NumPy for the rest."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from dupekit import Transformation, transform

from benchmarks.common import Timing, parquet_files, timed
from benchmarks.peers.in_memory import deduplicate, in_processes


def band_keys(characters: int, bands: int, rows: int, texts: pa.Array) -> np.ndarray:
    steps = [
        Transformation.CleanText("text", "cleaned"),
        Transformation.MinHash("cleaned", "signature", bands * rows, characters, 1),
        Transformation.MinHashLSH("signature", "keys", bands),
    ]
    keys = transform(pa.record_batch({"text": texts.cast(pa.string())}), steps)["keys"]
    return keys.flatten().to_numpy().reshape(len(texts), bands)


def run(output: Path, inputs: Path, characters: int, bands: int, rows: int) -> Timing:
    sign = partial(band_keys, characters, bands, rows)
    return timed(deduplicate, parquet_files(inputs), output, sign, in_processes)
