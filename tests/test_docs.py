"""The manual's examples run and print what it says, its references are complete, and its links resolve.

`sh` and `python` blocks must succeed. `console` and `pycon` blocks must also print what they show, where
`...` stands for any text. Each section starts in a new folder. A block with no language is not run.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from puffer_core import IngestReport, WithdrawReport
from puffer_core.airflow.sample import write_samples
from puffer_core.cli import main
from puffer_core.index import layout, manifest
from puffer_core.options import IngestOptions, WithdrawOptions, options_of
from puffer_core.stages import records

ROOT = Path(__file__).parents[1]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
RUNNABLE = ["README.md", "docs/first-run.md", "docs/withdrawing.md", "docs/failures.md", "docs/format.md"]
START = "docs/first-run.md#ingest-two-releases"

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def anchor(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def examples_by_section():
    sections = {}
    for page in RUNNABLE:
        for section in re.split(r"^## ", read(page).removeprefix("# "), flags=re.MULTILINE):
            blocks = [(kind, code) for kind, code in FENCE.findall(section) if kind]
            if blocks:
                sections[f"{page}#{anchor(section.splitlines()[0])}"] = blocks
    return sections


EXAMPLES = examples_by_section()


def bash(script):
    done = subprocess.run(["bash", "-euc", script], capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def output_of(command):
        if not command.startswith("puffer "):
            return bash(command)
        # In this process, which spares importing the engine for every line.
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        capsys.readouterr()
        with suppress(SystemExit):
            main()
        return "".join(capsys.readouterr())

    def console(transcript):
        for exchange in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
            command, _, shown = exchange.partition("\n")
            printed = output_of(command)
            assert doctest.OutputChecker().check_output(shown, printed, LOOSELY), f"$ {command}\n{printed}"

    def pycon(transcript):
        example, complaints = doctest.DocTestParser().get_doctest(transcript, {}, "example", None, 0), []
        doctest.DocTestRunner(verbose=False, optionflags=LOOSELY).run(example, out=complaints.append)
        assert not complaints, "".join(complaints)

    runners = {"sh": bash, "python": lambda code: exec(code, {}), "console": console, "pycon": pycon}

    def run_section(section):
        for kind, code in EXAMPLES[section]:
            runners[kind](code)

    return run_section


@pytest.mark.parametrize("section", EXAMPLES)
def test_examples_do_what_the_manual_says(section, run, request, monkeypatch):
    if any("s3://" in code for _, code in EXAMPLES[section]):
        s3 = request.getfixturevalue("s3")
        s3.fs.mkdirs("corpora", exist_ok=True)
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.key)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.secret)
    if section.startswith("README.md"):
        write_samples(Path(".demo/landing"))  # as `make run` does
    elif section != START:
        run(START)
    run(section)


@pytest.mark.parametrize(
    ("page", "kind"), [("docs/first-run.md", IngestOptions), ("docs/withdrawing.md", WithdrawOptions)]
)
def test_every_option_is_named(page, kind):
    flags = set(re.findall(r"--(?:no-)?([a-z-]+)", read(page) + read("docs/first-run.md")))
    assert {option.name.replace("_", "-") for option in options_of(kind)} - {"inputs"} <= flags


@pytest.mark.parametrize(
    ("page", "kinds"),
    [
        ("docs/first-run.md", [IngestReport]),
        ("docs/withdrawing.md", [WithdrawReport]),
        ("docs/format.md", [manifest.Manifest, manifest.Settings, manifest.Commit, manifest.Release]),
        ("docs/format.md", [manifest.SegmentRef, manifest.Withdrawal, manifest.Unpublished]),
        ("docs/format.md", [records.ReleaseRecord, records.Reading, records.FileRecord, records.Chunk]),
        ("docs/format.md", [layout.Segment, layout.Part, layout.SignatureFile]),
    ],
)
def test_every_field_is_named(page, kinds):
    named = set(re.findall(r"`(\w+)`", read(page)))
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
