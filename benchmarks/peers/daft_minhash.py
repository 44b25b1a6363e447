"""The fastest rival: Daft's MinHash kernel and NumPy, with word 5-grams in 14 bands of 8."""

from pathlib import Path

import daft
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.common import Timing, parquet_files, timed
from benchmarks.generated import scrambled
from benchmarks.peers.in_memory import deduplicate

BANDS, ROWS, WORDS = 14, 8, 5
WEIGHTS = scrambled(np.arange(1, ROWS + 1)) | np.uint64(1)


def band_keys(texts: pa.Array) -> np.ndarray:
    lowered = daft.Series.from_arrow(pc.utf8_lower(texts).cast(pa.large_string()))
    signatures = lowered.minhash(BANDS * ROWS, WORDS, hash_function="xxhash3_64").to_arrow()
    return signatures.flatten().to_numpy().reshape(len(texts), BANDS, ROWS) @ WEIGHTS


def run(output: Path, inputs: Path) -> Timing:
    band_keys(pa.array(["The first call starts Daft."]))
    return timed(deduplicate, parquet_files(inputs), output, band_keys)
