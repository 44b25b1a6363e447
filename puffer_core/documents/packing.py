"""Copies rows so that nothing of other rows goes with them, which Arrow's own filter does not promise.

A slice keeps its neighbours, a view its whole buffer, and a dictionary the entries that no row uses.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puffer_core.documents.arrays import POOL, STRINGS, VIEWS, to_arrow, to_numpy, validity
from puffer_core.documents.rows import weave


def packed(records: pa.Table) -> pa.RecordBatch:
    """The same values give the same buffers, however the rows were chunked or encoded."""
    columns = [
        copied(column.chunks) if len(column) else pa.nulls(0, column.type) for column in records.columns
    ]
    return pa.RecordBatch.from_arrays(columns, schema=records.schema)


def with_one_dictionary(records: pa.Table) -> Iterator[pa.RecordBatch]:
    """Packed batches again, now sharing their dictionaries."""
    for batch in records.unify_dictionaries().to_batches():
        yield pa.RecordBatch.from_arrays(list(map(_tidied, batch.columns)), schema=records.schema)


def _tidied(array: pa.Array) -> pa.Array:
    """Arrow leaves an empty buffer in a joined dictionary of views, which Polars cannot decompress."""
    if pa.types.is_dictionary(array.type):
        return pa.DictionaryArray.from_arrays(
            array.indices, _pruned(array.dictionary), ordered=array.type.ordered
        )
    return with_children(array, _tidied) if has_type(array.type, pa.types.is_dictionary) else array


def has_type(kind: pa.DataType, is_wanted: Callable[[pa.DataType], bool]) -> bool:
    """At any depth."""
    if isinstance(kind, pa.BaseExtensionType):
        return has_type(kind.storage_type, is_wanted)
    return is_wanted(kind) or any(has_type(kind.field(n).type, is_wanted) for n in range(kind.num_fields))


def with_fields(field: pa.Field, change: Callable[[pa.Field], pa.Field]) -> pa.Field:
    """`field`, with `change` applied to it and to every field in its structs and lists."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct([with_fields(child, change) for child in kind])
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(with_fields(kind.value_field, change))
    elif pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        kind = pa.list_(with_fields(kind.value_field, change), getattr(kind, "list_size", -1))
    return change(field.with_type(kind))


def is_string_dictionary(kind: pa.DataType) -> bool:
    """An ordered one does not count: its entries are the scale that the column is measured on."""
    return pa.types.is_dictionary(kind) and not kind.ordered and kind.value_type in (*STRINGS, *VIEWS)


def _is_list_view(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind))


def _is_shared(kind: pa.DataType) -> bool:
    is_dense = isinstance(kind, pa.DenseUnionType)
    return kind in VIEWS or is_string_dictionary(kind) or _is_list_view(kind) or is_dense


def copied(chunks: list[pa.Array]) -> pa.Array:
    return _pruned(pa.concat_arrays(chunks, POOL))


def _pruned(array: pa.Array) -> pa.Array:
    """`array` is a fresh copy, so it has no offset and its children are cut to its rows."""
    kind = array.type
    if not has_type(kind, _is_shared):
        return array
    if kind in VIEWS:
        return typed(array.cast(pa.large_binary()), kind)
    if pa.types.is_dictionary(kind):
        return _pruned_dictionary(array)
    if _is_list_view(kind):
        return _pruned_list_view(array)
    if isinstance(kind, pa.DenseUnionType):
        return _pruned_union(array)
    return with_children(array, _pruned)


def _pruned_dictionary(array: pa.DictionaryArray) -> pa.Array:
    values = array.dictionary.cast(pa.large_binary()).take(array.indices)
    used = values.unique().drop_null().sort()
    indices = pc.index_in(values, used).cast(array.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, typed(used, array.type.value_type))


def _pruned_list_view(array: pa.ListViewArray) -> pa.Array:
    sizes = to_numpy(array.sizes) * validity(array)
    starts = np.cumsum(sizes, dtype=sizes.dtype) - sizes
    values = copied([array.flatten()])
    return array.from_arrays(to_arrow(starts), to_arrow(sizes), values, array.type, mask=array.is_null())


def _pruned_union(array: pa.UnionArray) -> pa.Array:
    kind, offsets, children = array.type, to_numpy(array.offsets).copy(), []
    for code, child in zip(kind.type_codes, _children(array), strict=True):
        rows = np.flatnonzero(to_numpy(array.type_codes) == code)
        children.append(copied(weave([pa.table([child], ["child"])], offsets[rows])[0].chunks or [child[:0]]))
        offsets[rows] = np.arange(len(rows))
    buffers = [None, array.buffers()[1], pa.py_buffer(offsets)]
    return pa.Array.from_buffers(kind, len(array), buffers, children=children)


def typed(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A row that was set aside for its bad UTF-8 is written too."""
    return values.cast(options=pc.CastOptions(kind, allow_invalid_utf8=True))


def with_children(array: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, change(array.storage))
    children = list(map(change, _children(array)))
    return pa.Array.from_buffers(kind, len(array), array.buffers()[: kind.num_buffers], children=children)


def _children(array: pa.Array) -> list[pa.Array]:
    if pa.types.is_struct(array.type) or pa.types.is_union(array.type):
        return [array.field(number) for number in range(array.type.num_fields)]
    return [array.run_ends, array.values] if pa.types.is_run_end_encoded(array.type) else [array.values]
