"""The figures that take removal lists and texts: chains, clusters, and a sample of pairs."""

import random
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice, takewhile

from puffer_core.options import ReportOptions
from puffer_core.reports.clusters import Forest
from puffer_core.reports.evidence import Evidence
from puffer_core.reports.ledger import Ledger, Place, Removal
from puffer_core.reports.ranking import Ranking
from puffer_core.reports.results import Audit
from puffer_core.reports.review import clusters_of

CLUSTERS = 10
BINS = 20

Sample = list[tuple[Place, Removal]]


def audit(ledger: Ledger, options: ReportOptions) -> Audit:
    commits = ledger.commits_of(options.release)
    forest = Forest(ledger, commits)
    groups = forest.largest(CLUSTERS)
    sample = _draw(ledger, commits, options.sample)
    ranking = Ranking(ledger, commits) if ledger.rule.verifies else None
    lowest = ranking.between(0, min(options.pairs, options.sample)) if ranking else {}
    held_out = list(islice(_containing_items(ledger, commits), options.pairs))
    # In the order of need, since time may run out. Any start of a random sample is one too.
    places = [
        *_both_sides(sample[: options.pairs]),
        *_both_sides(lowest.items()),
        *(group.kept for group in groups),
        *held_out,
        *_both_sides(sample),
    ]
    evidence = Evidence(ledger, places, options, options.read_seconds)
    sample = list(takewhile(lambda pair: evidence.has_read(pair[0], pair[1].witness), sample))
    compared = dict(sample) | {at: one for at, one in lowest.items() if evidence.has_read(at, one.witness)}

    exact = evidence.similarities(compared)
    similarities = sorted(value for place, _ in sample if (value := exact[place]) is not None)
    histogram = [0] * BINS
    for value in similarities:
        histogram[min(int(value * BINS), BINS - 1)] += 1
    least_alike = sorted(
        compared, key=lambda at: (exact[at] is None, exact[at] or compared[at].estimate or 0, at)
    )
    return Audit(
        chained=forest.chained,
        clusters=clusters_of(evidence, groups),
        held_out=[evidence.document(place) for place in held_out],
        sampled=len(sample),
        similarities=similarities,
        histogram=histogram,
        lowest_estimate=min(ranking.counts, default=None) if ranking else None,
        pairs=[evidence.pair(place, compared[place]) for place in least_alike[: options.pairs]],
    )


def _both_sides(removals: Iterable[tuple[Place, Removal]]) -> Iterator[Place]:
    return (place for removed, removal in removals for place in (removed, removal.witness))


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
