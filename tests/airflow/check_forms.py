"""Airflow's own forms, notes, logs and approval page, in a browser. `make test-airflow` runs this.

With PUFFER_SCREENSHOTS set to a folder, it also saves each view there, narrow and wide, light and dark.
"""

import os
import re
from itertools import product

import pytest
from playwright.sync_api import expect

from puffer_core.airflow.client import wait_until
from tests.airflow.plugin.conftest import browser, logged_in, page  # noqa: F401
from tests.support.airflow import question
from tests.support.oracle import assert_matches_oracle
from tests.support.scenes import overlapping

NAME = "a <img src=x onerror=alert(1)> {{ 7*7 }}"
REASON = "<b>asked</b> ![](x) `$(id)` www.example.org " + "and a long story " * 12 + "ends"
NARROW, WIDE = {"width": 390, "height": 844}, {"width": 1280, "height": 720}


class Tab:
    def __init__(self, tab, airflow):
        self.page, self.airflow, self.dialog = tab, airflow, tab.get_by_role("dialog")

    def open_form(self, dag_id, corpus="withdrawn"):
        self.page.goto(f"/dags/{dag_id}")
        self.page.get_by_role("button", name="Trigger").first.click()
        if corpus:
            self.choose(corpus)

    def choose(self, corpus):
        self.dialog.get_by_role("combobox", name="Corpus").click()
        self.page.get_by_role("option", name=corpus).click()

    def fill(self, **fields):
        for name, value in fields.items():
            field = self.dialog.locator(f"[name=element_{name}]")
            field.fill(value)
            field.blur()

    def press_trigger(self):
        self.dialog.get_by_role("button", name="Trigger", exact=True).click()

    def submit(self, dag_id, **fields):
        before = len(self.airflow.client.runs(dag_id))
        self.fill(**fields)
        expect(self.dialog).not_to_contain_text("null")
        self.look(f"{dag_id} form", self.dialog.get_by_role("combobox", name="Corpus"))
        self.press_trigger()
        return wait_until("the run", lambda: self.airflow.client.runs(dag_id)[before:])[0]

    def trigger(self, dag_id, **fields):
        self.open_form(dag_id)
        return self.submit(dag_id, **fields)

    def visit(self, run, below=""):
        self.page.goto(f"/dags/{run.dag_id}/runs/{run.id}{below}")

    def assert_note(self, run, view, *words):
        """The first of `words` shows before the note is opened."""
        self.visit(run)
        first_line = self.page.locator("p:has(> strong)", has_text=words[0]).first
        expect(first_line).to_be_visible()
        self.look(f"run {view}", first_line)
        first_line.click()
        for shown in words:
            expect(self.dialog).to_contain_text(shown)
        expect(self.dialog.locator("img, a")).to_have_count(0)
        self.look(f"note {view}")

    def decide(self, run, choice, *words):
        question(run)
        self.visit(run, "/tasks/approve/required_actions")
        for shown in words:
            expect(self.page.locator("body")).to_contain_text(shown)
        expect(self.page.locator("body")).not_to_contain_text("Dry run")
        expect(self.page.get_by_role("link", name="example.org")).to_have_count(0)
        self.look(f"{run.dag_id} approval", self.page.get_by_text("Reason:"))
        buttons = {
            name: self.page.get_by_role("button", name=re.compile(f"^{name}"))
            for name in ("Approve", "Reject")
        }
        for element in (*buttons.values(), self.page.get_by_text("Reason:")):
            box = element.bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] <= WIDE["width"]
        buttons[choice].click()
        assert run.wait() == "success"

    def look(self, view, element=None):
        if folder := os.environ.get("PUFFER_SCREENSHOTS"):
            for size, scheme in product((NARROW, WIDE), ("dark", "light")):
                self.page.set_viewport_size(size)
                self.page.emulate_media(color_scheme=scheme)
                if element:
                    element.scroll_into_view_if_needed()
                self.page.wait_for_timeout(500)
                self.page.screenshot(path=f"{folder}/{view} {size['width']} {scheme}.png")


@pytest.fixture
def tab(page, airflow):  # noqa: F811
    page.set_viewport_size(WIDE)
    return Tab(page, airflow)


def test_a_release_is_ingested_and_withdrawn_from_the_forms(tab, airflow):
    corpus, landing = airflow.emptied("withdrawn")
    a, b = overlapping(landing, NAME, 0), overlapping(landing, "b", 2)

    ingest = tab.trigger("puffer_ingest", release=NAME, inputs=a.folder.name, memory="512MB")
    assert ingest.wait() == "success"
    tab.assert_note(
        ingest, "ingested", f"Ingest {NAME} into withdrawn — ", f"Ingested {NAME} (version", "kept: 5"
    )
    b.ingest(corpus)
    assert_matches_oracle(corpus, [a, b])

    withdrawal = tab.trigger("puffer_withdraw", release=NAME, reason=REASON)
    asked = (f"Withdraw {NAME} from withdrawn?", "3 later documents would", f"Reason: {REASON}")
    tab.decide(withdrawal, "Approve", *asked)
    tab.assert_note(
        withdrawal, "withdrawn", "— Withdrew a", "3 later documents came back", "Approved by admin."
    )
    assert_matches_oracle(corpus, [b])


def test_an_exclusion_is_rejected_and_a_reordering_approved(tab, airflow):
    corpus, landing = airflow.emptied("withdrawn")
    a, b = overlapping(landing, "a", 0), overlapping(landing, "b", 2)
    for release in (a, b):
        release.ingest(corpus)

    exclusion = tab.trigger("puffer_exclude", name="notice", copies_of=a.folder.name)
    tab.decide(exclusion, "Reject", "Exclude notice from withdrawn?", "5 kept documents would go")
    tab.assert_note(exclusion, "rejected", "Nothing changed. admin rejected it.")
    assert_matches_oracle(corpus, [a, b])

    reordering = tab.trigger("puffer_reorder", release="b", priority="5")
    tab.decide(reordering, "Approve", "Give b priority 5 in withdrawn?", "The order: b, a.")
    assert [release.name for release in corpus.status().releases] == ["b", "a"]


@pytest.mark.parametrize(("name", "value"), [("memory", "lots"), ("release", "  ")])
def test_the_form_refuses_a_bad_value_and_names_its_field(tab, airflow, name, value):
    before = len(airflow.client.runs("puffer_ingest"))
    tab.open_form("puffer_ingest")
    tab.fill(**{"release": "r", name: value})
    tab.press_trigger()

    expect(tab.page.locator("body")).to_contain_text(f"Invalid input for param {name}")
    tab.look(f"refused {name}", tab.page.get_by_text("Invalid input for param").first)
    assert len(airflow.client.runs("puffer_ingest")) == before


def test_the_form_raises_0_workers_to_1(tab):
    tab.open_form("puffer_ingest")
    tab.fill(workers="0")
    expect(tab.dialog.locator("[name=element_workers]")).to_have_value("1")


def test_a_watchers_run_that_failed_says_why_and_can_be_edited(tab, airflow, tmp_path):
    landing, corpus = airflow.corpora["watched"].landing, airflow.corpus("watched")
    for name in ("odd", "other"):
        airflow.s3.fs.pipe_file(f"{landing}/{name}/rows.jsonl", b'{"text": "a row"}\nnot JSON\n')
    airflow.s3.fs.touch(f"{landing}/odd/_SUCCESS")
    (failed,) = wait_until(
        "the ingest",
        lambda: [r for r in airflow.client.runs("puffer_ingest") if r.id.startswith("watched:odd:")],
    )
    assert failed.wait() == "failed"
    advice = "with “Bad rows” set to quarantine"

    tab.assert_note(airflow.client.runs("puffer_watch")[0], "watched", "Found odd for watched.")
    tab.assert_note(failed, "failed", "Failed in sign.", advice)
    tab.visit(failed, "/tasks/sign/mapped/0")
    expect(tab.page.get_by_text(advice)).to_be_visible()
    expect(tab.page.locator("body")).not_to_contain_text("task_runner.py")
    tab.look("log of a mistake", tab.page.get_by_text(advice))

    tab.visit(failed)
    tab.page.get_by_role("button", name="Trigger").last.click()
    tab.page.get_by_role("menuitem", name="Edit config and trigger").click()
    tab.dialog.get_by_role("combobox", name="Bad rows").click()
    tab.page.get_by_role("option", name="quarantine").click()
    edited = tab.submit("puffer_ingest", release="other")

    assert edited.wait() == "success"
    assert [(release.name, release.kept) for release in corpus.status().releases] == [("other", 1)]


def test_maintenance_is_for_all_corpora_unless_one_is_chosen(tab, airflow):
    corpus, landing = airflow.emptied("withdrawn")
    overlapping(landing, "a", 0).ingest(corpus)

    tab.open_form("puffer_maintain", corpus=None)
    expect(tab.dialog).to_contain_text("all corpora")
    run = tab.submit("puffer_maintain")

    assert run.wait() == "success"
    tab.assert_note(run, "maintained", "Maintain all corpora", "withdrawn: Freed", "all is sound")
