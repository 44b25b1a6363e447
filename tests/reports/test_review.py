"""Paging through removals and clusters, held against the brute-force oracle."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

from puffer_core import Corpus, Rule
from puffer_core.reports import charts, lookup, review
from puffer_core.reports.ledger import Place
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.ranking import Ranking
from tests.reports.support import drifting, edited, ledger_of, place_of
from tests.support.oracle import expected_removals, in_order
from tests.support.releases import Texts, make_release, text
from tests.support.rules import shrink

RULES = {"default": Rule(), "chains": Rule(chains=True), "bands": Rule.preset("puffer")}


@pytest.fixture(scope="module", params=RULES)
def scene(request, tmp_path_factory):
    """A corpus in small chunks, and its removals by place, in its order."""
    folder, maker = tmp_path_factory.mktemp("review"), Texts(5)
    releases = [maker.release(folder, f"r{number}", 20, ranked=number == 1) for number in range(3)]
    releases.append(make_release(folder, "r3", drifting(20)))
    releases[2].priority = 1
    corpus = Corpus(folder / "corpus", rule=RULES[request.param])
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch, 16)
        for release in releases:
            release.ingest(corpus)
    removals = expected_removals(corpus.rule, in_order(releases))
    return corpus, {(name, row["file"], row["row"]): row for name, rows in removals.items() for row in rows}


def witness_of(row):
    return row["match_release"], row["match_file"], row["match_row"]


@pytest.mark.parametrize("release", [None, "r1"])
def test_the_pages_hold_every_removal_once_and_the_least_alike_first(scene, release, monkeypatch):
    monkeypatch.setattr(LIMITS, "page_size", 7)
    corpus, removals = scene
    expected = [place for place in removals if release in (None, place[0])]
    expected.sort(key=lambda place: removals[place].get("similarity", 1))
    ledger = ledger_of(corpus)

    last = review.removals_page(ledger, release, 10**30, 60)
    pages = [review.removals_page(ledger, release, number, 60) for number in range(1, last.paging.number)]

    pairs = [pair for page in (*pages, last) for pair in page.pairs]
    assert [place_of(pair.document) for pair in pairs] == expected
    assert [place_of(pair.witness.document) for pair in pairs] == [
        witness_of(removals[at]) for at in expected
    ]
    assert last.estimates == Counter(removals[place].get("similarity", 1) for place in expected)
    assert review.removals_page(ledger, release, -1, 60).pairs == pairs[:7]


def test_a_cluster_lists_all_that_lead_to_its_kept_copy(scene, monkeypatch):
    monkeypatch.setattr(LIMITS, "page_size", 3)
    corpus, removals = scene
    ledger = ledger_of(corpus)

    def root(place):
        return root(witness_of(removals[place])) if place in removals else place

    for kept, size in Counter(map(root, removals)).most_common(3):
        expected = [place for place in removals if root(place) == kept]
        name, file, row = expected[-1]
        (member,) = lookup.by_row(ledger, ledger.commits_of(name), file, row)
        last = review.members_page(ledger, member, 99, 60)
        pages = [*(review.members_page(ledger, member, at, 60) for at in range(1, last.paging.number)), last]
        assert (place_of(last.kept), last.paging.total) == (kept, size)
        assert [place_of(pair.document) for page in pages for pair in page.members] == expected


def test_a_cluster_shows_what_its_members_share_until_that_is_erased(corpus, add, tmp_path):
    original = text(1, 200)
    add("r1", [original, edited(original), f"Updated. {original.rpartition(' ')[0]}"])
    kept = Place(corpus.status().releases[0].commit, 0)
    assert review.members_page(ledger_of(corpus), kept, 1, 60).shared.split() == original.split()[:100]

    (tmp_path / "list.txt").write_text("r1/0")
    corpus.exclude(name="x", values=tmp_path / "list.txt", column="id")

    ledger = ledger_of(corpus)
    shown = repr([review.members_page(ledger, kept, 1, 60), review.removals_page(ledger, None, 1, 60)])
    assert not any(original[at : at + 20] in shown for at in range(len(original) - 20))


def test_a_page_of_many_removals_takes_the_memory_and_the_reads_of_one_list(tmp_path):
    corpus, documents = Corpus(tmp_path / "corpus", rule=Rule.preset("puffer")), 200_000
    keys = (np.arange(documents, dtype=np.uint64) % 10 + 1)[:, None].repeat(corpus.rule.bands, axis=1)
    for number in range(10):
        corpus.ingest_keys(keys[: documents // 10], release=f"r{number}")
    ledger = ledger_of(corpus, cache_bytes=1 << 20)
    tracemalloc.start()
    try:
        assert Ranking(ledger, ledger.commits_of(None)).total == documents - 10
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * documents  # less than one number for each

    ledger = ledger_of(corpus)
    for commit in ledger.releases:
        ledger.record(commit)
    before = ledger.session.traffic.requests
    assert len(Ranking(ledger, ledger.commits_of(None)).between(150_000, 150_020)) == 20
    assert ledger.session.traffic.requests == before + 1


def test_each_bar_knows_where_its_removals_begin():
    bins = charts.estimate_bins({0.31: 2, 0.335: 1, 0.999: 4, 1.0: 5})
    assert [one for one in bins if one.removals] == [(31, 3, 0), (97, 4, 3), (100, 5, 7)]
    assert [one.percent for one in bins] == list(range(31, 101, 3))
