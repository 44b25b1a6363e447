"""A few named fields of many JSON lines, as arrays."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.documents.arrays import Integers, Mask, bytes_of, offsets_of, spans, to_numpy
from puffer_core.documents.ids import as_ids
from puffer_core.documents.json import scan
from puffer_core.documents.limits import JSON_DEPTH
from puffer_core.documents.utf8 import INVALID_UTF8, as_strings, invalid_rows

VERDICTS = {
    scan.MALFORMED: "is not valid JSON at byte {byte}",
    scan.UNFINISHED: "ends in the middle of its JSON object, so it is cut short or goes on in the next line",
    scan.NOT_AN_OBJECT: "is not a JSON object",
    scan.EXTRA_DATA: "goes on after its JSON object at byte {byte}, where a line feed should end it",
    scan.TOO_DEEP: f"is nested more than {JSON_DEPTH} deep, which is the limit",
}
KIND_NAMES = ("nothing", "null", "a string", "a number", "a number", "true", "false", "an object", "an array")
WANTED = {
    "text": ((scan.STRING,), "text"),
    "quality": ((scan.INTEGER, scan.FLOAT, scan.TRUE, scan.FALSE), "a number"),
}


class JsonFields:
    """`names` gives each role's field. A line with a problem has none of them."""

    def __init__(self, lines: pa.Array, names: dict[str, str]) -> None:
        offsets = offsets_of(lines)
        data, offsets = bytes_of(lines)[offsets[0] : offsets[-1]], offsets - offsets[0]
        self._out = np.empty(len(data), np.uint8)
        found = np.empty((len(lines), len(names), 4), np.int64)
        verdicts = np.empty((len(lines), 2), np.int64)
        stack = np.empty((JSON_DEPTH + 1, len(names) + 1), np.int64)
        scan.scan_lines(data, offsets, _name_table(list(names.values())), self._out, found, verdicts, stack)
        self._found = {role: found[:, index] for index, role in enumerate(names)}

        self.problems: dict[int, str] = {}
        for role in filter(WANTED.__contains__, names):
            self._check_kinds(role, names[role])
        for row in np.flatnonzero(verdicts[:, 0]).tolist():
            self.problems[row] = VERDICTS[verdicts[row, 0]].format(byte=verdicts[row, 1] + 1)
        for row in invalid_rows(as_strings(lines)):
            if verdicts[row, 0] != scan.UNFINISHED:
                self.problems[row] = INVALID_UTF8
        self.present = {role: self._kinds(role) != scan.ABSENT for role in names}
        self.is_object: Mask = verdicts[:, 0] == scan.SOUND
        found[list(self.problems), :, scan.KIND] = scan.ABSENT

    def _kinds(self, role: str) -> Integers:
        return self._found[role][:, scan.KIND]

    def _check_kinds(self, role: str, name: str) -> None:
        allowed, wanted = WANTED[role]
        is_wrong = np.ones(len(KIND_NAMES), np.bool_)
        is_wrong[[scan.ABSENT, scan.NULL, *allowed]] = False
        for row in np.flatnonzero(is_wrong[kinds := self._kinds(role)]).tolist():
            self.problems[row] = f"holds {KIND_NAMES[kinds[row]]} in {name!r}, which is not {wanted}"

    def _values(self, role: str, valid: Mask) -> pa.Array:
        return spans(self._out, self._found[role][:, scan.START], self._found[role][:, scan.END], valid)

    def texts(self) -> pa.Array:
        return self._values("text", self._kinds("text") == scan.STRING)

    def ids(self) -> pa.Array | None:
        """An id that is neither a string nor an integer is given as its JSON."""
        if not self.present["id"].any():
            return None
        valid = (kinds := self._kinds("id")) > scan.NULL
        return as_ids(self._values("id", valid), are_integers=bool((kinds[valid] == scan.INTEGER).all()))

    def scores(self) -> NDArray[np.float64]:
        kinds = self._kinds("quality")
        is_number = (kinds == scan.INTEGER) | (kinds == scan.FLOAT)
        numbers = to_numpy(self._values("quality", is_number).cast(pa.float64()))
        return np.select([is_number, kinds == scan.TRUE, kinds == scan.FALSE], [numbers, 1.0, 0.0], np.nan)


def _name_table(names: list[str]) -> Integers:
    encoded = [name.encode(errors="surrogatepass") for name in names]
    table = np.full((len(names), max(map(len, encoded)) + 1), scan.NO_MATCH, np.int64)
    for row, name in zip(table, encoded, strict=True):
        row[: len(name)] = list(name)
    return table
