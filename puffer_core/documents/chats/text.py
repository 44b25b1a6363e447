"""Joins the text columns of each row into its document."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from puffer_core.documents.arrays import Integers, from_offsets, plain_numbers, spans
from puffer_core.documents.chats.walk import Walk, join_rows, walk_rows
from puffer_core.documents.json.values import parsed
from puffer_core.documents.tree import END, FLOAT, INTEGER, KIND, START, Tree, tree_of
from puffer_core.signatures.attachments import SEAL_BYTES, write_seals

# A call may be JSON in a string, and hold its arguments as JSON in a string, in a column of encoded JSON.
MOST_ENCODINGS = 4


class Joined(NamedTuple):
    texts: pa.Array  # large strings, null where a row has nothing. Their encoding is not checked
    faults: dict[int, int]  # for each bad row, the column that is neither text nor a conversation


def joined(tree: Tree, reads_prompts: bool) -> Joined:
    tree, walk = _walked(tree, reads_prompts)
    for _ in range(MOST_ENCODINGS):
        at, strings = _values(tree, np.flatnonzero(walk.may_be_json))
        if not len(at) or ((inner := parsed(strings)).roots < 0).all():
            break
        tree, walk = _walked(tree.with_values(at, inner), reads_prompts)
    sealed = np.flatnonzero(walk.digests)
    sizes = np.maximum(walk.sizes - 1, 0)
    sizes[sealed] = walk.sizes[sealed] + SEAL_BYTES
    offsets = np.concatenate(([0], np.cumsum(sizes)))
    out = np.empty(offsets[-1], np.uint8)
    join_rows(tree.data, tree.nodes, walk, offsets, out)
    write_seals(out, offsets[sealed + 1], walk.digests[sealed])
    faults = {row: int(walk.faults[row]) - 1 for row in np.flatnonzero(walk.faults).tolist()}
    return Joined(from_offsets(pa.large_string(), offsets, out, sizes > 0), faults)


def _walked(tree: Tree, reads_prompts: bool) -> tuple[Tree, Walk]:
    # Parquet turns 1 into 1.0 where another row has a fraction, and JSON has many ways to spell each.
    at, numbers = _values(tree, np.flatnonzero(tree.nodes[:, KIND] == FLOAT))
    if len(at):
        tree = tree.with_values(at, tree_of([plain_numbers(numbers)]))
        tree.nodes[at, KIND] = INTEGER
    walk = Walk.new(len(tree.nodes), len(tree.roots), tree.roots.shape[1], reads_prompts)
    walk_rows(*tree, walk)
    return tree, walk


def _values(tree: Tree, at: Integers) -> tuple[Integers, pa.Array | None]:
    """The nodes `at` in the order of their bytes, and those bytes."""
    if not len(at):
        return at, None
    at = at[np.lexsort((tree.nodes[at, END], tree.nodes[at, START]))]
    return at, spans(tree.data, tree.nodes[at, START], tree.nodes[at, END], np.ones(len(at), np.bool_))
