import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from puffer_core.airflow.embedded import USER
from tests.airflow.plugin.scene import fill

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE = 600_000  # milliseconds; only a failure waits this long


# Not for the session: Playwright keeps an event loop running, which other tests would trip over.
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("No Chromium is on PATH.")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET, timeout=PATIENCE)


@pytest.fixture(scope="package")
def corpus(airflow, tmp_path_factory):
    fill(corpus := airflow.corpus("page"), tmp_path_factory.mktemp("page"))
    return corpus


def log_in(page, airflow):
    page.locator("input[name=username]").fill(USER)
    page.locator("input[name=password]").fill(airflow.password)
    page.locator("button[type=submit]").click()


@pytest.fixture(scope="module")
def logged_in(browser, airflow):
    context = browser.new_context(base_url=airflow.url)
    context.set_default_timeout(PATIENCE)
    page = context.new_page()
    page.goto("/")
    log_in(page, airflow)
    expect(page.get_by_role("link", name="Corpus")).to_be_visible()
    page.close()
    return context


@pytest.fixture
def page(logged_in, airflow):
    """Fails a test in which a dialog opens, or anything is asked of another server."""
    page, surprises = logged_in.new_page(), []
    page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda r: r.url.startswith((airflow.url, "data:", "blob:")) or surprises.append(r.url))
    yield page
    page.close()
    assert not surprises
