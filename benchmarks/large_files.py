"""Time and peak memory of `puffer ingest --memory 1GB` on inputs that are awkwardly large or many.

    python -m benchmarks.large_files [--cases one-document ...] [--folder SCRATCH]

Each input is generated, ingested by a process limited to 256 open files, and deleted. The largest takes
10 GB of disk with its output.
"""

import json
import resource
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import header, parser_with, row
from benchmarks.generated import letters
from benchmarks.memory import command_with_peak
from puffer_core.documents.compression import compress

BUDGET = "1GB"
OPEN_FILES = 256
DOCUMENT_BYTES = 4_000


def batches() -> Iterator[list[bytes]]:
    """A thousand documents at a time, of which a tenth are copies."""
    for seed in count():
        text = letters(900 * DOCUMENT_BYTES, seed)
        texts = [text[at : at + DOCUMENT_BYTES] for at in range(0, len(text), DOCUMENT_BYTES)]
        yield texts + texts[:100]


def json_lines(texts: list[bytes]) -> bytes:
    return b"".join(b'{"text": "%s"}\n' % text for text in texts)


def one_document_jsonl(folder: Path) -> None:
    (folder / "book.jsonl.zst").write_bytes(compress(json_lines([letters(100_000_000, 0)]), "zstd"))


def one_document_parquet(folder: Path) -> None:
    pq.write_table(pa.table({"text": [letters(100_000_000, 0).decode()]}), folder / "book.parquet")


def one_row_group(folder: Path) -> None:
    texts = pa.chunked_array(pa.array(texts, pa.string()) for texts in islice(batches(), 600))
    pq.write_table(pa.table({"text": texts}), folder / "all.parquet", row_group_size=len(texts))


def huge_jsonl(folder: Path) -> None:
    with (folder / "all.jsonl.zst").open("wb") as file:
        for texts in batches():
            if file.tell() >= 5e9:
                return
            file.write(pa.compress(json_lines(texts), "zstd"))


def json_array(folder: Path) -> None:
    with (folder / "all.json").open("wb") as file:
        for number, texts in enumerate(islice(batches(), 500)):
            file.write((b"," if number else b"[") + b",".join(json_lines(texts).splitlines()))
        file.write(b"]")


def many_files(folder: Path, files: int = 5_000) -> None:
    texts = (text for batch in batches() for text in batch)
    for number in range(0, files, 2):
        pq.write_table(
            pa.table({"text": [text.decode() for text in islice(texts, 10)]}), folder / f"{number}.parquet"
        )
        (folder / f"{number + 1}.jsonl.gz").write_bytes(compress(json_lines(list(islice(texts, 10))), "gzip"))


CASES = {
    "one-document-jsonl": one_document_jsonl,
    "one-document-parquet": one_document_parquet,
    "one-row-group": one_row_group,
    "huge-jsonl": huge_jsonl,
    "json-array": json_array,
    "many-files": many_files,
}


def measure(make_inputs: Callable[[Path], None], scratch: Path) -> tuple:
    (inputs := scratch / "inputs").mkdir()
    make_inputs(inputs)
    megabytes = sum(file.stat().st_size for file in inputs.iterdir()) // 10**6
    arguments = ["ingest", scratch / "corpus", inputs, "--release", "r1", "--memory", BUDGET, "--json"]
    (seconds, processor, printed), peak = command_with_peak(*arguments)
    report = json.loads(printed)
    return megabytes, report["documents"], report["kept"], seconds, processor / seconds, peak


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--folder", help="where to put the files")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        measure(partial(many_files, files=2), Path(scratch))  # compiles the kernels
    header("case", "MB", "documents", "kept", "seconds", "cores busy", "peak RSS, MB")
    for case in options.cases:
        with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
            row(case, *measure(CASES[case], Path(scratch)))


if __name__ == "__main__":
    main()
