"""The plan of an ingest: its pinned inputs, and how they are cut into slices."""

from collections.abc import Sequence

from puffer_core.catalog.records import Reading
from puffer_core.documents.discover import InputFile
from puffer_core.sizes import SIZES
from puffer_core.stages.change import ChangePlan

SMALLEST_SLICE = 2 << 20
FILE_BYTES = 64 << 10  # what opening one more file costs, as bytes


class IngestPlan(ChangePlan, frozen=True, kw_only=True):
    """A change that also adds a release, from `files`."""

    release: str
    reading: Reading
    files: list[InputFile]
    skipped: list[str]
    slices: list[tuple[int, int]]  # ranges of `files`
    run_id: str | None


def weight_of(files: Sequence[InputFile]) -> int:
    return sum(file.source.size + FILE_BYTES for file in files)


def cut_slices(files: Sequence[InputFile], at_least: int) -> list[tuple[int, int]]:
    """A release that came as keys has no files, and one slice."""
    target = min(SIZES.slice_bytes, max(SMALLEST_SLICE, weight_of(files) / max(1, at_least)))
    slices, start, weight = [], 0, 0
    for stop, file in enumerate(files, 1):
        weight += weight_of([file])
        if weight >= target or stop == len(files):
            slices.append((start, stop))
            start, weight = stop, 0
    return slices or [(0, 0)]
