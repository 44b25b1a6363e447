"""The Corpus page and the report, in a browser."""

import re
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from puffer_core.airflow.client import DagRun, wait_until
from tests.airflow.plugin.conftest import PATIENCE, log_in
from tests.airflow.plugin.scene import COPIES, FILE, ID, MUCH_COPIED, ORIGINAL, RELEASE, token_of
from tests.reports.support import MARKUP
from tests.support.airflow import question
from tests.support.releases import text

pytestmark = pytest.mark.xdist_group("airflow")

IN_AIRFLOW = "/plugin/puffer/puffer/page/"
# Whatever reaches outside its card or the window, or holds text that is wider than itself.
MISFITS = """() => [...document.querySelectorAll("main *")].filter((element) => {
    if (!element.checkVisibility() || element.closest("svg, .scroll, .histogram, option")) return false;
    const box = element.getBoundingClientRect();
    const room = (element.parentElement.closest(".card") ?? document.body).getBoundingClientRect();
    const mayClip = element.matches("input, select, textarea, .name");
    const spills = !mayClip && element.scrollWidth > element.clientWidth + 1;
    return box.width && (box.left < room.left - 1 || box.right > room.right + 1 || spills);
}).map((element) => element.outerHTML.slice(0, 120))"""


def assert_shows_as_text(frame, *texts):
    for shown in texts:
        expect(frame.locator("main")).to_contain_text(shown)
    expect(frame.locator("body script:not([nonce]), img")).to_have_count(0)


def search(frame, pasted):
    expect(frame.locator("footer")).to_be_attached()  # and so the page's scripts have run
    frame.get_by_label("Text", exact=True).fill(pasted)
    frame.get_by_role("button", name="Find matches").click()


def back(page):
    """Playwright's own waits for the window to load, which only its frame does."""
    page.evaluate("history.back()")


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
    page.get_by_label("Document id").fill(f" {ID} ")
    page.keyboard.press("Enter")
    assert_shows_as_text(page, "removed by an earlier release")
    search(page, f"{text(3)} </textarea><img>")
    assert_shows_as_text(page, "Your text", "new", "</textarea><img>")


def test_a_reviewer_pages_through_removals_and_opens_a_cluster(page, corpus):
    page.goto("/puffer/page/removals")
    page.get_by_label("Release").select_option("copies")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#estimates h2")).to_have_text(f"{COPIES} removals, the least alike first")
    assert_shows_as_text(page, "The witness is the earlier document", "Jaccard similarity is the share")
    first_page = page.locator(".side.after .id").all_inner_texts()

    page.locator("#pair-20").focus()
    page.keyboard.press("j")
    expect(page.locator("#pair-21")).to_be_focused()
    removals = sorted(corpus.removals("copies").to_table().to_pylist(), key=lambda row: row["similarity"])
    expect(page.locator(".side.after .id")).to_have_text([row["id"] for row in removals[20:]])
    assert first_page == [row["id"] for row in removals[:20]]
    page.locator(".jump a").first.click()

    middle = page.locator("#pair-1").get_by_text(MUCH_COPIED[700:760])
    expect(middle).to_be_hidden()
    page.locator("#pair-1").get_by_text("identical words").click()
    expect(middle).to_be_visible()

    page.get_by_role("link", name="Clusters").click()
    page.get_by_role("link", name="Open cluster").first.click()
    assert_shows_as_text(page, f"A cluster of {COPIES + 1} documents")
    expect(page.locator("#shared .text")).to_have_text(MUCH_COPIED)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#members .id")).to_have_text([f"copies/{row}" for row in range(21, COPIES + 1)])
    page.locator("#kept .id a").click()
    expect(page.locator("#results .text")).to_have_text(MUCH_COPIED)


def test_the_pages_show_what_was_done_to_the_corpus(page, corpus):
    page.goto("/puffer/page/")
    expect(page.locator("#releases tbody tr").first).to_contain_text(re.compile(r"1\s+copies\s+priority 1"))
    day = corpus.status().withdrawals[0].by.time[:10]
    expect(page.locator("#withdrawn td")).to_contain_text([day, f"reason {MARKUP}"])
    expect(page.locator("#snapshots tbody")).to_contain_text(re.compile(r"pinned\s+erasures changed"))
    page.get_by_role("link", name="See the receipts").click()
    receipt = page.locator(".receipt", has_text="notice")
    expect(receipt.locator("dd")).to_have_text(["1", "1", "1 of 2"])
    receipt.get_by_text("The text is still in 1 input").click()
    expect(receipt.get_by_text("a.parquet")).to_be_visible()
    assert_shows_as_text(page, f"letter {MARKUP}")


def test_a_text_that_finds_nothing_is_told_why(page, corpus):
    page.goto("/puffer/page/explain?search=elsewhere")
    assert_shows_as_text(page, "stayed in the tab where it was pasted")
    cuts = (ORIGINAL[:length] for length in range(len(ORIGINAL) * 3 // 4, 0, -20))
    search(page, next(cut for cut in cuts if corpus.explain(text=cut).nearest))
    assert_shows_as_text(
        page, "a Jaccard similarity of about 0.8 or more", "Nearest candidate", "exact Jaccard"
    )

    expect(page.get_by_role("button", name="Find matches")).to_be_enabled()
    # Laying out so much text would take the browser seconds.
    page.get_by_label("Text", exact=True).evaluate(
        "(box) => Object.defineProperty(box, 'value', {value: 'x'.repeat(9e6)})"
    )
    page.locator("#search").dispatch_event("submit")
    assert_shows_as_text(page, "too long for this form")


def test_back_reload_and_the_sidebar_keep_the_address_and_the_view_together(page, corpus):
    page.goto(IN_AIRFLOW + "explain")
    frame = page.frame_locator("iframe")
    search(frame, text(3))
    frame.get_by_role("link", name="new", exact=True).click()
    expect(frame.locator(".single")).to_be_visible()
    frame.get_by_role("link", name="Removals").click()
    frame.locator("#pair-9").get_by_role("link", name="Open this pair").click()
    expect(frame.get_by_text("Both texts in full")).to_be_visible()

    page.reload()
    expect(frame.get_by_text("Both texts in full")).to_be_visible()
    back(page)
    expect(frame.locator("#pair-9")).to_be_in_viewport()
    expect(page).to_have_url(IN_AIRFLOW + "removals")
    back(page)
    expect(frame.locator(".single")).to_be_visible()
    back(page)
    assert_shows_as_text(frame, "Your text", "no word differs")
    expect(frame.get_by_label("Text", exact=True)).to_have_value(text(3))

    page.get_by_role("link", name="Corpus").click()
    expect(frame.get_by_role("heading", level=1)).to_have_text("Corpora")
    back(page)
    assert_shows_as_text(frame, "Your text")


def test_a_copied_link_leads_through_the_login_or_says_what_is_lacking(browser, airflow, corpus):
    with browser.new_context(base_url=airflow.url) as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.goto("/puffer/page/explain?id=first%2F1&release=first")
        log_in(page, airflow)
        assert_shows_as_text(page.frame_locator("iframe"), text(2))

        context.add_cookies([{"name": "_token", "value": token_of(airflow, "guest"), "url": airflow.url}])
        page.goto("/puffer/page/removals")
        assert_shows_as_text(page, "needs the right to read the DAG puffer_ingest")


def test_nothing_is_cut_off_on_a_narrow_screen(page, logged_in, corpus, tmp_path):
    def assert_fits(shown):
        shown.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
        for width in (320, 390, 600):  # Airflow's sidebar leaves 320 of 390
            shown.set_viewport_size({"width": width, "height": 800})
            assert shown.evaluate(MISFITS) == [], (shown.url, width)

    pages = ["", "removals", "clusters", "exclusions", "sample", "release?name=first", "withdraw?name=first"]
    for name in (*pages, "cluster?release=first&file=a.parquet&row=0", "explain?id=copies/9"):
        page.goto(f"/puffer/page/{name}")
        assert_fits(page)
    corpus.report(output=tmp_path / "report.html")
    with logged_in.new_page() as report:
        report.goto((tmp_path / "report.html").as_uri())
        assert_fits(report)
        before, after = (
            report.locator(f"#pair-1 > .text.{side}").first.bounding_box() for side in ("before", "after")
        )
        assert (before["x"], before["width"]) == (after["x"], after["width"])


def test_the_withdraw_form_starts_a_run_that_is_linked_both_ways(page, corpus, airflow):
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
    question(run)
    page.goto(link)
    expect(frame.get_by_role("heading", level=1)).to_have_text(RELEASE)
    frame.get_by_role("link", name="Overview").click()
    frame.locator("#approvals").get_by_role("link", name=RELEASE).click()
    expect(page.get_by_role("button", name=re.compile("^Approve"))).to_be_visible()
    assert run.id in unquote(page.url)

    airflow.client.call("PATCH", run.path, {"state": "failed"})
    back(page)
    expect(frame.locator("#approvals[data-state=listed]")).to_be_attached()
    expect(frame.locator("#approvals")).to_be_hidden()
