"""A snapshot keeps its bytes through everything but an erasure, and says what has changed since."""

import os
import shutil
from pathlib import Path

import pytest

from puffer_core import ConflictError, Corpus, UsageError
from puffer_core.exclusions.gate import Gate
from puffer_core.storage.local import LocalStore
from tests.support.oracle import rows_in
from tests.support.releases import make_release, text
from tests.support.scenes import overlapping
from tests.support.traces import holding
from tests.support.training import assert_changes_lead_to_the_live_corpus, contents, live_ids, rows_under


def three_releases(folder, url=None, options=None):
    corpus = Corpus(url or folder / "corpus", options)
    for name, first in (("a", 0), ("b", 2), ("c", 4)):
        overlapping(folder, name, first).ingest(corpus)
    return corpus


def texts_of(files):
    return sorted(one for data in files.values() for _, one in rows_in(data))


def test_its_files_outlive_the_releases_until_it_is_deleted(place, tmp_path):
    corpus, options = three_releases(tmp_path, *place), place[1]
    live = contents(corpus.files(), options)

    report = corpus.snapshot("run-1", reason="pretraining")
    pinned = contents(corpus.files("run-1"), options)
    assert list(pinned.values()) == list(live.values())
    assert (report.files, report.rows, report.bytes) == (len(live), 9, sum(map(len, live.values())))

    corpus.reorder("c", priority=1)
    corpus.withdraw(["a", "b"])
    corpus.gc(abandoned_after=0)
    assert contents(corpus.files("run-1"), options) == pinned
    assert corpus.check().ok
    assert [(one.name, one.reason) for one in corpus.status().snapshots] == [("run-1", "pretraining")]

    assert corpus.snapshot("run-1", delete=True).outcome == "deleted"
    corpus.gc(abandoned_after=0)
    assert holding(text(0), corpus.url, options) == []


def test_on_a_disk_it_takes_no_room(tmp_path):
    corpus = three_releases(tmp_path)
    corpus.snapshot("s")

    assert all(map(os.path.samefile, corpus.files(), corpus.files("s")))


def test_a_second_snapshot_copies_only_the_files_that_changed(s3, tmp_path):
    corpus = three_releases(tmp_path, s3.new_url(), s3.options)
    first = corpus.snapshot("first")
    make_release(tmp_path, "d", [text(8), text(50)]).ingest(corpus, priority=1)

    second = corpus.snapshot("second")

    assert (first.copied, second.copied) == (first.files, 2)
    assert len(set(corpus.files("second")) - set(corpus.files("first"))) == 2
    pinned = contents(corpus.files("second"), s3.options)
    corpus.snapshot("first", delete=True)
    corpus.gc(abandoned_after=0)
    assert contents(corpus.files("second"), s3.options) == pinned


def test_it_is_of_one_commit_though_a_writer_comes_between(tmp_path, monkeypatch):
    corpus, copy = three_releases(tmp_path), LocalStore.copy

    def copy_around_a_withdrawal(store, sources):
        monkeypatch.setattr(LocalStore, "copy", copy)
        items = list(sources.items())
        missing = copy(store, dict(items[:3]))
        Corpus(corpus.url).withdraw("a")
        return missing + copy(store, dict(items[3:]))

    monkeypatch.setattr(LocalStore, "copy", copy_around_a_withdrawal)
    corpus.snapshot("s")

    assert [release.name for release in corpus.status().releases] == ["b", "c"]
    assert list(contents(corpus.files("s")).values()) == list(contents(corpus.files()).values())
    assert corpus.check().ok


@pytest.mark.parametrize("how", ["copies", "values", "block"])
def test_an_erasure_reaches_into_it_and_is_recorded(how, place, tmp_path):
    corpus, options = three_releases(tmp_path, *place), place[1]
    secret = make_release(tmp_path, "secret", [text("secret")])
    host = make_release(tmp_path, "host", [text(20), text("secret"), text(21)])
    host.ingest(corpus)
    corpus.snapshot("old")
    corpus.withdraw("host")  # so only the snapshots hold it
    pinned = contents(corpus.files("old"), options)

    if how == "copies":
        corpus.exclude(name="x", copies_of=secret.folder)
    elif how == "values":
        (tmp_path / "ids.txt").write_text(host.files["part.parquet"][1]["id"])
        corpus.exclude(name="x", values=tmp_path / "ids.txt", column="id")
    else:
        secret.ingest(corpus)
        corpus.withdraw("secret", block=True)

    after, (info,) = contents(corpus.files("old"), options), corpus.status().snapshots
    assert holding(text("secret"), corpus.url, options) == []
    assert texts_of(after) == [one for one in texts_of(pinned) if one != text("secret")]
    assert [(file.url, file.exclusions) for file in info.erased] == [
        (url, ["block:secret" if how == "block" else "x"]) for url in pinned if after[url] != pinned[url]
    ]
    assert (len(info.erased), info.rows) == (1, 11)
    corpus.gc(abandoned_after=0)
    assert corpus.check().problems == []


@pytest.mark.parametrize("how", ["ids", "copies", "values"])
def test_an_erasure_finds_a_displaced_row_in_it_and_signs_no_other_file(how, tmp_path, monkeypatch):
    corpus = Corpus(tmp_path / "corpus")
    files = {"a.parquet": [text("secret"), text(1)], "b.parquet": [text(2), text(3)]}
    crawl = make_release(tmp_path, "crawl", files)
    crawl.ingest(corpus)
    corpus.snapshot("old")
    make_release(tmp_path, "curated", [text("secret"), text(2)]).ingest(corpus, priority=1)
    (listed := tmp_path / "list.txt").write_text(crawl.files["a.parquet"][0]["id"])
    notice = make_release(tmp_path, "notice", [text("secret")]).folder
    kinds = {
        "ids": {"ids": listed},
        "copies": {"copies_of": notice},
        "values": {"values": listed, "column": "id"},
    }
    signed, judge = [], Gate.judge_in_full
    monkeypatch.setattr(Gate, "judge_in_full", lambda *given: signed.append(given[1].name) or judge(*given))

    corpus.exclude(name="x", **kinds[how])

    assert texts_of(contents(corpus.files("old"), None)) == sorted(map(text, (1, 2, 3)))
    assert signed == ["a.parquet"]


def test_a_benchmark_leaves_it_alone(tmp_path):
    corpus = three_releases(tmp_path)
    corpus.snapshot("s")
    pinned = contents(corpus.files("s"))

    assert (
        corpus.exclude(name="quiz", passages=make_release(tmp_path, "quiz", [text(0)]).folder).excluded == 1
    )

    assert contents(corpus.files("s")) == pinned


def test_changes_say_why_each_document_came_or_went(tmp_path):
    corpus = three_releases(tmp_path)
    corpus.exclude(name="old", passages=make_release(tmp_path, "old", [text(7)]).folder)
    corpus.snapshot("s")
    then = live_ids(corpus)
    corpus.withdraw("a")
    make_release(tmp_path, "top", [text(5), text(60)]).ingest(corpus, priority=1)
    corpus.exclude(name="takedown", copies_of=make_release(tmp_path, "takedown", [text(8)]).folder)
    corpus.lift("old")

    report = assert_changes_lead_to_the_live_corpus(corpus, "s", then, tmp_path / "out")

    assert report.documents == {
        "withdrawn": 5,
        "restored": 3,
        "ingested": 2,
        "displaced": 1,
        "excluded": 1,
        "lifted": 1,
    }
    assert {(row["release"], row["why"]) for row in rows_under(tmp_path / "out")} == {
        *[("a", "withdrawn"), ("top", "ingested")],
        *[("b", "restored"), ("b", "displaced"), ("c", "excluded"), ("c", "lifted")],
    }
    corpus.snapshot("later")
    between = corpus.changes(since="s", until="later")
    assert [file.url for file in between.new + between.changed if file.url not in corpus.files("later")] == []
    assert corpus.changes(since="later").to_dict().items() >= {"new": [], "changed": [], "gone": []}.items()


def test_it_can_hold_some_releases_only(tmp_path):
    corpus = three_releases(tmp_path)

    assert corpus.snapshot("s", matching="[ab]").rows == 7

    overlapping(tmp_path, "d", 30).ingest(corpus)
    assert corpus.changes(since="s").new == []


def test_a_name_stands_for_one_set_of_files(tmp_path):
    corpus = three_releases(tmp_path)
    assert corpus.snapshot("s", dry_run=True).outcome == "dry_run"
    assert [corpus.snapshot("s", run_id="run").outcome for _ in range(2)] == ["taken", "unchanged"]
    corpus.withdraw("a")

    assert corpus.snapshot("s", run_id="run").outcome == "unchanged"
    with pytest.raises(ConflictError, match="exists, with other files"):
        corpus.snapshot("s")
    with pytest.raises(UsageError, match="typo"):
        corpus.files("typo")
    with pytest.raises(UsageError, match=r"z\*"):
        corpus.snapshot("t", matching="z*")
    with pytest.raises(UsageError, match="cannot name a snapshot"):
        corpus.snapshot("a/b")


def test_check_finds_a_lost_file_and_repair_takes_it_from_the_live_corpus(tmp_path):
    corpus = three_releases(tmp_path)
    corpus.snapshot("s")
    pinned = contents(corpus.files("s"))
    Path(corpus.files("s")[0]).unlink()

    assert [problem.kind for problem in corpus.check().problems] == ["snapshot"]
    assert corpus.repair().ok
    assert contents(corpus.files("s")) == pinned


def test_it_moves_with_the_corpus(tmp_path):
    corpus = three_releases(tmp_path)
    corpus.snapshot("s")
    before = texts_of(contents(corpus.files("s")))

    moved = Corpus(shutil.move(tmp_path / "corpus", tmp_path / "moved"))

    assert texts_of(contents(moved.files("s"))) == before
