"""Thrift's compact protocol with no schema: enough to change a few fields and keep all the others.

Values stay encoded. A struct or a list is taken apart one level at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puffer_core.documents.arrays import Bytes, Integers, read_only
from puffer_core.jit import inlined, kernel
from puffer_core.signatures.lanes import get

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)

_DEEPEST = 64
_NO_PATHS = np.empty(0, np.int64)


class Field(NamedTuple):
    kind: int
    value: bytes


Struct = dict[int, Field]


def fields_of(struct: bytes, until: int | None = None) -> Struct:
    """Stops early once it has the field numbered `until`."""
    fields: Struct = {}
    data, at, number = read_only(struct), 0, 0
    while until not in fields and struct[at]:
        step, kind = divmod(struct[at], 16)
        start = at + 1 if step else _end_of(data, at + 1, I16)
        number = number + step if step else to_integer(struct[at + 1 : start])
        at = start if kind in (TRUE, FALSE) else _end_of(data, start, kind)
        fields[number] = Field(kind, struct[start:at])
    return fields


def structs_of(listed: bytes) -> list[bytes]:
    data, structs = read_only(listed), []
    at = _end_of(data, 1, I32) if listed[0] >> 4 == 15 else 1
    while at < len(listed):
        start, at = at, _end_of(data, at, STRUCT)
        structs.append(listed[start:at])
    return structs


def to_integer(value: bytes) -> int:
    zigzag = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(value))
    return (zigzag >> 1) ^ -(zigzag & 1)


def integer(value: int) -> bytes:
    return _varint((value << 1) ^ (value >> 63))


def binary(value: bytes) -> Field:
    return Field(BINARY, _varint(len(value)) + value)


def list_of(structs: Sequence[bytes]) -> Field:
    count = len(structs)
    header = bytes([min(count, 15) << 4 | STRUCT]) + (_varint(count) if count >= 15 else b"")
    return Field(LIST, header + b"".join(structs))


def struct_of(fields: Struct) -> bytes:
    data, previous = bytearray(), 0
    for number, (kind, value) in sorted(fields.items()):
        step, previous = number - previous, number
        data += bytes([step << 4 | kind]) if 0 < step < 16 else bytes([kind]) + integer(number)
        data += value
    return bytes(data) + b"\0"


def with_added(struct: bytes, paths: Sequence[Sequence[int]], amount: int) -> bytes:
    """Adds to each integer but 0 that one of `paths` leads to. A path is field numbers, and passes lists."""
    codes = np.array([int.from_bytes(bytes(path)) for path in paths], np.int64)
    pieces, at = [], 0
    for start, stop in _walk(read_only(struct), 0, STRUCT, codes)[1].tolist():
        value = to_integer(struct[start:stop])
        pieces += [struct[at:start], integer(value and value + amount)]
        at = stop
    return b"".join([*pieces, struct[at:]])


def _varint(value: int) -> bytes:
    data = bytearray()
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    data.append(value)
    return bytes(data)


def _end_of(data: Bytes, at: int, kind: int) -> int:
    return _walk(data, at, kind, _NO_PATHS)[0]


@kernel
def _walk(data: Bytes, at: int, kind: int, paths: Integers) -> tuple[int, Integers]:
    """Where the value at `at` ends, and where its integers at `paths` lie. A path has a byte a field."""
    found, count = np.empty((len(data) if len(paths) else 0, 2), np.int64), 0
    # For each open struct or list: its path, its items' kind (0 in a struct), its last field or items left.
    stack, depth, path = np.empty((_DEEPEST, 3), np.int64), 0, 0
    while True:
        start = at
        if kind in (I16, I32, I64):
            at = _read_varint(data, at)[0]
            for wanted in paths:
                if wanted == path:
                    found[count, 0], found[count, 1], count = start, at, count + 1
        elif kind == BINARY:
            at, size = _read_varint(data, at)
            at += min(max(size, 0), len(data))
        elif kind in (STRUCT, LIST, SET) and depth < _DEEPEST:
            item_kind = items = 0
            if kind != STRUCT:
                at, (items, item_kind) = at + 1, divmod(_byte(data, at), 16)
                if items == 15:
                    at, items = _read_varint(data, at)
            stack[depth, 0], stack[depth, 1], stack[depth, 2], depth = path, item_kind, items, depth + 1
        elif TRUE <= kind <= DOUBLE:
            at += 8 if kind == DOUBLE else 1
        else:
            raise ValueError("A Parquet footer holds a Thrift value of an unknown kind.")

        kind = 0
        while not kind:
            if not depth or at > len(data):
                return at, found[:count]
            path, item_kind, counter = stack[depth - 1]
            if item_kind and counter:
                kind, stack[depth - 1, 2] = item_kind, counter - 1
            elif item_kind or not _byte(data, at):
                at, depth = at + (not item_kind), depth - 1
            else:
                at, (step, kind) = at + 1, divmod(_byte(data, at), 16)
                number = counter + step
                if not step:
                    at, zigzag = _read_varint(data, at)
                    number = zigzag >> 1
                stack[depth - 1, 2], path = number, path << 8 | min(number, 255)
                kind = 0 if kind in (TRUE, FALSE) else kind  # its header is all there is of it


@inlined
def _read_varint(data: Bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 64, 7):
        byte = _byte(data, at)
        value, at = value | (byte & 0x7F) << shift, at + 1
        if byte < 0x80:
            break
    return at, value


@inlined
def _byte(data: Bytes, at: int) -> int:
    """Past the end it is 0, which ends every struct and number."""
    byte: int = get(data, at) if 0 <= at < len(data) else 0
    return byte
