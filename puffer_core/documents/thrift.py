"""Thrift's compact protocol with no schema: enough to change a few fields and keep all the others."""

from typing import Any, NamedTuple

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)


class Field(NamedTuple):
    kind: int
    value: Any  # a list is (the kind of its items, the items)


Struct = dict[int, Field]


class Decoder:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data = data
        self._at = 0

    def struct(self, until: int | None = None) -> Struct:
        """Stops early once it has the field numbered `until`."""
        fields: Struct = {}
        number = 0
        while until not in fields and (header := self._byte()):
            step, kind = divmod(header, 16)
            number = number + step if step else self._value(I16)
            fields[number] = Field(kind, None if kind in (TRUE, FALSE) else self._value(kind))
        return fields

    def _value(self, kind: int) -> Any:
        if kind in (I16, I32, I64):
            zigzag = self._varint()
            return (zigzag >> 1) ^ -(zigzag & 1)
        if kind == STRUCT:
            return self.struct()
        if kind in (LIST, SET):
            count, item_kind = divmod(self._byte(), 16)
            return item_kind, [self._value(item_kind) for _ in range(count if count < 15 else self._varint())]
        if kind >= MAP:
            raise ValueError(f"Parquet has no Thrift values of kind {kind}")
        size = self._varint() if kind == BINARY else 8 if kind == DOUBLE else 1
        self._at += size
        return bytes(self._data[self._at - size : self._at])

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def _varint(self) -> int:
        value = shift = 0
        while (byte := self._byte()) >= 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
        return value | byte << shift


def encode(kind: int, value: Any) -> bytes:
    """Bytes given for a struct are taken to be its encoding."""
    if kind in (I16, I32, I64):
        return _varint((value << 1) ^ (value >> 63))
    if kind == BINARY:
        return _varint(len(value)) + bytes(value)
    if isinstance(value, bytes):
        return value
    if kind == STRUCT:
        return _encode_struct(value)
    item_kind, items = value
    header = bytes([min(len(items), 15) << 4 | item_kind]) + (
        _varint(len(items)) if len(items) >= 15 else b""
    )
    return header + b"".join(encode(item_kind, item) for item in items)


def _encode_struct(fields: Struct) -> bytes:
    data, previous = bytearray(), 0
    for number, (kind, value) in sorted(fields.items()):
        step, previous = number - previous, number
        data += bytes([step << 4 | kind]) if 0 < step < 16 else bytes([kind]) + encode(I16, number)
        if kind not in (TRUE, FALSE):
            data += encode(kind, value)
    return bytes(data) + b"\0"


def _varint(value: int) -> bytes:
    data = bytearray()
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    data.append(value)
    return bytes(data)
