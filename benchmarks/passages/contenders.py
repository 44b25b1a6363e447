"""The scanner and AI2's decon, each on one core and on the same JSON Lines."""

import json
import subprocess
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from benchmarks.common import scratch, timed
from benchmarks.memory import own_peak_megabytes
from benchmarks.passages.inputs import Item, generated, write_lines
from benchmarks.prose import Prose
from puffer_core.documents.files import Columns, open_documents
from puffer_core.exclusions.passages.index import PassageIndex, PassageIndexBuilder
from puffer_core.exclusions.passages.scan import PassageScanner
from puffer_core.signatures.buffers import batches, utf8_buffers

BATCH_BYTES = 4 << 20
_DECON = "import decon, sys; decon.detect(decon.Config(*sys.argv[1:], worker_threads=1))"


class Outcome(NamedTuple):
    found: set[tuple[int, int]]  # line and item
    seconds: float  # of the processor, to build the index, read the file and scan it


def index_of(parts: Iterable[pa.Array]) -> PassageIndex:
    builder = PassageIndexBuilder()
    for texts in parts:
        builder.add(texts)
    return builder.finish()


def _scan_file(scanner: PassageScanner, path: Path) -> set[tuple[int, int]]:
    pairs, first, columns = set(), 0, Columns()
    with open_documents(partial(pa.OSFile, str(path)), path.name) as file:
        for records in file.records(BATCH_BYTES, columns):
            found = scanner.scan(file.extract(records, first, columns, False).texts)
            pairs.update(zip((found.rows + first).tolist(), found.items.tolist(), strict=True))
            first += len(records)
    return pairs


def puffer(items: list[Item], path: Path) -> Outcome:
    """Given the questions alone."""
    questions = pa.array([item.question for item in items])
    run = timed(lambda: _scan_file(PassageScanner([index_of([questions])]), path))
    return Outcome(run.result, run.processor)


def decon(python: str, items: list[Item], path: Path) -> Outcome:
    """With its defaults, and given the answers too. `path` must be alone in its folder."""
    with scratch() as folder:
        rows = (
            {"eval_key": "all", "split": "test", "eval_instance_index": number, "doc_id": number}
            | {"fingerprint": str(number), "question": item.question, "answer": item.answer or None}
            for number, item in enumerate(items)
        )
        evals = write_lines(folder / "evals" / "items.jsonl", rows).parent
        run = timed(subprocess.check_output, [python, "-c", _DECON, path.parent, evals, folder / "reports"])
        reports = (folder / "reports").glob("*.jsonl")
        matches = [json.loads(line) for report in reports for line in report.read_bytes().splitlines()]
    found = {(match["training_line"], match["eval_instance_index"]) for match in matches}
    return Outcome(found, run.processor)


def scan_seconds(scanner: PassageScanner, texts: pa.Array) -> float:
    parts = [texts[rows] for rows in batches(utf8_buffers(texts).offsets, BATCH_BYTES, len(texts))]
    return min(timed(lambda: [scanner.scan(part) for part in parts]).processor for _ in range(3))


def million_items(mean_bytes: int) -> tuple[object, ...]:
    prose, making = Prose("latin", 1_000_000, mean_bytes, 0.5, 0), []

    def batch(start: int) -> pa.Array:
        made = timed(prose.texts, np.arange(start, start + 10_000))
        making.append(made.processor)
        return made.result

    building = timed(index_of, map(batch, range(0, 1_000_000, 10_000)))
    stored = building.result.to_bytes()
    loading = timed(lambda: PassageScanner([PassageIndex(stored)]))
    pages = pa.array(generated("latin", 5_000, 3000))
    speed = round(pages.nbytes / 1e6 / scan_seconds(loading.result, pages))
    seconds = building.processor - sum(making)
    return mean_bytes, seconds, len(stored) // 10**6, own_peak_megabytes(), loading.processor, speed
