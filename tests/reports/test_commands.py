import json
import subprocess
import sys
import unicodedata

from typer.testing import CliRunner

from puffer_core import Corpus, Rule
from puffer_core.cli import app
from tests.reports.support import drifting, edited
from tests.support.releases import text

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b\u202e"


def puffer(*arguments, stdin=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_explain_shows_the_witness_the_diff_and_the_chain(corpus, add):
    Corpus(corpus.url, rule=Rule(chains=True)).create()
    add("r1", [text(1, 200), *drifting(10)])
    add("r2", [edited(text(1, 200))])
    shown = puffer("explain", corpus.url, "--id", "r2/0")
    assert "r2/0 (release r2, part.parquet, row 0), removed by an earlier release" in shown
    assert "Witness: r1/0 (release r1, part.parquet, row 0), kept" in shown
    assert f"[-{text(1, 200).split()[100]}-]{{+EDITED+}} " in shown
    chained = puffer("explain", corpus.url, "--file", "part.parquet", "--row", 10)
    assert "r1/1 (release r1, part.parquet, row 1), kept; Jaccard 0." in chained.splitlines()[-1]
    assert "Match: r1/0" in puffer("explain", corpus.url, "--text", "-", stdin=text(1, 200))
    assert "Jaccard similarity of about 0.8" in puffer("explain", corpus.url, "--text", "unseen")
    assert [
        text(1, 200) in one for one in (shown, puffer("explain", corpus.url, "--id", "r2/0", "--whole"))
    ] == [False, True]


def test_control_characters_never_reach_the_terminal(corpus, add):
    original = f"{ESCAPES} {text(1, 200)}"
    add("r1", [original, edited(original, ESCAPES)], ids=[ESCAPES, "copy"])
    for arguments in (["--id", "copy"], ["--id", ESCAPES], ["--text", original], ["--id", "copy", "--json"]):
        shown = puffer("explain", corpus.url, *arguments)
        assert "]0;title" in shown
        assert not [c for c in shown.replace("\n", "") if unicodedata.category(c) in ("Cc", "Cf")]


def test_json_has_the_figures_of_the_python_call(corpus, add, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add("r1", [text(1), edited(text(1))])
    assert (
        json.loads(puffer("explain", corpus.url, "--id", "r1/1", "--json"))
        == corpus.explain("r1/1").to_dict()
    )
    assert json.loads(puffer("report", corpus.url, "--json")) == corpus.report().to_dict()
    assert not list(tmp_path.glob("*.html"))
    assert "Removed 1 of 2 documents (50.0%)" in puffer("report", corpus.url)
    assert "Sample pairs" in (tmp_path / "puffer-report.html").read_text()


def test_registering_the_commands_loads_no_heavy_library():
    script = "import sys, puffer_core.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"numpy", "numba", "pyarrow", "jinja2", "rapidfuzz"} & set(loaded.stdout.split())
