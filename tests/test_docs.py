"""The manual's examples run and print what it says, its references are complete, and its links resolve.

Every block names its kind:

    sh, python                    must succeed
    console, pycon                must also print what they show, where `...` stands for any text
    toml, http                    a config file that must load; a request that its DAG's form must accept
    sh not-run, python not-run    need a GPU, a cluster, a download or minutes; what they name must exist
    text, mermaid                 are not code

Each section starts in a new folder, with the corpus of the first run, or what `make run` leaves in .demo.
"""

import json
import os
import re
from pathlib import Path

import pytest

from puffer_core import Corpus, ExcludeReport, IngestReport, WithdrawReport
from puffer_core.airflow import demo, embedded
from puffer_core.airflow.config import Config, CorpusConfig
from puffer_core.catalog import manifest, records, snapshots
from puffer_core.index import layout
from puffer_core.options import ExcludeOptions, IngestOptions, WithdrawOptions, options_of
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
        for name in demo.prepare_samples(Path(".demo"))[:-1]:
            Corpus(".demo/corpus").ingest(f".demo/landing/{name}", release=name)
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


@pytest.mark.parametrize(
    ("page", "kind"),
    [
        ("docs/first-run.md", IngestOptions),
        ("docs/withdrawing.md", WithdrawOptions),
        ("docs/exclusions.md", ExcludeOptions),
    ],
)
def test_every_option_is_named(page, kind):
    flags = set(re.findall(r"--(?:no-)?([a-z-]+)", read(page) + read("docs/first-run.md")))
    assert {option.name.replace("_", "-") for option in options_of(kind)} - {"inputs"} <= flags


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
