"""Whole ingests of each kind of input."""

import subprocess
import sys
from pathlib import Path

import pytest

from puffer_core import Corpus
from puffer_core.errors import InputError, PufferError
from tests.documents.support import FORMATS, jsonl_bytes, prose, read, saved

DISTINCT = prose(30, words=120)
FIRST = [*DISTINCT[:20], DISTINCT[3].upper(), DISTINCT[7] + " more"]
SECOND = [DISTINCT[20], DISTINCT[5], *DISTINCT[21:], DISTINCT[20]]


def put(path: Path, data: bytes) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return str(path)


def published(root: Path, path: str) -> list[str | None]:
    return read((root / "corpus/data" / path).read_bytes(), path).texts


def removals(corpus: Corpus, release: str, *columns: str) -> list[tuple]:
    return sorted(tuple(row.values()) for row in corpus.removals(release).to_table(list(columns)).to_pylist())


@pytest.fixture
def corpus(tmp_path) -> Corpus:
    return Corpus(str(tmp_path / "corpus"))


@pytest.mark.parametrize("ending", FORMATS)
def test_every_format_gives_the_same_removals_and_takes_rows_back(corpus, tmp_path, ending):
    for release, texts in (("r1", FIRST), ("r2", SECOND)):
        corpus.ingest(put(tmp_path / release / f"a{ending}", saved(texts, ending)), release=release)
    columns = ("row", "id", "stage", "match_row")
    assert removals(corpus, "r1", *columns) == [(20, "doc-20", "internal", 3), (21, "doc-21", "internal", 7)]
    assert removals(corpus, "r2", *columns) == [(1, "doc-1", "historical", 5), (11, "doc-11", "internal", 0)]
    assert published(tmp_path, f"r1/a{ending}") == DISTINCT[:20]
    assert published(tmp_path, f"r2/a{ending}") == DISTINCT[20:]
    corpus.withdraw("r1")
    assert published(tmp_path, f"r2/a{ending}") == SECOND[:-1]


def test_one_release_may_mix_formats_folders_and_kinds_of_id(corpus, tmp_path):
    put(tmp_path / "in/day=1/part [0] é.parquet", saved(DISTINCT[:2], ".parquet"))
    put(tmp_path / "in/day=2/part.wet.gz", saved(DISTINCT[1:3], ".wet.gz"))
    put(tmp_path / "in/day=3/part.jsonl", jsonl_bytes([{"id": 7, "text": DISTINCT[2]}, {"text": "\ud800"}]))
    put(tmp_path / "in/_SUCCESS", b"")
    report = corpus.ingest(str(tmp_path / "in"), release="r1")
    assert (report.documents, report.kept, report.skipped) == (6, 4, ["_SUCCESS"])
    assert removals(corpus, "r1", "file", "id", "match_file") == [
        ("day=2/part.wet.gz", "doc-0", "day=1/part [0] é.parquet"),
        ("day=3/part.jsonl", "7", "day=2/part.wet.gz"),
    ]
    assert published(tmp_path, "r1/day=3/part.jsonl") == ["\ud800"]


def test_a_bad_line_commits_nothing_or_is_counted_and_kept_aside(corpus, tmp_path):
    good, bad = jsonl_bytes({"text": text} for text in DISTINCT[:3]), b'{"text": "\xff"}\n'
    path = put(tmp_path / "a.jsonl", good + bad)
    with pytest.raises(InputError, match=r"'a\.jsonl', line 4 is not valid UTF-8"):
        corpus.ingest(path, release="r1")
    assert not (tmp_path / "corpus/data/r1").exists()
    report = corpus.ingest(path, release="r1", bad_rows="quarantine")
    assert (report.kept, report.quarantined) == (3, 1)
    assert sorted(file.read_bytes() for file in (tmp_path / "corpus").rglob("a.jsonl")) == sorted([good, bad])


def test_the_corpus_own_output_is_no_input(corpus, tmp_path):
    corpus.ingest(put(tmp_path / "a.jsonl", saved(FIRST, ".jsonl")), release="r1")
    with pytest.raises(PufferError, match="inside"):
        corpus.ingest(str(tmp_path / "corpus/data/r1"), release="r2")


def test_more_files_than_may_be_open_at_once(tmp_path):
    for number, text in enumerate(prose(150)):
        ending = FORMATS[number % len(FORMATS)]
        put(tmp_path / f"in/{number}{ending}", saved([text], ending))
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
from puffer_core import Corpus
assert Corpus(sys.argv[1]).ingest(sys.argv[2], release="r1", workers=2).kept == 150
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "corpus", tmp_path / "in"], check=True)
