"""Shapes an overview's figures for drawing."""

import os
import re
from collections import Counter, defaultdict
from itertools import accumulate
from typing import NamedTuple

from puffer_core.catalog.manifest import Release
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.results import Overview

LABEL_CHARACTERS = 8


class HeatMap(NamedTuple):
    """How many documents each release lost to each release before it, and to itself."""

    columns: list[str | None]  # None stands for all earlier releases
    labels: list[str]
    rows: list[tuple[Release, list[int]]]  # each row ends at its own column
    hottest: float  # the largest share of a release in one cell


def heat_map(overview: Overview) -> HeatMap:
    releases = overview.releases[-LIMITS.heat_map_releases :]
    names = [release.name for release in releases]
    columns: list[str | None] = [None, *names] if len(releases) < len(overview.releases) else [*names]
    cells: Counter[tuple[str, str | None]] = Counter()
    for one in overview.repeats:
        cells[one.release, one.witness_release if one.witness_release in names else None] += one.removed
    rows = [(r, [cells[r.name, column] for column in columns[: columns.index(r.name) + 1]]) for r in releases]
    hottest = max((max(counts) / max(1, release.documents) for release, counts in rows), default=0)
    return HeatMap(columns, ["earlier"] * (None in columns) + _shortened(names), rows, hottest or 1)


def _shortened(names: list[str]) -> list[str]:
    """Long names lose the words that they all begin with."""
    shared = re.sub(r"[^\W_]*\Z", "", os.path.commonprefix([name[:-1] for name in names]))  # noqa: RUF071
    is_short = not shared or max(map(len, names)) <= LABEL_CHARACTERS
    return names if is_short else ["…" + name.removeprefix(shared) for name in names]


class Bin(NamedTuple):
    """One bar of the histogram of estimated similarities."""

    percent: int  # the lowest similarity in it
    removals: int
    first: int  # how many removals are less alike


def estimate_bins(counts: dict[float, int]) -> list[Bin]:
    """About twenty bars of equal width, from removals by estimate. The last holds the estimates of 1."""
    percents = {estimate: int(round(100 * estimate, 6)) for estimate in counts}
    lowest = min(*percents.values(), 95)
    width, binned = -(-(100 - lowest) // 25), Counter[int]()
    for estimate, count in counts.items():
        binned[percents[estimate] - (percents[estimate] - 100) % width] += count
    edges = range(100, lowest - width, -width)[::-1]
    firsts = accumulate((binned[edge] for edge in edges), initial=0)
    return [Bin(edge, binned[edge], first) for edge, first in zip(edges, firsts, strict=False)]


def stage_seconds(overview: Overview) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for stages in overview.seconds.values():
        for stage, seconds in stages.items():
            totals[stage] += seconds
    return totals
