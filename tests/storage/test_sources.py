"""Locations as users type them, and inputs on object storage."""

import dataclasses
import os
import socket

import pytest

from puffer_core import ConflictError, Corpus, InputError, UsageError
from puffer_core.sizes import SIZES
from puffer_core.storage import Sources
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import make_release, text
from tests.support.s3 import BUCKET


def uploaded(s3, release, url=None):
    url = url or f"{s3.new_url()}/crawl [old]"
    for path in release.files:
        s3.fs.pipe_file(f"{url}/{path}", (release.folder / path).read_bytes())
    return dataclasses.replace(release, folder=url)


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/web",
        "s3://key:hunter2/more@bucket/web",
        "https://hunter2@example.invalid/a.parquet",
        "https://example.invalid/a.parquet?signature=hunter2",
    ],
)
def test_a_url_with_a_secret_is_refused_and_not_repeated(url):
    with pytest.raises(UsageError, match="storage options") as caught:
        Sources.normalise(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "url",
    ["s3://bucket/10:30@home/a?.parquet", "abfs://container@account/web", "hdfs://name:8020/user@team/web"],
)
def test_other_urls_lose_only_their_last_slash(url):
    assert Sources.normalise(f"{url}/") == url


def test_paths_become_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spellings = ["web", "./a/../web/", f"file://{tmp_path}/web", tmp_path / "web"]
    assert set(map(Sources.normalise, spellings)) == {f"{tmp_path}/web"}


@pytest.mark.parametrize("pattern", ["", "/", "/**/*.parquet"])
def test_a_folder_or_a_glob_on_s3_is_read_like_a_local_one(s3, tmp_path, pattern):
    files = {"a [1].parquet": [text(0), text(1)], "sub/b+c%20.parquet": [text(1), text(2)]}
    release = uploaded(s3, make_release(tmp_path, "r", files))
    s3.fs.pipe_file(f"{release.folder}/_SUCCESS", b"")
    s3.fs.pipe_file(f"{release.folder}er/neighbour.parquet", b"not this release's")
    corpus = Corpus(tmp_path / "corpus", input_storage_options=s3.options)
    corpus.ingest(release.folder + pattern, release="r")
    assert_matches_oracle(corpus, [release])


@pytest.mark.parametrize("streamed", [False, True])
def test_a_withdrawal_restores_rows_from_inputs_on_s3(s3, tmp_path, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr(SIZES, "small_input_bytes", 1000)
    local = make_release(tmp_path, "b", [text(0), text(1)])
    a, b = uploaded(s3, make_release(tmp_path, "a", [text(0)])), uploaded(s3, local)
    corpus = Corpus(s3.new_url(), s3.options)
    for release in (a, b):
        release.ingest(corpus)
    s3.fs.rm_file(f"{b.folder}/part.parquet")
    with pytest.raises(InputError, match=r"crawl \[old\]/part\.parquet"):
        corpus.withdraw("a")
    corpus.withdraw("a", inputs_at=uploaded(s3, local).folder)
    assert_matches_oracle(corpus, [b], s3.options)


def test_an_object_that_is_overwritten_is_other_content(s3, tmp_path):
    corpus = Corpus(tmp_path / "corpus", input_storage_options=s3.options)
    url = f"{s3.new_url()}/a.jsonl"
    for outcome in ("ingested", "unchanged"):
        s3.fs.pipe_file(url, b'{"text": "cat"}\n')
        assert corpus.ingest(url, release="r").outcome == outcome
    s3.fs.pipe_file(url, b'{"text": "dog"}\n')
    with pytest.raises(ConflictError, match="other content"):
        corpus.ingest(url, release="r")


def test_an_input_on_s3_that_is_absent_or_inside_the_corpus_is_refused(s3, tmp_path):
    corpus = Corpus(s3.new_url(), s3.options)
    make_release(tmp_path, "a", ["cat"]).ingest(corpus)
    with pytest.raises(InputError, match="matches no files"):
        corpus.ingest(s3.new_url(), release="b")
    for url in (corpus.url, corpus.url.replace("s3://", "s3a://")):
        with pytest.raises(InputError, match="inside the corpus"):
            corpus.ingest(f"{url}/data/a", release="b")


@pytest.mark.parametrize("holder", ["release", "input", "corpus"])
def test_a_name_that_s3fs_would_read_as_a_version_is_only_a_name(s3, tmp_path, holder):
    name, stem, root = ("x?versionId=1" if one == holder else "x" for one in ("release", "input", "corpus"))
    files = {f"{stem}/a.parquet": [text(0), text(1)], f"{stem}.parquet": [text(1), text(2)]}
    local = make_release(tmp_path, name, files)
    corpus, landing = Corpus(f"{s3.new_url()}/{root}", s3.options), s3.new_url()
    for path in files:
        key = f"{landing}/{path}".removeprefix(f"s3://{BUCKET}/")
        s3.fs.call_s3("put_object", Bucket=BUCKET, Key=key, Body=(local.folder / path).read_bytes())

    assert dataclasses.replace(local, folder=landing).ingest(corpus).kept == 3

    prefix = f"{corpus.url}/data/{name}/".removeprefix(f"s3://{BUCKET}/")
    listed = s3.fs.call_s3("list_objects_v2", Bucket=BUCKET, Prefix=prefix)["Contents"]
    assert {found["Key"].removeprefix(prefix) for found in listed} == {*files, "_SUCCESS"}
    assert corpus.removals(name).to_table().num_rows == 1
    assert corpus.check().problems == []


def make_socket(path):
    with socket.socket(socket.AF_UNIX) as bound:
        bound.bind(path)


@pytest.mark.parametrize("location", ["in/b.jsonl", "in", "in/*.jsonl"])
@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (os.mkfifo, "a pipe"),
        (make_socket, "a socket"),
        (lambda path: os.symlink(os.devnull, path), "a device"),
    ],
)
def test_a_special_file_is_refused_before_anything_is_done(tmp_path, monkeypatch, location, make, kind):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    (tmp_path / "in/a.jsonl").write_text('{"text": "cat"}\n')
    make("in/b.jsonl")
    with pytest.raises(InputError, match=f"b.jsonl' is {kind}, not a file"):
        Corpus("web").ingest(location, release="r")
    assert not os.path.exists("web")


def test_a_pipe_that_is_no_input_is_passed_over_and_never_opened(tmp_path):
    release = make_release(tmp_path, "r", ["cat"])
    os.mkfifo(pipe := f"{release.folder}/.control")
    assert release.ingest(Corpus(tmp_path / "web")).kept == 1
    for use in (Sources().read, Sources().open):
        with pytest.raises(InputError, match="is a pipe"):
            use(pipe)
