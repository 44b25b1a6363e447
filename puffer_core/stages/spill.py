"""Carries rows from the shards of one stage to those of the next, which cuts them by another key."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from puffer_core.arrays import Array, concatenated
from puffer_core.execution.job import Job, task_count
from puffer_core.index.layout import Part, Span
from puffer_core.index.merge import MergeInput, merged
from puffer_core.index.sorting import sort_entries
from puffer_core.index.table import Entries
from puffer_core.sizes import SIZES

_ROW_BYTES = 32


class Spill:
    """Sorts rows by key, and puts them in scratch a part at a time. Any thread may add."""

    def __init__(self, job: Job[Any], kind: np.dtype[Any]) -> None:
        self._job, self._room = job, job.budget.spilled_rows(kind.itemsize)
        self._waiting: list[tuple[Array, Array]] = []
        self._rows = 0
        self._parts: list[Part] = []
        self._lock = threading.Lock()

    def add(self, keys: Array, values: Array) -> None:
        with self._lock:
            if len(keys):
                self._waiting.append((keys.view(np.uint64), values))
                self._rows += len(keys)
            if self._rows < self._room:
                return
            full, self._waiting, self._rows = self._waiting, [], 0
        self._store(full)  # while other threads go on adding

    def flush(self) -> list[Part]:
        """Call it once every thread has finished adding. Returns all parts."""
        if self._waiting:
            self._store(self._waiting)
        return self._parts

    def _store(self, waiting: list[tuple[Array, Array]]) -> None:
        columns = [concatenated(column) for column in zip(*waiting, strict=True)]
        waiting.clear()
        rows = Entries(0, *sort_entries(columns.pop(0), columns.pop()))
        path, size = self._job.transaction.new_path("work", "spill-*"), rows.keys.nbytes + rows.values.nbytes
        self._parts.append(self._job.scratch.put(path, [rows], size))


def spans_of(parts: Sequence[Part], row_bytes: int = _ROW_BYTES) -> list[Span]:
    """Ranges of keys that cover `parts`, one for each shard that reads them."""
    if not (sections := [section for part in parts for section in part.sections]):
        return []
    whole = Span(0, min(section.first for section in sections), max(section.last for section in sections))
    # A row with a signature is as much work as several without.
    rows = sum(section.entries for section in sections) * -(-row_bytes // _ROW_BYTES)
    return whole.cut(task_count(rows, SIZES.spill_shard_rows))


def read_spilled(
    job: Job[Any], parts: Sequence[Part], kind: np.dtype[Any], span: Span, rows: int | None = None
) -> Iterator[Entries]:
    """About `rows` at a time. No key is split between batches, and its rows come in the order of `parts`."""
    sections = [MergeInput(section) for part in parts for section in job.scratch.sections(part, kind, span)]
    return merged(job.store, sections, span, rows or job.budget.spilled_rows(kind.itemsize))
