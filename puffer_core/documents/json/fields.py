"""The texts, ids and scores of many JSON objects, as arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from puffer_core.documents.arrays import plain_numbers, to_arrow, to_numpy
from puffer_core.documents.chats.text import join_texts
from puffer_core.documents.columns import NOT_A_DOCUMENT, Columns
from puffer_core.documents.ids import as_ids
from puffer_core.documents.json import scan
from puffer_core.documents.json.values import FieldScan
from puffer_core.documents.limits import JSON_DEPTH
from puffer_core.documents.tree import ABSENT, FALSE, FLOAT, INTEGER, NULL, OBJECT, STRING, TRUE
from puffer_core.documents.utf8 import INVALID_UTF8, as_strings, invalid_rows, without_invalid

LINE_VERDICTS = {
    scan.MALFORMED: "is not valid JSON at byte {byte}",
    scan.UNFINISHED: "ends in the middle of its JSON object, so it is cut short or goes on in the next line",
    scan.NOT_AN_OBJECT: "is not a JSON object",
    scan.EXTRA_DATA: "goes on after its JSON object at byte {byte}, where a line feed should end it",
    scan.TOO_DEEP: f"is nested more than {JSON_DEPTH} deep, which is the limit",
}
ELEMENT_VERDICTS = LINE_VERDICTS | {
    scan.UNFINISHED: LINE_VERDICTS[scan.MALFORMED],
    scan.EXTRA_DATA: "goes on after its JSON object at byte {byte}, where a comma should end it",
}
KIND_NAMES = ("nothing", "null", "a string", "a number", "a number", "true", "false", "an object", "an array")


class JsonFields:
    """Extracts the documents from a batch of JSON objects. A row in `problems` has no text, id or score."""

    def __init__(self, rows: pa.Array, columns: Columns, in_array: bool = False) -> None:
        self._names = [name for _, name in columns.sought()]
        self._id = texts = len(columns.texts)
        self._scan = FieldScan(rows, self._names, trees=texts)
        self._kinds = kinds = self._scan.kinds
        self._has_ids = bool(kinds[:, self._id].any())

        self.problems: dict[int, str] = {}
        if columns.quality is not None:
            for row in np.flatnonzero((kinds[:, -1] == STRING) | (kinds[:, -1] >= OBJECT)).tolist():
                self._note_wrong_kind(row, -1, "is not a number")
        verdicts = self._scan.verdicts
        for row in np.flatnonzero(verdicts[:, 0]).tolist():
            verdict, byte = verdicts[row]
            if in_array:  # bytes count from the element's brace, and not from the comma before it
                byte -= len(raw := rows[row].as_py()) - len(raw.lstrip())
            self.problems[row] = (ELEMENT_VERDICTS if in_array else LINE_VERDICTS)[verdict].format(
                byte=byte + 1
            )
        for row in invalid_rows(as_strings(rows)):
            if verdicts[row, 0] != scan.UNFINISHED:
                self.problems[row] = INVALID_UTF8
        kinds[list(self.problems)] = ABSENT

        if texts == 1 and (kinds[:, 0] <= STRING).all():
            self.texts = self._scan.values(0, kinds[:, 0] == STRING)
            return
        self.texts, faults = join_texts(self._scan.tree(), columns.reads_prompts)
        for row, field in faults.items():
            self._note_wrong_kind(
                row, field, NOT_A_DOCUMENT if kinds[row, field] >= OBJECT else "is not text"
            )
        kinds[list(faults)] = ABSENT

    def _note_wrong_kind(self, row: int, field: int, why: str) -> None:
        self.problems[row] = (
            f"holds {KIND_NAMES[self._kinds[row, field]]} in {self._names[field]!r}, which {why}"
        )

    def ids(self) -> pa.Array | None:
        """An id that is neither a string nor an integer is given as its JSON."""
        if not self._has_ids:
            return None
        valid = (kinds := self._kinds[:, self._id]) > NULL
        return as_ids(self._scan.values(self._id, valid), are_integers=bool((kinds[valid] == INTEGER).all()))

    def scores(self) -> NDArray[np.float64]:
        kinds = self._kinds[:, -1]
        is_number = (kinds == INTEGER) | (kinds == FLOAT)
        numbers = to_numpy(self._scan.values(-1, is_number).cast(pa.float64()))
        return np.select([is_number, kinds == TRUE, kinds == FALSE], [numbers, 1.0, 0.0], np.nan)


def field_of(rows: pa.Array, name: str) -> pa.Array | None:
    """As `DocumentFile._single_values`."""
    found = FieldScan(rows, [name])
    kinds = found.kinds[:, 0]
    if not ((kinds > ABSENT) & (kinds < OBJECT)).any():
        return None
    kinds[invalid_rows(as_strings(rows))] = ABSENT
    values = found.values(0, (kinds > NULL) & (kinds < OBJECT))
    if (is_float := kinds == FLOAT).any():
        values = pc.if_else(to_arrow(is_float), plain_numbers(found.values(0, is_float)), values)
    return without_invalid(values)[0]
