"""What the passage scan finds, what it wrongly holds out, and what it costs, beside AI2's decon.

    python -m benchmarks.passages [--corpus FOLDER] [--evals FOLDER] [--decon PYTHON] [--only PART]

--corpus has Parquet files with a `text` column somewhere in it. --evals has JSON Lines with a `question` or a
`prompt`; files with "train" in their name are clean text. What is not given is generated.
--decon is a Python 3.12 with the package `decontaminate`. All times are processor time on one core.
"""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.common import header, parser_with, row, scratch, timed
from benchmarks.memory import in_own_process
from benchmarks.passages import inputs
from benchmarks.passages.contenders import (
    Outcome,
    decon,
    index_of,
    million_items,
    puffer,
    scan_seconds,
)
from benchmarks.passages.inputs import FORMS, TEMPLATE, Item
from puffer_core import Corpus
from puffer_core.exclusions.passages.scan import PassageScanner

ITEMS = 15_000
PARTS = ["found", "clean", "speed", "scale"]
Contenders = dict[str, Callable[[list[Item], Path], Outcome]]


def contest(contenders: Contenders, items: list[Item], texts: list[str]) -> list[Outcome]:
    with scratch() as folder:
        path = inputs.write_lines(folder / "pages.jsonl", ({"text": text} for text in texts))
        return [contend(items, path) for contend in contenders.values()]


def padded(items: list[Item]) -> list[Item]:
    return items + inputs.generated_items(max(1, ITEMS - len(items)), 260)


def report_found(contenders: Contenders, name: str, items: list[Item], pages: list[str]) -> None:
    chance, items = random.Random(0), list(filter(inputs.is_long_enough, items))
    texts = inputs.planted((form(item, chance) for form in FORMS.values() for item in items), pages)
    outcomes = contest(contenders, padded(items), texts)
    header(f"found, of {len(items):,} {name}", *contenders)
    for number, form in enumerate(FORMS):
        wanted = {(number * len(items) + item, item) for item in range(len(items))}
        row(form, *(f"{len(wanted & outcome.found) / len(wanted):.2%}" for outcome in outcomes))


def report_clean(contenders: Contenders, items: list[Item], training: list[Item], pages: list[str]) -> None:
    header("clean documents held out", "of", *contenders)
    templated = [Item(TEMPLATE.format(item.question), item.answer) for item in items]
    for name, benchmark, texts in [
        ("pages", items, pages),
        ("training sets", items, [f"{item.question}\n{item.answer}" for item in training]),
        (
            "the same, in the items' template",
            templated,
            [TEMPLATE.format(item.question) for item in training],
        ),
        ("the template alone", templated, inputs.planted([TEMPLATE.format("")] * 100, pages)),
    ]:
        outcomes = contest(contenders, padded(benchmark), texts)
        row(name, len(texts), *(len({line for line, _ in outcome.found}) for outcome in outcomes))


def report_speed(contenders: Contenders, items: list[Item], pages: list[str]) -> None:
    texts, items = pa.array(pages, pa.large_string()), padded(items)
    megabytes = texts.nbytes / 1e6
    title = f"{len(items):,} items, {megabytes:.0f} MB"
    header(title, "index, s", "read and scan, s", "MB/s", "times as long", "with the index")
    # A run on one line costs only the start and the index.
    starts, wholes = (
        np.array([outcome.seconds for outcome in contest(contenders, items, lines)])
        for lines in (["a"], pages)
    )
    scans = wholes - starts
    for name, start, scan, whole in zip(contenders, starts, scans, wholes, strict=True):
        row(name, start, scan, round(megabytes / scan), scan / scans[0], whole / wholes[0])

    with scratch() as folder:
        path = inputs.write_lines(folder / "pages.jsonl", ({"text": text} for text in pages))
        ingests = (timed(Corpus(folder / name).ingest, path, release="r", workers=1) for name in "ab")
        ingest = min(timing.processor for timing in ingests)
    chance = random.Random(0)
    long_pages = [page for page in pages if len(page) > 600]
    cuts = [page[chance.randrange(len(page) - 300) :][:300] for page in chance.choices(long_pages, k=ITEMS)]
    questions = pa.array([item.question for item in items])
    header("the scan alone", "MB/s", f"beside an ingest of {ingest:.2f} s")
    for name, benchmarks in {
        "one benchmark": [questions],
        "the same items as 30 benchmarks": [questions[at : at + 500] for at in range(0, len(items), 500)],
        "1,000 items of 5,000 words": [pa.array(inputs.generated("latin", 1_000, 30_000))],
        f"{ITEMS:,} items cut from the pages themselves": [pa.array(cuts)],
    }.items():
        seconds = scan_seconds(PassageScanner([index_of([benchmark]) for benchmark in benchmarks]), texts)
        row(name, round(megabytes / seconds), f"{seconds / ingest:.0%}")


def report_scale(items: list[Item]) -> None:
    header("a million items, bytes each", "build, s", "stored MB", "peak MB", "load, s", "scan, MB/s")
    for mean_bytes in (300, 600):
        row(*in_own_process(million_items, mean_bytes))
    scanner = PassageScanner([index_of([pa.array([item.question for item in items])])])
    phrase = " ".join(items[0].question.split()[:12]) + " "
    header("a page that repeats an item's first words, MB", "s", "MB/s")
    for megabytes in (1, 4, 16):
        seconds = scan_seconds(scanner, pa.array([phrase * (megabytes * 10**6 // len(phrase.encode()))]))
        row(megabytes, seconds, round(megabytes / seconds))


def main() -> None:
    parser = parser_with(__doc__, "--corpus", "--evals")
    parser.add_argument("--decon")
    parser.add_argument("--only", choices=PARTS, action="append")
    arguments = parser.parse_args()
    parts = arguments.only or PARTS
    contenders: Contenders = {"PUFFER": puffer}
    pages, (items, training) = inputs.read_pages(arguments.corpus), inputs.read_evals(arguments.evals)
    contest(contenders, items, [items[0].question])  # loads the kernels
    if arguments.decon:
        contenders["decon"] = partial(decon, arguments.decon)
    if "found" in parts:
        report_found(contenders, "items", items, pages)
        if chinese := inputs.chinese_items(pages, 1_000):
            report_found(contenders, "Chinese passages", chinese, pages)
    if "clean" in parts:
        report_clean(contenders, items, training, pages)
    if "speed" in parts:
        report_speed(contenders, items, pages)
    if "scale" in parts:
        report_scale(items)


if __name__ == "__main__":
    main()
