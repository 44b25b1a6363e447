import re
from collections import Counter
from itertools import count

import pytest

from puffer_core import Corpus, Rule, UsageError
from puffer_core.options import ReportOptions
from puffer_core.reports import charts
from puffer_core.reports.audit import audit
from puffer_core.reports.limits import LIMITS
from puffer_core.reports.similarity import ExactSimilarity
from puffer_core.sizes import SIZES
from tests.reports.support import MARKUP, Page, drifting, edited, ledger_of, place_of, write_release
from tests.support.oracle import expected_removals
from tests.support.releases import Texts, make_release, text
from tests.support.rules import shrink


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A corpus in small chunks, each removal's witness, and every text."""
    folder, maker = tmp_path_factory.mktemp("scene"), Texts(5)
    releases = [maker.release(folder, f"r{number}", 40, ranked=number == 1) for number in range(4)]
    # The best score comes last, so this chain runs against the order of the chunks.
    releases.append(make_release(folder, "r4", drifting(40), {"part.parquet": list(map(float, range(40)))}))
    corpus = Corpus(folder / "corpus", fanout=2, rule=Rule(chains=True))
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch, 16)
        for release in releases:
            release.ingest(corpus)
    witnesses = {
        (name, row["file"], row["row"]): (row["match_release"], row["match_file"], row["match_row"])
        for name, rows in expected_removals(corpus.rule, releases).items()
        for row in rows
    }
    files = [(release.name, path, rows) for release in releases for path, rows in release.files.items()]
    texts = {(name, path, at): row["text"] for name, path, rows in files for at, row in enumerate(rows)}
    return corpus, witnesses, texts


@pytest.mark.parametrize(("release", "on_disk"), [(None, False), (None, True), ("r2", False)])
def test_the_figures_are_those_of_the_oracle(scene, release, on_disk, monkeypatch):
    corpus, witnesses, texts = scene
    if on_disk:
        monkeypatch.setattr(SIZES, "clusters_in_memory", 0)
        monkeypatch.setattr(SIZES, "cluster_block", 7)
    covered = {removed: witness for removed, witness in witnesses.items() if release in (None, removed[0])}
    report = corpus.report(release=release, sample=10_000, pairs=5)
    overview, found = report.overview, report.audit

    assert overview.documents == sum(release in (None, name) for name, _, _ in texts)
    assert overview.documents - overview.kept == overview.removed_internal + overview.removed_historical
    repeats = Counter((removed[0], witness[0]) for removed, witness in covered.items())
    assert {(one.release, one.witness_release): one.removed for one in overview.repeats} == repeats
    assert sum(sum(tier.segments) for tier in overview.tiers) == len(texts)
    assert found.chained == sum(witness in witnesses for witness in covered.values()) > 0

    def root(place):
        return root(witnesses[place]) if place in witnesses else place

    sizes = Counter(map(root, covered))
    assert [cluster.removed for cluster in found.clusters] == [size for _, size in sizes.most_common(10)]
    for cluster in found.clusters:
        assert sizes[place_of(cluster.kept)] == cluster.removed
        assert root(covered[place_of(cluster.example)]) == place_of(cluster.kept)

    exact = sorted(ExactSimilarity(Rule())(texts[one], texts[other]) for one, other in covered.items())
    assert (found.sampled, found.similarities) == (len(covered), exact)
    assert [pair.witness.similarity for pair in found.pairs] == exact[:5]
    assert (sum(found.histogram), found.histogram[-1]) == (len(exact), sum(one >= 0.95 for one in exact))


def test_a_sample_spans_the_releases_and_is_the_same_each_time(scene):
    corpus, _, _ = scene
    report = corpus.report(sample=40, pairs=40)
    assert len({place_of(pair.document) for pair in report.audit.pairs}) == 40
    assert len({pair.document.release for pair in report.audit.pairs}) >= 4
    assert corpus.report(sample=40, pairs=40) == report


def test_the_least_alike_of_all_is_shown_though_the_sample_misses_it(corpus, add):
    add("r1", [text(1, 200)] * 300 + [edited(text(1, 200))])
    found = corpus.report(sample=3, pairs=1).audit
    assert (found.similarities, found.pairs[0].document.row) == ([1, 1, 1], 300)
    assert found.lowest_estimate == min(corpus.removals("r1").to_table()["similarity"].to_pylist()) < 1


def test_nothing_is_written_to_the_corpus(scene, tmp_path):
    corpus, _, texts = scene
    corpus = Corpus(corpus.url)
    corpus.report(output=tmp_path / "report.html")
    corpus.explain(text=max(texts.values(), key=lambda one: len(one or "")))
    corpus.explain(file="part.parquet", row=0)
    traffic = corpus.session().store.traffic
    assert traffic.bytes_written == 0 < traffic.bytes_read


def test_slow_files_make_the_sample_smaller(scene):
    corpus, _, _ = scene
    whole = corpus.report(sample=40, pairs=40).audit
    options = ReportOptions(sample=40, pairs=40, read_seconds=6)
    cut = audit(ledger_of(corpus), options, clock=count().__next__)  # a second a file
    assert 0 < cut.sampled == len(cut.similarities) < whole.sampled
    assert Counter(cut.similarities) <= Counter(whole.similarities)
    assert all(pair.witness.diff for pair in cut.pairs)


def test_the_heat_map_sums_up_early_releases(scene, monkeypatch):
    corpus, witnesses, _ = scene
    monkeypatch.setattr(LIMITS, "heat_map_releases", 3)
    heat = charts.heat_map(corpus.report(sample=0).overview)
    sources = Counter(witness[0] for removed, witness in witnesses.items() if removed[0] == "r3")
    assert heat.columns == [None, "r2", "r3", "r4"]
    assert heat.rows[1][1] == [sources["r0"] + sources["r1"], sources["r2"], sources["r3"]]


def test_a_releases_history_has_the_commits_that_it_shared_with_others(corpus, add):
    for seed, name in enumerate(("a", "b", "ab")):
        add(name, [text(seed)])
    corpus.reorder(["ab", "b"], priority=1)

    def kinds(name):
        return [commit.kind for commit in corpus.report(release=name).overview.history]

    assert kinds("b") == kinds("ab") == ["ingest", "reorder"]
    assert kinds("a") == ["ingest"]


def test_long_names_keep_the_part_that_tells_them_apart(corpus, add):
    for name in ("CC-MAIN-2025-51", "CC-MAIN-2026-04"):
        add(name, [text(1)])
    assert charts.heat_map(corpus.report().overview).labels == ["…2025-51", "…2026-04"]


def test_a_text_runs_in_the_direction_of_most_of_its_letters(corpus, add, tmp_path):
    add("r1", ["Updated: " + "قاس مجلس الميناء الممر الشمالي " * 9] * 2)
    corpus.report(output=tmp_path / "report.html")
    assert set(re.findall(r'dir="(\w+)"', (tmp_path / "report.html").read_text())) == {"rtl"}


def test_the_file_stands_alone_and_shows_markup_as_text(tmp_path):
    corpus, original = Corpus(tmp_path / f"corpus{MARKUP}"), f"text{MARKUP}\x1b\u202e {text(1, 200)}"
    texts, ids = [original, edited(original, f"edit{MARKUP}")], [f"id{MARKUP}", "b"]
    file = write_release(tmp_path / f"file{MARKUP}.parquet", "", texts, ids)
    corpus.ingest(file, release=f"release{MARKUP}", run_id=f"run{MARKUP}")
    corpus.ingest(file, release="gone")
    corpus.withdraw("gone", reason=f"reason{MARKUP}")
    corpus.report(output=tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text())
    for kind in ("corpus", "text", "edit", "id", "file", "release", "run", "reason"):
        assert kind + MARKUP in page.text
    assert not page.tags & {"script", "img", "link", "iframe", "a"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert not any(part in page.text for part in ("url(", "@import", "\x1b", "\u202e"))


@pytest.mark.parametrize(
    ("texts", "says"),
    [(None, "No release has been"), ([], "No removal was sampled"), (["a", "a"], "is gone or has changed")],
)
def test_a_corpus_with_little_to_show_still_has_a_report(texts, says, corpus, add, tmp_path):
    corpus.create()
    if texts is not None:
        add("r1", texts).unlink()
    for release in {None, None if texts is None else "r1"}:
        corpus.report(output=tmp_path / "report.html", release=release)
        assert says in Page((tmp_path / "report.html").read_text()).text


def test_a_mistake_names_its_cause(corpus, tmp_path):
    with pytest.raises(UsageError, match="There is no corpus"):
        corpus.report()
    with pytest.raises(UsageError, match="sample must be"):
        corpus.report(sample=-1)
    with pytest.raises(UsageError, match="a local folder that exists"):
        corpus.report(output=tmp_path / "absent" / "report.html")
