"""A dry run in one process needs no right to write."""

import json

import pytest

from puffer_core import Corpus, InputError
from puffer_core.summaries import ingest_lines
from tests.support import scenes
from tests.support.proxy import refusal
from tests.support.rules import shrink


def test_dry_runs_work_with_read_only_credentials(s3, proxy, tmp_path, monkeypatch):
    url = s3.new_url()
    scenes.stage("ingest", url, tmp_path, s3.options)
    shrink(monkeypatch, 100)
    proxy.fail(refusal(403, "AccessDenied"), "put ")
    corpus = Corpus(url, proxy.options)

    assert scenes.overlapping(tmp_path, "d", 7).ingest(corpus, dry_run=True, memory="32MB").kept == 3
    assert (
        scenes.overlapping(tmp_path, "a", 9).ingest(corpus, dry_run=True, replace=True).restoration.restored
        == 3
    )
    assert corpus.withdraw("a", dry_run=True).restored == 3
    assert corpus.reorder("c", priority=1, dry_run=True).displaced == 3
    assert corpus.gc(dry_run=True).dry_run
    assert all(str(request).startswith(("get ", "head ")) for request in proxy.seen())


class NoRunner:
    slots = threads = 1

    def map(self, task, count):
        raise AssertionError("no other machine can reach a corpus that does not exist")


def test_a_dry_run_says_that_there_is_no_corpus_and_keeps_to_this_process(tmp_path):
    report = scenes.overlapping(tmp_path, "a", 0).ingest(
        Corpus(tmp_path / "typo"), dry_run=True, runner=NoRunner()
    )
    assert (report.kept, report.manifest_version, report.created) == (5, 0, False)
    assert next(ingest_lines(report)).startswith("There is no corpus there yet.")
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_release_of_nothing_but_bad_rows_is_an_error(dry_run, tmp_path):
    corpus, rows = Corpus(tmp_path / "corpus"), tmp_path / "rows.jsonl"
    corpus.create()
    rows.write_text("".join(json.dumps({"text": number}) + "\n" for number in range(3)))
    with pytest.raises(InputError, match=r"Every row of release 'a' is bad.*'rows.jsonl', line 1"):
        corpus.ingest(rows, release="a", bad_rows="quarantine", dry_run=dry_run)
    assert corpus.status().releases == []
