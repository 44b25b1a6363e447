"""Kernels that find a row's pieces of text in a tree, and hash its attachments: tool calls, images and such.

docs/input-files.md says what counts as which. A null is always the same as a missing key, since a Parquet
struct has every key that any of its rows has.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from puffer_core.documents.arrays import Bytes, Integers, Mask
from puffer_core.documents.chats.vocabulary import (
    ARGUMENTS,
    BYTES,
    CALL_PARTS,
    CALLERS,
    CALLS,
    FUNCTION,
    MEDIA,
    NAME,
    PROMPTS,
    ROLE,
    SPOKEN,
    TEXT,
    TEXT_PARTS,
    TYPE,
    UNKNOWN,
    word_at,
)
from puffer_core.documents.tree import (
    ARRAY,
    CHILD,
    ENCODED,
    END,
    INTEGER,
    KEY_END,
    KEY_START,
    KIND,
    NEXT,
    NULL,
    OBJECT,
    START,
    STRING,
)
from puffer_core.jit import inlined, kernel_without_allocation, subroutine
from puffer_core.signatures.lanes import copy, get
from puffer_core.signatures.mixing import mix64

# A node's place, which says how it is read. The last two are attachments, whose every value is hashed: a tool
# call is HASHED_TEXT, and so counts as text too; an image is HASHED_ONLY.
IN_COLUMN, IN_CONTENT, IN_CALL, IN_ARGUMENTS, HASHED_TEXT, HASHED_ONLY = range(6)
# A node's context is its place, plus ITEM if it is in an array, plus DEEPER for each level in an attachment.
ITEM, DEEPER = 8, 16
NODE_BITS = 32
NOT_TEXT = -1
LINE_FEED = ord("\n")


class Walk(NamedTuple):
    """The arrays of one walk over a tree: what `walk_rows` finds, its one setting, and its scratch space."""

    pieces: Integers  # the nodes that are text, row after row
    piece_ends: Integers  # (rows + 1)
    sizes: Integers  # (rows): of the pieces, with a line feed after each
    digests: NDArray[np.uint64]  # (rows): of the attachments, or 0
    faults: Integers  # (rows): 1 more than a column that is neither text nor a conversation, or 0
    may_be_json: Mask  # (nodes): strings that should be parsed, and the tree then walked again
    reads_prompts: bool  # whether system and developer messages are text
    todo: Integers  # (nodes): a stack of node numbers, with a sort key above NODE_BITS
    contexts: Integers  # (nodes)
    members: Integers  # (UNKNOWN + 1): the node under each key of the object being read

    @classmethod
    def new(cls, nodes: int, rows: int, columns: int, reads_prompts: bool) -> "Walk":
        return cls(
            np.empty(nodes * columns, np.int64),
            np.zeros(rows + 1, np.int64),
            np.zeros(rows, np.int64),
            np.zeros(rows, np.uint64),
            np.zeros(rows, np.int64),
            np.zeros(nodes, np.bool_),
            reads_prompts,
            np.empty(nodes, np.int64),
            np.empty(nodes, np.int64),
            np.empty(UNKNOWN + 1, np.int64),
        )


@subroutine
def _hashed(state: np.uint64, data: Bytes, start: int, end: int) -> np.uint64:
    """`state` with the bytes data[start:end] mixed in. Part of the stored format."""
    state = mix64(state + np.uint64(end - start + 1))
    while start + 8 <= end:
        word = 0
        for at in range(8):
            word |= get(data, start + at) << 8 * at
        state, start = mix64(state ^ np.uint64(word)), start + 8
    word = 0
    for at in range(start, end):
        word = word << 8 | get(data, at)
    return mix64(state ^ np.uint64(word))


@inlined
def _push(walk: Walk, top: int, node: int, context: int) -> int:
    walk.todo[top], walk.contexts[node] = node, context
    return top + 1


@subroutine
def _push_members(walk: Walk, top: int, words: int, context: int) -> int:
    """Pushes the members under the keys in `words`, so that they are popped in the vocabulary's order."""
    after = 0
    while words >> after:
        after += 1
    for word in range(after - 1, -1, -1):
        if words >> word & 1:
            top = _push(walk, top, walk.members[word], context)
    return top


@subroutine
def _push_sorted(data: Bytes, nodes: Integers, walk: Walk, top: int, node: int, context: int) -> int:
    """Pushes all of an object's members, sorted by the hash of their keys so that their order is moot."""
    bottom, step, todo = top, nodes[node, CHILD], walk.todo
    while step:
        node += step
        step = nodes[node, NEXT]
        if nodes[node, KIND] != NULL:
            top = _push(walk, top, node, context)
            rank = _hashed(np.uint64(0), data, nodes[node, KEY_START], nodes[node, KEY_END])
            todo[top - 1] |= np.int64(rank) << NODE_BITS
    gap = top - bottom
    while gap > 1:  # Shell's sort, which needs no memory
        gap = (gap + 1) // 3
        for at in range(bottom + gap, top):
            while at - gap >= bottom and todo[at - gap] > todo[at]:
                todo[at - gap], todo[at] = todo[at], todo[at - gap]
                at -= gap
    return top


@inlined
def _list_members(data: Bytes, nodes: Integers, node: int, members: Integers) -> tuple[int, int]:
    """Fills `members` for an object. Returns the groups of its keys, and of those that are not null."""
    present = filled = 0
    step = nodes[node, CHILD]
    while step:
        node += step
        step = nodes[node, NEXT]
        word = word_at(data, nodes[node, KEY_START], nodes[node, KEY_END])
        present |= 1 << word
        if nodes[node, KIND] != NULL:
            members[word] = node
            filled |= 1 << word
    return present, filled


@inlined
def _word_under(data: Bytes, nodes: Integers, members: Integers, keys: int) -> int:
    """The value under the first of `keys`, such as a message's role, as a group of one word; else 0."""
    if not keys:
        return 0
    key = 0
    while not keys >> key & 1:
        key += 1
    node = members[key]
    return 1 << (
        word_at(data, nodes[node, START], nodes[node, END]) if nodes[node, KIND] == STRING else UNKNOWN
    )


@subroutine
def _open_object(data: Bytes, nodes: Integers, walk: Walk, top: int, node: int, place: int) -> int:
    """Pushes what counts of a message, a part or a call. Returns the new top, or NOT_TEXT."""
    present, filled = _list_members(data, nodes, node, walk.members)
    part = _word_under(data, nodes, walk.members, filled & TYPE)
    if place == IN_COLUMN and (filled & ROLE or (present & ROLE and not part)):
        role = _word_under(data, nodes, walk.members, filled & ROLE)
        if role & PROMPTS:
            return _push_members(walk, top, filled & SPOKEN if walk.reads_prompts else 0, IN_CONTENT)
        # A message with its text under an unknown key is a bad row, or all such chats would look empty.
        if filled >> UNKNOWN and not present & (SPOKEN | CALLS | MEDIA):
            return NOT_TEXT
        top = _push_members(walk, top, filled & MEDIA, HASHED_ONLY)
        top = _push_members(walk, top, filled & CALLS, IN_CALL)
        return _push_members(walk, top, filled & SPOKEN, IN_CALL if role & CALLERS else IN_CONTENT)
    if place == IN_CALL or part & CALL_PARTS:
        if not filled & (FUNCTION | NAME | ARGUMENTS):
            return _push(walk, top, node, HASHED_TEXT)
        top = _push_members(walk, top, filled & ARGUMENTS, IN_ARGUMENTS)
        top = _push_members(walk, top, filled & FUNCTION, IN_CALL)
        return _push_members(walk, top, filled & NAME, HASHED_TEXT)
    if part & TEXT_PARTS or (place == IN_CONTENT and not part and filled & TEXT):
        return _push_members(walk, top, filled & SPOKEN, IN_CONTENT)
    return _push(walk, top, node, HASHED_ONLY) if place == IN_CONTENT or present & BYTES else NOT_TEXT


@subroutine
def _walk_value(data: Bytes, nodes: Integers, walk: Walk, row: int, root: int) -> bool:
    """Adds one column to its row, and says whether it was text or a conversation."""
    top = _push(walk, 0, root, IN_COLUMN)
    while top > 0:
        top -= 1
        node = walk.todo[top] & (1 << NODE_BITS) - 1
        context, kind = walk.contexts[node], nodes[node, KIND]
        place, depth = context % ITEM, context // DEEPER
        if context & ITEM and nodes[node, NEXT]:
            top = _push(walk, top, node + nodes[node, NEXT], context)
        if kind == ENCODED or (kind == STRING and IN_CALL <= place <= IN_ARGUMENTS):
            walk.may_be_json[node], kind = True, STRING
        is_scalar = kind < OBJECT
        start, end = (nodes[node, START], nodes[node, END]) if is_scalar and kind != NULL else (0, 0)
        if place == IN_ARGUMENTS or (place == IN_CALL and is_scalar):
            place = HASHED_TEXT

        if place >= HASHED_TEXT and (depth or start < end):
            # All numbers and booleans count as one kind, since JSON and Arrow type them differently.
            shape = depth * DEEPER + (INTEGER if STRING < kind < OBJECT else kind)
            key_end = nodes[node, KEY_END if depth else KEY_START]
            digest = _hashed(walk.digests[row] + np.uint64(shape << NODE_BITS), data, start, end)
            walk.digests[row] = _hashed(digest, data, nodes[node, KEY_START], key_end)

        inner = place + (depth + 1) * DEEPER if place >= HASHED_TEXT else place
        if kind == ARRAY:
            if nodes[node, CHILD]:
                top = _push(walk, top, node + nodes[node, CHILD], inner + ITEM)
        elif kind == OBJECT and place >= HASHED_TEXT:
            top = _push_sorted(data, nodes, walk, top, node, inner)
        elif kind == OBJECT:
            top = _open_object(data, nodes, walk, top, node, place)
        elif place == IN_COLUMN and kind > STRING:
            return False
        elif place != HASHED_ONLY and start < end:
            walk.pieces[walk.piece_ends[row + 1]] = node
            walk.piece_ends[row + 1] += 1
            walk.sizes[row] += end - start + 1
    return top == 0


@kernel_without_allocation
def walk_rows(data: Bytes, nodes: Integers, roots: Integers, walk: Walk) -> None:
    """Fills `walk` from a tree: `nodes` (nodes, NODE_CELLS) and `roots` (rows, columns).

    A row with a fault has no pieces and no digest.
    """
    for row in range(len(roots)):
        walk.piece_ends[row + 1] = walk.piece_ends[row]
        for column in range(roots.shape[1]):
            if roots[row, column] >= 0 and not _walk_value(data, nodes, walk, row, roots[row, column]):
                walk.faults[row], walk.piece_ends[row + 1] = column + 1, walk.piece_ends[row]
                walk.sizes[row] = walk.digests[row] = 0
                break


@kernel_without_allocation
def join_rows(data: Bytes, nodes: Integers, walk: Walk, offsets: Integers, out: Bytes) -> None:
    """Copies each row's pieces into `out` between its `offsets` (rows + 1), parted by line feeds."""
    for row in range(len(offsets) - 1):
        at = offsets[row]
        for node in walk.pieces[walk.piece_ends[row] : walk.piece_ends[row + 1]]:
            size = nodes[node, END] - nodes[node, START]
            copy(out, at, data, nodes[node, START], size)
            at += size + 1
            if at <= offsets[row + 1]:
                out[at - 1] = LINE_FEED
