"""Stage: read the signature of each candidate, and send it to where it will be compared.

A shard is a range of documents. So each stored signature is read once, and near ones in one request,
however scattered the duplicates are.
"""

from typing import Any

import msgspec
import numpy as np

from puffer_core.arrays import gathered, records, starts_of_runs
from puffer_core.execution.job import Stage
from puffer_core.index.candidates import CANDIDATE, distinct_candidates
from puffer_core.index.layout import Part
from puffer_core.index.matches import shipment_type
from puffer_core.index.table import Entries
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.spill import Spill, read_spilled, spans_of
from puffer_core.threads import in_order


class Fetched(msgspec.Struct, frozen=True):
    """Candidates with their signatures."""

    pairs: list[Part]  # by the document that asks
    groups: list[Part]  # by group


def fetch_signatures(job: ChangeJob[Any], shard: int, threads: int) -> Fetched:
    kind, candidates = shipment_type(job.rule), _candidates(job)
    spans, at_once = spans_of(candidates), job.budget.spilled_rows(kind.itemsize)
    pairs, groups = Spill(job, kind), Spill(job, kind)

    def ship(batch: Entries) -> None:
        numbers, starts = batch.keys.view(np.int64), starts_of_runs(batch.keys)
        stored, row_of = job.reader.load(numbers[starts]), starts.cumsum() - 1
        for spill, rows in zip((pairs, groups), distinct_candidates(numbers, batch.values), strict=True):
            for some in (rows[first : first + at_once] for first in range(0, len(rows), at_once)):
                named, row = gathered(batch.values, some), row_of[some]
                fields = {"rank": stored.ranks[row], "signature": stored.signatures.take(row, 0)}
                shipment = records(kind, number=numbers[some], slot=named["slot"], **fields)
                spill.add(np.ascontiguousarray(named["target"]), shipment)

    # At worst, every candidate has a signature of its own.
    batch_rows = job.budget.items(4 * CANDIDATE.itemsize + 2 * kind.itemsize, 1 << 21)
    for _ in in_order(ship, read_spilled(job, candidates, CANDIDATE, spans[shard], batch_rows), threads):
        pass
    job.session.monitor.advance(FETCH.name, 1, len(spans))
    return Fetched(pairs.flush(), groups.flush())


def _candidates(job: ChangeJob[Any]) -> list[Part]:
    return [part for output in job.screened() for part in output.candidates]


FETCH = Stage("fetch_signatures", Fetched, lambda job: len(spans_of(_candidates(job))), fetch_signatures)
