"""Makes the nth change to a store fail, just before it happens or just after."""

import errno
import itertools
import os
import signal
import threading
import zlib
from contextlib import contextmanager

from puffer_core.storage.local import LocalStore
from puffer_core.storage.remote import RemoteStore


class Crash(BaseException):
    """The process is gone: nothing that it tries afterwards reaches the store."""


class Faults:
    """`how` is "error" (once), "full" (every later write too), "crash", "kill", or a function to call.

    Each change has two points, one before and one after, so an odd `point` is a change that landed.
    """

    def __init__(self, point=None, how="error"):
        self.point, self.how = point, how
        self.passed = 0
        self._lock = threading.RLock()
        self._is_calling = False

    @property
    def has_fired(self):
        return self.passed > self.point

    def reach(self, is_delete=False):
        with self._lock:
            if self._is_calling:
                return
            point, self.passed = self.passed, self.passed + 1
            if self.point is None or point < self.point:
                return
            if self.how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.how == "crash":
                raise Crash
            if self.how == "full" and not is_delete:
                raise OSError(errno.ENOSPC, "No space left on device")
            if self.how == "error" and point == self.point:
                raise OSError(errno.EIO, "Injected fault")
            if callable(self.how) and point == self.point:
                self._is_calling = True
                try:
                    self.how()
                finally:
                    self._is_calling = False

    def install(self, patch):
        for store in (LocalStore, RemoteStore):
            patch.setattr(store, "create", self._around(store.create))
            patch.setattr(store, "promote", self._promote(store.promote))
            patch.setattr(store, "stream", self._stream(store.stream))
            patch.setattr(store, "delete", self._delete(store.delete))

    def _around(self, method, is_delete=False):
        def change(*arguments):
            self.reach(is_delete)
            result = method(*arguments)
            self.reach(is_delete)
            return result

        return change

    def _promote(self, promote):
        def one_by_one(store, staged):
            return [gone for item in staged.items() for gone in self._around(promote)(store, dict([item]))]

        return one_by_one

    def _delete(self, delete):
        def one_by_one(store, paths):
            for path in sorted(paths):
                self._around(delete, is_delete=True)(store, [path])

        return one_by_one

    def _stream(self, stream):
        @contextmanager
        def write(store, path):
            with stream(store, path) as sink:
                yield sink
                self.reach()
            self.reach()

        return write


def points(every):
    """Where to strike. `make test-thorough` takes every point; otherwise each test has its own share."""
    if os.environ.get("PUFFER_TEST_THOROUGH"):
        return itertools.count()
    return itertools.count(zlib.crc32(os.environ["PYTEST_CURRENT_TEST"].encode()) % every, every)
