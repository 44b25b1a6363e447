"""Documents in files that have a schema: Parquet and Arrow."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.documents import limits
from puffer_core.documents.arrays import (
    POOL,
    STRINGS,
    VIEWS,
    Mask,
    decoded,
    offsets_of,
    one_chunk,
    plain_numbers,
    to_numpy,
    validity,
)
from puffer_core.documents.base import ColumnValues, DocumentFile, Documents
from puffer_core.documents.categories import is_scale, without_category_lists
from puffer_core.documents.chats.advice import SAMPLE_ROWS, text_advice
from puffer_core.documents.chats.text import join_texts
from puffer_core.documents.chats.vocabulary import BYTES, ROLE, TYPE, is_in
from puffer_core.documents.columns import NOT_A_DOCUMENT, Columns, is_near, missing_column
from puffer_core.documents.grouping import STEP_BYTES
from puffer_core.documents.ids import as_ids
from puffer_core.documents.packing import has_type
from puffer_core.documents.tree import LISTS, tree_of
from puffer_core.documents.utf8 import INVALID_UTF8, as_strings, without_invalid
from puffer_core.errors import InputError
from puffer_core.sizes import SIZES

Path = tuple[str, ...]
Field = tuple[Path, pa.DataType]


def _plain(kind: pa.DataType) -> pa.DataType:
    """The type of the values under any dictionary or extension."""
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type)
    return _plain(kind.value_type) if pa.types.is_dictionary(kind) else kind


def _is_text(kind: pa.DataType) -> bool:
    """By its type alone, it may be text, a list of texts or a conversation."""
    if pa.types.is_struct(kind):
        return _fits_tree(kind) and any(is_in(ROLE | TYPE | BYTES, field.name) for field in kind)
    if pa.types.is_map(kind):
        return _fits_tree(kind)
    if isinstance(kind, LISTS):
        return _is_text(_plain(kind.value_type))
    return kind in STRINGS or kind in VIEWS or pa.types.is_null(kind)


def _fits_tree(kind: pa.DataType) -> bool:
    if isinstance(kind := _plain(kind), (*LISTS, pa.StructType, pa.MapType)):
        return all(_fits_tree(kind.field(number).type) for number in range(kind.num_fields))
    return _is_id(kind)


def _is_id(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) and not pa.types.is_interval(kind)


def _is_list_of_ids(kind: pa.DataType) -> bool:
    return isinstance(kind, LISTS) and _is_id(_plain(kind.value_type))


def _is_score(kind: pa.DataType) -> bool:
    types = pa.types
    numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
    return any(is_numeric(kind) for is_numeric in numeric) or (types.is_temporal(kind) and _is_id(kind))


ROLES = {
    "text": (_is_text, NOT_A_DOCUMENT),
    "id": (_is_id, "is not a single value"),
    "quality": (_is_score, "is not a number"),
}


class TabularFile(DocumentFile):
    """A file with a schema, in which columns are found by name and checked by type."""

    def _set_schema(self, schema: pa.Schema) -> None:
        self.schema, self.has_scales = schema, has_type(pa.struct(schema), is_scale)
        self._fields = sorted(_walk(schema), key=lambda field: len(field[0]))
        self._found: dict[Columns, dict[tuple[str, str], Path]] = {}

    def forget_listed_categories(self) -> None:
        self.schema = without_category_lists(self.schema)

    def _require(self, columns: Columns) -> None:
        self._paths(columns)

    def extract(self, records: pa.Table, first_row: int, columns: Columns, quarantine: bool) -> Documents:
        found = [(role, _values(records, path)) for (role, _), path in self._paths(columns).items()]
        parts, others = [values for role, values in found if role == "text"], dict(found)
        reasons: dict[int, str] = {}
        if is_plain := len(parts) == 1 and not pa.types.is_nested(parts[0].type):
            texts = as_strings(parts[0])
        else:
            texts, faults = join_texts(tree_of(parts), columns.reads_prompts)
            reasons = {
                row: f"holds in {columns.texts[at]!r} what {NOT_A_DOCUMENT}" for row, at in faults.items()
            }
        for row in np.flatnonzero(np.diff(offsets_of(texts)) > SIZES.document_bytes):
            raise limits.too_large(f"{self.name!r}, row {first_row + row}")
        # A tool call's arguments are JSON, which can spell a lone surrogate.
        texts, bad_rows = without_invalid(texts, "strict" if is_plain else "surrogatepass")
        reasons |= dict.fromkeys(bad_rows, INVALID_UTF8)
        return Documents(
            texts,
            as_ids(others["id"]) if "id" in others else None,
            _scores(others["quality"]) if "quality" in others else None,
            self._problems(reasons, lambda row: f"row {first_row + row}", quarantine),
        )

    def records_for_column(self, name: str, batch_bytes: int) -> Iterator[pa.Table] | None:
        is_there = self._single_value_path(name) or self._near_paths(name)
        return self._records(batch_bytes, name) if is_there else None

    def _single_values(self, records: pa.Table, name: str) -> pa.Array | None:
        path = self._single_value_path(name)
        return None if path is None else _spelled(_values(records, path))

    def _near_values(self, records: pa.Table, name: str, wanted: Mask) -> Iterator[ColumnValues]:
        for path in self._near_paths(name):
            values, rows = _values(records, path), np.arange(len(records), dtype=np.int64)
            if isinstance(values.type, LISTS):
                rows = rows.repeat(to_numpy(values.value_lengths()) * validity(values))
                values = decoded(values.flatten())
            yield ColumnValues(rows, _spelled(values))

    def _single_value_path(self, name: str) -> Path | None:
        if not (found := self._called(name)) or (len(found) == 1 and _is_list_of_ids(_plain(found[0][1]))):
            return None
        if problem := _problem_with(found, name, "id"):
            raise InputError(f"{self.name!r} {problem}.")
        return found[0][0]

    def _near_paths(self, name: str) -> list[Path]:
        """The columns near `name`, itself included, that hold single values or lists of them."""
        near = [(path, _plain(kind)) for path, kind in self._fields if is_near(".".join(path), name)]
        paths = [path for path, _ in near]
        return [
            path for path, kind in near if paths.count(path) == 1 and (_is_id(kind) or _is_list_of_ids(kind))
        ]

    def _called(self, name: str) -> list[Field]:
        """A name with dots in it comes before a nested field."""
        return [(path, kind) for path, kind in self._fields if ".".join(path) == name]

    def _paths(self, columns: Columns) -> dict[tuple[str, str], Path]:
        if columns not in self._found:
            self._found[columns] = self._find(columns)
        return self._found[columns]

    def _find(self, columns: Columns) -> dict[tuple[str, str], Path]:
        """Where each column lies, by its role and name."""
        paths = {}
        for role, name in columns.sought():
            found = self._called(name)
            problem = found and _problem_with(found, name, role)
            if found and not problem:
                paths[role, name] = found[0][0]
            elif (role, name) not in columns.named():
                continue
            elif found:
                raise InputError(f"{self.name!r} {problem}. Name another with --{role}-column.")
            else:
                present = (".".join(path) for path, _ in self._fields)
                raise missing_column(self.name, role, name, present, self._advice() if role == "text" else "")
        return paths

    def _advice(self) -> str:
        """Empty where the first rows cannot be read, since the missing column is the thing to report."""
        with suppress(InputError, ValueError, OverflowError):
            for records in self._records(STEP_BYTES, None):
                return text_advice(records[:SAMPLE_ROWS].to_pylist())
        return ""


def _problem_with(found: list[Field], name: str, role: str) -> str | None:
    (path, kind), (serves, why_not) = found[0], ROLES[role]
    if len(found) > 1 and path == found[1][0]:
        return f"has several columns called {name!r}"
    if not serves(_plain(kind)):
        return f"holds {str(kind)!r} in column {name!r}, which {why_not}"
    if role == "text" and getattr(kind, "ordered", False):
        return (
            f"holds ordered categories in column {name!r}, so removed texts would stay in its output as "
            "categories, unless that column is saved as plain strings"
        )
    return None


def _walk(fields: Iterable[pa.Field], parent: Path = ()) -> Iterator[Field]:
    for field in fields:
        yield (*parent, field.name), field.type
        if pa.types.is_struct(field.type):
            yield from _walk(field.type, (*parent, field.name))


def _values(records: pa.Table, path: Path) -> pa.Array:
    column = records.column(path[0])
    for name in path[1:]:
        column = column.flatten()[column.type.get_field_index(name)]
    if column.num_chunks <= 1:
        return decoded(one_chunk(column))
    return pa.concat_arrays([decoded(chunk) for chunk in column.chunks], POOL)


def _spelled(values: pa.Array) -> pa.Array:
    """Single values as a list of opt-outs would spell them."""
    if values.type in STRINGS:
        return without_invalid(as_strings(values))[0].cast(pa.large_string())
    is_number = pa.types.is_floating(values.type)  # as pandas stores integers once one is missing
    return (plain_numbers(as_ids(values)) if is_number else as_ids(values)).cast(pa.large_string())


def _scores(array: pa.Array) -> NDArray[np.float64]:
    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        array = array.cast(pa.float64())
    return np.where(validity(array), to_numpy(array).astype(np.float64), np.nan)
