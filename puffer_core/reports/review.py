"""Pages for a person to go through: all removals, all large clusters, and the members of one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from puffer_core.arrays import Indices
from puffer_core.errors import UsageError
from puffer_core.index.numbering import Numbering
from puffer_core.options import ReadingInputs
from puffer_core.reports.clusters import ClusterRef, Clusters
from puffer_core.reports.diff import shared_passage
from puffer_core.reports.evidence import LISTED, Detail, Evidence
from puffer_core.reports.ledger import Ledger, Place, Removal, with_witnesses
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.ranking import Ranking
from puffer_core.reports.results import Cluster, Document, Pair

_MEMBER = Detail(changes=400)


class Paging(NamedTuple):
    """Which page of a list is shown."""

    number: int  # from 1
    total: int  # items on all pages

    @classmethod
    def nearest(cls, number: int, total: int) -> "Paging":
        """The existing page nearest to `number`. A list may have shrunk since a link to it was made."""
        return cls(min(max(1, number), cls(1, total).pages), total)

    @property
    def pages(self) -> int:
        return max(1, -(-self.total // LIMITS.page_size))

    @property
    def start(self) -> int:
        return (self.number - 1) * LIMITS.page_size

    @property
    def stop(self) -> int:
        return min(self.total, self.number * LIMITS.page_size)

    def page_of(self, index: int) -> int:
        return index // LIMITS.page_size + 1


class RemovalsPage(NamedTuple):
    """One page of all removals, the least alike first."""

    paging: Paging
    estimates: dict[float, int]  # how many of all the removals have each, rising
    pairs: list[Pair]


class MembersPage(NamedTuple):
    """One page of the removed documents of a cluster."""

    paging: Paging
    kept: Document
    members: list[Pair]  # each compared with `kept`
    shared: str | None  # None unless the kept text and that of a member are at hand


def removals_page(ledger: Ledger, release: str | None, number: int, seconds: float) -> RemovalsPage:
    ranking = Ranking(ledger, ledger.commits_of(release))
    paging = Paging.nearest(number, ranking.total)
    removals = ranking.between(paging.start, paging.stop)
    evidence = Evidence(ledger, with_witnesses(removals.items()), ReadingInputs(), seconds)
    return RemovalsPage(paging, ranking.counts, [evidence.pair(*one) for one in removals.items()])


def clusters_of(evidence: Evidence, refs: Sequence[ClusterRef]) -> list[Cluster]:
    return [
        Cluster(kept=evidence.document(kept), removed=removed, example=evidence.document(example))
        for kept, removed, example in refs
    ]


def clusters_page(
    ledger: Ledger, refs: Sequence[ClusterRef], number: int, seconds: float
) -> tuple[Paging, list[Cluster]]:
    paging = Paging.nearest(number, len(refs))
    shown = refs[paging.start : paging.stop]
    return paging, clusters_of(Evidence(ledger, (one.kept for one in shown), ReadingInputs(), seconds), shown)


def members_page(ledger: Ledger, place: Place, number: int, seconds: float) -> MembersPage:
    """Of the cluster that the document at `place` is in."""
    if ledger.problem(place):
        raise UsageError("That row was quarantined, so it is in no cluster.")
    kept = [place, *(removal.witness for removal in ledger.chain(place))][-1]
    paging, members = _page_of_members(ledger, kept, max(1, number))
    if paging.number > paging.pages:
        paging, members = _page_of_members(ledger, kept, paging.pages)
    evidence = Evidence(ledger, [kept, *members], ReadingInputs(), seconds)
    text = evidence.texts[kept].start
    others = [other for member in members if (other := evidence.texts[member].start) is not None]
    return MembersPage(
        paging,
        evidence.document(kept, LISTED.whole),
        [evidence.pair(member, Removal(kept, None), _MEMBER) for member in members],
        shared_passage(text, others) if text is not None and others else None,
    )


def _page_of_members(ledger: Ledger, kept: Place, number: int) -> tuple[Paging, list[Place]]:
    members, passed, start = list[Place](), 0, (number - 1) * LIMITS.page_size
    for commit, positions in _members(ledger, kept):
        wanted = positions[max(0, start - passed) :][: LIMITS.page_size - len(members)]
        members += [Place(commit, position) for position in wanted.tolist()]
        passed += len(positions)
    return Paging(number, passed), members


def _members(ledger: Ledger, kept: Place) -> Iterator[tuple[int, Indices]]:
    """The removals that lead to `kept`, as a commit and positions for each removal list."""
    commits = ledger.commits_of(None)
    if ledger.rule.chains:
        clusters, base_of = (
            Clusters(ledger, commits, with_sizes=False),
            Numbering(ledger.head.releases).base_of,
        )
        for commit in commits:
            for removed, roots in clusters.members(commit):
                yield commit, removed[roots == base_of(kept.commit) + kept.position] - base_of(commit)
        return
    for commit in commits:
        for chunk, _ in ledger.chunks(commit):
            if chunk.removals and (commit == kept.commit or kept.commit in chunk.witnesses):
                positions, witness_commits, witnesses, _ = ledger.removals(commit, chunk)
                yield commit, positions[(witness_commits == kept.commit) & (witnesses == kept.position)]
