"""Joins the text columns of each row into its document."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from puffer_core.documents.arrays import Integers, from_offsets, plain_numbers, spans
from puffer_core.documents.chats.walk import Walk, join_rows, walk_rows
from puffer_core.documents.json.values import parse_strings
from puffer_core.documents.tree import END, FLOAT, INTEGER, KIND, START, Tree, tree_of
from puffer_core.signatures.attachments import SEAL_BYTES, write_seals

# How deep JSON within strings is parsed: a column, a tool call in it and its arguments can each be a string.
MOST_ENCODINGS = 4


class JoinedTexts(NamedTuple):
    """The document of each row, and the rows that have none because they are bad."""

    texts: pa.Array  # large strings, null where a row has nothing. Their encoding is not checked
    faults: dict[int, int]  # for each bad row, the column that is neither text nor a conversation


def join_texts(tree: Tree, reads_prompts: bool) -> JoinedTexts:
    """Joins each row's pieces of text with line feeds, and adds a seal if it has attachments.

    A seal is a digest of the tool calls, images and such, so that rows which differ in those never match.
    """
    tree, walk = _walked(tree, reads_prompts)
    for _ in range(MOST_ENCODINGS):
        at, strings = _values(tree, np.flatnonzero(walk.may_be_json))
        if not len(at) or ((inner := parse_strings(strings)).roots < 0).all():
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
    return JoinedTexts(from_offsets(pa.large_string(), offsets, out, sizes > 0), faults)


def _walked(tree: Tree, reads_prompts: bool) -> tuple[Tree, Walk]:
    """Spells all numbers alike, and then walks every row."""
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
