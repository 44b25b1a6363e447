"""`puffer_ingest` and `puffer_maintain` under a real scheduler."""

from pathlib import Path

import pytest

from puffer_core import Corpus, __version__
from tests.support.airflow import HAS_NOTES, outcome, states
from tests.support.oracle import assert_matches_oracle, published
from tests.support.proxy import refusal
from tests.support.releases import Texts, make_release
from tests.support.scenes import overlapping
from tests.support.scoring import longest_first

pytestmark = pytest.mark.xdist_group("airflow")

ODD_NAME = "{{ 7*7 }} $(id)"


@pytest.fixture(scope="module")
def ingested(airflow):
    """A release that is cut into two shares and meets a passing fault, on top of a small one."""
    landing, texts = Path(airflow.corpora["ingested"].landing), Texts(1)
    first = make_release(landing, "first", [texts.next() for _ in range(60)])
    airflow.corpus("ingested").ingest(first.folder, release="first", quality_function=longest_first)
    files = {f"{{{{ ds }}}}/{part}.parquet": [texts.next() for _ in range(3)] for part in range(70)}
    second = make_release(landing, ODD_NAME, files).folder.rename(landing / ODD_NAME)
    (airflow.home / "fault").touch()
    run = airflow.client.trigger(
        "puffer_ingest", corpus="ingested", release=ODD_NAME, quality_function="os:abort"
    )
    assert run.wait() == "success"
    return run, {"first": first.folder, ODD_NAME: second}


def test_it_gives_what_the_python_api_gives(airflow, ingested, tmp_path):
    corpus = airflow.corpus("ingested")
    direct = Corpus(tmp_path / "direct", rule=corpus.rule, fanout=2)
    for name, folder in ingested[1].items():
        direct.ingest(folder, release=name, quality_function=longest_first)

    assert corpus.removals(ODD_NAME).count_rows() > 50
    assert corpus.removals(ODD_NAME).to_table() == direct.removals(ODD_NAME).to_table()
    assert published(corpus.url) == published(direct.url)


def test_stages_fan_out_and_signing_goes_to_its_own_queue_and_pool(ingested):
    tasks = ingested[0].tasks()

    for stage in ("sign", "dedup_internal", "screen_history", "write"):
        assert sorted(task["map_index"] for task in tasks if task["task_id"] == stage) == [0, 1]
    assert {task["task_id"] for task in tasks if task["queue"] == "gpu"} == {"sign"}
    assert {task["task_id"] for task in tasks if task["pool"] == "signing"} == {"sign"}


def test_a_passing_fault_is_retried(ingested):
    assert sorted(task["try_number"] for task in ingested[0].tasks() if task["task_id"] == "sign") == [1, 2]


def test_a_run_on_s3_through_a_connection_is_retried_after_a_storage_fault(airflow, tmp_path):
    release, proxy = overlapping(tmp_path, "r", 0), airflow.proxy
    airflow.s3.fs.put(str(release.folder), f"{airflow.corpora['faulty'].landing}/r", recursive=True)
    # A refusal that the client does not retry by itself, in the middle of the stages.
    proxy.fail(refusal(403, "AccessDenied"), "put", "/verify-0.json", times=1)

    run = airflow.client.trigger("puffer_ingest", corpus="faulty", release="r")

    assert run.wait() == "success"
    assert [(t["task_id"], t["try_number"]) for t in run.tasks() if t["try_number"] > 1] == [("commit", 2)]
    assert len(proxy.seen("put", "/dedup_internal-0/0.json")) == 1
    assert "Ingested r " in outcome(run, "publish")
    assert_matches_oracle(airflow.corpus("faulty"), [release], airflow.s3.options)


def test_a_full_tier_is_compacted_in_its_own_pool(airflow, ingested):
    (merging,) = (task for task in ingested[0].tasks() if task["task_id"] == "compact")
    assert (merging["state"], merging["pool"]) == ("success", "merging")
    assert ingested[0].result("commit_compaction") == 1
    assert [segment.level for segment in airflow.corpus("ingested").status().segments] == [1]


def test_provenance_is_in_xcom_in_the_event_and_in_the_corpus(airflow, ingested):
    run, record = ingested[0], airflow.corpus("ingested").provenance(ODD_NAME)
    report, (event,) = run.result("publish"), airflow.events(run)

    assert record.run_id.startswith(f"puffer_ingest/{run.id}@")
    expected = {"release": ODD_NAME, "run_id": record.run_id, "input_digest": record.input_digest}
    expected |= {"documents": 210, "commit": 3, "code_version": __version__, "device": record.device}
    assert expected.items() <= report.items()
    assert (
        expected | {"action": "ingest", "corpus": "ingested", "rule": report["rule"]}
    ).items() <= event.items()
    digests = run.result("sign", 0)["input_digests"] | run.result("sign", 1)["input_digests"]
    assert digests == {file.path: file.digest for file in record.files}


def test_logs_show_progress_and_a_summary_and_the_run_is_labelled(airflow, ingested):
    run = ingested[0]

    airflow.assert_logs(run, "sign", "documents signed on")
    airflow.assert_logs(run, "publish", f"Ingested {ODD_NAME} (version 3")
    assert outcome(run, "publish").startswith(f"Ingested {ODD_NAME} (version 3")
    assert not HAS_NOTES or run.details()["note"].startswith(r"**Ingest {{ 7\*7 }} \$(id) into ingested**")


def test_a_mistake_fails_at_once_with_its_message(airflow, ingested):
    mistakes = {
        "matches no files": {"release": "absent"},
        "outside the corpus's input locations": {"release": "r", "inputs": ["../withdrawn"]},
        "A name is no glob": {"release": "fir*"},
        "or turn on “Replace”.": {"release": "first", "inputs": [ODD_NAME]},
    }
    runs = {
        words: airflow.client.trigger("puffer_ingest", corpus="ingested", **conf)
        for words, conf in mistakes.items()
    }

    for words, run in runs.items():
        assert run.wait() == "failed"
        assert [(t["task_id"], t["try_number"]) for t in run.tasks() if t["state"] == "failed"] == [
            ("plan", 1)
        ]
        assert words in outcome(run, "plan", "failure")
        airflow.assert_logs(run, "plan", words)
        airflow.assert_logs(run, "plan", "Task exited")
        assert not any("error_detail" in record for record in airflow.logged(run, "plan"))
        assert airflow.events(run) == []


@pytest.mark.parametrize(
    "conf",
    [{}, {"release": " "}]
    + [
        {"release": "r"} | one
        for one in ({"corpus": "/etc"}, {"workers": "many"}, {"workers": 0}, {"memory": "lots"})
    ],
)
def test_the_form_refuses_what_it_does_not_offer(airflow, conf):
    with pytest.raises(ValueError, match="with 400"):
        airflow.client.trigger("puffer_ingest", **conf)


def test_maintenance_repairs_compacts_collects_and_checks(airflow, tmp_path):
    corpus = airflow.corpus("maintained")
    releases = [overlapping(tmp_path, name, 2 * at) for at, name in enumerate("abcd")]
    for release in releases:
        release.ingest(corpus)
    corpus.withdraw("a")
    Path(corpus.url, "data/d/x/y.parquet").write_bytes(b"damaged")

    run = airflow.client.trigger("puffer_maintain", corpus="maintained", everything=True)

    assert run.wait() == "success"
    assert run.result("maintained.repair")["repaired"]
    assert run.result("maintained.gc")["objects"] > 0
    assert run.result("maintained.check")["ok"]
    assert states(run)["page.repair"] == "skipped"
    assert outcome(run, "summarise").startswith("maintained: Repaired 1 problem. Committed 1 merge. Freed")
    assert [(event["action"], event["changed_releases"]) for event in airflow.events(run)] == [
        ("repair", ["d"])
    ]
    assert len(corpus.status().segments) == 1
    assert_matches_oracle(corpus, releases[1:])
