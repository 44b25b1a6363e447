"""`puffer_withdraw` and `puffer_exclude` under a real scheduler, and old runs that are cleared."""

import dataclasses
from pathlib import Path

import pytest

from tests.support.airflow import answer, clear, outcome, question, states
from tests.support.oracle import assert_matches_oracle, copies_of
from tests.support.releases import text
from tests.support.scenes import overlapping

pytestmark = pytest.mark.xdist_group("airflow")

REASON = "```\n# {{ 7*7 }} <b>$(id)</b>"


def test_a_release_goes_only_when_approved_and_cleared_runs_undo_nothing(airflow):
    corpus, landing = airflow.corpus("withdrawn"), Path(airflow.corpora["withdrawn"].landing)
    a, b, new_a = overlapping(landing, "a", 0), overlapping(landing, "b", 2), overlapping(landing, "a", 5)

    def trigger(dag_id, **conf):
        return airflow.client.trigger(dag_id, corpus="withdrawn", **conf)

    ingest = trigger("puffer_ingest", release="a", inputs=[a.folder.name])
    assert ingest.wait() == "success"
    ran = {name for name, state in states(ingest).items() if state == "success"}
    assert ran == {"plan", "sign", "commit", "publish", "choose_next", "announce_withdrawn"}
    assert ingest.result("sign", 0)["input_digests"].keys() == a.files.keys()
    b.ingest(corpus)

    rejected, approved = (trigger("puffer_withdraw", release="a", reason=REASON) for _ in range(2))
    preview = question(rejected)["body"].split("\n\n")
    assert preview[:2] == [
        "This deletes 2 files with 5 kept documents, of a.",
        "3 later documents would come back, in 2 files.",
    ]
    assert preview[-1] == r"\# {{ 7\*7 }} \<b\>\$(id)\</b\>"
    answer(rejected, "Reject")
    assert rejected.wait() == "success"
    assert outcome(rejected, "approve") == "Nothing changed. admin rejected it."
    assert_matches_oracle(corpus, [a, b])

    answer(approved, "Approve")
    assert approved.wait() == "success"
    assert_matches_oracle(corpus, [b])
    assert outcome(approved, "withdraw").splitlines() == [
        "Withdrew a, and deleted 2 files with 5 kept documents.",
        "3 later documents came back, in 2 files.",
        "  b: 3",
        "1 later document stayed removed, with another witness.",
        "Approved by admin.",
    ]
    (event,) = airflow.events(approved)
    assert (event["action"], event["release"], event["restored"]) == ("withdraw", "a", 3)
    assert corpus.status().withdrawals[0].by.reason == REASON

    clear(ingest, "plan")
    assert ingest.wait() == "success"
    assert states(ingest)["plan"] == "skipped"
    assert outcome(ingest, "plan").startswith("Nothing changed. Release 'a' was withdrawn or replaced")
    airflow.assert_logs(ingest, "plan", "Start a new run to ingest it again.")
    assert_matches_oracle(corpus, [b])

    new_a.ingest(corpus)
    version = corpus.status().manifest_version
    clear(approved, "preview")
    clear(rejected, "withdraw")
    assert approved.wait() == rejected.wait() == "success"
    assert corpus.status().manifest_version == version
    assert outcome(approved, "withdraw") == "Nothing changed. a had already been taken out."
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
    assert (event["release"], event["kept"]) == ("a", 4)
    assert sorted(task["map_index"] for task in run.tasks() if task["task_id"] == "write") == [0, 1]

    run = airflow.client.trigger("puffer_exclude", corpus="excluded", name="notice", lift=True, ask=False)
    assert run.wait() == "success"
    assert_matches_oracle(corpus, releases)
    assert [event["action"] for event in airflow.events(run)] == ["lift"]
