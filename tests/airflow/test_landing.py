"""What the watcher takes from a landing folder, on each kind of store."""

import os
import re

import fsspec
import pytest
from msgspec.structs import replace

from puffer_core import Corpus, InputError
from puffer_core.airflow.config import CorpusConfig
from puffer_core.airflow.landing import Arrival, late_arrivals, new_releases, require_as_seen
from puffer_core.errors import SupersededError

SETTLED = -5  # seconds; less than none, since a server may round its times up


class Landing:
    def __init__(self, url, options):
        self.config = CorpusConfig(url=f"{url}/corpus", landing=f"{url}/landing")
        self.corpus = Corpus(self.config.url, options)
        self.system, self.root = fsspec.url_to_fs(self.config.landing, **options or {"auto_mkdir": True})

    def put(self, *paths, text="some text"):
        for path in paths:
            self.system.pipe_file(f"{self.root}/{path}", b'{"text": "%s"}\n' % text.encode())

    def ingest(self, name, **options):
        self.corpus.ingest(f"{self.config.landing}/{name}", release=name, **options)

    def new(self, **settings):
        return list(new_releases(self.corpus.session(), replace(self.config, **settings)))

    def late(self, settled=SETTLED):
        return list(late_arrivals(self.corpus.session(), self.config, settled))

    def confirm(self, arrival, run_id="run"):
        require_as_seen(self.corpus.session(), self.config, arrival.release, run_id, arrival.fingerprint)


@pytest.fixture
def landing(place):
    return Landing(*place)


def names(arrivals):
    return [arrival.release for arrival in arrivals]


def test_only_marked_folders_are_ready_and_they_come_by_name(landing):
    assert landing.new() == []
    landing.put("b [1]/a.jsonl", "b [1]/_SUCCESS", "a/a.jsonl", "a/_SUCCESS", "loose.jsonl")
    landing.put("c/a.jsonl", "c/part/_SUCCESS", "_temporary/_SUCCESS", ".draft/_SUCCESS")

    assert names(landing.new()) == ["a", "b [1]"]


def test_a_quiet_period_needs_no_marker(landing):
    landing.put("a/a.jsonl")

    assert landing.new(quiet_seconds=3600) == []
    assert names(landing.new(quiet_seconds=SETTLED)) == ["a"]


def test_a_file_that_was_copied_with_its_old_time_is_not_yet_quiet(tmp_path):
    landing = Landing(tmp_path, None)
    landing.put("a/a.jsonl")
    os.utime(tmp_path / "landing/a/a.jsonl", (0, 0))

    assert landing.new(quiet_seconds=3600) == []


def test_a_run_id_changes_only_with_the_files(landing):
    landing.put("a/a.jsonl", "a/_SUCCESS")
    (before,) = landing.new()
    assert landing.new() == [before]
    landing.confirm(before)

    landing.put("a/a.jsonl", text="another text")

    assert landing.new()[0].run_id("web") != before.run_id("web")
    with pytest.raises(SupersededError, match="have changed"):
        landing.confirm(before)


@pytest.mark.parametrize("name", ["2026-09", "a..b...", "{{ 7*7 }} $(id)", "数据", "x" * 255])
def test_airflow_accepts_the_run_id_of_any_name(name):
    run_id = Arrival(name, "0123456789").run_id("web")

    assert re.fullmatch(r"[A-Za-z0-9_.~:+-]{1,250}", run_id)
    assert ".." not in run_id


@pytest.mark.parametrize("block", [False, True])
def test_a_withdrawn_release_stays_out_even_if_its_run_was_already_started(landing, block):
    landing.put("a/a.jsonl", "a/_SUCCESS")
    (arrival,) = landing.new()
    landing.ingest("a")
    landing.corpus.withdraw("a", block=block)
    landing.put("a/b.jsonl")

    assert landing.new() == landing.late() == []
    with pytest.raises(SupersededError, match="has been withdrawn"):
        landing.confirm(arrival)


def test_a_late_file_is_reported_but_an_expired_or_stray_one_is_not(landing):
    landing.put("a/a.jsonl", "a/b.jsonl", "a/_SUCCESS")
    (first,) = landing.new()
    landing.ingest("a", run_id="first")
    landing.system.rm_file(f"{landing.root}/a/a.jsonl")
    landing.put("a/README.md", "a/.b.jsonl.crc")
    assert landing.new() == landing.late() == []

    landing.put("a/c.jsonl")

    assert landing.late(settled=3600) == []
    (late,) = landing.late()
    with pytest.raises(InputError, match=r"not in the corpus: c\.jsonl\."):
        landing.confirm(late)
    landing.confirm(first, run_id="first")


def test_a_file_that_was_only_written_again_is_no_failure(tmp_path):
    landing = Landing(tmp_path, None)
    landing.put("a/a.jsonl")
    landing.ingest("a")
    os.utime(tmp_path / "landing/a/a.jsonl", (0, 0))

    with pytest.raises(SupersededError, match="same content"):
        landing.confirm(*landing.late())
