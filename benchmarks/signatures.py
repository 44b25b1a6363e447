"""Signing and verification on one core, beside Daft's MinHash and a tokenizer on its own.

    python -m benchmarks.signatures [--corpus FOLDER | --scale 1] [--tokenizer NAME_OR_FILE]

The text is 160 MB of generated pages.
"""

import os
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.common import NO_TELEMETRY, parquet_files, parser_with_corpus
from benchmarks.inputs import Input, chosen_inputs
from puffer_core import Rule
from puffer_core.signatures import Signer, open_signer
from puffer_core.signatures.buffers import packed
from puffer_core.signatures.tokenizer import load_tokenizer

REPEATS = 5
PRESETS = ["default", "puffer", "fineweb", "nemo", "sedd", "simhash"]
RULES = {"word 5-grams, 64 hashes": Rule(shingle="word", verify=None)}  # what Daft computes
RULES |= {name: Rule.preset(name) for name in PRESETS}
RULES |= {"--bits 8": Rule(bits=8)}


def least_seconds(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """In processor time unless told otherwise, which other programs on the machine disturb less."""
    return min(timeit.repeat(work, timer=clock, repeat=REPEATS, number=1))


def daft_seconds(texts: pa.ChunkedArray) -> float:
    os.environ |= NO_TELEMETRY
    import daft

    series = daft.Series.from_arrow(texts.cast(pa.large_string()).combine_chunks())
    return least_seconds(partial(series.minhash, 64, 5, hash_function="xxhash3_64"))


def report_signing(title: str, texts: pa.ChunkedArray) -> None:
    megabytes = pc.sum(pc.binary_length(texts)).as_py() / 1e6
    print(f"\n{title}: {len(texts):,} documents, {megabytes:.0f} MB")
    daft = daft_seconds(texts)
    seconds = {"Daft, word 5-grams, 64 hashes": daft}
    seconds |= {name: least_seconds(partial(rule.band_keys, texts)) for name, rule in RULES.items()}
    for name, spent in seconds.items():
        rate, each = megabytes / spent, spent / len(texts) * 1e6
        print(f"  {name:30}{rate:6.0f} MB/s{each:7.2f} µs each{daft / spent:6.1f}x")


def report_tokens(name: str, texts: pa.ChunkedArray) -> None:
    rule = Rule.from_options("bpe", tokenizer=name)
    tokenizer = load_tokenizer(rule.tokenizer_json())

    def tokenise_only() -> None:
        for text in texts.to_pylist():
            np.from_dlpack(tokenizer.encode(text, add_special_tokens=False).ids_dlpack)

    alone, whole = (least_seconds(work) for work in (tokenise_only, partial(rule.band_keys, texts)))
    print(f"\nToken shingles with {name}, {len(texts):,} documents")
    print(f"  Arrow strings to token ids {alone:.2f} s, to band keys {whole:.2f} s: {whole / alone:.2f}x")


def nanoseconds_per_comparison(signer: Signer, similarity: float, probes: int, holders: int = 4096) -> float:
    """Pages on one template: each signature keeps a share of the template's hashes."""
    chance = np.random.default_rng(0)
    layout = Rule().layout
    values = chance.integers(0, 1 << layout.bits, (holders + probes, layout.hashes), np.uint8)
    values[chance.random(values.shape) < similarity**0.5] = 0
    signatures = packed(values, layout)
    search = signatures[holders:], signatures[:holders], np.zeros(probes, np.int64), np.full(probes, holders)
    found, _ = signer.first_matches(*search)
    clock = time.process_time if signer.device == "cpu" else time.perf_counter
    seconds = least_seconds(partial(signer.first_matches, *search), clock)
    return seconds / np.where(found < 0, holders, found + 1).sum() * 1e9


def main() -> None:
    parser = parser_with_corpus(__doc__)
    parser.add_argument("--tokenizer", help="also time token shingles, with a Hugging Face name or file")
    arguments = parser.parse_args()
    files = parquet_files(chosen_inputs(arguments, Input()))
    texts = pa.concat_tables(pq.read_table(file, columns=["text"]) for file in files)["text"]

    report_signing("Whole texts", texts)
    # Daft takes a run of Chinese or Japanese for one word, so only on ASCII are the shingles the same.
    starts = pa.chunked_array([pc.utf8_slice_codeunits(texts, 0, 100).combine_chunks()])
    report_signing(
        "Their first 100 characters, where those are ASCII", starts.filter(pc.string_is_ascii(starts))
    )
    if arguments.tokenizer:
        report_tokens(arguments.tokenizer, texts.take(np.arange(0, len(texts), 8)))
    print("\nVerification against a bucket of 4,096 holders, default rule")
    for similarity, probes in [(0.5, 20_000), (0.7, 20_000), (0.5, 16)]:
        cost = nanoseconds_per_comparison(open_signer(Rule(), "cpu"), similarity, probes)
        print(f"  {probes:6,} probes at Jaccard {similarity}: {cost:.2f} ns a comparison")


if __name__ == "__main__":
    main()
