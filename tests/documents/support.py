"""Drives a file through reading, extraction and writing, as an ingest does."""

import bz2
import gzip
import io
import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from puffer_core.documents.files import Columns, DocumentFile, open_documents, select

PLAIN_COLUMNS = Columns()
COMPRESS = {"": bytes, ".gz": gzip.compress, ".zst": zstandard.compress, ".bz2": bz2.compress}
FORMATS = [
    ".parquet",
    ".arrow",
    ".feather",
    *(kind + codec for kind in (".jsonl", ".wet") for codec in COMPRESS),
    ".json",
    ".json.zst",
]


class Read(NamedTuple):
    texts: list[str | None]
    ids: list[object]
    scores: list[float]
    problems: dict[int, str]


class Sink:
    """No more than a writer may rely on."""

    closed = False

    def __init__(self) -> None:
        self.data = bytearray()

    def write(self, data) -> int:
        self.data += data
        return len(data)

    def tell(self) -> int:
        return len(self.data)

    def flush(self) -> None:
        pass


def opened(data: bytes, name: str) -> DocumentFile:
    return open_documents(lambda: pa.BufferReader(data), name)


def read(data: bytes, name: str, columns=PLAIN_COLUMNS, quarantine=False, batch_bytes=1 << 20) -> Read:
    result = Read([], [], [], {})
    with opened(data, name) as file:
        for records in file.records(batch_bytes, only=columns):
            first = len(result.texts)
            found = file.extract(records, first, columns, quarantine)
            assert found.texts.type in (pa.string(), pa.large_string())
            for text in found.texts.cast(pa.large_binary()).to_pylist():
                result.texts.append(None if text is None else text.decode(errors="surrogatepass"))
            result.ids.extend([None] * len(records) if found.ids is None else found.ids.to_pylist())
            result.scores.extend([] if found.scores is None else found.scores)
            result.problems.update({first + row: problem for row, problem in found.problems.items()})
    return result


def write(file: DocumentFile, batches: Iterable[pa.Table], workers=1) -> bytes:
    sink = Sink()
    with file.writer(sink, workers) as writer:
        for records in batches:
            writer.write(records)
    return bytes(sink.data)


def even(rows: np.ndarray) -> np.ndarray:
    return rows % 2 == 0


def odd(rows: np.ndarray) -> np.ndarray:
    return rows % 2 == 1


def every(rows: np.ndarray) -> np.ndarray:
    return rows >= 0


def rewrite(data: bytes, name: str, keep: Callable = every, batch_bytes=1 << 20, workers=1) -> bytes:
    kept, first = [], 0
    with opened(data, name) as file:
        for records in file.records(batch_bytes):
            kept.append(select(records, keep(np.arange(first, first + len(records)))))
            first += len(records)
    return write(file, kept, workers)


def prose(count: int, seed=0, words=40) -> list[str]:
    vocabulary = np.array([f"{stem}{n}" for n in range(500) for stem in ("word", "año\n", '文"', "🙂\\")])
    return [" ".join(row) for row in np.random.default_rng(seed).choice(vocabulary, (count, words))]


def parquet_bytes(table: pa.Table, **options) -> bytes:
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def arrow_bytes(table: pa.Table, start=pa.ipc.new_stream, codec=None) -> bytes:
    with start(
        file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)
    ) as writer:
        writer.write_table(table, max_chunksize=100)
    return file.getvalue()


def jsonl_bytes(rows: Iterable[object], **options) -> bytes:
    return "".join(json.dumps(row, **options) + "\n" for row in rows).encode()


def warc_record(body: bytes, kind="conversion", **headers: object) -> bytes:
    fields = {"WARC-Type": kind, "WARC-Record-ID": "<urn:0>", **headers, "Content-Length": len(body)}
    lines = ["WARC/1.0", *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    return "\r\n".join(lines).encode() + body + b"\r\n\r\n"


def rows_saved(rows: list[dict] | pa.Table, ending: str) -> bytes:
    """In any of FORMATS but WET. A `.json` file is an indented array."""
    kind, dot, codec = ending[1:].partition(".")
    if kind.startswith("json"):
        rows = rows if isinstance(rows, list) else rows.to_pylist()
        return COMPRESS[dot + codec](
            jsonl_bytes(rows) if kind == "jsonl" else json.dumps(rows, indent=1).encode()
        )
    table = pa.Table.from_struct_array(pa.array(rows)) if isinstance(rows, list) else rows
    if kind == "parquet":
        return parquet_bytes(table, compression="zstd", row_group_size=300)
    return arrow_bytes(table) if kind == "arrow" else arrow_bytes(table, pa.ipc.new_file, "lz4")


def saved(texts: list[str], ending: str) -> bytes:
    """The documents in one of FORMATS, with the ids doc-0, doc-1 and so on."""
    ids = [f"doc-{row}" for row in range(len(texts))]
    if not ending.startswith(".wet"):
        table = pa.table({"id": pa.array(ids, pa.string()), "text": pa.array(texts, pa.string())})
        return rows_saved(table, ending)
    records = [
        warc_record(text.encode(), **{"WARC-Record-ID": id}) for id, text in zip(ids, texts, strict=True)
    ]
    return COMPRESS[ending.removeprefix(".wet")](
        b"".join([warc_record(b"software: a crawler", "warcinfo"), *records])
    )
