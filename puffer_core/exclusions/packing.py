"""The stored form of an exclusion's hashes: named arrays in one checksummed run of bytes."""

import io
import struct

import msgspec
import numpy as np
import xxhash

from puffer_core.arrays import Array
from puffer_core.errors import DamageError

_PREFIX = struct.Struct("<QQ")  # the checksum of all that follows it, and the size of the header
_ALIGNMENT = 8


class _Header(msgspec.Struct):
    kind: str
    arrays: list[tuple[str, str, int]]  # name, NumPy type, length


def pack(kind: str, arrays: dict[str, Array]) -> bytes:
    """Takes each array out of `arrays` once it is written, so that no more than one is held twice."""
    listed = [(name, array.dtype.str, len(array)) for name, array in arrays.items()]
    header, packed = msgspec.json.encode(_Header(kind, listed)), io.BytesIO()
    packed.write(_PREFIX.pack(0, len(header)) + header)
    for name in list(arrays):
        packed.write(bytes(-packed.tell() % _ALIGNMENT))
        packed.write(np.ascontiguousarray(arrays.pop(name)).data)
    packed.write(bytes(-packed.tell() % _ALIGNMENT))
    with packed.getbuffer() as view:
        _PREFIX.pack_into(view, 0, xxhash.xxh3_64_intdigest(view[8:]), len(header))
    return packed.getvalue()


def unpack(data: bytes, *kinds: str) -> tuple[str, dict[str, Array]]:
    """The kind and read-only views of the arrays. Kernels check no bounds, so damage must stop here."""
    checksum, size = _PREFIX.unpack_from(data) if len(data) >= _PREFIX.size else (None, 0)
    if checksum != xxhash.xxh3_64_intdigest(memoryview(data)[8:]):
        raise DamageError("The stored hashes of an exclusion fail their checksum.")
    at = _PREFIX.size + size
    header = msgspec.json.decode(data[_PREFIX.size : at], type=_Header)
    if header.kind not in kinds:
        raise DamageError(f"Expected the hashes of {' or '.join(kinds)}, and found those of {header.kind}.")
    arrays = {}
    for name, dtype, length in header.arrays:
        at += -at % _ALIGNMENT
        arrays[name] = np.frombuffer(data, dtype, length, at)
        at += arrays[name].nbytes
    return header.kind, arrays
