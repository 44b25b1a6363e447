"""Takes the values of erased rows out of the dictionaries that `packing` leaves whole.

The categories of an ordered column are a scale, so they normally stay even where no row uses them. A file
that has an erased row, or lists an opted-out value, keeps only those that its stored rows use, in order.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from puffer_core.documents.arrays import POOL, STRINGS, VIEWS, binaries, decoded, to_arrow, to_numpy
from puffer_core.documents.packing import (
    copied,
    has_type,
    is_string_dictionary,
    typed,
    with_children,
    with_fields,
)


def is_scale(kind: pa.DataType) -> bool:
    """Whether it is a dictionary that is written whole, and whose entries could be a text or an id."""
    if not pa.types.is_dictionary(kind) or is_string_dictionary(kind):
        return False
    return kind.value_type in (*STRINGS, *VIEWS) or bool(pa.types.is_integer(kind.value_type))


def without_category_lists(schema: pa.Schema) -> pa.Schema:
    """Polars repeats an `Enum`'s values in its field's metadata. Without them it reads a categorical."""

    def stripped(field: pa.Field) -> pa.Field:
        return field.remove_metadata() if is_scale(field.type) else field

    return pa.schema([with_fields(field, stripped) for field in schema], schema.metadata)


class UsedCategories:
    """The categories that the stored rows of one input file use. `add` all those rows, then `narrow` them.

    One set serves the published file, the reserve and the quarantine. If each had its own, nothing would say
    where a row's category stands in the order when the row moves from one file to another.
    """

    def __init__(self) -> None:
        self._used = self._listed = binaries([])

    @property
    def unused(self) -> pa.Array:
        """Those that a dictionary lists and no row uses, as bytes."""
        return self._listed.filter(pc.invert(pc.is_in(self._listed, self._used)))

    def add(self, records: pa.Table) -> None:
        def note(scale: pa.DictionaryArray) -> pa.Array:
            entries = _as_bytes(scale.dictionary)
            self._listed = _union(self._listed, entries)
            self._used = _union(self._used, entries.take(scale.indices.unique().drop_null()))
            return scale

        _with_scales(records, note)

    def narrow(self, records: pa.Table) -> pa.Table:
        """The same rows, with only the used categories in their dictionaries."""

        def narrowed(scale: pa.DictionaryArray) -> pa.Array:
            stays = to_numpy(pc.is_in(_as_bytes(scale.dictionary), self._used))
            indices = to_arrow(stays.cumsum() - 1).take(scale.indices).cast(scale.type.index_type)
            entries = decoded(scale.dictionary).filter(to_arrow(stays))
            return pa.DictionaryArray.from_arrays(
                indices, typed(entries, scale.type.value_type), ordered=scale.type.ordered
            )

        return _with_scales(records, narrowed)


def _with_scales(records: pa.Table, change: Callable[[pa.DictionaryArray], pa.Array]) -> pa.Table:
    """`records`, with `change` applied to each scale at any depth."""

    def visit(array: pa.Array) -> pa.Array:
        if is_scale(array.type):
            return change(array)
        return with_children(array, visit) if has_type(array.type, is_scale) else array

    columns = [
        pa.chunked_array([visit(copied([chunk])) for chunk in column.chunks], column.type)
        if has_type(column.type, is_scale)
        else column
        for column in records.columns
    ]
    return pa.Table.from_arrays(columns, schema=records.schema)


def _as_bytes(entries: pa.Array) -> pa.Array:
    plain = entries.cast(pa.large_string()) if pa.types.is_integer(entries.type) else entries
    return plain.cast(pa.large_binary())


def _union(first: pa.Array, second: pa.Array) -> pa.Array:
    return pa.concat_arrays([first, second], POOL).unique()
