"""Finds named fields in many JSON objects at once."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puffer_core.documents.arrays import Integers, Mask, binaries, bytes_of, offsets_of, read_only, spans
from puffer_core.documents.json.scan import FIELD_CELLS, NO_MATCH, NODE, STACK_CELLS, Tape, scan_lines
from puffer_core.documents.limits import JSON_DEPTH
from puffer_core.documents.tree import ABSENT, END, KIND, NODE_CELLS, START, Tree

USUAL_NODE_BYTES = 16  # few conversations have more nodes than this allows for


class FieldScan:
    """Checks a batch of JSON objects, and finds the fields `names` in each.

    `verdicts` (lines, 2) says whether a line is valid, and `kinds` (lines, names) what each field holds. A
    line that is not valid has no field. The first `trees` of the names are also read at every depth, for
    `tree`.
    """

    def __init__(self, lines: pa.Array, names: Sequence[str], trees: int = 0) -> None:
        offsets = offsets_of(lines)
        data, offsets = bytes_of(lines)[offsets[0] : offsets[-1]], offsets - offsets[0]
        self._out = np.empty(len(data), np.uint8)
        self._found = np.empty((len(lines), len(names), FIELD_CELLS), np.int64)
        self.verdicts = np.empty((len(lines), 2), np.int64)
        stack = np.empty((JSON_DEPTH + 1, len(names) + STACK_CELLS), np.int64)
        # Only the nodes that are used take memory. With too few, the scan says how many it needs.
        room = trees * len(lines) + min(len(data) // USUAL_NODE_BYTES, 1 << 18)
        while True:
            tape = Tape(np.empty((room + 1, NODE_CELLS), np.int64), np.zeros(1, np.int64), trees)
            scan_lines(data, offsets, _name_table(names), self._out, self._found, self.verdicts, stack, tape)
            if tape.used[0] <= room:
                break
            room = tape.used[0]
        self._nodes, self._trees = tape.nodes[: tape.used[0]], trees
        self.kinds: Integers = self._found[:, :, KIND]  # (lines, names)

    def values(self, field: int, valid: Mask) -> pa.Array:
        """A string unescaped, and any other value as its JSON."""
        return spans(self._out, self._found[:, field, START], self._found[:, field, END], valid)

    def tree(self) -> Tree:
        roots = np.where(self.kinds == ABSENT, -1, self._found[:, :, NODE])[:, : self._trees]
        return Tree(read_only(self._out), self._nodes, np.ascontiguousarray(roots))


def parse_strings(strings: pa.Array) -> Tree:
    """Parses each string as JSON, into a tree of one column. A string that is not JSON gives no value."""
    opening, closing, nothing = binaries([b'{"":', b"}", b""])
    objects = pc.binary_join_element_wise(opening, strings.view(pa.large_binary()), closing, nothing)
    return FieldScan(objects, [""], trees=1).tree()


def _name_table(names: Sequence[str]) -> Integers:
    """(names, longest + 1): the bytes of each name, padded with NO_MATCH."""
    encoded = [name.encode(errors="surrogatepass") for name in names]
    table = np.full((len(names), max(map(len, encoded)) + 1), NO_MATCH, np.int64)
    for row, name in zip(table, encoded, strict=True):
        row[: len(name)] = list(name)
    return table
