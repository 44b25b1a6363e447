"""Airflow's own trigger forms and approval page, in a browser. `make test-airflow` runs this."""

import re
from pathlib import Path

from playwright.sync_api import expect

from puffer_core.airflow.client import wait_until
from tests.airflow.plugin.conftest import browser, logged_in, page  # noqa: F401
from tests.support.airflow import states
from tests.support.oracle import assert_matches_oracle
from tests.support.scenes import overlapping

NAME = "a <img src=x onerror=alert(1)> {{ 7*7 }}"
REASON = "<b>asked</b> ![](x) `$(id)`"


def submit(tab, airflow, dag_id, **fields):
    tab.goto(f"/dags/{dag_id}")
    tab.get_by_role("button", name="Trigger").first.click()
    form = tab.get_by_role("dialog")
    form.get_by_role("combobox", name="Corpus").click()
    tab.get_by_role("option", name="withdrawn").click()
    for name, value in fields.items():
        form.locator(f"[name=element_{name}]").fill(value)
        form.locator(f"[name=element_{name}]").blur()
    expect(form).not_to_contain_text("null")
    form.get_by_role("button", name="Trigger", exact=True).click()
    return wait_until("the run", lambda: airflow.client.runs(dag_id))[0]


def test_a_release_is_ingested_and_withdrawn_from_the_forms(page, airflow):  # noqa: F811
    corpus, landing = airflow.corpus("withdrawn"), Path(airflow.corpora["withdrawn"].landing)
    a, b = overlapping(landing, NAME, 0), overlapping(landing, "b", 2)

    ingest = submit(page, airflow, "puffer_ingest", release=NAME, inputs=a.folder.name, memory="512MB")
    assert ingest.wait() == "success"
    b.ingest(corpus)
    assert_matches_oracle(corpus, [a, b])

    withdrawal = submit(page, airflow, "puffer_withdraw", release=NAME, reason=REASON)
    wait_until("the question", lambda: states(withdrawal)["approve"] == "awaiting_input")
    page.goto(f"/dags/puffer_withdraw/runs/{withdrawal.id}/tasks/approve/required_actions")
    for shown in (f"Withdraw {NAME} from withdrawn?", "3 later documents would", f"Reason: {REASON}"):
        expect(page.locator("body")).to_contain_text(shown)
    page.get_by_role("button", name=re.compile("^Approve")).click()

    assert withdrawal.wait() == "success"
    assert_matches_oracle(corpus, [b])
