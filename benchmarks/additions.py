"""What is brought to a corpus that has its releases: a list of URLs, and one more small release."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import parquet_files
from benchmarks.inputs import HOSTS, documents_in


def write_urls(path: Path, present: list[str], listed: int) -> Path:
    absent = (f"https://site-{at % HOSTS}.example/absent-{at}" for at in range(listed - len(present)))
    path.write_text("\n".join([*present, *absent]))
    return path


def write_hundredth(path: Path, inputs: Path) -> Path:
    """Up to a hundredth as many documents. Half of them repeat rows of the first file, and half are new."""
    half = max(1, documents_in(inputs) // 200)
    texts = pq.read_table(parquet_files(inputs)[0], columns=["text"])["text"][:half].to_pylist()
    pq.write_table(pa.table({"text": texts + [one[::-1] for one in texts]}), path, compression="zstd")
    return path
