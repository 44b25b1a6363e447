"""The rarer ways in which a run can end, under a real scheduler. `make test-airflow` runs this."""

import dataclasses
import re
from pathlib import Path

import pytest

from puffer_core.airflow.client import wait_until
from tests.support.airflow import HAS_NOTES, answer, clear, outcome, question, states
from tests.support.oracle import assert_matches_oracle
from tests.support.proxy import refusal
from tests.support.releases import make_release, text
from tests.support.scenes import overlapping


class Scene:
    """A corpus of `a` and `b`, which loses three documents to it."""

    def __init__(self, airflow, name="withdrawn"):
        self.airflow, self.name = airflow, name
        self.corpus, self.landing = airflow.emptied(name)
        self.a, self.b = self.add("a", 0), self.add("b", 2)

    def add(self, name, first, **options):
        release = overlapping(self.landing, name, first)
        release.ingest(self.corpus, **options)
        return release

    def trigger(self, dag, **conf):
        return self.airflow.client.trigger(f"puffer_{dag}", corpus=self.name, **conf)

    def ingest(self, release, **conf):
        return self.trigger("ingest", release=release.name, inputs=[release.folder.name], **conf)

    def actions(self, run):
        return [event["action"] for event in self.airflow.events(run)]


@pytest.fixture
def scene(airflow):
    return Scene(airflow)


def test_a_dry_run_says_that_nothing_changed(scene):
    ingest = scene.ingest(overlapping(scene.landing, "c", 4), dry_run=True)
    withdrawal = scene.trigger("withdraw", release="a", dry_run=True)

    assert ingest.wait() == withdrawal.wait() == "success"
    assert outcome(ingest, "publish").startswith("Nothing changed. Dry run of c.\n  documents")
    assert outcome(withdrawal, "approve").startswith("Nothing changed. Dry run: withdrawing a would delete")
    assert scene.actions(ingest) == scene.actions(withdrawal) == []
    assert_matches_oracle(scene.corpus, [scene.a, scene.b])


@pytest.mark.parametrize("name", ["withdrawn", "excluded"], ids=["small", "in shares"])
def test_a_cleared_ingest_says_that_it_changed_nothing(airflow, name):
    scene = Scene(airflow, name)
    c = make_release(scene.landing, "c", {f"{seed}.parquet": [text(seed)] for seed in range(4, 144)})
    run = scene.ingest(c)
    assert run.wait() == "success"
    assert states(run)["verify"] == ("skipped" if name == "withdrawn" else "success")
    version = scene.corpus.status().manifest_version

    for first in ("publish", "sign", "plan"):
        clear(run, first)
        assert run.wait() == "success"
        assert outcome(run, "publish").startswith("Nothing changed. c was already ingested.")

    assert sum("Ingested c" in record["event"] for record in airflow.logged(run, "publish")) == 1
    assert [event["version"] for event in airflow.events(run)] == [version] * 4
    assert_matches_oracle(scene.corpus, [scene.a, scene.b, c])


def test_an_approved_takedown_that_did_not_happen_fails(scene):
    run = scene.trigger("withdraw", release="a", block=True)
    question(run)
    new_a = scene.add("a", 6, replace=True)
    answer(run, "Approve")

    assert run.wait() == "failed"
    assert "Nothing changed. Release 'a' was ingested after this run" in outcome(run, "plan", "failure")
    assert_matches_oracle(scene.corpus, [scene.b, new_a])


def test_a_withdrawal_that_restores_more_than_was_previewed_goes_ahead_and_says_so(scene):
    run = scene.trigger("withdraw", release="a")
    question(run)
    c = make_release(scene.landing, "c", [text(0)])
    c.ingest(scene.corpus)
    answer(run, "Approve")

    assert run.wait() == "success"
    assert outcome(run, "withdraw").splitlines()[-2:] == [
        "Approved by admin. The corpus changed after the preview:",
        "  documents that come back: 4, where 3 were approved",
    ]
    assert_matches_oracle(scene.corpus, [scene.b, c])


@pytest.mark.parametrize(("name", "choice"), [("withdrawn", "Approve"), ("excluded", "Reject")])
def test_a_change_that_has_grown_since_its_approval_asks_again(airflow, name, choice):
    scene = Scene(airflow, name)
    listed = make_release(scene.landing, "listed", [text(0), text(20)])
    run = scene.trigger("exclude", name="notice", copies_of=[listed.folder.name])
    assert question(run)["body"].startswith("1 kept document would go")
    scene.add("c", 20)
    answer(run, "Approve")

    assert "kept documents excluded: 2, where 1 were approved" in question(run, "exclude")["body"]
    assert scene.corpus.status().exclusions == []
    answer(run, choice, "exclude")

    assert run.wait() == "success"
    if choice == "Approve":
        assert "2 kept documents erased" in outcome(run, "exclude")
        assert (scene.corpus.status().excluded, scene.actions(run)) == (2, ["exclude"])
    else:
        assert outcome(run, "exclude").endswith("more than was approved, and admin rejected that.")
        assert (scene.corpus.status().exclusions, scene.actions(run)) == ([], [])
        assert scene.corpus.session().store.walk("work") == []


def test_a_cleared_run_never_takes_an_answer_to_an_old_question(scene):
    run = scene.trigger("withdraw", release="a")
    answer(run, "Reject")
    assert run.wait() == "success"
    make_release(scene.landing, "c", [text(0)]).ingest(scene.corpus)
    clear(run, "preview")

    if HAS_NOTES:
        assert "4 later documents would come back" in question(run)["body"]
        answer(run, "Reject")
        assert run.wait() == "success"
    else:
        assert run.wait() == "failed"
        assert outcome(run, "approve", "failure").endswith("Start a new run.")


def test_rows_that_were_not_restored_are_owed_until_maintenance_announces_them(scene):
    run = scene.trigger("withdraw", release="a", restore=False, ask=False)
    assert run.wait() == "success"
    said = outcome(run, "withdraw")
    assert "came back" not in said
    assert said.endswith("Owed to the published files: 3 rows. puffer_maintain writes them.")

    for events in ([("repair", "b", 5)], []):
        upkeep = scene.trigger("maintain")
        assert upkeep.wait() == "success"
        assert [(e["action"], e["release"], e["kept"]) for e in scene.airflow.events(upkeep)] == events
    assert_matches_oracle(scene.corpus, [scene.b])


def test_a_second_try_of_repair_announces_what_the_first_one_wrote(scene):
    scene.corpus.withdraw("a", restore=False)
    run = scene.trigger("maintain")
    assert run.wait() == "success"

    clear(run, "withdrawn.repair")

    assert run.wait() == "success"
    assert run.result("withdrawn.repair")["repaired"] == []
    assert [event["changed_releases"] for event in scene.airflow.events(run)] == [["b"], ["b"]]


def test_maintenance_that_leaves_a_problem_fails_and_names_it(scene):
    Path(scene.corpus.url, "data/b/x/y.parquet").write_bytes(b"damaged")
    (scene.b.folder / "x/y.parquet").unlink()

    run = scene.trigger("maintain")

    assert run.wait() == "failed"
    assert "data/b/x/y.parquet" in outcome(run, "withdrawn.check", "failure")


def test_the_preview_of_an_unblock_says_that_copies_come_back(scene):
    scene.corpus.withdraw("a", block=True)
    run = scene.trigger("withdraw", release="a", unblock=True)

    asked = question(run)
    assert asked["subject"] == "Unblock and withdraw a from withdrawn?"
    assert "copies of its documents would come back" in asked["body"]
    assert "3 documents would come back" in asked["body"]
    answer(run, "Approve")
    assert run.wait() == "success"
    assert_matches_oracle(scene.corpus, [scene.b])


def test_releases_are_reordered_once_and_with_an_event(scene):
    run = scene.trigger("reorder", release=["b"], priority=1)
    assert "The order: b, a." in question(run)["body"]
    answer(run, "Approve")

    assert run.wait() == "success"
    assert_matches_oracle(scene.corpus, [scene.a, dataclasses.replace(scene.b, priority=1)])
    (event,) = scene.airflow.events(run)
    assert (event["action"], event["displaced"], event["changed_releases"]) == ("reorder", 3, ["a", "b"])

    scene.corpus.reorder("b", priority=0)
    clear(run, "preview")
    assert run.wait() == "success"
    assert outcome(run, "preview").startswith("Nothing changed. Release 'b' was ingested or moved")
    assert_matches_oracle(scene.corpus, [scene.a, scene.b])


def test_a_storage_fault_that_outlasts_the_retries_is_named_until_the_run_is_cleared(airflow, tmp_path):
    release = overlapping(tmp_path, "stuck", 40)
    airflow.s3.fs.put(str(release.folder), f"{airflow.corpora['faulty'].landing}/stuck", recursive=True)
    airflow.proxy.fail(refusal(403, "AccessDenied"), "put", "/data/stuck/_success")

    run = airflow.client.trigger("puffer_ingest", corpus="faulty", release="stuck")
    assert run.wait() == "failed"
    assert outcome(run, "publish", "failure").startswith("Failed in publish. No retry is left.")

    airflow.proxy.mend()
    clear(run, "publish")
    assert run.wait() == "success"
    assert "Ingested stuck " in outcome(run, "publish")


@pytest.mark.skipif(not HAS_NOTES, reason="Airflow 3.3 lets no task write a note.")
def test_a_task_that_was_stopped_from_outside_is_named(scene):
    with scene.airflow.holding("signing"):
        run = scene.ingest(overlapping(scene.landing, "c", 4))
        wait_until("the plan", lambda: states(run)["sign"] == "scheduled")
        run.client.call("PATCH", f"{run.path}/taskInstances/sign/0", {"new_state": "failed"})
        assert run.wait() == "failed"

    assert run.details()["note"].endswith(
        "Failed in sign. If its log gives no cause, it was stopped or it lost its worker."
    )


def test_the_manuals_dag_tokenises_only_what_changed(scene):
    manual = (Path(__file__).parents[2] / "docs/airflow.md").read_text()
    (code,) = [
        block for block in re.findall("```python\n(.*?)```", manual, re.DOTALL) if "take_snapshot" in block
    ]
    (scene.airflow.home / "dags/tokenise_changes.py").write_text(code.replace('"web"', f'"{scene.name}"'))
    client = scene.airflow.client
    wait_until("the DAG", lambda: client.listing("dags", "dags", dag_id_pattern="tokenise_changes"))

    def tokenised_after(change):
        before = len(client.runs("tokenise_changes"))
        assert change().wait() == "success"
        (run,) = wait_until("its run", lambda: client.runs("tokenise_changes")[before:])
        assert run.wait() == "success"
        urls = run.result("snapshot_files")
        for url in urls:
            scene.airflow.assert_logs(run, "tokenise", f"tokenising {url}")
        assert client.call("GET", "variables/last_snapshot")["value"] == run.result("take_snapshot")
        return sorted(Path(url).read_bytes() for url in urls)

    def published(*releases):
        files = (Path(url) for url in scene.corpus.files())
        return sorted(
            file.read_bytes() for file in files if any(f"/data/{r}/" in str(file) for r in releases)
        )

    try:
        c, d, empty = (overlapping(scene.landing, name, at) for name, at in (("c", 10), ("d", 20), ("e", 20)))
        assert tokenised_after(lambda: scene.ingest(c)) == published("a", "b", "c")
        assert tokenised_after(lambda: scene.ingest(d)) == published("d")
        assert tokenised_after(lambda: scene.ingest(empty)) == []
        assert tokenised_after(lambda: scene.trigger("withdraw", release="a", ask=False)) == published("b")
    finally:
        client.call("PATCH", "dags/tokenise_changes", {"is_paused": True})
