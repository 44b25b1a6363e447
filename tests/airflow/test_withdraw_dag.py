"""`puffer_withdraw` and `puffer_exclude` under a real scheduler, and old runs that are cleared."""

import dataclasses
from pathlib import Path

import pytest

from puffer_core.airflow.client import wait_until
from tests.support.airflow import clear, states
from tests.support.oracle import assert_matches_oracle, copies_of
from tests.support.releases import text
from tests.support.scenes import overlapping

pytestmark = pytest.mark.xdist_group("airflow")

REASON = "```\n# {{ 7*7 }} <b>$(id)</b>"


def question(run):
    wait_until("the question", lambda: states(run).get("approve") == "awaiting_input")
    return run.client.call("GET", f"{run.path}/taskInstances/approve/-1/hitlDetails")


def answer(run, option):
    body = {"chosen_options": [option], "params_input": {}}
    run.client.call("PATCH", f"{run.path}/taskInstances/approve/-1/hitlDetails", body)


def test_a_release_goes_only_when_approved_and_cleared_runs_undo_nothing(airflow):
    corpus, landing = airflow.corpus("withdrawn"), Path(airflow.corpora["withdrawn"].landing)
    a, b, new_a = overlapping(landing, "a", 0), overlapping(landing, "b", 2), overlapping(landing, "a", 5)

    def trigger(dag_id, **conf):
        return airflow.client.trigger(dag_id, corpus="withdrawn", **conf)

    ingest = trigger("puffer_ingest", release="a", inputs=[a.folder.name])
    assert ingest.wait() == "success"
    b.ingest(corpus)

    rejected, approved = (trigger("puffer_withdraw", release="a", reason=REASON) for _ in range(2))
    preview = question(rejected)["body"].split("\n")
    assert "    3 later documents would come back, in 2 files." in preview
    assert all(line.startswith("    ") for line in preview)
    assert preview[-1] == "    # {{ 7*7 }} <b>$(id)</b>"
    answer(rejected, "Reject")
    assert rejected.wait() == "success"
    assert_matches_oracle(corpus, [a, b])

    question(approved)
    answer(approved, "Approve")
    assert approved.wait() == "success"
    assert_matches_oracle(corpus, [b])
    (event,) = airflow.events(approved)
    assert (event["action"], event["release"], event["restored"]) == ("withdraw", "a", 3)
    assert corpus.status().withdrawals[0].by.reason == REASON

    clear(ingest, "plan")
    assert ingest.wait() == "success"
    assert states(ingest)["plan"] == "skipped"
    assert_matches_oracle(corpus, [b])

    new_a.ingest(corpus)
    version = corpus.status().manifest_version
    clear(approved, "preview")
    clear(rejected, "withdraw")
    assert approved.wait() == rejected.wait() == "success"
    assert corpus.status().manifest_version == version
    assert [len(airflow.events(run)) for run in (ingest, approved, rejected)] == [1, 1, 0]

    blocked = trigger("puffer_withdraw", release="b", block=True, ask=False)
    assert blocked.wait() == "success"
    assert [event["action"] for event in airflow.events(blocked)] == ["block"]
    assert_matches_oracle(corpus, [dataclasses.replace(b, publishes=False), new_a])


def test_an_exclusion_waits_for_approval_and_can_be_lifted(airflow):
    corpus, landing = airflow.corpus("excluded"), Path(airflow.corpora["excluded"].landing)
    releases = [overlapping(landing, "a", 0), overlapping(landing, "b", 2)]
    for release in releases:
        release.ingest(corpus)
    (landing / "ids.txt").write_text(releases[1].files["2.parquet"][1]["id"])

    run = airflow.client.trigger("puffer_exclude", corpus="excluded", name="notice", ids=["ids.txt"])
    assert "notice" in question(run)["subject"]
    assert_matches_oracle(corpus, releases)
    answer(run, "Approve")
    assert run.wait() == "success"
    assert_matches_oracle(corpus, releases, exclusions=[copies_of(corpus.rule, [text(3)])])
    (event,) = airflow.events(run)
    assert (event["action"], event["changed_releases"]) == ("exclude", ["a"])

    run = airflow.client.trigger("puffer_exclude", corpus="excluded", name="notice", lift=True, ask=False)
    assert run.wait() == "success"
    assert_matches_oracle(corpus, releases)
    assert [event["action"] for event in airflow.events(run)] == ["lift"]
