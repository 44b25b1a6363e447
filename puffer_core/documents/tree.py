"""Nested values in flat arrays, so that one kernel reads them whether they came as JSON or as Arrow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from puffer_core.documents.arrays import (
    STRINGS,
    Bytes,
    Integers,
    bytes_of,
    decoded,
    offsets_of,
    read_only,
    to_numpy,
    validity,
)

# What a value is. ENCODED is a string that its type declares to be JSON.
ABSENT, NULL, STRING, INTEGER, FLOAT, TRUE, FALSE, OBJECT, ARRAY, ENCODED = range(10)
# A node's cells: its kind, the span of its value, the span of its key, and two links. CHILD and NEXT are
# added to its own number to reach its first child and its next sibling; 0 means that there is none.
KIND, START, END, KEY_START, KEY_END, CHILD, NEXT = range(NODE_CELLS := 7)

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)


class Tree(NamedTuple):
    """The values of some columns for a batch of rows, with a node for each value at any depth.

    An object or array links to its first child, and each child to the next. Keys and scalars are spans of
    `data`.
    """

    data: Bytes
    nodes: Integers  # (nodes, NODE_CELLS)
    roots: Integers  # (rows, columns): the node of each value, or -1

    def with_values(self, at: Integers, values: "Tree") -> "Tree":
        """Gives each of the nodes `at` the value in that row of `values`, where there is one."""
        nodes = _joined([self.nodes, values.nodes])
        nodes[len(self.nodes) :, START : KEY_END + 1] += len(self.data)
        is_given = values.roots[:, 0] >= 0
        at, sources = at[is_given], values.roots[is_given, 0] + len(self.nodes)
        nodes[at, : END + 1] = nodes[sources, : END + 1]
        nodes[at, CHILD] = np.where(nodes[sources, CHILD], nodes[sources, CHILD] + sources - at, 0)
        return Tree(read_only(_joined([self.data, values.data])), nodes, self.roots)


def tree_of(columns: Sequence[pa.Array]) -> Tree:
    """The tree of Arrow columns of one length."""
    builder = _Builder()
    roots = np.add.outer(np.arange(len(columns[0])), [builder.add(column)[0] for column in columns])
    return Tree(read_only(_joined(builder.data)), _joined(builder.nodes), roots)


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Concatenates in Arrow's pool, which reuses pages where `malloc` would fault in new ones."""
    out = np.frombuffer(pa.allocate_buffer(sum(array.nbytes for array in arrays)), arrays[0].dtype)
    return np.concatenate(arrays, out=out.reshape(-1, *arrays[0].shape[1:]))


class _Builder:
    """Adds the nodes of a whole Arrow array at a time, so that no Python code runs for each row."""

    def __init__(self) -> None:
        self.data: list[Bytes] = [read_only(b"")]
        self.nodes: list[Integers] = []
        self._bytes = self._count = 0

    def add(self, array: pa.Array) -> tuple[int, Integers]:
        """Adds a node for each value. Returns the number of the first, and the cells of all."""
        is_encoded, array = isinstance(array.type, pa.JsonType), decoded(array)
        first, nodes = self._count, np.zeros((len(array), NODE_CELLS), np.int64)
        self.nodes.append(nodes)
        self._count += len(nodes)
        if pa.types.is_struct(array.type):
            kind = self._add_fields(array, first, nodes)
        elif pa.types.is_nested(array.type):
            kind = self._add_items(array, first, nodes)
        else:
            kind = self._add_scalars(array, nodes)
        nodes[:, KIND] = np.where(validity(array), ENCODED if is_encoded else kind, NULL)
        return first, nodes

    def _add_fields(self, array: pa.StructArray, first: int, nodes: Integers) -> int:
        link = CHILD
        for field, values in zip(array.type, array.flatten(), strict=True):
            at, members = self.add(values)
            members[:, KEY_START] = self._store(read_only(field.name.encode()))
            members[:, KEY_END] = self._bytes
            nodes[:, link] = at - first
            first, nodes, link = at, members, NEXT
        return OBJECT

    def _add_items(self, array: pa.Array, first: int, nodes: Integers) -> int:
        if is_map := pa.types.is_map(array.type):
            array = array.cast(pa.list_(array.type.field(0)))
            keys, values = array.flatten().flatten()
            at, items = self.add(values)
            items[:, KEY_START : KEY_END + 1] = self.add(keys)[1][:, START : END + 1]
        else:
            at, items = self.add(array.flatten())
        lengths = to_numpy(array.value_lengths()) * validity(array)
        ends = np.cumsum(lengths)
        items[:, NEXT] = 1
        items[ends[lengths > 0] - 1, NEXT] = 0
        nodes[:, CHILD] = np.where(lengths, at + ends - lengths - first - np.arange(len(nodes)), 0)
        return OBJECT if is_map else ARRAY

    def _add_scalars(self, array: pa.Array, nodes: Integers) -> int:
        kind = array.type
        if kind not in STRINGS:
            array = array.cast(
                pa.large_binary() if pa.types.is_fixed_size_binary(kind) else pa.large_string()
            )
        offsets = offsets_of(array).astype(np.int64)
        offsets += self._store(bytes_of(array)[offsets[0] : offsets[-1]]) - offsets[0]
        nodes[:, START], nodes[:, END] = offsets[:-1], offsets[1:]
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            return FLOAT
        return INTEGER if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else STRING

    def _store(self, data: Bytes) -> int:
        self.data.append(data)
        self._bytes += len(data)
        return self._bytes - len(data)
