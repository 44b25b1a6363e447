"""Common Crawl's WET files. A record's text is its body, and its other columns are its WARC headers."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puffer_core.documents.arrays import (
    Mask,
    binaries,
    bytes_of,
    offsets_of,
    one_chunk,
    spans,
    to_arrow,
    to_numpy,
    validity,
)
from puffer_core.documents.base import ColumnValues, Documents, RecordWriter, Sink
from puffer_core.documents.columns import Columns, is_near, missing_column, near_names
from puffer_core.documents.compression import compress
from puffer_core.documents.grouping import STEP_BYTES
from puffer_core.documents.ids import as_ids
from puffer_core.documents.raw import RawFile
from puffer_core.documents.utf8 import INVALID_UTF8, as_strings, without_invalid
from puffer_core.documents.wet.warc import CONVERSION, WARCINFO, WarcRecord, WarcSplitter
from puffer_core.errors import InputError
from puffer_core.threads import Workers

RECORD_ID = "WARC-Record-ID"
SAMPLE_RECORDS = 1000
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


class WetFile(RawFile):
    """A WET file. Its first warcinfo record is no row; a later one is a row with a null text."""

    format_name = "WET"
    schema = pa.schema({"raw": pa.large_binary(), "kind": pa.int64(), "start": pa.int64(), "end": pa.int64()})

    def __init__(self, file: pa.NativeFile, name: str, codec: str | None) -> None:
        super().__init__(file, name, codec)
        first = next(self._split(), None)
        self._preamble = first.raw if first and first.kind == WARCINFO else b""

    def _split(self) -> Iterator[WarcRecord]:
        splitter = WarcSplitter(self._content(STEP_BYTES // 4), self.name)
        with self._decoding(lambda: f" from record {splitter.reached} on"):
            yield from splitter

    def _documents(self) -> Iterator[WarcRecord]:
        for record in islice(self._split(), bool(self._preamble), None):
            # If the rows before it were removed, it would be read back as the preamble and not as a row.
            if record.kind == WARCINFO and not self._preamble:
                raise InputError(
                    f"{self.name!r} has a warcinfo record but does not start with one. Split it there."
                )
            yield record

    def _require(self, columns: Columns) -> None:
        missing = columns.named()
        present = {"text": "text"}
        for record in islice(self._documents(), SAMPLE_RECORDS):
            present |= {name.lower(): name for name, _ in record.headers()}
            missing = [(role, name) for role, name in missing if not _serves(role, name, present)]
            if not missing:
                return
        for role, name in missing:
            if role == "text" and name != "text":
                raise missing_column(self.name, role, name, ["text"], "Pass `--text-column text`.")
            if len(present) > 1:
                raise missing_column(self.name, role, name, islice(present.values(), 1, None))

    def _records(self, batch_bytes: int, only: Columns | str | None) -> Iterator[pa.Table]:
        held: list[WarcRecord] = []
        held_bytes = 0
        for record in self._documents():
            held.append(record)
            held_bytes += len(record.raw)
            if held_bytes >= batch_bytes:
                records, held, held_bytes = self._table(held), [], 0
                yield records
        if held:
            yield self._table(held)

    def _table(self, records: list[WarcRecord]) -> pa.Table:
        raw, *numbers = zip(*records, strict=True)
        columns = [binaries(raw), *(to_arrow(np.array(column, np.int64)) for column in numbers)]
        return pa.Table.from_arrays(columns, schema=self.schema)

    def extract(self, records: pa.Table, first_row: int, columns: Columns, quarantine: bool) -> Documents:
        kinds, headers = to_numpy(records["kind"]), _headers(records)
        is_other = (kinds != CONVERSION) & (kinds != WARCINFO)
        problems = dict.fromkeys(
            np.flatnonzero(is_other).tolist(), "is not a conversion record, which holds text"
        )
        has_text, scores = kinds == CONVERSION, None
        if columns.quality is not None:
            numbers = as_strings(_header(headers, columns.quality, NUMBER)).cast(pa.float64())
            scores = np.where(validity(numbers), to_numpy(numbers), np.nan)
            is_wrong = validity(_header(headers, columns.quality)) & ~validity(numbers)
            problems |= dict.fromkeys(
                np.flatnonzero(is_wrong).tolist(), f"holds no number in {columns.quality!r}"
            )
            has_text &= ~is_wrong
        texts, bad_rows = without_invalid(_bodies(records, has_text))
        problems |= dict.fromkeys(bad_rows, INVALID_UTF8)
        first_record = first_row + 1 + bool(self._preamble)
        problems = self._problems(problems, lambda row: f"record {first_record + row}", quarantine)
        return Documents(texts, as_ids(_header(headers, columns.id or RECORD_ID)), scores, problems)

    def _single_values(self, records: pa.Table, name: str) -> pa.Array | None:
        if name == "text":
            return without_invalid(_bodies(records, to_numpy(records["kind"]) == CONVERSION))[0]
        values = as_strings(_header(_headers(records), name))
        return without_invalid(values)[0].cast(pa.large_string()) if validity(values).any() else None

    def _near_values(self, records: pa.Table, name: str, wanted: Mask) -> Iterator[ColumnValues]:
        for other in near_names(name):
            if is_near(other, name) and (values := self._single_values(records, other)) is not None:
                yield ColumnValues(np.arange(len(records), dtype=np.int64), values)

    def contents(self, records: pa.Table) -> pa.Table:
        """The value of each header, and the body."""
        split = [WarcRecord(**row) for row in records.to_pylist()]
        return pa.table(
            {
                "headers": [[value for _, value in record.headers()] for record in split],
                "body": binaries([record.raw[record.start : record.end] for record in split]),
            }
        )

    def writer(self, sink: Sink, workers: Workers) -> AbstractContextManager[RecordWriter]:
        sink.write(compress(self._preamble, self._codec) if self._preamble else b"")
        return super().writer(sink, workers)

    def _encode(self, records: pa.Table) -> bytes | memoryview:
        if self._codec != "gzip" or not (len(records) or self._preamble):
            return super()._encode(records)
        # WARC readers expect a gzip member for each record.
        return b"".join(compress(raw, self._codec) for raw in records["raw"].to_pylist())


def _serves(role: str, name: str, present: dict[str, str]) -> bool:
    return name == "text" if role == "text" else name != "text" and name.lower() in present


def _bodies(records: pa.Table, wanted: Mask) -> pa.Array:
    at = offsets_of(raw := one_chunk(records["raw"]))[:-1]
    return spans(bytes_of(raw), at + to_numpy(records["start"]), at + to_numpy(records["end"]), wanted)


def _headers(records: pa.Table) -> pa.Array:
    """Each record's block of headers. Null for all but conversion records."""
    at = offsets_of(raw := one_chunk(records["raw"]))[:-1]
    wanted = to_numpy(records["kind"]) == CONVERSION
    return spans(bytes_of(raw), at, at + to_numpy(records["start"]), wanted).view(pa.large_binary())


def _header(headers: pa.Array, name: str, value: str = r"[^\r]*?") -> pa.Array:
    """The header `name` of each record. Null where it is missing or does not match the regex `value`."""
    pattern = rf"(?i)\n{re.escape(name)}:[ \t]*(?P<value>{value})[ \t]*\r"
    return pc.extract_regex(headers, pattern).flatten()[0]
