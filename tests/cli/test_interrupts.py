"""Told to stop, a command ends its threads at their next batch, cleans up, and says so in one line."""

import os
import signal
import sys
import threading

import pytest

from puffer_core import Corpus
from puffer_core.cli import main
from puffer_core.execution.monitor import Monitor
from puffer_core.stages.pipelines import INGEST
from puffer_core.threads import Cancelled, checkpoint, on_threads
from tests.support import scenes
from tests.support.oracle import assert_matches_oracle
from tests.support.rules import shrink
from tests.support.snapshots import snapshot


def wait_to_be_cancelled():
    pause = threading.Event()
    for _ in range(60_000):
        checkpoint()
        pause.wait(0.001)
    raise AssertionError("the thread was never told to stop")


def test_an_error_stops_the_threads_of_pools_within_pools():
    started, ended = threading.Barrier(3), []

    def inner(_):
        started.wait()
        try:
            wait_to_be_cancelled()
        except Cancelled:
            ended.append(True)
            raise

    def outer(number):
        if number:
            return on_threads(inner, range(2), 2)
        started.wait()
        raise ValueError("the first")

    with pytest.raises(ValueError, match="the first"):
        on_threads(outer, range(2), 2)
    assert ended == [True, True]


@pytest.mark.parametrize(
    ("stage", "number"),
    [*((step.name, signal.SIGINT) for step in INGEST if step.cut), ("sign", signal.SIGTERM)],
)
def test_any_stage_stops_and_leaves_nothing(stage, number, tmp_path, monkeypatch, capsys):
    scene = scenes.stage("ingest", tmp_path / "corpus", tmp_path)
    before, is_first = snapshot(tmp_path / "corpus"), threading.Lock()

    def interrupt(self, name, *_):
        if name == stage:
            if is_first.acquire(blocking=False):
                os.kill(os.getpid(), number)
            wait_to_be_cancelled()

    with monkeypatch.context() as patch:
        shrink(patch, 2)
        patch.setattr(Monitor, "advance", interrupt)
        patch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it
        line = ["ingest", tmp_path / "corpus", scene.after[-1].folder, "--release", "d", "--workers", "2"]
        patch.setattr(sys, "argv", ["puffer", *map(str, line)])
        with pytest.raises(SystemExit) as ended:
            main()

    assert ended.value.code == 128 + number
    assert (
        capsys.readouterr().err == "Interrupted. The corpus is sound: run the same command again to finish.\n"
    )
    assert snapshot(tmp_path / "corpus") == before
    scene.run(Corpus(tmp_path / "corpus"))
    assert_matches_oracle(Corpus(tmp_path / "corpus"), scene.after)
