"""What the sections of one run share: its options, and every figure so far."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import Timing, header, median_run, row
from benchmarks.features.inputs import Input, input_folder

ENOUGH_SECONDS = 3
WORST = 15
NOTICEABLE_SECONDS = 0.1


class Gap(NamedTuple):
    work: str
    seconds: float
    beside: str
    floor: float


class Session:
    def __init__(self, options: Namespace) -> None:
        self.options, self._gaps, self._outcomes = options, [], {}
        self.base = Input(options.base)

    def folder(self, wanted: Input) -> Path:
        return input_folder(self.options.cache.absolute(), wanted, self.options.scale)

    def median(self, run: Callable[[], Timing]) -> Timing:
        return median_run(run, self.options.repeats, ENOUGH_SECONDS)

    def gap(self, work: str, seconds: float, beside: str, floor: float) -> float:
        """Note it for the ranking, and return how many times its floor the work took."""
        self._gaps.append(Gap(work, seconds, beside, floor))
        return seconds / floor

    def require_same(self, what: str, source: str, outcome: object) -> None:
        """Stop unless `what` has come out the same from every source."""
        first_source, first = self._outcomes.setdefault(what, (source, outcome))
        if outcome != first:
            raise SystemExit(f"{what}: {first_source} gave {first}, but {source} gave {outcome}.")

    def print_gaps(self) -> None:
        print(f"\n## The worst gaps\n\nAmong those of {NOTICEABLE_SECONDS} s or more.")
        header("work", "seconds", "beside", "its seconds", "times", "seconds lost")
        gaps = [gap for gap in self._gaps if gap.seconds - gap.floor >= NOTICEABLE_SECONDS]
        for gap in sorted(gaps, key=lambda gap: gap.floor / gap.seconds)[:WORST]:
            row(*gap, gap.seconds / gap.floor, gap.seconds - gap.floor)
