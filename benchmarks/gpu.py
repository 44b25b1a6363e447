"""The GPU beside the CPU: resident text, host memory to keys, verification, and Parquet to Parquet.

    python -m benchmarks.gpu [--megabytes 2000] [--preset default]

It makes its own text, and needs no Airflow, object store or network.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.signatures import least_seconds, nanoseconds_per_comparison
from puffer_core import Corpus, Rule, UsageError
from puffer_core.signatures import Signer, open_signer
from puffer_core.signatures.buffers import batches, utf8_buffers
from puffer_core.threads import in_order, usable_cores

FILE_BYTES = 32_000_000
ALPHABETS = ["abcdefghijklmnopqrstuvwxyzABCé"] * 4 + ["абвгдежзиклмнопрстуя", "重复数据删除文本索引の語を"]

wall_seconds = partial(least_seconds, clock=time.perf_counter)


def make_texts(size: int, seed: int) -> pa.Array:
    """About `size` bytes of Zipf-distributed words in three scripts. One document in ten is a copy."""
    chance = np.random.default_rng(0)
    vocabulary = pa.array(
        "".join(chance.choice(list(ALPHABETS[number % len(ALPHABETS)]), chance.integers(2, 9)))
        for number in range(5000)
    )
    chance = np.random.default_rng(seed)
    words = vocabulary.take(chance.zipf(1.1, size // 8) % len(vocabulary))
    ends = np.cumsum(chance.lognormal(5.4, 1, len(words) // 100).astype(np.int32) + 6)
    texts = pc.binary_join(pa.ListArray.from_arrays(np.append(0, ends[ends <= len(words)]), words), " ")
    rows = np.arange(len(texts))
    return texts.take(rows - (rows % 10 == 9))


def text_bytes(texts: pa.Array) -> int:
    return pc.sum(pc.binary_length(texts)).as_py()


def resident_rate(signer: Signer, texts: pa.Array, rounds: int = 8) -> float:
    """The kernels alone, on one batch that is already in one GPU's memory."""
    stream, buffers = signer.gpus[0].streams[0], utf8_buffers(texts)
    rows = next(batches(buffers.offsets, signer.batch_bytes, len(texts)))
    resident = stream.upload_texts(buffers.part(rows))

    def work() -> None:
        for _ in range(rounds):
            stream.sign(resident)
        stream.wait()

    return rounds * text_bytes(texts[rows]) / wall_seconds(work)


def host_seconds(signer: Signer, files: list[pa.Array]) -> float:
    return wall_seconds(lambda: list(in_order(signer.sign, files, usable_cores())))


def ingest(inputs: Path, rule: Rule, device: str, kept: set[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        kept.add(Corpus(folder, rule=rule).ingest(inputs, release="benchmark", device=device).kept)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--preset", default="default")
    arguments = parser.parse_args()
    rule, size = Rule.preset(arguments.preset), arguments.megabytes * 1_000_000
    try:
        signers = {device: open_signer(rule, device, rule.tokenizer_json()) for device in ("gpu", "cpu")}
    except UsageError as error:
        print(f"Skipped: {error}")
        return

    make = partial(make_texts, min(size, FILE_BYTES))
    files = list(in_order(make, range(max(1, size // FILE_BYTES)), usable_cores()))
    gigabytes = sum(map(text_bytes, files)) / 1e9
    print(
        f"{signers['gpu'].device} and {usable_cores()} cores, {gigabytes:.2f} GB of text\n{rule.describe()}"
    )
    print(f"gpu  resident text        {resident_rate(signers['gpu'], files[0]) / 1e9:8.2f} GB/s")
    kept: set[int] = set()
    with tempfile.TemporaryDirectory() as inputs:
        for number, texts in enumerate(files):
            pq.write_table(pa.table({"text": texts}), Path(inputs, f"{number:04}.parquet"))
        for device, signer in signers.items():
            print(f"{device}  host memory to keys  {gigabytes / host_seconds(signer, files):8.2f} GB/s")
            seconds = wall_seconds(partial(ingest, Path(inputs), rule, device, kept))
            print(f"{device}  Parquet to Parquet   {gigabytes / seconds:8.2f} GB/s")
            cost = nanoseconds_per_comparison(open_signer(Rule(), device), 0.5, 50 * arguments.megabytes)
            print(f"{device}  verification         {cost:8.3f} ns a comparison, one thread, default rule")
    if len(kept) != 1:
        raise SystemExit(f"The devices kept different numbers of documents: {sorted(kept)}.")


if __name__ == "__main__":
    main()
