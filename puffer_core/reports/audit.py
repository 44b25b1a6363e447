"""The half of a report that reads removal lists and texts: chains, clusters, and a sample of pairs."""

import random
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, takewhile
from time import monotonic

from puffer_core.options import ReportOptions
from puffer_core.reports.clusters import Clusters
from puffer_core.reports.evidence import Evidence
from puffer_core.reports.ledger import Ledger, Place, Removal, with_witnesses
from puffer_core.reports.ranking import Ranking
from puffer_core.reports.results import Audit
from puffer_core.reports.review import clusters_of
from puffer_core.reports.texts import Clock

CLUSTERS = 10
BINS = 20

Sample = list[tuple[Place, Removal]]


def audit(ledger: Ledger, options: ReportOptions, clock: Clock = monotonic) -> Audit:
    """Texts are read until `options.read_seconds` have passed on `clock`."""
    commits = ledger.commits_of(options.release)
    clusters = Clusters(ledger, commits)
    largest = clusters.largest(CLUSTERS)
    sample = _sample(ledger, commits, options.sample)
    ranking = Ranking(ledger, commits) if ledger.rule.verifies else None
    lowest = ranking.between(0, min(options.pairs, options.sample)) if ranking else {}
    held_out = list(islice(_held_out(ledger, commits), options.pairs))
    # The most needed come first, since time may run out. A random sample that is cut short is still random.
    places = [
        *with_witnesses(sample[: options.pairs]),
        *with_witnesses(lowest.items()),
        *(group.kept for group in largest),
        *held_out,
        *with_witnesses(sample),
    ]
    evidence = Evidence(ledger, places, options, options.read_seconds, clock)
    sample = list(takewhile(lambda pair: evidence.has_read(pair[0], pair[1].witness), sample))
    compared = dict(sample) | {at: one for at, one in lowest.items() if evidence.has_read(at, one.witness)}

    exact = evidence.similarities(compared)
    similarities = sorted(value for place, _ in sample if (value := exact[place]) is not None)
    histogram = [0] * BINS
    for value in similarities:
        histogram[min(int(value * BINS), BINS - 1)] += 1

    def likeness(place: Place) -> tuple[bool, float, Place]:
        """Pairs with no exact similarity come last, by their estimate."""
        value = exact[place]
        return value is None, (compared[place].estimate or 0) if value is None else value, place

    least_alike = sorted(compared, key=likeness)
    return Audit(
        chained=clusters.chained,
        clusters=clusters_of(evidence, largest),
        held_out=[evidence.document(place) for place in held_out],
        sampled=len(sample),
        similarities=similarities,
        histogram=histogram,
        lowest_estimate=min(ranking.counts, default=None) if ranking else None,
        pairs=[evidence.pair(place, compared[place]) for place in least_alike[: options.pairs]],
    )


def _held_out(ledger: Ledger, commits: Sequence[int]) -> Iterator[Place]:
    """The documents that are held out because they contain an item of a benchmark."""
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


def _sample(ledger: Ledger, commits: Sequence[int], size: int) -> Sample:
    """A uniform sample of removals, in random order. The same removals always give the same sample."""
    chunks = [(commit, chunk) for commit in commits for chunk, _ in ledger.chunks(commit)]
    starts = list(accumulate((sum(chunk.witnesses.values()) for _, chunk in chunks), initial=0))
    drawn = random.Random(0).sample(range(starts[-1]), min(size, starts[-1]))
    found = {}
    for number in sorted(drawn):
        at = bisect_right(starts, number) - 1
        removals, index = ledger.removals(*chunks[at]), number - starts[at]
        found[number] = Place(chunks[at][0], int(removals.positions[index])), removals.at(index)
    return [found[number] for number in drawn]
