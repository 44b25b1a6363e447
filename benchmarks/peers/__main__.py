"""PUFFER beside other tools: from Parquet to Parquet, and on a stream of band keys.

    python -m benchmarks.peers [--corpus FOLDER | --scale 1] [--parts texts keys] [--without datatrove]

The text is 72 MB of generated pages. Each contender runs in a new process, on every core if it can. Imports
and a first small call are not timed. The memory is the peak of that process and all below it.
"""

from benchmarks.common import header, parser_with_corpus, row
from benchmarks.inputs import Input, chosen_inputs
from benchmarks.peers.isolation import measure

SHARE_OF_PAGES = 0.45  # datatrove takes about a second for each megabyte
FROM_TEXTS = {
    "PUFFER, default rule": ("puffer:texts",),
    "PUFFER, `fineweb` preset: word 5-grams, 14 bands of 8": ("puffer:texts", "fineweb"),
    "PUFFER, `puffer` preset: 20 characters, 8 bands of 8": ("puffer:texts", "puffer"),
    "Daft and NumPy, in memory: word 5-grams, 14 bands of 8": ("daft_minhash:run",),
    "dupekit and NumPy, in memory: 20 characters, 8 bands of 8": ("dupekit_minhash:run", 20, 8, 8),
    "dupekit as Marin sets it: 5 characters, 26 bands of 11": ("dupekit_minhash:run", 5, 26, 11),
    "the published PUFFER method: 20 characters, 8 bands of 8": ("published:texts",),
    "datatrove: word 5-grams, 14 bands of 8": ("datatrove_minhash:run", False),
    "datatrove, with words cut at whitespace": ("datatrove_minhash:run", True),
}
FROM_KEYS = {
    "PUFFER, `ingest_keys`": ("puffer:keys",),
    "the published PUFFER method": ("published:keys",),
    "datasketch MinHashLSH": ("datasketch_lsh:run", False),
    "datasketch LSHBloom": ("datasketch_lsh:run", True),
}
INEXACT = "datasketch LSHBloom"
TOOLS = ["daft", "dupekit", "published", "datatrove", "datasketch"]


def table(title: str, contenders: dict[str, tuple], without: list[str], *inputs: object) -> dict[str, int]:
    """Returns how many each kept."""
    header(title, "seconds", "times the first", "kept", "peak memory, MB")
    kept, first = {}, None
    for name, (function, *settings) in contenders.items():
        if function.startswith(tuple(without)):
            continue
        if function.startswith("puffer:"):
            measure(function, *inputs, *settings)  # fills the kernel cache and the page cache
        done = measure(function, *inputs, *settings)
        kept[name], first = done.kept, first or done.seconds
        row(name, done.seconds, done.seconds / first, done.kept, done.peak_megabytes)
    return kept


def main() -> None:
    parser = parser_with_corpus(__doc__)
    parser.add_argument("--parts", nargs="+", default=["texts", "keys"], choices=["texts", "keys"])
    parser.add_argument("--without", nargs="+", default=[], choices=TOOLS, help="tools to leave out")
    parser.add_argument("--releases", type=int, default=10)
    parser.add_argument("--documents", type=int, default=40_000, help="rows of keys in a release")
    options = parser.parse_args()
    if "texts" in options.parts:
        inputs = chosen_inputs(options, Input(), SHARE_OF_PAGES)
        table("Parquet to Parquet", FROM_TEXTS, options.without, inputs)
    if "keys" in options.parts:
        title = f"{options.releases} releases of {options.documents:,} rows of keys"
        kept = table(title, FROM_KEYS, options.without, options.releases, options.documents)
        if len({count for name, count in kept.items() if name != INEXACT}) > 1:
            raise SystemExit("The exact indexes should have kept the same rows.")


if __name__ == "__main__":
    main()
