"""Ingest of conversations, beside plain JSON Lines that hold the same words.

    python -m benchmarks.chats [--megabytes 100] [--message-bytes 400] [--repeats 3]

Each document is six messages, and a tenth are copies. Speeds are megabytes of uncompressed input for each
second of processor time, in the quickest of the runs, which take turns.
"""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.common import header, parser_with, row, scratch, timed
from benchmarks.generated import letters
from puffer_core import Corpus

MESSAGES = 6


def plain(said: list[str]) -> dict:
    return {"text": "\n".join(said)}


def chat(said: list[str]) -> dict:
    return {"text": [{"role": ("user", "assistant")[n % 2], "content": one} for n, one in enumerate(said)]}


def with_tools(said: list[str]) -> dict:
    messages = chat(said)["text"]
    call = {"name": "search", "arguments": json.dumps({"query": said[1], "limit": 10})}
    messages[1] = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": call}]}
    messages[2]["role"] = "tool"
    return {"text": messages}


def columns(said: list[str]) -> dict:
    return {"instruction": said[0], "input": said[1], "output": "\n".join(said[2:])}


CASES: dict[str, tuple[Callable[[list[str]], dict], str]] = {
    "plain JSON Lines": (plain, "jsonl"),
    "chats in JSON Lines": (chat, "jsonl"),
    "chats that each call a tool, in JSON Lines": (with_tools, "jsonl"),
    "chats in a JSON array": (chat, "json"),
    "three columns in a JSON array": (columns, "json"),
    "plain Parquet": (plain, "parquet"),
    "chats in Parquet": (chat, "parquet"),
    "chats that each call a tool, in Parquet": (with_tools, "parquet"),
}


def save(rows: list[dict], path: Path) -> None:
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, compression="none")
    else:
        path.write_text(json.dumps(rows) if path.suffix == ".json" else "\n".join(map(json.dumps, rows)))


def ingest(path: Path, names: list[str]) -> tuple[float, int]:
    corpus = Corpus(path.with_name("corpus"))
    _, seconds, report = timed(corpus.ingest, path, release="r1", text_column=names)
    shutil.rmtree(corpus.url)
    return seconds, report.kept


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--message-bytes", type=int, default=400)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    size, text = options.message_bytes, letters(options.megabytes * 900_000, 0).decode()
    said = [text[at : at + size] for at in range(0, len(text), size)]
    documents = [said[at : at + MESSAGES] for at in range(0, len(said) - MESSAGES, MESSAGES)]
    documents += documents[: len(documents) // 9]
    with scratch() as folder:
        runs, megabytes = {}, {}
        for number, (case, (layout, ending)) in enumerate(CASES.items()):
            save(list(map(layout, documents)), path := folder / f"{number}.{ending}")
            runs[case] = partial(ingest, path, list(layout(documents[0])))
            megabytes[case] = path.stat().st_size / 1e6
        rounds = [{case: run() for case, run in runs.items()} for _ in range(options.repeats)]
    header("input", "MB", "kept", "MB/s", "times plain JSON Lines")
    speeds = {case: megabytes[case] / min(one[case][0] for one in rounds) for case in CASES}
    for case, speed in speeds.items():
        row(
            case, round(megabytes[case]), rounds[0][case][1], round(speed), speed / speeds["plain JSON Lines"]
        )


if __name__ == "__main__":
    main()
