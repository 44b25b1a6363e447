"""Messages and notes as Airflow shows them. A real Markdown parser is the judge."""

import ast
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import puffer_core
from puffer_core.airflow.landing import Arrival, fingerprint_in
from puffer_core.airflow.wording import as_markdown, in_airflow_terms
from puffer_core.results import GcReport
from puffer_core.summaries import gc_lines

PACKAGE = Path(puffer_core.__file__).parent
PLAIN = {"paragraph", "bullet_list", "list_item", "inline", "text", "code_inline"}
PIECES = [*"\\`*_[]()<>&|~$#!-+=:. \n\ta1", "  ", "www.", "http://", "@", "&amp;", "1. ", "---"]
texts = st.lists(st.sampled_from(PIECES)).map("".join)


def tokens(markdown):
    parsed = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    return [token for block in parsed for token in (block, *(block.children or ()))]


def kinds(markdown):
    return {re.sub("_(open|close)$", "", token.type) for token in tokens(markdown)}


@given(texts)
def test_any_text_stays_text(text):
    parsed = tokens(markdown := as_markdown([text]))

    assert kinds(markdown) <= PLAIN
    shown = "".join(token.content for token in parsed if token.type in ("text", "code_inline"))
    assert "".join(shown.split()) == "".join(text.split())
    assert not any(re.search(r"://|www\.|@", token.content) for token in parsed if token.type == "text")


def test_ordinary_words_are_left_as_they_are():
    lines = ["Ingested crawl_03-b (version 4, on cpu).", "  kept      1,400", "  removed: 2."]
    assert as_markdown(lines) == "Ingested crawl_03-b (version 4, on cpu).\n\n- kept 1,400\n- removed: 2."


@pytest.mark.parametrize("word", ["<b>", "s3://a/b", "x"])
@pytest.mark.parametrize(("outcome", "failure"), [(3, 0), (900, 0), (900, 3), (3, 900), (900, 900)])
def test_a_note_fits_and_keeps_its_title_and_its_failure(own_home, word, outcome, failure):
    notes = pytest.importorskip("puffer_core.airflow.notes")

    note = notes.note_text("Ingest " + "*" * 300, f"Done {word} " * outcome, f"Failed {word} " * failure)

    assert len(note) <= notes.MOST_CHARACTERS
    assert note.startswith(r"**Ingest \*")
    assert ("Failed" if failure else "Done") in note
    assert note.endswith("The log has the rest.") == ((failure or outcome) == 900)
    assert kinds(note) <= PLAIN | {"strong"}


def test_a_note_speaks_of_the_forms_fields(own_home):
    notes = pytest.importorskip("puffer_core.airflow.notes")
    report = GcReport(manifest_version=1, dry_run=False, objects=0, bytes=0, running_jobs=1)

    note = notes.note_text("Maintain web", " ".join(gc_lines(report)), "Failed. Run `puffer repair`.")

    assert note.endswith("(see “Abandoned after”).\n\nFailed. Run puffer_maintain.")


def test_no_message_that_a_task_can_give_names_an_option_of_the_command():
    folders = ("catalog", "documents", "exclusions", "execution", "operations", "stages", "storage")
    files = [PACKAGE / "summaries.py", PACKAGE / "signatures/gpu/__init__.py"]
    files += [path for folder in folders for path in (PACKAGE / folder).rglob("*.py")]
    messages = []
    for path in files:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        strings = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        messages += [text for text in strings if isinstance(text, str) and re.search(r"\s\S*--[a-z]", text)]

    assert len(messages) > 10
    assert [text for text in map(in_airflow_terms, messages) if "--" in text] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "Name 'a --no-x b' is taken, so pass --replace.",
            "Name 'a --no-x b' is taken, so turn on “Replace”.",
        ),
        ("It's gone (see --inputs-at and --no-restore):", "It's gone (see “Inputs at” and “Restore” off):"),
        ("Reason: we had to pass --no-verify", "Reason: we had to pass --no-verify"),
        ("  kept, or so            1,400   70.0%", "  kept, or so: 1,400 (70.0%)"),
        ("Set it aside with --bad-rows quarantine.", "Set it aside with “Bad rows” set to quarantine."),
        ("For text, pass `--text-column a --text-column b`.", "For text, set “Text column” to a and b."),
    ],
)
def test_options_become_fields_and_a_users_own_text_stays(message, shown):
    assert in_airflow_terms(message) == shown


def test_a_fingerprint_holds_only_for_the_run_that_the_watcher_named():
    run_id = Arrival("a b", "0123456789").run_id("web")

    assert fingerprint_in(run_id, "web", "a b") == "0123456789"
    assert fingerprint_in(run_id, "web", "another") is None
    assert fingerprint_in("web:a-b:mine", "web", "a b") is None
    assert fingerprint_in("manual__2026-09-01T00:00:00+00:00", "web", "a b") is None
