"""Processes on this machine give what threads give, and end when the command does."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import pytest

from puffer_core import Corpus, InputError, ProcessRunner
from puffer_core.cli import runners
from puffer_core.execution.processes import processes_for
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import Texts, make_release, text

GB = 1 << 30


def test_processes_equal_the_oracle_and_pass_an_error_on(tmp_path):
    texts, stages = Texts(3), set()
    corpus = Corpus(tmp_path / "corpus", fanout=2, progress=lambda stage, *_: stages.add(stage))
    releases = [texts.release(tmp_path, f"r{at}", ranked=at == 1) for at in range(3)]
    with ProcessRunner(2) as runner:
        for release in releases:
            release.ingest(corpus, runner=runner)
        corpus.withdraw("r0", runner=runner)
        (tmp_path / "bad.jsonl").write_text("{")
        with pytest.raises(InputError, match="line 1"):
            corpus.ingest(tmp_path / "bad.jsonl", release="bad", runner=runner)
        assert not multiprocessing.active_children()
    assert_matches_oracle(corpus, releases[1:])
    assert {"sign", "write"} <= stages
    assert corpus.session().store.walk("work") == []


def test_the_command_takes_processes(tmp_path):
    release = make_release(tmp_path, "a", [text(1), text(2), text(1)])
    line = [
        "ingest",
        tmp_path / "corpus",
        release.folder,
        "--release",
        "a",
        "--runner",
        "processes",
        "--json",
    ]
    done = subprocess.run([sys.executable, "-m", "puffer_core", *line], capture_output=True, check=True)
    assert json.loads(done.stdout)["kept"] == 2
    assert_matches_oracle(Corpus(tmp_path / "corpus"), [release])


def test_a_worker_that_is_killed_is_one_error():
    with ProcessRunner(1) as runner, pytest.raises(MemoryError, match="killed"):
        list(runner.map(os._exit, 1))


def say_and_wait(_):
    print(os.getpid(), flush=True)
    threading.Event().wait()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_parent(number):
    code = (
        "import signal, puffer_core, tests.stages.test_processes as t\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with puffer_core.ProcessRunner(1) as runner: list(runner.map(t.say_and_wait, 1))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        worker = int(parent.stdout.readline())
        parent.send_signal(number)
        assert parent.stdout.read() == b""  # it ends only when every process that holds it has
    assert parent.returncode == -number
    assert worker != parent.pid


@pytest.mark.parametrize(
    ("memory", "cores", "sizes", "processes"),
    [
        (2 * GB, 8, [GB] * 100, 1),
        (2 * GB, 16, [GB] * 100, 2),
        (2 * GB, 64, [GB] * 100, 8),
        (GB // 2, 64, [GB] * 100, 2),
        (2 * GB, 64, [GB], 1),
        (2 * GB, 64, [100 * GB, GB], 1),
        (2 * GB, 64, [0], 1),
    ],
)
def test_processes_start_only_where_they_pay(memory, cores, sizes, processes):
    assert processes_for(memory, cores, sizes) == processes


@pytest.mark.parametrize(
    ("cores", "files", "is_local", "processes"),
    [
        (2, 10_000, True, 2),
        (64, 10_000, True, 8),
        (64, 3000, True, 3),
        (64, 1999, True, 1),
        (2, 10_000, False, 1),
    ],
)
def test_thousands_of_tiny_local_files_get_a_process_for_each_core(cores, files, is_local, processes):
    assert processes_for(2 * GB, cores, [16_000] * files, is_local) == processes


def test_on_a_large_machine_the_processes_share_the_memory(monkeypatch):
    monkeypatch.setattr(runners, "usable_cores", lambda: 64)
    options = {"runner": "auto", "memory": "4GB"}
    with runners.choosing_runner(options, lambda: [GB] * 100) as given:
        assert (given["runner"].slots, given["memory"]) == (8, 500_000_000)
    with runners.choosing_runner(options, lambda: [1000]) as given:
        assert given == {"runner": None, "memory": "4GB"}
