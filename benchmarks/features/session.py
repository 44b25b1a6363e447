"""What the sections of one run share: its options, and every figure so far."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from numba.core.event import install_recorder

from benchmarks.common import Timing, header, median_run, row, scratch
from benchmarks.features.places import Bucket
from benchmarks.inputs import Input, input_folder
from tests.support.s3 import find_minio, s3_server

ENOUGH_SECONDS = 3
WORST = 12
NOTICEABLE_SECONDS = 0.1


def without_compiling(run: Callable):
    """Some inputs need a kernel that a smaller one did not. A run that compiled one is done again."""
    with install_recorder("numba:compile") as compiled:
        result = run()
    return run() if compiled.buffer else result


class Gap(NamedTuple):
    work: str
    seconds: float
    beside: str
    floor: float

    @property
    def times(self) -> float:
        return self.seconds / self.floor

    @property
    def lost(self) -> float:
        return self.seconds - self.floor


class Session(ExitStack):
    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self.options, self._gaps, self._outcomes = options, {}, {}
        self.base_at_each_size = [Input(options.base, size) for size in options.sizes]
        self.base = self.base_at_each_size[-1]

    @cached_property
    def bucket(self) -> Bucket:
        if not find_minio():
            raise SystemExit("S3 is timed on MinIO. Put `minio` on the PATH, or pass `--stores local`.")
        return Bucket(self.enter_context(s3_server(self.enter_context(scratch()))))

    def folder(self, wanted: Input) -> Path:
        return input_folder(wanted, self.options.scale)

    def median(self, run: Callable[[], Timing]) -> Timing:
        return median_run(lambda: without_compiling(run), self.options.repeats, ENOUGH_SECONDS)

    def gap(self, work: str, seconds: float, beside: str, floor: float) -> float:
        """How many times its floor the work took. Only its first figure is ranked."""
        self._gaps.setdefault(work, gap := Gap(work, seconds, beside, floor))
        return gap.times

    def require_same(self, what: str, source: str, outcome: object) -> None:
        """Stop unless `what` has come out the same from every source."""
        first_source, first = self._outcomes.setdefault(what, (source, outcome))
        if outcome != first:
            raise SystemExit(f"{what}: {first_source} gave {first}, but {source} gave {outcome}.")

    def print_gaps(self) -> None:
        gaps = [gap for gap in self._gaps.values() if gap.lost >= NOTICEABLE_SECONDS]
        orders = {
            "seconds lost": "lost",
            f"ratio, of those that lose {NOTICEABLE_SECONDS} s or more": "times",
        }
        for title, field in orders.items():
            print(f"\n## The worst gaps by {title}")
            header("work", "seconds", "beside", "its seconds", "times", "seconds lost")
            for gap in sorted(gaps, key=attrgetter(field), reverse=True)[:WORST]:
                row(*gap, gap.times, gap.lost)
