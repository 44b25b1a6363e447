"""datatrove's four MinHash stages, in a row, with its defaults: word 5-grams, 14 bands of 8."""

from pathlib import Path

import pyarrow.parquet as pq
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.writers import ParquetWriter
from datatrove.utils.word_tokenizers import WordTokenizer
from xxhash import xxh64_intdigest

from benchmarks.common import Outcome, Timing, parquet_files, timed
from puffer_core.threads import usable_cores

BUFFERED_LINES = 1000  # its default of 5 is meant for thousands of open files


class Whitespace(WordTokenizer):
    """Cuts words as PUFFER does, and far faster than the default, which is spaCy."""

    def word_tokenize(self, text: str) -> list[str]:
        return text.split()

    sent_tokenize = span_tokenize = None  # MinHash uses neither


def _hash(shingle: str) -> int:
    return xxh64_intdigest(shingle.encode())


def run(output: Path, inputs: Path, split_at_whitespace: bool) -> Timing:
    """All releases in one pass, which is the least work for it. It has one task for each file."""
    config, files = minhash.MinhashConfig(), len(parquet_files(inputs))
    words = {"language": Whitespace()} if split_at_whitespace else {}
    buffered = {"lines_to_buffer": BUFFERED_LINES}
    signatures, pairs, removals, kept = (str(output / name) for name in ("sign", "pairs", "removals", "data"))
    reader = ParquetReader(str(inputs), glob_pattern="*/*.parquet")
    sign = minhash.MinhashDedupSignature(signatures, config, **words)
    sign._hash_func = _hash  # its own is the same hash, but passes a str, which xxhash 4 refuses
    stages = [
        ([reader, sign], files),
        ([minhash.MinhashDedupBuckets(signatures, pairs, config=config, **buffered)], config.num_buckets),
        ([minhash.MinhashDedupCluster(pairs, removals, config, **buffered)], 1),
        ([reader, minhash.MinhashDedupFilter(removals), ParquetWriter(kept, compression="zstd")], files),
    ]

    def every_stage() -> Outcome:
        for number, (steps, tasks) in enumerate(stages):
            workers, logs = min(tasks, usable_cores()), str(output / f"logs-{number}")
            LocalPipelineExecutor(steps, tasks, workers, logs, start_method="fork").run()
        return Outcome(sum(pq.read_metadata(file).num_rows for file in Path(kept).glob("*.parquet")))

    return timed(every_stage)
