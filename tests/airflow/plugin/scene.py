"""The corpus that the pages are tested on, with markup in every name, and ways to ask for its pages."""

import json

import httpx

from puffer_core.airflow.client import Client
from tests.reports.support import MARKUP, Page, edited, write_release
from tests.support.releases import text

RELEASE, FILE, ID = f"release {MARKUP} #?&%41", f"file {MARKUP}.parquet", f"id {MARKUP}"
ORIGINAL = f"text {MARKUP} {text(1, 200)}"
MUCH_COPIED, COPIES = text("copied", 300), 25


def fill(corpus, folder):
    first = write_release(folder / "a.parquet", "first", [ORIGINAL, text(2), text("taken down")])
    corpus.ingest(first, release="first")
    texts = [edited(ORIGINAL, f"edit {MARKUP}"), text(3)]
    corpus.ingest(write_release(folder / FILE, "", texts, [ID, "new"]), release=RELEASE)
    copies = [MUCH_COPIED, *(f"{MUCH_COPIED} {text(at, at)}" for at in range(COPIES))]
    corpus.ingest(write_release(folder / "b.parquet", "copies", copies), release="copies", priority=1)
    corpus.ingest(write_release(folder / "c.parquet", "gone", [text(4)]), release="gone")
    corpus.withdraw("gone", reason=f"reason {MARKUP}")
    corpus.snapshot("pinned", reason=f"snapshot {MARKUP}")
    (folder / "ids.txt").write_text("first/2\nnobody")
    corpus.exclude(name="notice", ids=folder / "ids.txt", reason=f"letter {MARKUP}")


def token_of(airflow, user):
    client = Client(airflow.url, user, json.loads((airflow.home / "passwords.json").read_text())[user])
    client.close()
    return client.token


def request(airflow, method, path, token, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.request(method, airflow.url + path, headers=headers, timeout=600, trust_env=False, **options)


def get(airflow, path):
    response = request(airflow, "GET", path, airflow.client.token)
    return response.status_code, Page(response.text).text
