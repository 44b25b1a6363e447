"""Named arrays as one run of bytes, from which they are read in place."""

import struct
from collections.abc import Mapping

import msgspec
import numpy as np
import xxhash

from puffer_core.errors import DamageError
from puffer_core.index.arrays import Array

_PREFIX = struct.Struct("<QQ")  # the checksum of all that follows it, and the size of the header
_ALIGNMENT = 8


class _Header(msgspec.Struct):
    kind: str
    arrays: list[tuple[str, str, int]]  # name, NumPy type, length


def pack(kind: str, arrays: Mapping[str, Array]) -> bytes:
    listed = [(name, array.dtype.str, len(array)) for name, array in arrays.items()]
    header = msgspec.json.encode(_Header(kind, listed))
    parts: list[bytes | memoryview] = []
    for part in (memoryview(header), *(np.ascontiguousarray(array).data for array in arrays.values())):
        parts += [part, bytes(-part.nbytes % _ALIGNMENT)]
    checksum = xxhash.xxh3_64(len(header).to_bytes(8, "little"))
    for piece in parts:
        checksum.update(piece)
    return b"".join([_PREFIX.pack(checksum.intdigest(), len(header)), *parts])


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
