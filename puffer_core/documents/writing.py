"""Records go out in groups that threads encode side by side, while another writes them in order."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

import pyarrow as pa

from puffer_core.documents.grouping import Group, Regrouper
from puffer_core.sizes import SIZES
from puffer_core.threads import Crew, Workers

Encoded = TypeVar("Encoded")


class GroupWriter(Generic[Encoded]):
    """Groups depend on the rows alone, so a file's bytes do not depend on batch sizes or on `workers`."""

    def __init__(
        self, encode: Callable[[pa.Table], Encoded], emit: Callable[[Encoded], object], workers: Workers
    ) -> None:
        self._encode, self._emit, self._crew = encode, emit, Crew.of(workers)
        self._regrouper = Regrouper(SIZES.group_bytes)
        self._encoders, self._emitter = ThreadPoolExecutor(self._crew.size), ThreadPoolExecutor(1)
        self._running: deque[tuple[Future[object], int]] = deque()
        self._has_rows = False

    def write(self, records: pa.Table) -> None:
        self._has_rows |= records.num_rows > 0
        for group in self._regrouper.add(records):
            self._start(group)

    def _start(self, group: Group) -> None:
        if (share := self._crew.share) == 1 and not self._running:
            self._emit(self._encode(group.records))
            return
        encoded = self._encoders.submit(self._encode, group.records)
        self._running.append((self._emitter.submit(lambda: self._emit(encoded.result())), group.size))
        while sum(size for _, size in self._running) > (share + 1) * SIZES.group_bytes:
            self._running.popleft()[0].result()

    @contextmanager
    def open(self, schema: pa.Schema) -> Iterator["GroupWriter[Encoded]"]:
        """A file with no rows gets one empty group, from which the format makes a valid file."""
        try:
            yield self
            last = [self._encode(group.records) for group in self._regrouper.rest()]
            if not self._has_rows:
                last = [self._encode(pa.Table.from_batches([], schema))]
            for emitted, _ in self._running:
                emitted.result()
            for encoded in last:
                self._emit(encoded)
        finally:
            self._emitter.shutdown(cancel_futures=True)
            self._encoders.shutdown(cancel_futures=True)
