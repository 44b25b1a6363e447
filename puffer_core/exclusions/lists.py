"""A list of values or domains, kept as 128-bit hashes, and the rows that it catches.

The hash and the spelling of a host are part of the stored format.
"""

from typing import Any, Literal, NamedTuple, Self, cast, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from puffer_core.arrays import Indices, Keys, Mask, starts_of_runs
from puffer_core.documents.arrays import Bytes
from puffer_core.errors import InputError
from puffer_core.exclusions.directory import Directory, directory_of, places_for
from puffer_core.exclusions.hosts import (
    MAX_HOST_BYTES,
    is_address,
    is_host,
    is_port,
    locate_host,
    needs_respelling,
    respell,
    without_outer_dots,
)
from puffer_core.exclusions.packing import pack, unpack
from puffer_core.jit import inlined, kernel_without_allocation, subroutine
from puffer_core.signatures.buffers import Ragged, text_arrays, utf8_buffers
from puffer_core.signatures.constants import GOLDEN64, WORD_BASE
from puffer_core.signatures.lanes import get, instruction, read_vector
from puffer_core.signatures.mixing import mix64

ListKind = Literal["values", "domains"]

_NAME, _NOT_A_HOST, _UNUSUAL = 0, 1, 2  # a row's state: a usable host, none, or one to `respell`
_DOT = ord(".")
_LOWER_CASE = 0x2020202020202020  # setting this bit in each byte of a host folds its case, and nothing else


class _Spans(NamedTuple):
    """Row r is data[starts[r] : stops[r]]."""

    data: Bytes
    starts: Indices
    stops: Indices

    def take(self, rows: Indices) -> "_Spans":
        return _Spans(self.data, self.starts[rows], self.stops[rows])

    def value(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.stops[row]].tobytes()


class _Hashes(NamedTuple):
    """Entry e has the hash (high[e], low[e]). They ascend, so a list's order leaves no trace."""

    high: Keys
    low: Keys
    directory: Directory


class HashedList:
    """The entries of a list of ids, values or domains, as hashes. Any number of threads may call it."""

    def __init__(self, stored: bytes) -> None:
        """From what `to_bytes` gave, which is used in place."""
        kind, arrays = unpack(stored, *get_args(ListKind))
        self.kind = cast(ListKind, kind)
        self._stored = stored
        self._parents = arrays.pop("parents")  # of each domain, the nearest that it lies under, or -1
        self._hashes = _Hashes(**arrays)

    @classmethod
    def read(cls, data: bytes, kind: ListKind, name: str) -> Self:
        """From a text file with an entry on each line. Errors call it `name`."""
        entries, lines = _entries(data, name)
        if kind == "domains":
            entries = _checked_hosts(entries, lines, name)
        high, low = np.empty((2, len(lines)), np.uint64)
        _hash_all(entries, kind == "domains", high, low)
        order = np.argsort(high)
        if (starts_of_runs(low[order]) & ~starts_of_runs(high[order])).any():
            order = np.lexsort((low, high))  # ten times slower, and all but never needed
        order = order[starts_of_runs(high[order]) | starts_of_runs(low[order])]
        hashes = _Hashes(high[order], low[order], directory_of(high[order]))
        for array in hashes:
            array.flags.writeable = False  # as when stored, or numba would compile a second kernel
        parents = (
            _find(entries.take(order), hashes, True, parents_only=True) if kind == "domains" else order[:0]
        )
        return cls(pack(kind, hashes._asdict() | {"parents": parents.astype(np.int32)}))

    def to_bytes(self) -> bytes:
        """The same for every file that lists the same entries."""
        return self._stored

    def __len__(self) -> int:
        """The number of different entries."""
        return len(self._hashes.high)

    def find(self, values: pa.Array | pa.ChunkedArray) -> Indices:
        """For each string or integer, the entry that catches it, or -1. Of nested domains, the longest."""
        found = [np.empty(0, np.int64)]
        for array in text_arrays(values):
            if pa.types.is_dictionary(array.type):
                array = array.dictionary_decode()
            if pa.types.is_integer(array.type):
                array = pc.cast(array, pa.large_string())
            spans = _trimmed(utf8_buffers(array))
            domains = self.kind == "domains"
            found.append(_find(_hosts(spans)[0] if domains else spans, self._hashes, domains))
        return np.concatenate(found)

    def matched(self, found: Indices) -> Mask:
        """For each entry, whether it catches a row, given the results of `find` in any order.

        A row of blog.example.com counts for example.com too, where both are listed.
        """
        matched = np.zeros(len(self), bool)
        while len(found := found[found >= 0]):
            matched[found] = True
            found = self._parents[found] if self.kind == "domains" else found[:0]
        return matched


def _entries(data: bytes, name: str) -> tuple[_Spans, Indices]:
    """The lines that are not blank, and their numbers."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        data.decode()
        bad = data.find(b"\0")  # UTF-16 can pass for UTF-8, and would then match nothing
    except UnicodeDecodeError as error:
        bad = error.start
    if bad >= 0:
        line = data.count(b"\n", 0, bad) + 1
        raise InputError(f"{name}, line {line}: this is not UTF-8 text. Save the list as plain UTF-8.")
    array = np.frombuffer(data, np.uint8)
    spans = _trimmed(Ragged(array, np.concatenate([[0], np.flatnonzero(array == ord("\n")), [len(data)]])))
    filled = np.flatnonzero(spans.starts < spans.stops)
    if not len(filled):
        raise InputError(f"{name} has no entries. A list has one on each line.")
    return spans.take(filled), filled + 1


def _checked_hosts(entries: _Spans, lines: Indices, name: str) -> _Spans:
    hosts, states = _hosts(entries, check=True)
    if len(bad := np.flatnonzero(states == _NOT_A_HOST)):
        shown = entries.value(bad[0]).decode()[:100]
        others = f" Nor can {len(bad) - 1:,} more." if len(bad) > 1 else ""
        raise InputError(
            f"{name}, line {lines[bad[0]]}: {shown!r} cannot be a host.{others} "
            "Put one host or URL on each line, such as example.com."
        )
    return hosts


def _trimmed(texts: Ragged) -> _Spans:
    spans = _Spans(texts.data, texts.offsets[:-1].copy(), texts.offsets[1:].copy())
    _trim(spans)
    return spans


def _hosts(urls: _Spans, check: bool = False) -> tuple[_Spans, NDArray[np.uint8]]:
    """Each row's host in ASCII. Only IPv6 addresses and names outside ASCII pass through Python."""
    hosts = _Spans(urls.data, urls.starts.copy(), urls.stops.copy())
    states = np.zeros(len(urls.starts), np.uint8)
    _narrow_to_hosts(hosts, check, states)
    if len(rows := np.flatnonzero(states == _UNUSUAL)):
        spellings = pa.array([respell(hosts.value(row)) for row in rows.tolist()], pa.large_string())
        spelled, respelled_states = _trimmed(utf8_buffers(spellings)), states[rows]
        _narrow_to_hosts(spelled, check, respelled_states)
        states[rows] = np.where(respelled_states == _NAME, _NAME, _NOT_A_HOST)
        hosts.starts[rows], hosts.stops[rows] = (edges + len(hosts.data) for edges in spelled[1:])
        hosts = hosts._replace(data=np.frombuffer(b"".join([hosts.data.data, spelled.data.data]), np.uint8))
    return hosts, states


def _find(spans: _Spans, hashes: _Hashes, domains: bool, parents_only: bool = False) -> Indices:
    found = np.full(len(spans.starts), -1, np.int64)
    _look_up_all(spans, hashes, domains, parents_only, found)
    return found


@inlined
def _is_space(data: Bytes, at: int, size: int) -> bool:
    """Whether `size` bytes are white space, a no-break, zero-width or wide space, or a byte order mark."""
    code = 0
    for place in range(at, at + size):
        code = code << 8 | get(data, place)
    if size == 1:
        return code == 0x20 or 0x09 <= code <= 0x0D
    return code == 0xC2A0 if size == 2 else code in (0xE2808B, 0xE38080, 0xEFBBBF)


@kernel_without_allocation
def _trim(spans: _Spans) -> None:
    """Moves the start and stop of each span past its white space."""
    data, starts, stops = spans
    for row in range(len(starts)):
        start, stop, size = starts[row], stops[row], 1
        while size <= min(3, stop - start):
            if _is_space(data, start, size):
                start, size = start + size, 1
            elif _is_space(data, stop - size, size):
                stop, size = stop - size, 1
            else:
                size += 1
        starts[row], stops[row] = start, stop


@kernel_without_allocation
def _narrow_to_hosts(spans: _Spans, check: bool, states: NDArray[np.uint8]) -> None:
    """Narrows each span from a URL to its host, and fills `states` (rows). `check` is for entries."""
    data, starts, stops = spans
    for row in range(len(starts)):
        start, stop, port_stop = locate_host(data, starts[row], stops[row])
        sound = not check or is_port(data, stop, port_stop)
        if check:
            for at in range(starts[row], stops[row]):
                sound &= data[at] > 0x20  # a second entry could hide in the first one's path
        start, stop = without_outer_dots(data, start, stop)
        starts[row], stops[row] = start, stop
        if sound and needs_respelling(data, start, stop):
            states[row] = _UNUSUAL
        else:
            states[row] = _NAME if sound and (not check or is_host(data, start, stop)) else _NOT_A_HOST


@instruction(types.uint64, "ai")
def _eight_bytes(builder: Any, data: Any, at: Any) -> Any:
    return builder.bitcast(read_vector(builder, data, at, 8), ir.IntType(64))


@subroutine
def _hash(data: Bytes, start: int, stop: int, any_case: bool) -> tuple[np.uint64, np.uint64]:
    """Two chains of `mix64` over eight bytes at a time. The last eight may overlap those before."""
    size, case = stop - start, np.uint64(_LOWER_CASE if any_case else 0)
    high, low = mix64(np.uint64(size) + np.uint64(GOLDEN64)), mix64(np.uint64(size) + np.uint64(WORD_BASE))
    for at in range(start, stop, 8):
        word = np.uint64(0)
        if size >= 8:
            word = _eight_bytes(data, min(at, stop - 8))
        else:
            for place in range(size):
                word |= np.uint64(get(data, start + place) << 8 * place)
        high, low = mix64(high ^ (word | case)), mix64(low + (word | case))
    return high, low


@kernel_without_allocation
def _hash_all(spans: _Spans, any_case: bool, high: Keys, low: Keys) -> None:
    """Fills `high` and `low` (rows) with the hash of each span."""
    for row in range(len(high)):
        high[row], low[row] = _hash(spans.data, spans.starts[row], spans.stops[row], any_case)


@kernel_without_allocation
def _look_up_all(spans: _Spans, hashes: _Hashes, domains: bool, parents_only: bool, found: Indices) -> None:
    """Sets `found` (rows) to the entry that catches each span, and leaves it where none does.

    With `domains` it tries a.b.com, then b.com, then com. With `parents_only` it starts at b.com.
    """
    data, starts, stops = spans
    for row in range(len(found)):
        first, stop = starts[row], stops[row]
        has_parents = domains and not is_address(data, first, stop)
        for start in (
            range(max(first, stop - MAX_HOST_BYTES), stop) if has_parents else range(first, first + 1)
        ):
            if data[start - 1] == _DOT if start > first else not parents_only:
                high, low = _hash(data, start, stop, domains)
                for entry in places_for(high, hashes.directory):
                    if hashes.high[entry] == high and hashes.low[entry] == low:
                        found[row] = entry
                if found[row] >= 0:
                    break
