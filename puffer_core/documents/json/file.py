"""JSON Lines: one object a line. A line that lacks a field has null there, as Spark writes it."""

import codecs
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from puffer_core.documents.arrays import one_chunk
from puffer_core.documents.base import Documents
from puffer_core.documents.columns import Columns, missing_column
from puffer_core.documents.grouping import STEP_BYTES, gather
from puffer_core.documents.json.fields import JsonFields
from puffer_core.documents.json.lines import LINES, LineSplitter
from puffer_core.documents.raw import RawFile
from puffer_core.errors import InputError

# A named field must be in one of this many first lines.
SAMPLE_LINES = 10_000
SAMPLE_STEP_BYTES = 1 << 16
OTHER_CONTENT = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{", b"\0\0\xfe\xff"): (
        "is UTF-16 or UTF-32. Save it as UTF-8"
    ),
    (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh"): (
        "is compressed in a way that its name does not say. End the name in .gz, .zst or .bz2"
    ),
    (b"version https://git-lfs",): "is a Git LFS pointer. Fetch its content with `git lfs pull`",
    (b"[",): "is one JSON array, not one object a line. Convert it with `jq -c '.[]'`",
    (b"{\n", b"{\r\n"): "is indented JSON, not one object a line. Convert it with `jq -c .`",
}


class JsonLinesFile(RawFile):
    format_name = "JSON Lines"
    schema = LINES

    def _require(self, columns: Columns) -> None:
        missing = columns.named()
        example, lines_left = None, SAMPLE_LINES
        for step in self._steps(SAMPLE_STEP_BYTES):
            fields = JsonFields(lines := one_chunk(step["raw"])[:lines_left], missing)
            missing = {role: name for role, name in missing.items() if not fields.present[role].any()}
            if not missing:
                return
            if example is None and fields.is_object.any():
                example = lines[int(fields.is_object.argmax())].as_py()
            if (lines_left := lines_left - len(step)) <= 0:
                break
        if example is not None:
            role, name = next(iter(missing.items()))
            raise missing_column(self.name, role, name, _field_names(example))

    def _records(self, batch_bytes: int, only: Columns | None) -> Iterator[pa.Table]:
        steps = self._steps(min(batch_bytes, STEP_BYTES))
        return gather(((step, step.get_total_buffer_size()) for step in steps), batch_bytes)

    def _steps(self, step_bytes: int) -> Iterator[pa.Table]:
        splitter = LineSplitter(self.name)
        with self._decoding(lambda: f" from line {splitter.reached} on"):
            yield from splitter.split(self._content(step_bytes), step_bytes)

    def extract(self, records: pa.Table, first_row: int, columns: Columns, quarantine: bool) -> Documents:
        lines = one_chunk(records["raw"])
        fields = JsonFields(lines, columns.sought())
        if first_row == 0 and 0 in fields.problems:
            self._refuse_other_content(lines[0].as_py())
        problems = self._problems(fields.problems, lambda row: f"line {records['line'][row]}", quarantine)
        return Documents(
            fields.texts(), fields.ids(), None if columns.quality is None else fields.scores(), problems
        )

    def _refuse_other_content(self, first_line: bytes) -> None:
        """Quarantine would set every line of such a file aside."""
        for starts, problem in OTHER_CONTENT.items():
            if first_line.removeprefix(codecs.BOM_UTF8).lstrip().startswith(starts):
                raise InputError(f"{self.name!r} {problem}.")


def _field_names(line: bytes) -> list[str]:
    def walk(fields: dict[str, Any], prefix: str) -> Iterator[str]:
        for name, value in fields.items():
            yield prefix + name
            if isinstance(value, dict):
                yield from walk(value, f"{prefix}{name}.")

    with suppress(RecursionError):
        return list(walk(json.loads(line.decode("utf-8-sig", "replace"), parse_int=float), ""))
    return []
