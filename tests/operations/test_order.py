"""The order of releases decides which copy stays, and `against` which releases are compared."""

import dataclasses
import shutil

import pyarrow.parquet as pq
import pytest

from puffer_core import Corpus, Rule
from tests.support.oracle import assert_matches_oracle, published
from tests.support.releases import Texts, make_release, text
from tests.support.scenes import overlapping
from tests.support.snapshots import snapshot


def data_of(corpus):
    return {path: data for path, data in published(corpus.url).items() if not path.endswith("_SUCCESS")}


@pytest.mark.parametrize("chains", [False, True])
def test_newest_wins_publishes_what_the_reverse_order_does(chains, tmp_path):
    texts, rule = Texts(7), Rule(chains=chains)
    releases = [texts.release(tmp_path, f"r{at}") for at in range(1, 7)]
    newest, plain = (
        Corpus(tmp_path / "newest", rule=rule, newest_wins=True),
        Corpus(tmp_path / "plain", rule=rule),
    )

    displaced = [release.ingest(newest).displaced for release in releases]
    for release in reversed(releases):
        release.ingest(plain)

    assert data_of(newest) == data_of(plain)
    assert sum(displaced) > 10


def test_a_release_on_top_needs_no_inputs_and_leaves_other_files_alone(tmp_path):
    corpus, crawls = (
        Corpus(tmp_path / "corpus"),
        [overlapping(tmp_path, f"c{at}", 10 * at) for at in range(3)],
    )
    for crawl in crawls:
        crawl.ingest(corpus)
        shutil.move(crawl.folder, tmp_path / "gone" / crawl.folder.name)
    curated = dataclasses.replace(
        make_release(tmp_path, "curated", [text(1), text(14), text(99)]), priority=1
    )
    before = snapshot(tmp_path / "corpus/data")

    preview, report = curated.ingest(corpus, dry_run=True), curated.ingest(corpus)

    assert (report.kept, report.displaced, preview.displaced) == (3, 2, 2)
    assert report.restoration.displaced_by_release == {"c0": 1, "c1": 1}
    after = snapshot(tmp_path / "corpus/data")
    assert {path for path in before if before[path] != after[path] and "_SUCCESS" not in path} == {
        "c0/0.parquet",
        "c1/x/y.parquet",
    }
    assert_matches_oracle(corpus, [*crawls, curated])
    assert corpus.withdraw("curated", inputs_at=tmp_path / "gone").restored == 2
    assert_matches_oracle(corpus, crawls)


def test_each_crawl_alone_but_against_every_curated_release(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    for name in ("crawl-1", "crawl-2"):
        crawl = make_release(tmp_path, name, [text(1), text(1), text(2)])
        assert crawl.ingest(corpus, against="curated-*").kept == 2

    report = make_release(tmp_path, "curated-1", [text(2)]).ingest(corpus, priority=1)

    assert report.restoration.displaced_by_release == {"crawl-1": 1, "crawl-2": 1}


def test_a_replacement_keeps_the_place_of_the_release_unless_it_is_given_another(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    make_release(tmp_path, "first", [text(1)]).ingest(corpus, priority=9)
    make_release(tmp_path, "crawl", [text(2)]).ingest(corpus)
    make_release(tmp_path, "curated", [text(3)]).ingest(corpus, priority=5, against="none")
    update = make_release(tmp_path, "curated", [text(1), text(2)]).folder

    def after(**options):
        corpus.ingest(update, release="curated", replace=True, **options)
        return [(release.name, release.priority, release.kept) for release in corpus.status().releases]

    assert after() == [("first", 9, 1), ("curated", 5, 2), ("crawl", 0, 0)]
    assert corpus.ingest(update, release="curated").outcome == "unchanged"
    assert after(against="*") == [("first", 9, 1), ("curated", 5, 1), ("crawl", 0, 0)]
    assert after(priority=0) == [("first", 9, 1), ("crawl", 0, 1), ("curated", 0, 0)]


@pytest.mark.parametrize("rival", ["withdraw", "reorder"])
def test_a_replacement_takes_the_place_that_the_release_has_when_it_commits(rival, tmp_path):
    corpus, crawl = Corpus(tmp_path / "corpus"), overlapping(tmp_path, "crawl", 0)
    crawl.ingest(corpus)
    overlapping(tmp_path, "b", 50).ingest(corpus, against="none" if rival == "withdraw" else ())
    update = dataclasses.replace(overlapping(tmp_path, "b", 3), priority=int(rival == "reorder"))
    rivals = [lambda: corpus.withdraw("b") if rival == "withdraw" else corpus.reorder("b", priority=1)]

    def interrupt(stage, *_):
        if stage == "write" and rivals:
            rivals.pop()()

    Corpus(corpus.url, progress=interrupt).ingest(update.folder, release="b", replace=True)

    assert not rivals
    assert_matches_oracle(corpus, [crawl, update])


def test_newest_wins_screens_no_more_segments(tmp_path):
    corpora = [Corpus(tmp_path / f"corpus-{wins}", newest_wins=wins) for wins in (False, True)]
    for at in range(20):
        release = make_release(tmp_path, f"r{at}", [text(at), text(at + 1)])
        for corpus in corpora:
            release.ingest(corpus)

    plain, newest = ([segment.commits for segment in corpus.status().segments] for corpus in corpora)
    assert list(map(len, newest)) == list(map(len, plain))


def test_a_dry_run_says_how_much_of_a_sample_is_new(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    for name, first in (("a", 0), ("b", 10)):
        overlapping(tmp_path, name, first).ingest(corpus)
    sample = make_release(tmp_path, "sample", [text(0), text(1), text(10), text(50), text(50)])
    before = snapshot(tmp_path / "corpus")

    report = sample.ingest(corpus, dry_run=True, output=tmp_path / "out")

    assert (report.kept, report.overlap) == (1, {"a": 2, "b": 1})
    assert snapshot(tmp_path / "corpus") == before
    sample.ingest(corpus)
    listed = pq.read_table(tmp_path / "out/removals.parquet")
    assert listed.to_pylist() == corpus.removals("sample").to_table().to_pylist()
    assert text(10)[:40] in (tmp_path / "out/report.html").read_text()
