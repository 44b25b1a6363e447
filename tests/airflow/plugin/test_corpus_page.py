import json
import re
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest
from playwright.sync_api import expect

from puffer_core.airflow.client import Client, DagRun, wait_until
from tests.reports.support import MARKUP, Page, edited, write_release
from tests.support.releases import text

pytestmark = pytest.mark.xdist_group("airflow")

RELEASE, FILE, ID = f"release {MARKUP} #?&%41", f"file {MARKUP}.parquet", f"id {MARKUP}"
ORIGINAL = f"text {MARKUP} {text(1, 200)}"
ROUTES = [
    ("GET", "/puffer/"),
    ("GET", "/puffer/page/"),
    ("GET", "/puffer/page/removals"),
    ("GET", "/puffer/page/release?name=first"),
    ("GET", "/puffer/page/explain?id=first/0"),
    ("POST", "/puffer/page/explain"),
    ("GET", "/puffer/page/withdraw?name=first"),
]


@pytest.fixture(scope="module")
def corpus(airflow, tmp_path_factory):
    folder, corpus = tmp_path_factory.mktemp("page"), airflow.corpus("page")
    first = write_release(folder / "a.parquet", "first", [ORIGINAL, text(2)])
    corpus.ingest(first, release="first")
    texts = [edited(ORIGINAL, f"edit {MARKUP}"), text(3)]
    corpus.ingest(write_release(folder / FILE, "", texts, [ID, "new"]), release=RELEASE)
    corpus.ingest(first, release="gone")
    corpus.withdraw("gone", reason=f"reason {MARKUP}")
    return corpus


def request(airflow, method, path, token, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.request(method, airflow.url + path, headers=headers, timeout=600, trust_env=False, **options)


def get(airflow, path):
    response = request(airflow, "GET", path, airflow.client.token)
    return response.status_code, Page(response.text).text


def assert_shows_as_text(frame, *texts):
    for shown in texts:
        expect(frame.locator("main")).to_contain_text(shown)
    expect(frame.locator("body script, img")).to_have_count(0)


def test_a_user_goes_from_the_corpus_to_a_pair(page, corpus):
    page.goto("/")
    page.get_by_role("link", name="Corpus").click()
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="page", exact=True).click()
    assert_shows_as_text(frame, RELEASE, f"reason {MARKUP}")
    frame.locator("#releases").get_by_role("link", name=RELEASE).click()
    assert_shows_as_text(frame, "Sample pairs", ID, FILE, f"text {MARKUP}")
    frame.get_by_role("link", name="Open this pair").click()
    assert_shows_as_text(frame, "Look up a document", ID, FILE, "first/0", "exact Jaccard")
    expect(frame.locator("ins")).to_have_text(f"edit {MARKUP}")
    expect(frame.locator("html")).to_have_css("color-scheme", "light")
    page.emulate_media(color_scheme="dark")
    expect(frame.locator("html")).to_have_css("color-scheme", "dark")


def test_a_user_looks_up_an_id_and_a_text(page, corpus):
    page.goto("/puffer/page/")
    page.get_by_label("Document id").fill(f"absent {MARKUP}")
    page.keyboard.press("Enter")
    assert_shows_as_text(page, "No document in any live release has the id")
    page.get_by_label("Document id").fill(ID)
    page.keyboard.press("Enter")
    assert_shows_as_text(page, "removed by an earlier release")
    page.get_by_label("Text", exact=True).fill(f"{text(3)} </textarea><img>")
    page.get_by_role("button", name="Find matches").click()
    assert_shows_as_text(page, "Your text", "new", "</textarea><img>")


def test_the_withdraw_form_starts_a_run_whose_tasks_link_back(page, corpus, airflow):
    page.goto("/plugin/puffer/puffer/page/")
    frame = page.frame_locator("iframe")
    frame.locator("#releases").get_by_role("link", name=RELEASE).click()
    frame.get_by_role("link", name="Withdraw").click()
    expect(frame.locator("form + script")).to_be_attached()  # which starts the run
    frame.get_by_label("Reason").fill(MARKUP)
    frame.get_by_role("button", name="Preview the withdrawal").click()
    page.wait_for_url(re.compile(f"^{airflow.url}/dags/puffer_withdraw/runs/"))
    expect(page.locator("iframe")).to_have_count(0)

    run = DagRun(airflow.client, "puffer_withdraw", unquote(page.url.split("/runs/")[1].split("/")[0]))
    asked = {"corpus": "page", "release": RELEASE, "reason": MARKUP, "block": False, "restore": True}
    assert asked.items() <= run.details()["conf"].items()
    links = f"{run.path}/taskInstances/preview/links"
    link = wait_until(
        "the link", lambda: airflow.client.call("GET", links)["extra_links"]["Release in the corpus"]
    )
    airflow.client.call("PATCH", run.path, {"state": "failed"})
    page.goto(link)
    expect(frame.get_by_role("heading", level=1)).to_have_text(RELEASE)


def test_every_route_needs_the_right_to_read_the_ingest_dag(airflow, corpus):
    source = Path(__file__).parents[3] / "puffer_core/airflow/plugin/app.py"
    assert len(re.findall(r"^@app\.(?!exception_handler)", source.read_text(), re.MULTILINE)) == len(ROUTES)
    guest = Client(airflow.url, "guest", json.loads((airflow.home / "passwords.json").read_text())["guest"])
    guest.close()
    for method, path in ROUTES:
        tokens = (None, guest.token, airflow.client.token)
        assert [request(airflow, method, path, token).status_code for token in tokens] == [401, 403, 200], (
            path
        )
    for path in ("openapi.json", "docs", "redoc"):
        assert request(airflow, "GET", f"/puffer/{path}", None).status_code == 404


def test_only_configured_corpora_are_served(airflow, corpus):
    for name in ("other", "corpora%5Cingested", "s3:"):
        status, says = get(airflow, f"/puffer/{name}/")
        assert (status, "is configured" in says) == (404, True)


def test_a_mistake_gets_a_page_that_names_it(airflow, corpus):
    for path, status, says in [
        ("release?name=gone", 404, "has been withdrawn"),
        ("release", 422, "name: Field required"),
        ("explain?file=a.parquet&row=x", 422, "row: Input should be a valid integer"),
        ("explain?file=a.parquet", 404, "Give one of"),
    ]:
        found = get(airflow, f"/puffer/page/{path}")
        assert (found[0], says in found[1]) == (status, True), path
    too_long = request(
        airflow, "POST", "/puffer/page/explain", airflow.client.token, data={"text": "x" * 2**23}
    )
    assert too_long.status_code == 413


def test_a_block_takes_text_off_pages_that_were_seen_before(airflow, corpus, tmp_path):
    secret = text("secret")
    corpus.ingest(write_release(tmp_path / "a.parquet", "secret", [secret] * 2), release="secret")
    paths = ["/puffer/page/removals", "/puffer/page/release?name=secret"]
    assert all(secret[:40] in get(airflow, path)[1] for path in paths)
    corpus.withdraw("secret", block=True)
    for path in paths:
        _, shown = get(airflow, path)
        assert secret[:40] not in shown
        assert "block:secret has erased" in shown
