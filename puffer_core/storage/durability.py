"""Keeps track of the local files and folders that may not be on the disk yet."""

import operator
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from puffer_core.threads import in_background, on_threads

_LARGE_BYTES = 128 << 10
_THREADS = 16  # a file system serves syncs that arrive together with one flush


class Unsynced:
    """The syncs that are owed. Large files sync in the background, and small ones together at `flush`."""

    def __init__(self) -> None:
        self._syncs: dict[str, Callable[[], None]] = {}
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._spare_threads = threading.Semaphore(_THREADS)
        self._failures: dict[str, OSError] = {}

    def add(self, path: str, size: int = 0) -> None:
        """A file that has been written, or a folder whose entries have changed."""
        is_worth_a_thread = size >= _LARGE_BYTES or (size > 0 and len(self._syncs) < 2 * _THREADS)
        starts_now = is_worth_a_thread and self._spare_threads.acquire(blocking=False)
        wait = in_background(partial(self._sync_early, path)) if starts_now else partial(self._sync, path)
        with self._lock:
            self._syncs[path] = wait

    def flush(self) -> None:
        """Wait until all is on the disk.

        Linux reports a failed sync only once, so the failure is raised again until its file is deleted.
        """
        with self._flushing:
            with self._lock:
                syncs, self._syncs = self._syncs, {}
            on_threads(operator.call, syncs.values(), _THREADS)
            for path, failure in self._failures.copy().items():
                if not os.path.isfile(path):
                    del self._failures[path]
                if os.path.exists(path):
                    raise failure

    def _sync_early(self, path: str) -> None:
        self._sync(path)
        self._spare_threads.release()

    def _sync(self, path: str) -> None:
        try:
            sync(path)
        except OSError as failure:
            self._failures[path] = failure


def sync(path: str) -> None:
    """Of a file or a folder. One that has been deleted needs none."""
    with suppress(FileNotFoundError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
