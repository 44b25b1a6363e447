"""Cuts a stream of unknown length into the parts of an upload."""

from concurrent.futures import Future
from typing import Protocol, Self

from puffer_core.storage.store import Bytes
from puffer_core.storage.waiting import wait_for
from puffer_core.threads import Pool

PART_BYTES = 16 << 20
MOST_PARTS = 10_000
_EQUAL_PARTS = 6400  # 100 GiB
_PARTS_PER_DOUBLING = 600


class Parts(Protocol):
    """An object on its way up. Nothing of it is visible before `finish`."""

    def send(self, part: bytes) -> None: ...

    def finish(self) -> None: ...

    def abort(self) -> None: ...


def part_bytes(earlier_parts: int) -> int:
    """Cloudflare R2 needs equal parts, so they grow only when the part numbers would otherwise run out."""
    return PART_BYTES << max(0, (earlier_parts - _EQUAL_PARTS) // _PARTS_PER_DOUBLING + 1)


class PartWriter:
    """Buffers writes into parts, and uploads each while the next is computed."""

    def __init__(self, parts: Parts) -> None:
        self.unsent = bytearray()
        self.size = self.parts_sent = 0
        self._parts = parts
        self._sender = Pool(1)
        self._sending: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._sender.close()
        if failure:
            self._parts.abort()

    def write(self, data: Bytes) -> None:
        rest = memoryview(data)
        self.size += len(rest)
        while len(rest) >= (room := part_bytes(self.parts_sent) - len(self.unsent)):
            self.unsent += rest[:room]
            self._send()
            rest = rest[room:]
        self.unsent += rest

    def finish(self) -> None:
        if self.unsent:
            self._send()
        self._wait()
        self._parts.finish()

    def _send(self) -> None:
        self._wait()
        part, self.unsent = bytes(self.unsent), bytearray()
        self._sending = self._sender.submit(self._parts.send, part)
        self.parts_sent += 1

    def _wait(self) -> None:
        if self._sending:
            wait_for(self._sending)
