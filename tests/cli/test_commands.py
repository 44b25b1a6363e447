"""The commands that create, change and look after a corpus."""

import json
import mmap
import os
import pty
import shutil
import subprocess
import sys
import unicodedata
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from puffer_core import Corpus, IngestReport, Rule, WithdrawReport, __version__
from puffer_core.cli import main
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import make_release, text
from tests.support.snapshots import snapshot

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b\r\u202e"
COMMANDS = ["init", "ingest", "withdraw", "status", "protect", "compact", "check", "repair", "gc"]
COMMANDS += ["reorder", "exclude", "lift", "snapshot", "files", "changes", "labels"]


class Output(NamedTuple):
    out: str
    err: str

    @property
    def words(self):
        """Without the padding of tables."""
        return " ".join(self.out.split())

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def puffer(capsys, monkeypatch, tmp_path):
    """Runs in `tmp_path`. An exception that would show a traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it

    def run(line, *more, exits=0):
        monkeypatch.setattr(sys, "argv", ["puffer", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as stopped:
            main()
        output = Output(*capsys.readouterr())
        assert stopped.value.code == exits, output
        return output

    return run


@pytest.fixture
def releases(tmp_path):
    """In the folders input-0 and input-1."""
    texts = {"a": [text(0), text(1), text(0)], "b": [text(1), text(2)]}
    return [make_release(tmp_path, name, some) for name, some in texts.items()]


@pytest.fixture
def corpus(tmp_path, releases):
    corpus = Corpus(tmp_path / "web")
    for release in releases:
        release.ingest(corpus)
    return corpus


def test_help_and_version(puffer):
    assert puffer("--version").out == f"{__version__}\n"
    overview = puffer("--help").out
    assert "...\n" not in overview.partition("Commands:")[2]
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert "--json" in puffer(f"{command} --help").out


def test_init_fixes_the_rule_and_shows_the_chance_of_a_match(puffer):
    shown = puffer("init web --preset puffer --keep-removed --fanout 4").words
    assert "Created" in shown
    assert f"0.80 {1 - (1 - 0.8**8) ** 8:.2%}" in shown
    again = puffer("init web --json").json
    assert (again["created"], again["keep_removed"], again["fanout"]) == (False, True, 4)
    assert Corpus("web").rule == Rule.preset("puffer")


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ("--threshold 0.7", Rule.from_options(threshold=0.7)),
        ("--shingle word --bands 14 --verify none", Rule.preset("fineweb")),
        ("--verify 0.9 --bucket-limit none", Rule(verify=0.9, bucket_limit=None)),
        ("--bits 4 --chains", Rule(bits=4, chains=True)),
        ("--preset sedd --no-chains", Rule.from_options("sedd", chains=False)),
        ("--method simhash --distance 2", Rule(method="simhash", distance=2)),
    ],
)
def test_init_takes_the_options_of_a_rule(puffer, options, rule):
    puffer(f"init web {options}")
    assert Corpus("web").rule == rule


def test_a_first_ingest_says_that_it_made_the_corpus(puffer, releases):
    first = puffer("ingest web input-0 --release a")
    assert "Created a new corpus. Its rule: MinHash" in first.out
    assert "documents 3 100.0% kept 2 66.7% removed, within the release 1 33.3%" in first.words
    assert first.err == ""
    second = puffer("ingest web input-1 --release b --memory 64MB --workers 1 --device cpu").out
    assert "Created" not in second
    assert f"Kept rows: {Path('web/data/b').resolve()}" in second
    assert "already ingested" in puffer("ingest web input-1 --release b").out
    assert_matches_oracle(Corpus("web"), releases)


def test_ingest_takes_several_inputs_and_a_quality_function(puffer, releases):
    line = "ingest web input-0 input-1/*.parquet --release a --protect --json --quality-function"
    report = puffer(line, "tests.support.scoring:longest_first").json
    assert (report["files"], report["documents"], report["kept"]) == (2, 5, 3)
    (release,) = Corpus("web").status().releases
    assert (release.ranked, release.protected) == (True, True)


def test_no_publish_says_what_it_does_not_do(puffer, releases):
    shown = puffer("ingest web input-0 --release exam --no-publish").out
    assert "as a whole" in shown
    assert "puffer exclude --passages" in shown
    assert "not published" in puffer("status web").out


def test_json_is_one_object_with_the_fields_of_the_report(puffer, corpus):
    assert puffer("status web --json").json == corpus.status().to_dict()
    replaced = puffer("ingest web input-1 --release a --replace --json").json
    assert list(replaced) == list(IngestReport.__struct_fields__)
    assert (replaced["outcome"], replaced["restoration"]["restored"]) == ("replaced", 1)
    withdrawn = puffer("withdraw web b --json").json
    assert list(withdrawn) == list(WithdrawReport.__struct_fields__)
    assert withdrawn["restored_by_release"] == {"a": 2}
    for line in ("protect web a", "compact web", "check web", "repair web", "gc web"):
        assert puffer(f"{line} --json").json["manifest_version"] == corpus.status().manifest_version


def test_dry_runs_say_so_and_change_nothing(puffer, corpus):
    before = snapshot("web")
    assert "nothing was changed" in puffer("ingest web input-0 --release c --dry-run").out
    preview = puffer("withdraw web a --dry-run").out
    assert "would delete 1 file with 2 kept documents" in preview
    assert "1 later document would come back, in 1 file.\n  b: 1" in preview
    assert "Its keys would stay" in puffer("withdraw web a --block --dry-run").out
    assert "Would free" in puffer("gc web --dry-run").out
    assert snapshot("web") == before


def test_what_is_owed_shows_until_repair_is_told_where_the_inputs_are(puffer, corpus, releases):
    shutil.move("input-1", "archive")
    assert "input-1/part.parquet" in puffer("withdraw web a", exits=1).err
    deferred = puffer("withdraw web a --no-restore --reason expired").out
    assert "1 later document stopped being left out, but none was written back." in deferred
    assert "Owed to the published files: 1 row" in deferred
    status = puffer("status web").words
    assert "b 2 2 0 0 1 owed" in status
    assert "withdraw a expired" in status
    assert "Run `puffer repair`" in puffer("check web", exits=1).out
    assert "Not repaired" in puffer("repair web", exits=1).out
    assert "All is sound" in puffer("repair web --inputs-at nowhere --inputs-at archive").out
    assert "1 owed" not in puffer("status web").out
    assert_matches_oracle(corpus, releases[1:])


def test_block_protect_compact_and_gc(puffer, corpus):
    puffer("protect web b")
    assert "Its keys stay" in puffer("withdraw web a --block").out
    assert "a 3 0 1 0 blocked b 2 1 0 1 protected" in puffer("status web --history").words
    assert "Nothing to merge" in puffer("compact web --everything").out
    assert "no longer protected" in puffer("protect web b --undo").out
    assert "Merged 2 segments into 1" in puffer("compact web --everything").out
    assert "new ones get in.\n1 document came back" in puffer("withdraw web a --unblock").out
    assert not puffer("gc web --abandoned-after 0").out.startswith("Freed 0 objects")
    assert "all is sound" in puffer("check web").out


def test_storage_options_reach_the_corpus_and_its_inputs(puffer, s3, releases, tmp_path):
    url, inputs = s3.new_url(), f"{s3.new_url()}/a.jsonl"
    s3.fs.pipe_file(inputs, b'{"text": "cat"}\n')
    options = [f"--storage-option={key}={value}" for key, value in s3.options.items()]
    shown = puffer(f"ingest {url} {inputs} --release a --cache-dir cache --json", *options)
    assert shown.json["kept"] == 1
    assert s3.secret not in "".join(shown)
    for_inputs = [option.replace("--", "--input-", 1) for option in options]
    assert puffer(f"ingest web {inputs} --release a --json", *for_inputs).json["kept"] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("status elsewhere", "There is no corpus at"),
        ("gc elsewhere", "There is no corpus at"),
        ("repair elsewhere", "There is no corpus at"),
        ("withdraw elsewhere a", "There is no corpus at"),
        ("status input-0/part.parquet", "is a file"),
        ("status carrier-pigeon://loft", "Cannot open"),
        ("status web --storage-option anon", "KEY=VALUE"),
        ("status web --storage-option anon=true --storage-option anon=false", "only once"),
        ("status web --cache-size big", "not a size"),
        ("init web --preset puffer", "verify: 0.8, not None"),
        ("init new --preset best", "preset must be one of"),
        ("init new --verify high", "must be a number"),
        ("init new --fanout 1", "from 2 to 64"),
        ("init new --tokenizer absent.json", "Cannot read the tokenizer"),
        ("ingest web absent --release c", "matches no files"),
        ("ingest web input-0 --release c/d", "cannot name a release"),
        ("ingest web input-0 --release b", "--replace"),
        ("ingest web input-0 --release c --text-column body", "'body'"),
        ("ingest web input-0 --release c --memory 5", "at least 32MB"),
        ("ingest web input-0 --release c --quality-function absent:score", "module:function"),
        ("ingest web input-0 --release c --quality-function json", "must be a function"),
        ("repair web --quality-function json", "must be a function"),
        ("withdraw web c", "The latest are 'a', 'b'"),
        ("withdraw web a --block --unblock", "not both"),
        ("protect web c", "no release 'c'"),
        ("gc web --abandoned-after nan", "0 or more hours"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(puffer, corpus, tmp_path, line, message):
    before = snapshot(tmp_path)
    out, err = puffer(f"{line} --json", exits=1)
    assert (out, err[:7], err.count("\n")) == ("", "Error: ", 1)
    assert message in err
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("line", ["ingest web input-0", "ingest web --release a", "gc web --device cpu"])
def test_a_malformed_command_shows_its_usage(puffer, line):
    assert "Usage: puffer" in puffer(line, exits=2).err


@pytest.mark.parametrize(
    "line",
    [
        "ingest web input-0 --release a --release=b",
        "ingest web input-0 --release a --id-column id --id-column text",
        "ingest web input-0 --release a --publish --no-publish",
        "init web --threshold 0.5 --threshold 0.9",
        "withdraw web a --reason x --reason y",
        "explain web --text a --text b",
        "status web --cache-size 1GB --cache-size 2GB",
        pytest.param(
            "airflow start --port 1 --port none",
            marks=pytest.mark.skipif(not find_spec("airflow"), reason="refused first for lack of Airflow"),
        ),
    ],
)
def test_no_option_takes_the_last_of_two_values(puffer, tmp_path, line):
    assert "may be given only once" in puffer(line, exits=2).err
    assert not list(tmp_path.iterdir())


def test_text_columns_add_up(puffer):
    rows = [{"prompt": "Translate.", "response": text(number)} for number in (0, 1, 2, 0)]
    Path("a.json").write_text(json.dumps(rows))
    line = "ingest web a.json --release a --text-column response --text-column prompt --json --json"
    assert puffer(line).json["kept"] == 3


def test_bytes_that_are_not_utf_8_in_an_argument_get_a_message(puffer, corpus):
    assert "reason is not valid UTF-8" in puffer("withdraw web a --reason \udcff", exits=1).err
    assert "not valid UTF-8" in puffer("init \udcff", exits=1).err


def test_control_characters_never_reach_the_terminal(puffer, corpus, tmp_path):
    hostile = make_release(tmp_path, "c", {f"{ESCAPES}.parquet": [text(0)]}).folder
    (hostile / f"_{ESCAPES}").touch()
    outputs = [puffer("ingest web input-2 --release c\u202e")]
    (hostile / f"{ESCAPES}.parquet").write_text(ESCAPES)
    Path(f"web/data/c\u202e/{ESCAPES}.parquet").unlink()
    outputs += [
        puffer("ingest web input-2 --release d", exits=1),
        puffer("check web", exits=1),
        puffer("repair web", exits=1),
        puffer("withdraw web a", exits=1),
        puffer("withdraw web a --dry-run"),
        puffer("status", ESCAPES, exits=1),
    ]
    puffer("withdraw web b --reason", ESCAPES)
    outputs += [puffer("status web"), puffer("status web --json")]
    for shown in map("".join, outputs):
        assert "title" in shown
        assert {c for c in shown if unicodedata.category(c) in ("Cc", "Cf")} == {"\n"}


def test_progress_bars_go_to_a_terminal_and_leave_stdout_clean(releases, tmp_path):
    terminal, stderr = pty.openpty()
    arguments = ["ingest", tmp_path / "web", releases[0].folder, "--release", "a", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "puffer_core", *arguments],
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONIOENCODING": "utf-8"},
    ) as process:
        os.close(stderr)
        drawn = b""
        # Linux ends a terminal with an error, and macOS with no bytes.
        with suppress(OSError):
            while more := os.read(terminal, 4096):
                drawn += more
        os.close(terminal)
        assert json.load(process.stdout)["kept"] == 2
    assert process.returncode == 0
    assert all(part in drawn.decode() for part in ("sign", "dedup_internal", "write", "━", "3/3"))


def run_without(modules, *arguments):
    """Importing any of `modules` fails, as if it were not installed."""
    script = f"import sys; sys.modules |= dict.fromkeys({modules}); from puffer_core.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_status_imports_no_heavy_library(corpus):
    assert "2 releases" in run_without(["numpy", "numba", "pyarrow"], "status", corpus.url)


def test_the_engine_needs_none_of_the_extras(releases, tmp_path):
    extras = ["airflow", "pyspark", "cupy", "tokenizers", "httpx", "psutil"]
    assert "on cpu" in run_without(extras, "ingest", tmp_path / "web", releases[0].folder, "--release", "a")


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: bytearray(1 << 60),
        lambda: np.empty(1 << 60, np.uint8),
        lambda: pa.allocate_buffer(1 << 60),
        lambda: mmap.mmap(-1, 1 << 60),
    ],
    ids=["Python", "NumPy", "Arrow", "mmap"],
)
def test_running_out_of_memory_is_one_line(puffer, monkeypatch, allocate):
    monkeypatch.setattr(Corpus, "create", lambda corpus: allocate())
    (line,) = puffer("init web", exits=1).err.splitlines()
    assert line.startswith("Out of memory")
    assert "--memory" in line
