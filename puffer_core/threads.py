"""Ordered work on threads, with a bound on how much is in flight, that stops when its caller does."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
ITEMS_AHEAD = 3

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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cores_in_quota(CPU_QUOTA) or cores)


@cache
def cores_in_quota(path: Path) -> int | None:
    """A container sees every core of its host, though it may have the time of only a few."""
    try:
        quota, period = map(int, path.read_text().split())
    except (OSError, ValueError):  # "max" stands for no limit
        return None
    return -(-quota // period)


class Crew:
    """Threads that are shared evenly by the pieces of work now running, so that the last piece gets all."""

    def __init__(self, size: int) -> None:
        self.size = max(1, size)
        self._pieces: list[None] = []  # a list, whose `append` and `pop` need no lock

    @staticmethod
    def of(workers: "Workers") -> "Crew":
        return workers if isinstance(workers, Crew) else Crew(workers)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Counts one piece of work."""
        self._pieces.append(None)
        try:
            yield
        finally:
            self._pieces.pop()

    @property
    def share(self) -> int:
        return max(1, round(self.size / (len(self._pieces) or 1)))


Workers = int | Crew


def in_order(function: Callable[[Item], Result], items: Iterable[Item], workers: Workers) -> Iterator[Result]:
    """Like `map`, on `workers` threads. The caller's thread draws at most `workers` + 1 items ahead."""
    crew, pool = Crew.of(workers), None
    running: deque[Future[Result]] = deque()
    try:
        for item in _checked(items):
            if (share := crew.share) == 1 and not running:
                yield function(item)
                continue
            pool = pool or Pool(crew.size)
            running.append(pool.submit(function, item))
            while len(running) > (share if share > 1 else 0):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        if pool:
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


def chained(
    streams: Iterable[Generator[Item, None, None]], workers: Workers, depth: int
) -> Generator[Item, None, None]:
    """Like `itertools.chain`. Each of the next few streams is drawn `depth` items ahead, on a thread.

    About `ITEMS_AHEAD` items wait for each worker, so the deeper streams are drawn, the fewer run at once.
    No item may be None.
    """
    crew, waiting = Crew.of(workers), iter(streams)
    pools: list[Pool] = []
    running: deque[tuple[Generator[Item, None, None], Pool, deque[Future[Item | None]]]] = deque()
    try:
        while True:
            at_once = min(crew.share, -(-crew.share * ITEMS_AHEAD // depth))
            for stream in islice(waiting, max(0, at_once - len(running)) if at_once > 1 else 0):
                pool = pools.pop() if pools else Pool(1)
                running.append((stream, pool, deque(pool.submit(next, stream, None) for _ in range(depth))))
            if running:
                stream, pool, drawn = running[0]
                while (item := drawn.popleft().result()) is not None:
                    drawn.append(pool.submit(next, stream, None))
                    yield item
                pools.append(running.popleft()[1])
            elif alone := next(waiting, None):
                yield from alone
            else:
                return
    finally:
        for pool in [*pools, *(pool for _, pool, _ in running)]:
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
