"""Runs the stages in processes on this machine, since one interpreter keeps only so many cores busy."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import suppress
from typing import Any, Self, TypeVar

from puffer_core.errors import UsageError
from puffer_core.execution.heap import share_heaps
from puffer_core.threads import usable_cores

Result = TypeVar("Result")

THREADS_A_PROCESS = 8  # with more, they start to queue for the interpreter
LEAST_MEMORY = 250_000_000  # for so many threads
LEAST_INPUT = 2 << 30  # with less, threads have finished by the time processes have paid for their start
TINY_FILE_BYTES, TINY_FILES_A_PROCESS = 48 << 10, 1000


class ProcessRunner:
    """Runs the stages in processes on this machine. Each gets the whole `memory`.

    Use it in a `with` block, under `if __name__ == "__main__":`.
    """

    def __init__(self, processes: int, threads: int | None = None) -> None:
        if processes < 1:
            raise UsageError(f"processes must be at least 1; got {processes}.")
        self.slots, self.threads = processes, threads or -(-usable_cores() // processes)
        self._pool: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()
        self._stop()

    def map(self, task: Callable[[int], Result], count: int) -> Iterator[Result]:
        if self._pool is None:
            import multiprocessing  # here, so that commands start without it
            from concurrent.futures import ProcessPoolExecutor

            context = multiprocessing.get_context("spawn")
            lifeline, self._lifeline = context.Pipe(duplex=False)
            self._pool = ProcessPoolExecutor(self.slots, context, _serve_while_open, (lifeline,))
        try:
            yield from self._pool.map(task, range(count))
        except BaseException as error:
            self._stop()  # now, so that no task writes after its caller has cleaned up
            if isinstance(error, BrokenExecutor):
                raise MemoryError("a worker process was killed") from error
            raise

    def _stop(self) -> None:
        if pool := self._pool:
            self._pool = None
            self._lifeline.close()
            pool.shutdown(cancel_futures=True)


def are_tiny(sizes: Sequence[int]) -> bool:
    """On a local disk, such files are mostly work for the interpreter, for which threads only queue."""
    return sum(sizes) < TINY_FILE_BYTES * len(sizes)


def processes_for(memory: int, cores: int, sizes: Sequence[int] | None = None, is_local: bool = False) -> int:
    """How many to start. Given the `sizes` of input files: how many pay, since each takes whole files."""
    if sizes and is_local and are_tiny(sizes):
        return max(1, min(cores, memory // LEAST_MEMORY, len(sizes) // TINY_FILES_A_PROCESS))
    most = min(-(-cores // THREADS_A_PROCESS), memory // LEAST_MEMORY)
    if sizes is not None:
        most = min(most, sum(sizes) // max(sizes)) if sum(sizes) >= LEAST_INPUT else 1
    return max(1, most)


def _serve_while_open(lifeline: Any) -> None:
    """A worker ends at once when its parent stops it or dies. Every task is safe to kill."""

    def wait() -> None:
        with suppress(EOFError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the parent answers it
    share_heaps()
    threading.Thread(target=wait, daemon=True).start()
