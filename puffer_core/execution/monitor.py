"""How far an operation has come, and how long each part of it took."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int | None], None]  # (stage, done, total if it is known)


class Monitor:
    """Tells the caller's `progress` function of each stage, and times the stages."""

    def __init__(self, progress: Progress | None = None) -> None:
        self.seconds: dict[str, float] = {}
        self._progress = progress
        self._done: dict[str, int] = {}
        self._lock = threading.Lock()

    def start(self, stage: str) -> None:
        """Count a stage's progress from 0 again."""
        self._done.pop(stage, None)

    def advance(self, stage: str, amount: int, total: int | None) -> None:
        """Any thread may call it."""
        if self._progress:
            with self._lock:
                self._done[stage] = self._done.get(stage, 0) + amount
                self._progress(stage, self._done[stage], total)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Add the time spent within to `stage`. Nested timings are dropped, so none counts twice."""
        before, start = dict(self.seconds), time.perf_counter()
        yield
        self.seconds = before | {stage: round(before.get(stage, 0) + time.perf_counter() - start, 4)}
