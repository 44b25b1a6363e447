"""Signing and verification spread over the streams of every GPU."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from puffer_core.signatures import Signed, SigningRule
from puffer_core.signatures.buffers import Ragged, batches
from puffer_core.signatures.compare import Search
from puffer_core.signatures.cpu import CpuSigner
from puffer_core.signatures.gpu.device import Gpu, Stream
from puffer_core.signatures.gpu.source import Geometry

# Queues work on a stream, and returns what to do once the stream has finished it.
Job = Callable[[Stream], Callable[[], None]]


class _Piece(NamedTuple):
    """Some of one caller's texts, and where their keys and signatures go."""

    texts: Ragged
    signed: Signed
    declined: Future[NDArray[np.intp] | None]  # the texts that are left to the CPU; None for all

    @property
    def size(self) -> int:
        return int(self.texts.offsets[-1] - self.texts.offsets[0])


class GpuSigner(CpuSigner):
    """What a GPU cannot hold or would be slow at goes to the CPU kernels, which give the same results."""

    def __init__(
        self, rule: SigningRule, tokenizer_json: str | None, gpus: list[Gpu], geometry: Geometry
    ) -> None:
        super().__init__(rule, tokenizer_json)
        self.gpus, self.geometry = gpus, geometry
        self.device = gpus[0].name if len(gpus) == 1 else f"{len(gpus)} x {gpus[0].name}"
        self._largest_text = min(gpu.largest_text for gpu in gpus)
        self._room = min(geometry.batch_bytes, self._largest_text)
        self._most_documents = max(1, 4 * self._room // (8 * rule.hashes))
        self._waiting, self._queueing = deque[_Piece](), threading.Lock()
        if rule.shingle != "token":
            self.batch_bytes = self._room
        self._idle: SimpleQueue[Stream] = SimpleQueue()
        for streams in zip(*(gpu.streams for gpu in gpus), strict=True):
            for stream in streams:
                self._idle.put(stream)

    def _sign(self, texts: Ragged, signed: Signed) -> None:
        if self.rule.shingle == "token":
            super()._sign(texts, signed)  # the tokenizer, on the CPU, takes nearly all the time
            return
        pieces = [
            _Piece(texts.part(rows), signed.part(rows), Future())
            for rows in batches(texts.offsets, self._room, self._most_documents)
        ]
        self._sign_on_device([piece for piece in pieces if piece.size <= self._largest_text])
        for piece in pieces:
            if piece.size > self._largest_text or (declined := piece.declined.result()) is None:
                super()._sign(piece.texts, piece.signed)
                continue
            for document in declined:
                row = slice(document, document + 1)
                piece.signed.signatures[row] = 0
                super()._sign(piece.texts.part(row), piece.signed.part(row))

    def _sign_on_device(self, pieces: list[_Piece]) -> None:
        """Returns once this thread or another has taken each piece.

        A thread that gets a stream takes all that waits. So batches grow when the GPU is what threads wait
        for, however small their own are.
        """
        taken: list[_Piece] = []

        def jobs() -> Iterator[Job]:
            for piece in pieces:
                while not (piece.declined.running() or piece.declined.done()):
                    yield partial(self._start_signing, taken)

        with self._queueing:
            self._waiting.extend(pieces)
        try:
            self._run(jobs())
        finally:
            for piece in taken:
                if not piece.declined.done():
                    piece.declined.set_result(None)

    def _take_batch(self) -> list[_Piece]:
        batch: list[_Piece] = []
        size = documents = 0
        with self._queueing:
            while self._waiting:
                size, documents = size + self._waiting[0].size, documents + len(self._waiting[0].signed.keys)
                if batch and (size > self._room or documents > self._most_documents):
                    break
                batch.append(self._waiting.popleft())
                batch[-1].declined.set_running_or_notify_cancel()
        return batch

    def _start_signing(self, taken: list[_Piece], stream: Stream) -> Callable[[], None]:
        taken += (batch := self._take_batch())
        results = []
        with suppress(MemoryError):
            if batch:
                resident = stream.upload_texts(*(piece.texts for piece in batch))
                results = [stream.download(array) for array in stream.sign(resident)]

        def collect() -> None:
            stop = 0
            for piece in batch if results else ():
                start, stop = stop, stop + len(piece.signed.keys)
                piece.signed.keys[:], piece.signed.signatures[:], flags = (one[start:stop] for one in results)
                piece.declined.set_result(np.flatnonzero(flags))

        return collect

    def _search(self, search: Search) -> None:
        spans = search.stops - search.starts
        heavy = spans >= self.geometry.min_holders
        if not heavy.any() or spans[heavy].sum() < self.geometry.min_comparisons:
            super()._search(search)
            return
        super()._search(search._replace(stops=np.where(heavy, search.starts, search.stops)))
        rows = max(1, self._room // self.rule.signature_bytes)
        # One window of holders after another, so that the first match found is the first there is.
        for first in range(search.starts[heavy].min(), search.stops[heavy].max(), rows):
            waiting = heavy & (search.found < 0) & (search.starts < first + rows) & (search.stops > first)
            probes = np.flatnonzero(waiting)
            self._run(
                partial(self._start_search, search, probes[at : at + rows], first, first + rows)
                for at in range(0, len(probes), rows)
            )

    def _start_search(
        self, search: Search, probes: NDArray[np.intp], first: int, stop: int, stream: Stream
    ) -> Callable[[], None]:
        starts, stops = np.maximum(search.starts[probes], first), np.minimum(search.stops[probes], stop)
        first, stop = starts.min(), stops.max()
        window = search.probes[probes], search.holders[first:stop], starts - first, stops - first
        try:
            results = stream.download(stream.find_first(*window))
        except MemoryError:
            on_cpu = Search(*window, search.layout, search.allowed, *np.full((2, len(probes)), -1, np.int64))
            super()._search(on_cpu)
            results = np.column_stack([on_cpu.found, on_cpu.distances])

        def collect() -> None:
            matched = results[:, 0] >= 0
            search.found[probes[matched]] = results[matched, 0] + np.int64(first)
            search.distances[probes[matched]] = results[matched, 1]

        return collect

    def _run(self, jobs: Iterable[Job]) -> None:
        """Keep as many jobs in flight as there are idle streams, so that copies and kernels overlap."""
        held: deque[Stream] = deque()
        collectors: deque[Callable[[], None]] = deque()

        def finish_oldest() -> None:
            held[0].wait()
            self._idle.put(held.popleft())
            collectors.popleft()()

        try:
            for job in jobs:
                # A thread never waits for a stream while it holds one: two such threads would deadlock.
                while (stream := self._take_stream(block=not held)) is None:
                    finish_oldest()
                held.append(stream)
                collectors.append(job(stream))
            while held:
                finish_oldest()
        finally:
            for stream in held:
                self._idle.put(stream)  # its next `wait` also covers what was queued here

    def _take_stream(self, block: bool) -> Stream | None:
        try:
            return self._idle.get(block)
        except Empty:
            return None
