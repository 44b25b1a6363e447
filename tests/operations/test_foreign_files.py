"""PUFFER never overwrites or deletes what it did not write, and always knows what it did."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from puffer_core import ConflictError, Corpus, DamageError, UsageError
from puffer_core.execution.transaction import amend
from tests.support import scenes
from tests.support.oracle import assert_matches_oracle, published
from tests.support.snapshots import snapshot

FOREIGN = [
    "data/a/0.parquet",
    "manifests/latest.json",
    "work/thesis.tmp",
    "runs/exp1/checkpoint.tmp",
    "index/html/index.html",
    "releases/20240101-a1b2c3d4e5f6/app.tar",
]


@pytest.mark.parametrize("path", FOREIGN)
def test_no_corpus_is_made_in_a_folder_that_is_in_use(path, place, tmp_path):
    corpus = Corpus(*place)
    store = corpus.session().store
    store.put(path, b"mine")
    for create in (corpus.create, lambda: scenes.overlapping(tmp_path, "a", 0).ingest(corpus)):
        with pytest.raises(UsageError, match=f"is in use: it holds {path}"):
            create()
    assert [(found.path, store.read(found.path)) for found in store.walk(path.split("/")[0])] == [
        (path, b"mine")
    ]
    assert not corpus.exists()


def test_a_file_in_the_place_of_a_folder_is_refused_and_other_files_are_no_obstacle(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "data").write_text("mine")
    with pytest.raises(UsageError, match="is in use: it holds data,"):
        Corpus(tmp_path).create()
    (tmp_path / "data").unlink()
    assert Corpus(tmp_path).create()


def test_gc_leaves_foreign_files_and_the_corpus_goes_on(tmp_path):
    scene, corpus = scenes.stage("ingest", tmp_path / "corpus", tmp_path), Corpus(tmp_path / "corpus")
    own = corpus.status().releases[0].id
    paths = [*FOREIGN[2:], "manifests/notes.tmp", "releases/20240101-a1b2c3d4e5f6/0a1b2c3d.json"]
    paths += [
        "work/1-a1b2c3d4e5f6/notes.txt",
        f"releases/{own}/README",
        "data/a/notes.txt",
        "data/z/0.parquet",
    ]
    for path in paths:
        corpus.session().store.put(path, b"mine")

    corpus.withdraw("a")
    assert corpus.gc(abandoned_after=0).objects
    scene.run(corpus)

    assert corpus.repair().ok
    assert [Path(corpus.url, path).read_bytes() for path in paths] == [b"mine"] * len(paths)


@pytest.mark.parametrize("path", ["7.parquet", "x/y.parquet", "_SUCCESS"])
def test_an_ingest_overwrites_no_foreign_file(path, tmp_path):
    scene, corpus = scenes.stage("ingest", tmp_path / "corpus", tmp_path), Corpus(tmp_path / "corpus")
    corpus.session().store.put(f"data/d/{path}", b"mine")
    before = snapshot(corpus.url)
    with pytest.raises(ConflictError, match=f"data/d/{path} was not written by PUFFER"):
        scene.run(corpus)
    assert snapshot(corpus.url) == before


def test_a_file_that_takes_the_place_of_a_withdrawn_one_stays(tmp_path):
    scenes.stage("gc", tmp_path / "corpus", tmp_path)
    corpus, paths = Corpus(tmp_path / "corpus"), ["data/a/0.parquet", "data/a/_SUCCESS"]
    for path in paths:
        corpus.session().store.put(path, b"mine")
    assert corpus.withdraw("a").outcome == "unchanged"
    corpus.gc(abandoned_after=0)
    assert corpus.repair().ok
    assert [Path(corpus.url, path).read_bytes() for path in paths] == [b"mine"] * 2


def test_a_horizon_in_the_future_is_found_and_mended(tmp_path):
    scene, corpus = scenes.stage("ingest", tmp_path / "corpus", tmp_path), Corpus(tmp_path / "corpus")
    amend(corpus.session(), lambda head: replace(head, horizon=20240102).with_commit(head.next_commit("gc")))
    with pytest.raises(DamageError, match=r"bars all commits until version 20240102.*puffer repair"):
        scene.run(corpus)
    assert [problem.kind for problem in corpus.check().problems] == ["horizon"]

    assert corpus.repair().ok

    scene.run(corpus)
    assert_matches_oracle(corpus, scene.after)


@pytest.mark.parametrize("mend", ["repair", "gc"])
@pytest.mark.parametrize("back", ["one file", "the folder"])
@pytest.mark.parametrize("name", ["withdraw", "replace", "block"])
def test_files_of_a_withdrawn_release_that_come_back_are_seen(name, back, mend, tmp_path):
    scene, corpus = scenes.stage(name, tmp_path / "corpus", tmp_path), Corpus(tmp_path / "corpus")
    mirror = shutil.copytree(tmp_path / "corpus/data/a", tmp_path / "mirror")
    scene.run(corpus)
    corpus.gc(abandoned_after=0)
    corpus.protect("b")
    expected = published(corpus.url)
    if back == "one file" or name == "replace":
        corpus.session().store.put("data/a/0.parquet", (mirror / "0.parquet").read_bytes())
    else:
        shutil.copytree(mirror, tmp_path / "corpus/data/a")

    assert "data/a/0.parquet" in [problem.path for problem in corpus.check().problems]
    getattr(corpus, mend)()

    assert published(corpus.url).keys() == expected.keys()
    assert_matches_oracle(corpus, scene.after)
    assert corpus.check().ok


def test_gc_aborts_its_own_dead_uploads_and_no_others(s3, tmp_path):
    url = s3.new_url()
    scenes.stage("gc", url, tmp_path, s3.options)
    corpus, (bucket, prefix) = Corpus(url, s3.options), url.removeprefix("s3://").split("/")
    ours, theirs = (
        ["work/2-a1b2c3d4e5f6/staged-0a1b2c3d", "data/a/0.parquet"],
        ["work/thesis", "data/z/0.parquet"],
    )
    for path in ours + theirs:
        s3.fs.call_s3("create_multipart_upload", Bucket=bucket, Key=f"{prefix}/{path}")

    corpus.gc(abandoned_after=0)

    assert {upload.path for upload in corpus.session().store.unfinished_uploads()} == set(theirs)
