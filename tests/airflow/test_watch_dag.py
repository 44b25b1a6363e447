"""`puffer_watch` on a bucket, with a real scheduler and triggerer."""

from contextlib import suppress

import pytest

from puffer_core.airflow.client import wait_until
from tests.support.airflow import outcome, states
from tests.support.oracle import assert_matches_oracle
from tests.support.scenes import overlapping

pytestmark = pytest.mark.xdist_group("airflow")

ODD_NAME = "r4 {{ 7*7 }} $(id)"


class Landing:
    def __init__(self, airflow):
        self.airflow, self.url = airflow, airflow.corpora["watched"].landing

    def put(self, name, path, content=b""):
        self.airflow.s3.fs.pipe_file(f"{self.url}/{name}/{path}", content)

    def upload(self, release, paths=None):
        for path in paths or release.files:
            self.put(release.name, path, (release.folder / path).read_bytes())
        if not paths:
            self.put(release.name, "_SUCCESS")

    def runs(self):
        return [run for run in self.airflow.client.runs("puffer_ingest") if run.id.startswith("watched:")]

    def run(self, number):
        return wait_until(f"ingest {number}", lambda: self.runs()[number:])[0]


def test_releases_are_taken_once_and_in_order_whatever_happens(airflow, tmp_path):
    landing, corpus = Landing(airflow), airflow.corpus("watched")
    names = ["r1", "r2", "r3", ODD_NAME]
    good, broken, slow, odd = (overlapping(tmp_path, name, 2 * at) for at, name in enumerate(names))

    landing.upload(slow, ["x/y.parquet"])
    landing.upload(broken, ["2.parquet"])
    landing.put("r2", "x/y.parquet", b"not Parquet")
    landing.put("r2", "_SUCCESS")
    assert landing.run(0).wait() == "failed"

    with airflow.holding("signing"):
        landing.upload(good)
        wait_until("the plan", lambda: states(landing.run(1)).get("plan") == "success")
        with airflow.stopped():
            assert corpus.status().releases == []
            landing.upload(odd)
            landing.upload(slow)
    assert landing.run(3).wait() == "success"
    assert_matches_oracle(corpus, [good, slow, odd], airflow.s3.options)

    withdrawal = airflow.client.trigger("puffer_withdraw", corpus="watched", release="r1", ask=False)
    assert withdrawal.wait() == "success"
    landing.put("r3", "late.jsonl", b'{"text": "late"}\n')
    assert landing.run(4).wait() == "failed"
    airflow.assert_logs(landing.run(4), "plan", "are not in the corpus: late.jsonl.")
    # One write mends it. Its marker is there, so the watcher would also take any state in between.
    landing.upload(broken, ["x/y.parquet"])
    assert landing.run(5).wait() == "success"

    assert_matches_oracle(corpus, [slow, odd, broken], airflow.s3.options)
    runs = [
        (details["conf"]["release"], details["state"]) for details in (r.details() for r in landing.runs())
    ]
    assert runs == [
        ("r2", "failed"),
        ("r1", "success"),
        ("r3", "success"),
        (ODD_NAME, "success"),
        ("r3", "failed"),
        ("r2", "success"),
    ]
    assert landing.run(1).id.startswith("watched:r1:")
    assert {"replace", "inputs", "bad_rows"} <= landing.run(1).details()["conf"].keys()
    first_watch = airflow.client.runs("puffer_watch")[0]
    assert outcome(first_watch, "wait_for_release").endswith(f"is {landing.run(0).id}.")
    expected = ["ingest r1", "ingest r3", f"ingest {ODD_NAME}", "withdraw r1", "ingest r2"]

    def consumed():
        return [line for run in airflow.client.runs("consumer") if run.wait() for line in run.result("read")]

    wait_until("the consumer", lambda: len(consumed()) >= len(expected))
    assert consumed() == expected
    assert_holds_no_secret(airflow, corpus)


def assert_holds_no_secret(airflow, corpus):
    """The database has the XComs, rendered templates and events."""
    files = [path for path in airflow.home.rglob("*") if path.is_file()]
    assert {".db", ".log"} <= {path.suffix for path in files}
    stored = airflow.s3.fs.cat(airflow.s3.fs.find(corpus.url))
    for path in files:
        with suppress(FileNotFoundError):  # SQLite's journals come and go
            stored[str(path)] = path.read_bytes()
    assert [path for path, content in stored.items() if airflow.s3.secret.encode() in content] == []
