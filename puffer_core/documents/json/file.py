"""JSON objects, one a line or all in one array. One that lacks a field has null there, as Spark writes it."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from puffer_core.documents.arrays import Mask, one_chunk
from puffer_core.documents.base import ColumnValues, Documents, RecordWriter, Sink
from puffer_core.documents.chats.advice import SAMPLE_ROWS, fields_of, text_advice
from puffer_core.documents.columns import Columns, missing_column
from puffer_core.documents.grouping import STEP_BYTES, gather
from puffer_core.documents.json.elements import ElementSplitter, ElementWriter, starts_array
from puffer_core.documents.json.fields import JsonFields, field_of
from puffer_core.documents.json.lines import LINES, LineSplitter
from puffer_core.documents.json.near import near_values
from puffer_core.documents.json.scan import VALID
from puffer_core.documents.json.values import FieldScan
from puffer_core.documents.raw import RawFile
from puffer_core.documents.rows import select
from puffer_core.errors import InputError
from puffer_core.threads import Workers

# A named field must be in one of this many first objects.
SAMPLE_OBJECTS = 10_000
SAMPLE_STEP_BYTES = 1 << 16
# How far the bracket that opens an array is looked for, past white space.
OPENING_PIECES, OPENING_PIECE_BYTES = 4096, 256
OTHER_CONTENT = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{", b"[\0", b"\0[", b"\0\0\xfe\xff"): (
        "is UTF-16 or UTF-32. Save it as UTF-8"
    ),
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh"): (
        "is compressed in a way that its name does not say. End the name in .gz, .zst or .bz2"
    ),
    (b"version https://git-lfs",): "is a Git LFS pointer. Fetch its content with `git lfs pull`",
    (b"{\n", b"{\r\n"): (
        "is indented JSON, but not one array. Convert it with `jq -c .`, "
        "or with `jq .KEY` if the array lies under a key"
    ),
}


class JsonFile(RawFile):
    """JSON Lines or one JSON array, told apart by the first bracket. See `open_documents` for `rows`."""

    format_name = "JSON Lines"
    schema = LINES

    def __init__(self, file: pa.NativeFile, name: str, codec: str | None, rows: int | None = None) -> None:
        super().__init__(file, name, codec)
        with self._decoding(lambda: " from line 1 on"):
            self._is_array = starts_array(islice(self._content(OPENING_PIECE_BYTES), OPENING_PIECES))
        if self._is_array and rows is not None:
            self._is_array = self._count_elements() == rows
        if self._is_array:
            self.format_name = "one JSON array"

    def _count_elements(self) -> int | None:
        """None if the file is not one array after all."""
        with suppress(InputError):
            return sum(map(len, self._steps(STEP_BYTES)))
        return None

    def _require(self, columns: Columns) -> None:
        missing = columns.named()
        examples, objects_left = None, SAMPLE_OBJECTS
        for step in self._steps(SAMPLE_STEP_BYTES):
            if objects_left == SAMPLE_OBJECTS and not self._is_array:
                self._refuse_other_content(step["raw"][0].as_py())
            step = step[:objects_left]
            scan = FieldScan(one_chunk(step["raw"]), [name for _, name in missing])
            missing = [one for field, one in enumerate(missing) if not scan.kinds[:, field].any()]
            if not missing:
                return
            examples = examples or select(step, scan.verdicts[:, 0] == VALID)[:SAMPLE_ROWS]
            if (objects_left := objects_left - len(step)) <= 0:
                break
        if examples:
            raise self._missing(*missing[0], examples)

    def _missing(self, role: str, name: str, examples: pa.Table) -> InputError:
        names: dict[str, Any] = {}
        advice = ""
        with suppress(RecursionError):
            texts = (raw.decode("utf-8-sig", "replace") for raw in examples["raw"].to_pylist())
            rows = [json.loads(text, parse_int=float) for text in texts]
            names = dict(field for row in rows for field in fields_of(row))
            advice = text_advice(rows) if role == "text" else ""
        return missing_column(self.name, role, name, names, advice)

    def _records(self, batch_bytes: int, only: Columns | str | None) -> Iterator[pa.Table]:
        steps = self._steps(min(batch_bytes, STEP_BYTES))
        return gather(((step, step.get_total_buffer_size()) for step in steps), batch_bytes)

    def _steps(self, step_bytes: int) -> Iterator[pa.Table]:
        splitter = ElementSplitter(self.name) if self._is_array else LineSplitter(self.name)
        with self._decoding(lambda: f" from line {splitter.reached} on"):
            yield from splitter.split(self._content(step_bytes), step_bytes)

    def extract(self, records: pa.Table, first_row: int, columns: Columns, quarantine: bool) -> Documents:
        raw = one_chunk(records["raw"])
        fields = JsonFields(raw, columns, self._is_array)

        def place(row: int) -> str:
            line = records["line"][row].as_py()
            if not self._is_array:
                return f"line {line}"
            element = raw[row].as_py()
            line += element.count(b"\n", 0, len(element) - len(element.lstrip()))
            return f"element {first_row + row} at line {line}"

        problems = self._problems(fields.problems, place, quarantine)
        return Documents(
            fields.texts, fields.ids(), None if columns.quality is None else fields.scores(), problems
        )

    def _single_values(self, records: pa.Table, name: str) -> pa.Array | None:
        return field_of(one_chunk(records["raw"]), name)

    def _near_values(self, records: pa.Table, name: str, wanted: Mask) -> Iterator[ColumnValues]:
        return near_values(one_chunk(records["raw"]), name, wanted)

    def contents(self, records: pa.Table) -> pa.Table:
        return records.select(["raw"])

    def _refuse_other_content(self, first_line: bytes) -> None:
        """Raises for a file that is not JSON Lines at all. Quarantine would set its every line aside."""
        for starts, problem in OTHER_CONTENT.items():
            if first_line.removeprefix(codecs.BOM_UTF8).lstrip().startswith(starts):
                raise InputError(f"{self.name!r} {problem}.")

    @contextmanager
    def writer(self, sink: Sink, workers: Workers) -> Iterator[RecordWriter]:
        with super().writer(sink, workers) as writer:
            if not self._is_array:
                yield writer
                return
            yield (elements := ElementWriter(writer))
            elements.finish()
