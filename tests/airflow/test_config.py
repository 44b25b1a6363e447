import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from puffer_core import Rule, UsageError
from puffer_core.airflow.config import CorpusConfig, load_config
from puffer_core.options import IngestOptions, WithdrawOptions, options_of

ROOT = Path(__file__).parents[2]


def load(tmp_path, text):
    (tmp_path / "puffer.toml").write_text(text)
    return load_config(tmp_path / "puffer.toml")


def test_relative_paths_start_from_the_file(tmp_path):
    corpus = load(tmp_path, '[corpora.web]\nurl = "web"\nlanding = "s3://bucket/in/"').corpus("web")

    assert (corpus.url, corpus.landing) == (str(tmp_path / "web"), "s3://bucket/in")


def test_a_rule_takes_the_options_of_init(tmp_path):
    config = load(tmp_path, '[corpora.web]\nurl = "web"\nrule = { shingle = "word", verify = "none" }')

    assert config.corpus("web").wanted_rule == Rule(shingle="word", verify=None)
    config = load(tmp_path, '[corpora.web]\nurl = "web"\nrule = { bits = 4, chains = true }')
    assert config.corpus("web").wanted_rule == Rule(bits=4, chains=True)


def test_a_release_takes_the_options_of_the_globs_that_match_its_name(tmp_path):
    lines = ["[corpora.web]", "url = 'web'", "options = { memory = '1GB', against = 'curated-*' }"]
    lines += [
        "releases.'curated-*' = { priority = 1 }",
        "releases.'*-chat' = { text_column = ['q', 'a'], priority = 2 }",
    ]
    corpus = load(tmp_path, "\n".join(lines)).corpus("web")
    standing = {"memory": "1GB", "against": "curated-*"}

    assert corpus.options_for(IngestOptions, "crawl") == standing
    assert corpus.options_for(IngestOptions, "curated-1") == standing | {"priority": 1}
    assert corpus.options_for(IngestOptions, "curated-chat") == standing | {
        "priority": 2,
        "text_column": ["q", "a"],
    }
    assert corpus.options_for(WithdrawOptions, "curated-1") == {"memory": "1GB"}


def test_a_name_with_brackets_matches_itself(tmp_path):
    corpus = load(tmp_path, "[corpora.web]\nurl = 'web'\nreleases.'c4[en]' = { priority = 1 }").corpus("web")

    assert corpus.options_for(IngestOptions, "c4[en]") == {"priority": 1}


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("landnig = 'x'", "unknown field `landnig`"),
        ("url = 'again'", "not a valid config file"),
        ("quiet_seconds = 0", "quiet_seconds"),
        ("rule = { preset = 'best' }", "corpus web: preset must be one of"),
        ("options = { memory = 'lots' }", "is not a size"),
        ("options = { replace = true }", "options cannot set replace"),
        ("options = { quality_column = 'q' }\nquality_function = 'a:b'", "not from both"),
        ("releases.'a*' = { priority = 'high' }", "priority must be a whole number"),
        ("landing = '.'", "lies in its own landing folder"),
        ("landing = 's3://key:secret@bucket/in'", "holds a password"),
        ("[corpora.twin]\nurl = './web'", "the same url"),
        ("[corpora.'{{ 7*7 }}']\nurl = 'other'", "matching regex"),
        ("[queues]\nsing = 'gpu'", "'sing'"),
    ],
)
def test_a_mistake_is_named(tmp_path, lines, words):
    with pytest.raises(UsageError, match=words):
        load(tmp_path, f"[corpora.web]\nurl = 'web'\n{lines}")


@pytest.mark.parametrize(
    "lines",
    [
        "[corpora.papers]",
        "[corpora.papers]\nurl = 5",
        "[corpora.papers]\nurl = 'p'\nlandnig = 'x'",
        "[corpora.papers]\nurl = 'p'\nmin_tasks = 0",
        "[corpora.papers]\nurl = 'p'\nrule = { cls = 1 }",
        "[corpora.papers]\nurl = './web'",
        "[corpora.'papers 2']\nurl = 'p'",
        "[corpora]\npapers = 'p'",
    ],
)
def test_a_mistake_in_a_corpus_names_the_corpus(tmp_path, lines):
    with pytest.raises(UsageError, match="papers"):
        load(tmp_path, f"[corpora.web]\nurl = 'web'\n{lines}\n[corpora.code]\nurl = 'code'")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = "[corpora.web]\nurl = 'données'\n"
    clean = load(tmp_path, text)
    (tmp_path / "puffer.toml").write_text(text, "utf-8-sig", newline="\r\n")

    assert load_config(tmp_path / "puffer.toml") == clean


def test_a_missing_file_says_how_to_name_one(tmp_path):
    with pytest.raises(UsageError, match="PUFFER_CONFIG"):
        load_config(tmp_path / "absent.toml")


CONFINED = CorpusConfig(url="/corpus", landing="s3://bucket/in", other_inputs=("/archive",))


def test_a_form_can_name_what_lies_in_the_input_locations():
    assert CONFINED.confine(["r1", "r2/*.jsonl", "s3://bucket/in/r3", "/archive", "/archive/a..b"]) == [
        "s3://bucket/in/r1",
        "s3://bucket/in/r2/*.jsonl",
        "s3://bucket/in/r3",
        "/archive",
        "/archive/a..b",
    ]


@pytest.mark.parametrize(
    "location",
    [
        "..",
        "r1/../../x",
        "r1/%2e%2e/x",
        "/archive/../etc",
        "/archive*",
        "/corpus",
        "s3://bucket/inner",
        "file:///etc",
    ],
)
def test_a_form_can_name_nothing_else(location):
    with pytest.raises(UsageError, match="outside the corpus's input locations"):
        CONFINED.confine([location])


PARSE = """
import json, runpy, sys
from pathlib import Path

dags = {path.stem: runpy.run_path(str(path))["dag"] for path in Path("dags").glob("*.py")}
params = {dag.dag_id: list(dag.params) for dag in dags.values()}
heavy = {"numpy", "numba", "pyarrow", "s3fs", "cupy", "torch"} & sys.modules.keys()
print(json.dumps([params, sorted(heavy)]))
"""


def test_the_dags_parse_on_the_example_without_storage_or_the_engine(tmp_path):
    """The example's bucket and Connection do not exist."""
    environment = {"AIRFLOW_HOME": str(tmp_path), "PUFFER_CONFIG": str(ROOT / "include" / "puffer.toml")}
    output = subprocess.check_output([sys.executable, "-c", PARSE], env=os.environ | environment, cwd=ROOT)
    params, heavy = json.loads(output.splitlines()[-1])

    assert heavy == []
    assert sorted(params) == [
        "puffer_exclude",
        "puffer_ingest",
        "puffer_maintain",
        "puffer_reorder",
        "puffer_watch",
        "puffer_withdraw",
    ]
    assert set(params["puffer_ingest"]) == {"corpus", *(option.name for option in options_of(IngestOptions))}
    assert set(params["puffer_withdraw"]) == {"corpus", "ask", *(o.name for o in options_of(WithdrawOptions))}
