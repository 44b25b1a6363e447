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
