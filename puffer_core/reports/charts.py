"""Shapes an overview's figures for drawing."""

from collections import Counter, defaultdict
from typing import NamedTuple

from puffer_core.index.manifest import Release
from puffer_core.reports.results import Overview

HEAT_MAP_RELEASES = 12


class HeatMap(NamedTuple):
    columns: list[str | None]  # None stands for all earlier releases
    rows: list[tuple[Release, list[int]]]  # each row ends at its own column
    hottest: float  # the largest share of a release in one cell


def heat_map(overview: Overview) -> HeatMap:
    releases = overview.releases[-HEAT_MAP_RELEASES:]
    names = [release.name for release in releases]
    columns: list[str | None] = [None, *names] if len(releases) < len(overview.releases) else [*names]
    cells: Counter[tuple[str, str | None]] = Counter()
    for one in overview.repeats:
        cells[one.release, one.witness_release if one.witness_release in names else None] += one.removed
    rows = [(r, [cells[r.name, column] for column in columns[: columns.index(r.name) + 1]]) for r in releases]
    hottest = max((max(counts) / max(1, release.documents) for release, counts in rows), default=0)
    return HeatMap(columns, rows, hottest or 1)


def stage_seconds(overview: Overview) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for stages in overview.seconds.values():
        for stage, seconds in stages.items():
            totals[stage] += seconds
    return totals
