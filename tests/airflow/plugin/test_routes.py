"""Who may see which page, and what a mistake gets."""

import re
from pathlib import Path

import pytest

from tests.airflow.plugin.scene import ORIGINAL, get, request, token_of
from tests.reports.support import Page, write_release
from tests.support.releases import text

pytestmark = pytest.mark.xdist_group("airflow")

WITHDRAW = "/puffer/page/withdraw?name=first"
ROUTES = [
    ("GET", "/puffer/"),
    ("GET", "/puffer/page/"),
    ("GET", "/puffer/page/exclusions"),
    ("GET", "/puffer/page/removals"),
    ("GET", "/puffer/page/clusters"),
    ("GET", "/puffer/page/cluster?release=first&file=a.parquet&row=0"),
    ("GET", "/puffer/page/sample"),
    ("GET", "/puffer/page/release?name=first"),
    ("GET", "/puffer/page/explain?id=first/0"),
    ("POST", "/puffer/page/explain"),
    ("GET", WITHDRAW),
]


def test_every_route_needs_the_right_to_read_the_ingest_dag(airflow, corpus):
    source = Path(__file__).parents[3] / "puffer_core/airflow/plugin/app.py"
    assert len(re.findall(r"^@app\.", source.read_text(), re.MULTILINE)) == len(ROUTES)
    refusals = [(None, 401, "not logged in"), (token_of(airflow, "guest"), 403, "right to read the DAG")]
    for method, path in ROUTES:
        for token, status, says in refusals:
            response = request(airflow, method, path, token)
            assert (response.status_code, says in Page(response.text).text) == (status, True), path
            assert ORIGINAL[-40:] not in response.text
    for path in ("openapi.json", "docs", "redoc"):
        assert request(airflow, "GET", f"/puffer/{path}", None).status_code == 404


def test_a_read_only_user_sees_everything_and_can_withdraw_nothing(airflow, corpus):
    reader = token_of(airflow, "reader")
    for method, path in ROUTES:
        assert request(airflow, method, path, reader).status_code == (403 if path == WITHDRAW else 200), path
    pages = [
        request(airflow, "GET", "/puffer/page/release?name=first", one)
        for one in (reader, airflow.client.token)
    ]
    assert ["Withdraw…" in page.text for page in pages] == [False, True]
    assert "right to trigger" in request(airflow, "GET", WITHDRAW, reader).text
    run = {"logical_date": None, "conf": {"corpus": "page", "release": "first", "ask": False}}
    assert (
        request(airflow, "POST", "/api/v2/dags/puffer_withdraw/dagRuns", reader, json=run).status_code == 403
    )


def test_only_configured_corpora_are_served(airflow, corpus):
    for name in ("other", "corpora%5Cingested", "s3:"):
        status, says = get(airflow, f"/puffer/{name}/")
        assert (status, "is configured" in says) == (404, True)


def test_a_mistake_gets_a_page_that_names_it(airflow, corpus):
    for path, status, says in [
        ("release?name=gone", 404, "was withdrawn on"),
        ("explain?id=gone/0", 404, "'gone', withdrawn on"),
        ("removals?release=typo", 404, "There is no release"),
        ("removals?page=x", 422, "page: Input should be a valid integer"),
        ("cluster?release=first&file=a.parquet&row=9", 404, "has no row 9"),
        ("elsewhere", 404, "no such page"),
        ("release", 422, "name: Field required"),
        ("explain?file=a.parquet&row=x", 422, "row: Input should be a valid integer"),
        ("explain?file=a.parquet", 404, "Give one of"),
    ]:
        found = get(airflow, f"/puffer/page/{path}")
        assert (found[0], says in found[1]) == (status, True), path
    too_long = request(
        airflow, "POST", "/puffer/page/explain", airflow.client.token, data={"text": "x" * 2**23}
    )
    assert (too_long.status_code, "too long for this form" in Page(too_long.text).text) == (413, True)


def test_a_block_takes_text_off_pages_that_were_seen_before(airflow, corpus, tmp_path):
    secret = text("secret")
    corpus.ingest(write_release(tmp_path / "a.parquet", "secret", [secret] * 2), release="secret")
    pages = ["removals?release=secret", "release?name=secret", "sample", "clusters", "explain?id=secret/1"]
    paths = [f"/puffer/page/{page}" for page in (*pages, "cluster?release=secret&file=a.parquet&row=1")]
    assert all(secret[:40] in get(airflow, path)[1] for path in paths)
    corpus.withdraw("secret", block=True)
    for path in paths:
        _, shown = get(airflow, path)
        assert not any(secret[at : at + 20] in shown for at in range(len(secret) - 20))
        assert "block:secret has erased" in shown
