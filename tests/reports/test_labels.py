import json

import pytest

from puffer_core import Corpus, InputError, Rule, UsageError
from tests.support.releases import Texts, make_release, text
from tests.support.rules import shrink
from tests.support.tasks import Pickling
from tests.support.training import assert_labels_match, expected_labels, rows_under


def drifting(corpus, folder, seed):
    texts = Texts(seed)
    releases = [texts.release(folder, f"r{at}", most_rows=40, ranked=at == 2) for at in range(4)]
    releases[1].publishes, releases[3].priority = False, 1
    for release in releases:
        release.ingest(corpus)
    return releases


@pytest.mark.parametrize("chains", [False, True])
@pytest.mark.parametrize("runner", [None, Pickling(3)], ids=["threads", "tasks"])
def test_labels_equal_the_oracle(chains, runner, place, tmp_path, monkeypatch):
    if runner:
        shrink(monkeypatch, 12)
    corpus = Corpus(*place, rule=Rule(chains=chains))
    releases = drifting(corpus, tmp_path, 3)
    version = corpus.status().manifest_version

    assert_labels_match(corpus, releases, tmp_path / "labels", runner=runner)

    assert max(row["copies"] for row in rows_under(tmp_path / "labels")) > 5
    assert (corpus.status().manifest_version, corpus.session().store.walk("work")) == (version, [])


def test_those_of_a_snapshot_are_the_labels_of_its_day(tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    releases = drifting(corpus, tmp_path, 4)
    expected = expected_labels(corpus.status(), releases)
    corpus.snapshot("s")
    corpus.withdraw(["r0", "r3"])
    corpus.gc(abandoned_after=0)

    corpus.labels(output=tmp_path / "labels", snapshot="s")

    assert (
        sorted(rows_under(tmp_path / "labels"), key=lambda r: (r["release"], r["file"], r["row"])) == expected
    )


def test_a_bad_row_has_no_cluster_and_rows_need_no_id(tmp_path):
    lines = [
        json.dumps({"text": text(1)}),
        "{broken",
        json.dumps({"text": text(1)}),
        json.dumps({"text": text(2)}),
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    corpus = Corpus(tmp_path / "corpus")
    corpus.ingest(tmp_path / "a.jsonl", release="a", bad_rows="quarantine")

    corpus.labels(output=tmp_path / "labels")

    rows = rows_under(tmp_path / "labels")
    assert [(row["fate"], row["published_row"], row["kept_row"], row["copies"]) for row in rows] == [
        ("kept", 0, 0, 2),
        ("quarantined", None, None, None),
        ("internal", None, 0, 2),
        ("kept", 1, 3, 1),
    ]
    assert {row["id"] for row in rows} | {row["kept_id"] for row in rows} == {None}
    assert [path.name for path in (tmp_path / "labels/a").iterdir()] == ["a.jsonl.parquet"]


def exclude_row_1(corpus, kind, release, folder):
    (folder / "list.txt").write_text(release.files["part.parquet"][1]["id"])
    texts = {"copies_of": text(2), "passages": " ".join(text(2).split()[10:40])}
    given = make_release(folder, "list", [texts[kind]]).folder if kind in texts else folder / "list.txt"
    corpus.exclude(name="x", column="id" if kind == "values" else None, **{kind: given})


def fates_of(corpus, folder, **options):
    corpus.labels(output=folder, **options)
    return [row["fate"] for row in rows_under(folder)]


@pytest.mark.parametrize("comes_first", [False, True])
@pytest.mark.parametrize("kind", ["ids", "copies_of", "values", "passages"])
def test_an_exclusion_shows_in_a_release_that_is_not_published(kind, comes_first, tmp_path):
    corpus, release = Corpus(tmp_path / "corpus"), make_release(tmp_path, "a", [text(1), text(2), text(2)])
    release.publishes = False
    corpus.create()
    if comes_first:
        exclude_row_1(corpus, kind, release, tmp_path)
    release.ingest(corpus)
    corpus.snapshot("before")
    if not comes_first:
        exclude_row_1(corpus, kind, release, tmp_path)
    corpus.snapshot("during")
    caught, free = ["kept", "excluded", "internal"], ["kept", "kept", "internal"]

    assert fates_of(corpus, tmp_path / "now", runner=Pickling(2)) == caught
    (trace,) = corpus.explain(file="part.parquet", row=1).documents
    assert (trace.document.fate, trace.document.exclusions) == ("excluded", ["x"])
    # An erasure reaches into older snapshots, and a benchmark does not.
    is_reached = comes_first or kind != "passages"
    assert fates_of(corpus, tmp_path / "before", snapshot="before") == (caught if is_reached else free)

    corpus.lift("x")
    corpus.gc(abandoned_after=0)
    assert fates_of(corpus, tmp_path / "lifted") == free
    assert fates_of(corpus, tmp_path / "during", snapshot="during") == caught


def test_labels_that_need_a_missing_input_are_refused_and_not_guessed(tmp_path):
    corpus, release = Corpus(tmp_path / "corpus"), make_release(tmp_path, "a", [text(1), text(2)])
    release.publishes = False
    release.ingest(corpus)
    moved = release.folder.rename(tmp_path / "moved")
    assert fates_of(corpus, tmp_path / "plain") == ["kept", "kept"]
    exclude_row_1(corpus, "values", release, tmp_path)

    with pytest.raises(InputError, match=r"exclusion 'x' catches.*part\.parquet.*--inputs-at"):
        corpus.labels(output=tmp_path / "labels")

    assert fates_of(corpus, tmp_path / "labels", inputs_at=moved) == ["kept", "excluded"]


@pytest.mark.parametrize(
    ("output", "words"), [("input-0", "not empty"), ("corpus/data/x", "inside the corpus")]
)
def test_the_output_must_be_a_new_folder(output, words, tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    make_release(tmp_path, "a", [text(1)]).ingest(corpus)

    with pytest.raises(UsageError, match=words):
        corpus.labels(output=tmp_path / output)
