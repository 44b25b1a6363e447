"""Stage: read the signature of each candidate, and send it to where it will be compared.

A shard is a range of documents. So each stored signature is read once, and near ones in one request,
however scattered the duplicates are.
"""

from typing import Any

import msgspec
import numpy as np

from puffer_core.arrays import gathered, records, starts_of_runs
from puffer_core.execution.job import Stage
from puffer_core.index.candidates import CANDIDATE, FIRST_GROUP
from puffer_core.index.layout import Part
from puffer_core.index.matches import shipment_type
from puffer_core.index.sorting import sorting_order
from puffer_core.index.table import Entries
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.spill import Spill, read_spilled, spans_of
from puffer_core.threads import in_order


class Fetched(msgspec.Struct, frozen=True):
    pairs: list[Part]  # by the document that asks
    groups: list[Part]  # by group


def fetch_signatures(job: ChangeJob[Any], shard: int, threads: int) -> Fetched:
    kind, candidates = shipment_type(job.rule), _candidates(job)
    spans, at_once = spans_of(candidates), job.budget.spilled_rows(kind.itemsize)
    pairs, groups = Spill(job, kind), Spill(job, kind)

    def ship(batch: Entries) -> None:
        numbers, starts = batch.keys.view(np.int64), starts_of_runs(batch.keys)
        stored, row_of = job.reader.load(numbers[starts]), starts.cumsum() - 1
        targets = np.ascontiguousarray(batch.values["target"])
        paired = np.flatnonzero(targets < FIRST_GROUP)
        # Most bands have named the same pair.
        codes = row_of[paired] * job.reader.numbering.documents + targets[paired].view(np.int64)
        order = sorting_order(codes)
        paired = paired[order[starts_of_runs(codes[order])]]
        for spill, rows in ((pairs, paired), (groups, np.flatnonzero(targets >= FIRST_GROUP))):
            for some in (rows[first : first + at_once] for first in range(0, len(rows), at_once)):
                fields = {"number": numbers[some], "slot": gathered(batch.values, some)["slot"]}
                fields |= {
                    "rank": stored.ranks[row_of[some]],
                    "signature": stored.signatures.take(row_of[some], 0),
                }
                spill.add(targets[some], records(kind, **fields))

    for _ in in_order(ship, read_spilled(job, candidates, CANDIDATE, spans[shard], at_once), threads):
        pass
    job.session.monitor.advance(FETCH.name, 1, len(spans))
    return Fetched(pairs.flush(), groups.flush())


def _candidates(job: ChangeJob[Any]) -> list[Part]:
    return [part for output in job.screened() for part in output.candidates]


FETCH = Stage("fetch_signatures", Fetched, lambda job: len(spans_of(_candidates(job))), fetch_signatures)
