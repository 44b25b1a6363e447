"""The figures that take removal lists and texts: chains, clusters, and a sample of pairs."""

import random
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, takewhile

from puffer_core.options import ReportOptions
from puffer_core.reports.clusters import Forest
from puffer_core.reports.evidence import Evidence
from puffer_core.reports.ledger import Ledger, Place, Removal
from puffer_core.reports.results import Audit, Cluster, Pair

CLUSTERS = 10
BINS = 20
DIFF_CHARACTERS = 800

Sample = list[tuple[Place, Removal]]


def audit(ledger: Ledger, options: ReportOptions) -> Audit:
    commits = ledger.commits_of(options.release)
    forest = Forest(ledger, commits)
    groups = forest.largest(CLUSTERS)
    sample = _draw(ledger, commits, options.sample)
    places = [place for removed, removal in sample for place in (removed, removal.witness)]
    # In the order of need, since time may run out. Any start of a random sample is one too.
    held_out = list(islice(_containing_items(ledger, commits), options.pairs))
    places[2 * options.pairs : 2 * options.pairs] = [*(group.kept for group in groups), *held_out]
    evidence = Evidence(ledger, places, options, options.read_seconds)
    sample = list(takewhile(lambda pair: evidence.has_read(pair[0], pair[1].witness), sample))

    exact = {place: evidence.similarity(removal.witness, evidence.texts[place]) for place, removal in sample}
    similarities = sorted(value for value in exact.values() if value is not None)
    histogram = [0] * BINS
    for value in similarities:
        histogram[min(int(value * BINS), BINS - 1)] += 1
    sample.sort(key=lambda pair: (exact[pair[0]] is None, exact[pair[0]] or pair[1].estimate or 0, pair[0]))
    return Audit(
        chained=forest.chained,
        clusters=[
            Cluster(kept=evidence.document(kept), removed=removed, example=evidence.document(example))
            for kept, removed, example in groups
        ],
        held_out=[evidence.document(place) for place in held_out],
        sampled=len(sample),
        similarities=similarities,
        histogram=histogram,
        pairs=[
            Pair(
                document=evidence.document(place),
                witness=evidence.match(witness, evidence.texts[place], estimate, DIFF_CHARACTERS),
            )
            for place, (witness, estimate) in sample[: options.pairs]
        ],
    )


def _containing_items(ledger: Ledger, commits: Sequence[int]) -> Iterator[Place]:
    benchmarks = {one.number for one in ledger.head.live_exclusions if one.kind == "passages"}
    for commit in commits if benchmarks else ():
        record = ledger.record(commit)
        for file, start in zip(record.files, record.file_starts, strict=False):
            if not benchmarks.isdisjoint(file.marked_by):
                places = (
                    Place(commit, start + row)
                    for row in sorted({*ledger.marks(file).by(benchmarks).rows.tolist()})
                )
                yield from (place for place in places if ledger.fate(place) == "excluded")


def _draw(ledger: Ledger, commits: Sequence[int], size: int) -> Sample:
    """Uniform, in random order, and the same whenever the removals are."""
    chunks = [(commit, chunk) for commit in commits for chunk, _ in ledger.chunks(commit)]
    starts = list(accumulate((sum(chunk.witnesses.values()) for _, chunk in chunks), initial=0))
    drawn = random.Random(0).sample(range(starts[-1]), min(size, starts[-1]))
    found = {}
    for number in sorted(drawn):
        at = bisect_right(starts, number) - 1
        removals, index = ledger.removals(*chunks[at]), number - starts[at]
        found[number] = Place(chunks[at][0], int(removals.positions[index])), removals.at(index)
    return [found[number] for number in drawn]
