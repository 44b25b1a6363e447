"""Ordered work on threads, with a bound on how much is in flight, that stops when its caller does."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from itertools import cycle, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# One for each pool that this thread works for, directly or through other pools.
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


class Cancelled(BaseException):
    """Ends a thread's work once nobody waits for it: after Ctrl-C, or an error in another thread."""


def checkpoint() -> None:
    """Call it between batches of any long work. Python delivers Ctrl-C to the main thread only."""
    if any(event.is_set() for event in _abandoned.get()):
        raise Cancelled


class Pool(ThreadPoolExecutor):
    """Threads whose checkpoints raise once this pool is closed, or any pool that their maker works for."""

    def __init__(self, workers: int) -> None:
        self._closed = threading.Event()
        super().__init__(workers, initializer=_abandoned.set, initargs=((*_abandoned.get(), self._closed),))

    def close(self) -> None:
        """Waits until running work has reached its next checkpoint, and cleaned up."""
        self._closed.set()
        self.shutdown(cancel_futures=True)


def _checked(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        checkpoint()
        yield item


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def share_of(threads: int, part: int, whole: int) -> int:
    """The threads for one of several pieces of work that run at once, so that they end together."""
    return max(1, -(-threads * part // max(1, whole)))


def in_order(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Like `map`, on `workers` threads. The caller's thread draws at most `workers` + 1 items ahead."""
    if workers <= 1:
        yield from map(function, _checked(items))
        return
    pool = Pool(workers)
    running: deque[Future[Result]] = deque()
    try:
        for item in _checked(items):
            running.append(pool.submit(function, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.close()


def on_threads(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> list[Result]:
    """Like `list(map(...))`. Unlike `in_order`, a slow item holds up no other."""
    items = list(items)
    if min(workers, len(items)) <= 1:
        return list(map(function, _checked(items)))
    pool = Pool(min(workers, len(items)))
    try:
        return list(_checked(pool.map(function, items)))
    finally:
        pool.close()


def chained(streams: Iterable[Generator[Item, None, None]], workers: int, depth: int) -> Iterator[Item]:
    """Like `itertools.chain`. Each of the next `workers` streams is drawn `depth` items ahead, on a thread.

    No item may be None.
    """
    if workers <= 1:
        for stream in streams:
            yield from stream
        return
    pools = [Pool(1) for _ in range(workers)]
    started = (
        (stream, pool, deque(pool.submit(next, stream, None) for _ in range(depth)))
        for stream, pool in zip(streams, cycle(pools))
    )
    running = deque(islice(started, workers))
    try:
        while running:
            stream, pool, drawn = running[0]
            while (item := drawn.popleft().result()) is not None:
                drawn.append(pool.submit(next, stream, None))
                yield item
            running.popleft()
            running.extend(islice(started, 1))
    finally:
        for pool in pools:
            pool.close()
        for stream, _, _ in running:
            stream.close()


def in_background(function: Callable[[], Result]) -> Callable[[], Result]:
    """Start `function` now. What is returned waits for it; a process that never asks can exit at once."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result
