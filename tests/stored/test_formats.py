"""A corpus that any version wrote works in every later one. One that a later version wrote is refused."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from contextlib import chdir

import pyarrow.parquet as pq
import pytest

from puffer_core import Corpus, Rule, UsageError
from puffer_core.catalog import sealed
from puffer_core.catalog.sealed import FORMAT
from tests.stored.make import archive_path, write_archive
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import Release
from tests.support.rules import KINDS
from tests.support.scenes import overlapping
from tests.support.snapshots import snapshot


def kinds_in(format):
    if not archive_path(format).exists():
        return []
    with tarfile.open(archive_path(format)) as archive:
        return re.findall(r"^\./([^/\n]+)\.json$", "\n".join(archive.getnames()), re.MULTILINE)


RELEASED = [1]
STORED = [(format, kind) for format in RELEASED for kind in kinds_in(format)]


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder)
    return folder


def read_release(inputs, name, ranked=False, publishes=True, from_keys=False):
    folder = inputs / name
    files = {
        str(file.relative_to(folder)): pq.read_table(file).to_pylist()
        for file in sorted(folder.rglob("*.parquet"))
    }
    if from_keys:
        files = {"keys": [{"text": row["text"]} for rows in files.values() for row in rows]}
    return Release(name, folder, files, ranked, publishes)


def assert_works(folder, kind):
    corpus, inputs = Corpus(folder / kind), folder / "inputs"
    live = [read_release(inputs, **facts) for facts in json.loads((folder / f"{kind}.json").read_text())]

    def assert_holds(releases):
        assert corpus.check().problems == []
        with chdir(inputs):  # only the oracle may find the tokenizer's file; the corpus has its own copy
            assert_matches_oracle(corpus, releases)

    status = corpus.status()
    assert any(segment.level for segment in status.segments)
    assert [release.name for release in status.releases if release.blocked] == ["blocked"]
    assert [release.name for release in status.releases if release.protected] == ["protected"]
    assert [withdrawal.release.name for withdrawal in status.withdrawals] == ["withdrawn", "blocked"]
    if not status.exclusions[0].is_applied and not status.owed:
        # Format 1 left the copies in earlier releases published, and reading it takes none out.
        assert {problem.kind for problem in corpus.check().problems} <= {"excluded"}
        with chdir(inputs):
            assert_matches_oracle(corpus, live)
    if status.owed:
        assert "owed" in {problem.kind for problem in corpus.check().problems}
        corpus.repair(inputs_at=inputs)
    corpus.withdraw("blocked", block=True)
    assert_holds(live)

    assert live[0].ingest(corpus).outcome == "unchanged"
    found = corpus.explain(live[0].files["sub/b.parquet"][3]["id"], release="first").documents
    assert [(trace.document.file, trace.document.row) for trace in found] == [("sub/b.parquet", 3)]

    live.append(read_release(inputs, "next"))
    assert live[-1].ingest(corpus).removed_historical
    assert_holds(live)

    moved = {} if status.keep_removed else {"inputs_at": inputs}
    assert corpus.withdraw("first", **moved).restored_by_release.keys() - {"next"}
    assert_holds(live[1:])

    corpus.withdraw("blocked", unblock=True, inputs_at=inputs)
    corpus.compact(everything=True)
    corpus.gc(abandoned_after=0)
    assert_holds([release for release in live[1:] if release.name != "blocked"])


def test_every_released_format_has_its_fixture():
    """To release a format, run `python -m tests.stored.make`, and keep the older archives."""
    assert all(set(kinds_in(format)) == set(KINDS) for format in RELEASED)
    assert FORMAT - RELEASED[-1] <= 1


@pytest.mark.parametrize("rule", [{}, {"preset": "default"}, {"threshold": 0.8}], ids=str)
def test_a_rule_named_as_it_was_in_format_1_opens_its_corpus_and_changes_nothing(rule, tmp_path):
    folder = unpack(archive_path(1), tmp_path) / "default"
    before = snapshot(folder)
    stored = Corpus(folder, rule=Rule.from_options(**rule)).status().rule
    assert (stored.hashes, stored.bits, stored.chains) == (128, 8, True)
    assert snapshot(folder) == before


@pytest.mark.parametrize(("format", "kind"), STORED)
def test_a_stored_corpus_opens_screens_and_withdraws(format, kind, tmp_path):
    assert_works(unpack(archive_path(format), tmp_path), kind)


def test_a_fixture_can_still_be_made(tmp_path):
    write_archive(tmp_path / "new.tar.xz", ["puffer"])
    assert_works(unpack(tmp_path / "new.tar.xz", tmp_path / "new"), "puffer")


@pytest.fixture(params=["created", "last changed"])
def newer(request, tmp_path, monkeypatch):
    """A corpus that a later version created, or only changed last."""
    release = overlapping(tmp_path, "a", 0)
    if request.param == "last changed":
        release.ingest(Corpus(tmp_path / "corpus"))
    with monkeypatch.context() as patch:
        patch.setattr(sealed, "FORMAT", FORMAT + 1)
        overlapping(tmp_path, "b", 2).ingest(Corpus(tmp_path / "corpus"))
    return Corpus(tmp_path / "corpus")


REFUSAL = f"has format {FORMAT + 1}, and this version of PUFFER reads up to format {FORMAT}. Upgrade PUFFER."


def test_every_method_refuses_a_newer_format_and_changes_nothing(newer, tmp_path):
    release, before = overlapping(tmp_path, "c", 4), snapshot(newer.url)
    calls = [newer.create, newer.status, newer.report, newer.compact, newer.check, newer.repair, newer.gc]
    calls += [lambda: release.ingest(newer), lambda: newer.withdraw("b"), lambda: newer.protect("b")]
    calls += [lambda: newer.removals("b"), lambda: newer.explain(text="cat")]
    for call in calls:
        with pytest.raises(UsageError, match=REFUSAL):
            call()
    assert snapshot(newer.url) == before


def test_the_command_refuses_a_newer_format_in_one_line(newer):
    done = subprocess.run(
        [sys.executable, "-m", "puffer_core", "status", newer.url], capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith("Error: ")
    assert line.endswith(REFUSAL)
