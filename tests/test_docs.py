"""The manual's examples run and print what it says, its references are complete, and its links resolve.

CONTRIBUTING.md says what each kind of block means, and the state in which a section starts.
"""

import inspect
import json
import os
import re
from pathlib import Path

import pytest

import puffer_core
from docs import make_reference
from puffer_core import Corpus, ExcludeReport, IngestReport, WithdrawReport, errors, results
from puffer_core.airflow import demo, embedded
from puffer_core.airflow.config import Config, CorpusConfig
from puffer_core.catalog import manifest, records, snapshots
from puffer_core.index import layout
from puffer_core.reports import results as report_results
from tests.support.examples import CHECKS, RUNNERS

ROOT = Path(__file__).parents[1]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
START = "docs/first-run.md#ingest-two-releases"
FENCE = re.compile(r"^```(.*?)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def anchor(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def blocks_by_section(kinds):
    sections = {}
    for page in PAGES:
        for section in re.split(r"^## ", read(page).removeprefix("# "), flags=re.MULTILINE):
            if blocks := [(kind, code) for kind, code in FENCE.findall(section) if kind in kinds]:
                sections[f"{page}#{anchor(section.splitlines()[0])}"] = blocks
    return sections


EXAMPLES, CHECKED = blocks_by_section(RUNNERS), blocks_by_section(CHECKS)


@pytest.fixture(autouse=True)
def new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def repeat_the_demo_without_airflow():
    demo.prepare_samples(Path(".demo"))
    corpus, landing = Corpus(".demo/corpus"), Path(".demo/landing")
    reports = [corpus.ingest(landing / form["release"], **form) for form in demo.INGESTS]
    lists = [landing / path for path in demo.EXCLUSION["passages"]]
    return reports, corpus.exclude(**demo.EXCLUSION | {"passages": lists})


def test_the_demo_shows_a_priority_and_an_exclusion():
    ingests, exclusion = repeat_the_demo_without_airflow()

    assert [report.displaced > 100 for report in ingests] == [False, False, False, True]
    assert exclusion.excluded_by_release == {"curated": 3}


@pytest.mark.parametrize("page", PAGES)
def test_every_block_names_its_kind(page):
    kinds = [*RUNNERS, *CHECKS, "text", "mermaid"]
    assert [code for kind, code in FENCE.findall(read(page)) if kind not in kinds] == [], (
        f"Use one of {kinds}."
    )


@pytest.mark.parametrize("section", EXAMPLES)
def test_examples_do_what_the_manual_says(section, request, monkeypatch):
    blocks = EXAMPLES[section]
    all_code = "".join(code for _, code in blocks)
    if "s3://" in all_code:
        s3 = request.getfixturevalue("s3")
        s3.fs.mkdirs("corpora", exist_ok=True)
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.secret)
    if ".demo/" in all_code:
        repeat_the_demo_without_airflow()
    elif section != START:
        blocks = EXAMPLES[START] + blocks
    for kind, code in blocks:
        RUNNERS[kind](code)


@pytest.mark.parametrize("section", CHECKED)
def test_blocks_that_are_not_run_name_what_exists(section):
    for kind, code in CHECKED[section]:
        CHECKS[kind](code)


def test_the_bundles_are_those_of_the_embedded_airflow():
    (listed,) = re.findall(r"BUNDLE_CONFIG_LIST='(.*?)'", read("docs/deployment.md"), re.DOTALL)
    assert sorted(json.loads(listed), key=str) == sorted(embedded.BUNDLES, key=str)


def test_the_reference_is_current():
    assert read("docs/python.md") == make_reference.page(), "Run `python -m docs.make_reference`."


def test_the_reference_describes_every_argument():
    (shared, *entries) = re.split("^### ", make_reference.page(), flags=re.MULTILINE)
    described = {entry.split()[0]: set(re.findall(r"`(\w+)`", shared + entry)) for entry in entries}
    for name, method in make_reference.corpus_methods().items():
        if callable(method):
            assert inspect.signature(method).parameters.keys() - {"self"} <= described[f"Corpus.{name}"]


@pytest.mark.parametrize("module", [errors, results, report_results])
def test_every_result_and_error_is_exported(module):
    classes = [kind for _, kind in inspect.getmembers(module, inspect.isclass)]
    final = {
        kind.__name__ for kind in classes if kind.__module__ == module.__name__ and not kind.__subclasses__()
    }
    assert final <= set(puffer_core.__all__)


def test_the_readme_leads_to_every_page():
    assert {*PAGES} - {"README.md"} <= set(re.findall(r"\]\(([^)#]+)", read("README.md")))


@pytest.mark.parametrize(
    ("page", "kinds"),
    [
        ("docs/first-run.md", [IngestReport]),
        ("docs/withdrawing.md", [WithdrawReport]),
        ("docs/exclusions.md", [ExcludeReport]),
        ("docs/format.md", [manifest.Exclusion, manifest.Snapshot, snapshots.ListedFile]),
        ("docs/airflow.md", [Config, CorpusConfig]),
        ("docs/format.md", [manifest.Manifest, manifest.Settings, manifest.Commit, manifest.Release]),
        ("docs/format.md", [manifest.SegmentRef, manifest.Withdrawal, manifest.Unpublished]),
        ("docs/format.md", [records.ReleaseRecord, records.Reading, records.FileRecord, records.Chunk]),
        ("docs/format.md", [layout.Segment, layout.Part, layout.SignatureFile]),
    ],
)
def test_every_field_is_named(page, kinds):
    named = set(re.findall(r"`\[?(\w+)[`.]", read(page)))
    assert {field for kind in kinds for field in kind.__struct_fields__} <= named


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    def resolves(link):
        path, _, fragment = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        if not fragment or not target.is_file():
            return target.exists()
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(target)), re.MULTILINE)
        return fragment in map(anchor, headings)

    links = re.findall(r'(?:\]\(|src=")([^)"\s]+)', FENCE.sub("", read(page)))
    assert [link for link in links if "://" not in link and not resolves(link)] == []
