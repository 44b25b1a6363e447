"""Stage: compare each document with the signatures that were sent to it, and list its matches."""

from typing import Any

import msgspec

from puffer_core.execution.job import Stage
from puffer_core.index.candidates import FIRST_GROUP
from puffer_core.index.layout import Part, Span
from puffer_core.index.matches import MATCH, match_groups, match_pairs, shipment_type
from puffer_core.index.table import Entries
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.fetch import FETCH
from puffer_core.stages.spill import Spill, read_spilled, spans_of
from puffer_core.stages.standing import Standing
from puffer_core.threads import in_order


class Verified(msgspec.Struct, frozen=True):
    """The matches of one shard, and how many of its keys were past the bucket limit."""

    matches: list[Part]
    crowded_keys: int


def verify(job: ChangeJob[Any], shard: int, threads: int) -> Verified:
    shards, spill, standing = _shards(job), Spill(job, MATCH), job.once(Standing.before, per_round=True)
    parts, span = shards[shard]

    def first_matches(*arrays: Any) -> Any:
        """Opens the signer, and with it any GPU, only when there is something to compare."""
        return job.signer.first_matches(*arrays)

    def compare(batch: Entries) -> int:
        if span.low >= FIRST_GROUP:
            return match_groups(
                job.rule, batch, first_matches, standing.open.holds, standing.round.effort, spill.add
            )
        match_pairs(job.reader, batch, first_matches, spill.add)
        return 0

    crowded = sum(in_order(compare, read_spilled(job, parts, shipment_type(job.rule), span), threads))
    job.session.monitor.advance(VERIFY.name, 1, len(shards))
    return Verified(spill.flush(), crowded)


def _shards(job: ChangeJob[Any]) -> list[tuple[list[Part], Span]]:
    pairs = [part for fetched in job.outputs(FETCH) for part in fetched.pairs]
    groups = [part for fetched in job.outputs(FETCH) for part in fetched.groups]
    return [
        (parts, span)
        for parts in (pairs, groups)
        for span in spans_of(parts, shipment_type(job.rule).itemsize)
    ]


VERIFY = Stage("verify", Verified, lambda job: len(_shards(job)), verify)
