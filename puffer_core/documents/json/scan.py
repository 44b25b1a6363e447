"""Kernels that check lines of JSON and find a few fields in them, with no Python object for any line.

They accept what Python's `json` does, NaN and Infinity included, and a byte order mark before a line.
"""

from typing import NamedTuple

import numpy as np

from puffer_core.documents.arrays import Bytes, Integers
from puffer_core.documents.json.strings import QUOTE, SPACE, unescape
from puffer_core.documents.limits import JSON_DEPTH
from puffer_core.documents.tree import (
    ABSENT,
    ARRAY,
    CHILD,
    END,
    FALSE,
    FLOAT,
    INTEGER,
    KEY_END,
    KEY_START,
    KIND,
    NEXT,
    NULL,
    OBJECT,
    START,
    STRING,
    TRUE,
)
from puffer_core.jit import inlined, kernel_without_allocation, subroutine
from puffer_core.signatures.lanes import copy, get

# The cells of a found field: KIND, START and END as in a tree's node, then its depth and its node's number.
DEPTH, NODE, FIELD_CELLS = range(END + 1, END + 4)
# The stack has a row for each open object or array. Its first cells say how many bytes of each dotted name
# the keys that lead there match. Three more follow: the bracket that will close it, the node that must link
# to its next value, and which cell of that node takes the link.
CLOSER, LAST, LINK = range(STACK_CELLS := 3)
# A line's verdict.
VALID, MALFORMED, UNFINISHED, NOT_AN_OBJECT, EXTRA_DATA, TOO_DEEP = range(6)

OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY, COMMA, COLON, LINE_FEED = b"{}[],:\n"
DOT, MINUS, PLUS, ZERO, NINE, SMALL_E, LARGE_E = b".-+09eE"
WORDS = np.array(
    [list(word.ljust(10)) for word in (b"null", b"true", b"false", b"NaN", b"Infinity", b"-Infinity")],
    np.uint8,
)
WORD_KINDS = np.array([NULL, TRUE, FALSE, FLOAT, FLOAT, FLOAT])
IS_SPACE = np.isin(np.arange(256), list(b" \t\r\n"))
NO_MATCH = -1


class Tape(NamedTuple):
    """Where the scan writes the nodes of a `Tree`: one for each value within the first `fields`."""

    nodes: Integers  # (room + 1, NODE_CELLS): the last takes whatever does not fit
    used: Integers  # (1): goes on counting when `nodes` is full
    fields: int


@inlined
def _peek(data: Bytes, at: int, end: int) -> int:
    return get(data, at) if at < end else -1


@inlined
def _skip_space(data: Bytes, at: int, end: int) -> int:
    while at < end and IS_SPACE[get(data, at)]:
        at += 1
    return at


@subroutine
def first_token(data: Bytes, at: int, end: int) -> int:
    """Where a line's content starts, which is `end` for a blank one."""
    if _peek(data, at, end) == 0xEF and _peek(data, at + 1, end) == 0xBB and _peek(data, at + 2, end) == 0xBF:
        at += 3
    return _skip_space(data, at, end)


@inlined
def _skip_digits(data: Bytes, at: int, end: int) -> int:
    while ZERO <= _peek(data, at, end) <= NINE:
        at += 1
    return at


@subroutine
def _number_or_word(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """The kind and end of the number, `true`, `false` or `null` at `start`. ABSENT if there is none."""
    digits = start + (_peek(data, start, end) == MINUS)
    at = digits + 1 if _peek(data, digits, end) == ZERO else _skip_digits(data, digits, end)
    if at == digits:
        for word in range(len(WORDS)):
            size = 0
            while WORDS[word, size] != SPACE and _peek(data, start + size, end) == WORDS[word, size]:
                size += 1
            if WORDS[word, size] == SPACE:
                return WORD_KINDS[word], start + size
        return ABSENT, start
    kind = INTEGER
    if _peek(data, at, end) == DOT and ZERO <= _peek(data, at + 1, end) <= NINE:
        kind, at = FLOAT, _skip_digits(data, at + 1, end)
    if _peek(data, at, end) == SMALL_E or _peek(data, at, end) == LARGE_E:
        digits = at + 1 + (_peek(data, at + 1, end) == PLUS or _peek(data, at + 1, end) == MINUS)
        if ZERO <= _peek(data, digits, end) <= NINE:
            kind, at = FLOAT, _skip_digits(data, digits, end)
    return kind, at


@inlined
def _match_key(names: Integers, field: int, matched: int, out: Bytes, start: int, end: int) -> int:
    """How much of a dotted name is matched after this key, given that the keys above matched `matched`."""
    if matched == NO_MATCH or matched + end - start >= names.shape[1]:
        return NO_MATCH
    for at in range(start, end):
        if names[field, matched + at - start] != get(out, at):
            return NO_MATCH
    return matched + end - start


@inlined
def _new_node(tape: Tape, last: int, link: int) -> int:
    """Takes the tape's next node, and links to it from the cell `link` of the node `last`."""
    node: int = min(tape.used[0], len(tape.nodes) - 1)
    tape.used[0] += 1
    tape.nodes[node, CHILD] = tape.nodes[node, NEXT] = 0
    if last != NO_MATCH:
        tape.nodes[last, link] = node - last
    return node


@subroutine
def _scan_line(
    data: Bytes, at: int, end: int, names: Integers, out: Bytes, found: Integers, stack: Integers, tape: Tape
) -> tuple[int, int]:
    """Parses data[at:end], and returns its verdict and the position of any fault.

    `found` is (fields, FIELD_CELLS), and `stack` (JSON_DEPTH + 1, fields + STACK_CELLS). Each turn of the
    loop reads one value with its key, or else the comma or bracket after one.
    """
    fields = len(names)
    closer, last, link = fields + CLOSER, fields + LAST, fields + LINK
    at = first_token(data, at, end)
    if _peek(data, at, end) != OPEN_OBJECT:
        return NOT_AN_OBJECT, at
    depth = 0
    stack[0, :] = 0
    stack[0, closer], stack[0, last] = CLOSE_OBJECT, NO_MATCH
    at = _skip_space(data, at + 1, end)
    wants_value = _peek(data, at, end) != CLOSE_OBJECT
    while True:
        if not wants_value:
            at = _skip_space(data, at, end)
            wants_value = _peek(data, at, end) == COMMA
            if not wants_value and _peek(data, at, end) != stack[depth, closer]:
                return MALFORMED, at
            at += 1
            if wants_value:
                at = _skip_space(data, at, end)
                continue
            if depth == 0:
                at = _skip_space(data, at, end)
                return VALID if at == end else EXTRA_DATA, at
            for field in range(fields):
                if (
                    found[field, KIND] >= OBJECT
                    and found[field, END] == NO_MATCH
                    and found[field, DEPTH] == depth - 1
                ):
                    found[field, END] = at
            depth -= 1
            continue

        key_start = key_end = at + 1
        in_object = stack[depth, closer] == CLOSE_OBJECT
        if in_object:
            if _peek(data, at, end) != QUOTE:
                return MALFORMED, at
            at, key_end = unescape(data, key_start, end, out)
            if key_end < 0:
                return MALFORMED, at
            at = _skip_space(data, at, end)
            if _peek(data, at, end) != COLON:
                return MALFORMED, at
            at = _skip_space(data, at + 1, end)

        start, byte = at, _peek(data, at, end)
        if byte == QUOTE:
            kind, start = STRING, at + 1
            at, value_end = unescape(data, start, end, out)
            if value_end < 0:
                return MALFORMED, at
        elif byte in (OPEN_OBJECT, OPEN_ARRAY):
            if depth + 1 == JSON_DEPTH:
                return TOO_DEEP, at
            kind, value_end = OBJECT if byte == OPEN_OBJECT else ARRAY, NO_MATCH
        else:
            kind, at = _number_or_word(data, at, end)
            value_end = at
            if kind == ABSENT:
                return MALFORMED, at

        is_taped = stack[depth, last] != NO_MATCH
        for field in range(fields):
            matched = (
                _match_key(names, field, stack[depth, field], out, key_start, key_end)
                if in_object
                else NO_MATCH
            )
            stack[depth + 1, field] = NO_MATCH
            if matched == NO_MATCH:
                continue
            # As in `json`, the last of two equal keys counts. A key with dots in it wins over a nested field.
            if names[field, matched] == NO_MATCH and depth <= found[field, DEPTH]:
                found[field, KIND], found[field, DEPTH] = kind, depth
                found[field, START], found[field, END] = start, value_end
                found[field, NODE] = tape.used[0]
                is_taped |= field < tape.fields
            elif names[field, matched] == DOT:
                stack[depth + 1, field] = matched + 1
                if depth < found[field, DEPTH]:
                    found[field, KIND], found[field, DEPTH] = ABSENT, JSON_DEPTH

        node = NO_MATCH
        if is_taped:
            node = _new_node(tape, stack[depth, last], stack[depth, link])
            tape.nodes[node, KIND], tape.nodes[node, START], tape.nodes[node, END] = kind, start, value_end
            tape.nodes[node, KEY_START], tape.nodes[node, KEY_END] = key_start, key_end
            if stack[depth, last] != NO_MATCH:
                stack[depth, last], stack[depth, link] = node, NEXT
            if STRING < kind < OBJECT:
                copy(out, start, data, start, value_end - start)

        wants_value = False
        if kind >= OBJECT:
            depth += 1
            stack[depth, closer] = CLOSE_OBJECT if kind == OBJECT else CLOSE_ARRAY
            stack[depth, last], stack[depth, link] = node, CHILD
            at = _skip_space(data, at + 1, end)
            wants_value = _peek(data, at, end) != stack[depth, closer]


@kernel_without_allocation
def scan_lines(
    data: Bytes,
    offsets: Integers,
    names: Integers,
    out: Bytes,
    found: Integers,
    verdicts: Integers,
    stack: Integers,
    tape: Tape,
) -> None:
    """Fills `found` (lines, fields, cells), `verdicts` (lines, 2: which, and at what byte) and `tape`.

    `names` (fields, any) holds each name's bytes, followed by at least one NO_MATCH. `out` is as long as
    `data`, and gets each field's value at the position that it has there: unescaped if it is a string.
    """
    for row in range(len(found)):
        start, end = offsets[row], offsets[row + 1]
        fields = found[row]
        for field in range(len(names)):
            fields[field, KIND], fields[field, DEPTH] = ABSENT, JSON_DEPTH
        verdict, at = _scan_line(data, start, end, names, out, fields, stack, tape)
        # A fault in the last few bytes, with no line feed after it, is an escape or a word that was cut.
        is_cut = end - at < WORDS.shape[1] and _peek(data, end - 1, end) != LINE_FEED
        if verdict == MALFORMED and (is_cut or _skip_space(data, at, end) == end):
            verdict = UNFINISHED
        verdicts[row, 0], verdicts[row, 1] = verdict, at - start
        for field in range(len(names)):
            if verdict != VALID:
                fields[field, KIND] = ABSENT
            elif fields[field, KIND] > STRING and field >= tape.fields:
                start, end = fields[field, START], fields[field, END]
                copy(out, start, data, start, end - start)
