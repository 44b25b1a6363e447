"""The host that a URL or a bare host names, in the one spelling by which hosts are compared."""

import re
import stringprep
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv6Address
from unicodedata import ucd_3_2_0
from urllib.parse import unquote

import numpy as np

from puffer_core.documents.arrays import Bytes
from puffer_core.jit import inlined, subroutine
from puffer_core.signatures.lanes import get

MAX_HOST_BYTES = 1024  # DNS allows 253, and no other spelling of so many is longer than this
_DOT, _COLON, _SLASH, _AT, _OPEN, _CLOSE, _STAR = b".:/@[]*"
# Flags for each byte: it may be in a number, a scheme or a name; it ends the host; it needs `respell`.
_DIGIT, _SCHEME, _NAME, _END, _UNUSUAL = 1, 2, 4, 8, 16
_CLASSES = np.zeros(256, np.uint8)
for _flag, _pattern in {
    _DIGIT: rb"[0-9]",
    _SCHEME: rb"[a-zA-Z0-9+.-]",
    _NAME: rb"[a-zA-Z0-9_-]",
    _END: rb"[/\\?#]",  # browsers take a backslash for a slash
    _UNUSUAL: rb"[%:\x80-\xff]",
}.items():
    _CLASSES[list(b"".join(re.findall(_pattern, bytes(range(256)))))] |= _flag


@inlined
def _is(data: Bytes, at: int, flag: int) -> bool:
    return bool(_CLASSES[get(data, at)] & flag)


@subroutine
def locate_host(data: Bytes, start: int, stop: int) -> tuple[int, int, int]:
    """Where the host in data[start:stop] starts and stops, and where the port after it stops."""
    at = start
    while at < stop and _is(data, at, _SCHEME):
        at += 1
    if at + 2 < stop and data[at] == _COLON and data[at + 1] == data[at + 2] == _SLASH:
        start = at + 3
    elif start + 1 < stop and data[start] == data[start + 1] == _SLASH:
        start += 2
    end, colons, last_colon = start, 0, 0
    while end < stop and not _is(data, end, _END):
        if data[end] == _AT:
            start, colons = end + 1, 0
        elif data[end] == _COLON:
            colons, last_colon = colons + 1, end
        end += 1
    # An IPv6 address has colons of its own, and has a port only after its closing bracket.
    has_port = colons == 1 or (colons > 1 and data[last_colon - 1] == _CLOSE)
    return start, last_colon if has_port else end, end


@inlined
def without_outer_dots(data: Bytes, start: int, stop: int) -> tuple[int, int]:
    """`*.example.com`, `.example.com` and `example.com.` all name example.com."""
    if start + 1 < stop and data[start] == _STAR and data[start + 1] == _DOT:
        start += 1
    if start < stop and data[start] == _DOT:
        start += 1
    return start, stop - (start < stop and data[stop - 1] == _DOT)


@inlined
def needs_respelling(data: Bytes, start: int, stop: int) -> bool:
    """Whether the host has a colon, a percent escape or a byte outside ASCII."""
    classes = 0
    for at in range(start, stop):
        classes |= _CLASSES[get(data, at)]
    return bool(classes & _UNUSUAL) and stop - start <= MAX_HOST_BYTES


@inlined
def is_address(data: Bytes, start: int, stop: int) -> bool:
    """Whether the host is an IPv4 address. No name has a number for its last label."""
    at = stop
    while at > start and _is(data, at - 1, _DIGIT):
        at -= 1
    return at < stop and (at == start or data[at - 1] == _DOT)


@inlined
def is_port(data: Bytes, start: int, stop: int) -> bool:
    """Whether data[start:stop] is empty, or a colon and digits."""
    digits = 0
    for at in range(start + 1, stop):
        digits += _is(data, at, _DIGIT)
    return start == stop or 0 < digits == stop - start - 1


@subroutine
def is_host(data: Bytes, start: int, stop: int) -> bool:
    """Whether data[start:stop] is a name or an address, as `respell` writes them."""
    if start < stop and data[start] == _OPEN:
        return bool(stop - start == 34 and data[stop - 1] == _CLOSE)
    address, labels, size, number = is_address(data, start, stop), 0, 0, 0
    for at in range(start, stop + 1):
        if at < stop and data[at] != _DOT:
            if not _is(data, at, _DIGIT if address else _NAME):
                return False
            size, number = size + 1, 10 * number + get(data, at) - ord("0")
        elif not 0 < size < 64 or (address and (size > 3 or number > 255)):
            return False
        else:
            labels, size, number = labels + 1, 0, 0
    return labels == 4 if address else stop - start <= 253


@lru_cache(1 << 14)
def respell(host: bytes) -> str:
    """An IPv6 address or an internationalised name in ASCII, or nothing if it is neither."""
    with suppress(ValueError):
        text = unquote(host.decode(), errors="strict")
        if ":" in text:
            address = IPv6Address(text.removeprefix("[").removesuffix("]"))
            return str(address.ipv4_mapped or f"[{address.packed.hex()}]")
        # Unicode 3.2 is frozen into every Python for this purpose.
        labels = re.split("[.。]", ucd_3_2_0.normalize("NFKC", "".join(map(_folded, text))))
        if not any(re.search("[ /:?#@]", label) for label in labels):
            return ".".join(
                label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels
            )
    return ""


def _folded(letter: str) -> str:
    """As Python's `idna` codec folds, but registries now tell ß from ss and ς from σ."""
    if letter in "ßς" or stringprep.in_table_a1(letter):
        return letter
    return "" if stringprep.in_table_b1(letter) else stringprep.map_table_b2(letter)
