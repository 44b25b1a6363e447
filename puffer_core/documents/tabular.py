"""Documents in files that have a schema: Parquet and Arrow."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.documents import limits
from puffer_core.documents.arrays import STRINGS, VIEWS, offsets_of, one_chunk, to_numpy, validity
from puffer_core.documents.base import DocumentFile, Documents
from puffer_core.documents.columns import Columns, missing_column
from puffer_core.documents.ids import as_ids
from puffer_core.documents.utf8 import INVALID_UTF8, as_strings, without_invalid
from puffer_core.errors import InputError

Path = tuple[str, ...]


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type of the values under any dictionary or extension."""
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    return _plain(kind.value_type) if pa.types.is_dictionary(kind) else kind


def _is_text(kind: pa.DataType) -> bool:
    return kind in STRINGS or kind in VIEWS or pa.types.is_null(kind)


def _is_id(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) and not pa.types.is_interval(kind)


def _is_score(kind: pa.DataType) -> bool:
    types = pa.types
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
    return any(is_numeric(kind) for is_numeric in numeric) or (types.is_temporal(kind) and _is_id(kind))


ROLES = {"text": (_is_text, "text"), "id": (_is_id, "a single value"), "quality": (_is_score, "a number")}


class TabularFile(DocumentFile):
    def _set_schema(self, schema: pa.Schema) -> None:
        self.schema = schema
        self._fields = sorted(_walk(schema), key=lambda field: len(field[0]))
        self._found: dict[Columns, dict[str, Path]] = {}

    def _require(self, columns: Columns) -> None:
        self._paths(columns)

    def extract(self, records: pa.Table, first_row: int, columns: Columns, quarantine: bool) -> Documents:
        values = {role: _values(records, path) for role, path in self._paths(columns).items()}
        texts = as_strings(values["text"])
        for row in np.flatnonzero(np.diff(offsets_of(texts)) > limits.DOCUMENT_BYTES):
            raise limits.too_large(f"{self.name!r}, row {first_row + row}")
        texts, bad_rows = without_invalid(texts)
        problems = self._problems(
            dict.fromkeys(bad_rows, INVALID_UTF8), lambda row: f"row {first_row + row}", quarantine
        )
        return Documents(
            texts,
            as_ids(values["id"]) if "id" in values else None,
            _scores(values["quality"]) if "quality" in values else None,
            problems,
        )

    def _paths(self, columns: Columns) -> dict[str, Path]:
        if columns not in self._found:
            self._found[columns] = self._find(columns)
        return self._found[columns]

    def _find(self, columns: Columns) -> dict[str, Path]:
        """Where each role's column lies. A name with dots in it wins over a nested field."""
        paths = {}
        for role, name in columns.sought().items():
            found = [(path, kind) for path, kind in self._fields if ".".join(path) == name]
            serves, wanted = ROLES[role]
            if len(found) > 1 and found[0][0] == found[1][0]:
                problem = f"has several columns called {name!r}"
            elif found and not serves(_plain(found[0][1])):
                problem = f"holds {str(found[0][1])!r} in column {name!r}, which is not {wanted}"
            elif found and role == "text" and getattr(found[0][1], "ordered", False):
                raise InputError(
                    f"{self.name!r} holds ordered categories in column {name!r}, so removed texts would stay "
                    "in its output as categories. Save that column as plain strings."
                )
            elif found:
                paths[role] = found[0][0]
                continue
            if role not in columns.named():
                continue
            if not found:
                raise missing_column(self.name, role, name, (".".join(path) for path, _ in self._fields))
            raise InputError(f"{self.name!r} {problem}. Name another with --{role}-column.")
        return paths


def _walk(fields: Iterable[pa.Field], parent: Path = ()) -> Iterator[tuple[Path, pa.DataType]]:
    for field in fields:
        yield (*parent, field.name), field.type
        if pa.types.is_struct(field.type):
            yield from _walk(field.type, (*parent, field.name))


def _values(records: pa.Table, path: Path) -> pa.Array:
    column = records.column(path[0])
    for name in path[1:]:
        column = column.flatten()[column.type.get_field_index(name)]
    if column.num_chunks <= 1:
        return _decoded(one_chunk(column))
    return pa.concat_arrays([_decoded(chunk) for chunk in column.chunks])


def _decoded(array: pa.Array) -> pa.Array:
    if isinstance(array.type, pa.BaseExtensionType):
        return _decoded(array.storage)
    if pa.types.is_dictionary(array.type):
        return _decoded(array.dictionary).take(array.indices)
    if array.type in VIEWS:
        return array.cast(pa.large_binary())
    return array


def _scores(array: pa.Array) -> NDArray[np.float64]:
    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        array = array.cast(pa.float64())
    return np.where(validity(array), to_numpy(array).astype(np.float64), np.nan)
