"""The figures that take removal lists and texts: chains, clusters, and a sample of pairs."""

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from puffer_core.documents.formats import format_of
from puffer_core.options import ReportOptions
from puffer_core.reports.clusters import Forest
from puffer_core.reports.evidence import Evidence
from puffer_core.reports.ledger import Ledger, Place, Removal
from puffer_core.reports.results import Audit, Cluster, Pair

CLUSTERS = 10
BINS = 20
DIFF_CHARACTERS = 800
LEAST_SAMPLE = 5
# Of input, for each pair that was asked for. Only Parquet can be read without passing over all before a row.
BYTES_A_PAIR = 32 << 20

Sample = list[tuple[Place, Removal]]


def audit(ledger: Ledger, options: ReportOptions) -> Audit:
    commits = ledger.commits_of(options.release)
    forest = Forest(ledger, commits)
    groups = forest.largest(CLUSTERS)
    sample = list(_affordable(ledger, _draw(ledger, commits, options.sample)))
    places = [place for removed, removal in sample for place in (removed, removal.witness)]
    places += [place for group in groups for place in (group.kept, group.example)]
    evidence = Evidence(ledger, places, options)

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


def _affordable(ledger: Ledger, sample: Sample) -> Iterator[tuple[Place, Removal]]:
    """As much of the sample's start as can be read in a bounded time, however large the inputs are."""
    reached: dict[tuple[int, int], float] = defaultdict(float)
    for taken, (place, removal) in enumerate(sample):
        for one in (place, removal.witness):
            number, row = ledger.file_and_row(one)
            file = ledger.record(one.commit).files[number]
            if file.source and format_of(file.path).kind != "parquet":
                key = one.commit, number
                reached[key] = max(reached[key], file.source.size * row / file.rows)
        if taken >= LEAST_SAMPLE and sum(reached.values()) > BYTES_A_PAIR * len(sample):
            return
        yield place, removal
