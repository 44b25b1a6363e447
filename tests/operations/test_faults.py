"""A failure at any write or delete leaves the old state or the new one, and a rerun converges."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from puffer_core import Corpus
from tests.support import scenes
from tests.support.faults import Crash, Faults, points
from tests.support.oracle import (
    assert_markers_are_true,
    assert_matches_oracle,
    assert_removals_match,
    in_order,
    published,
)
from tests.support.releases import make_release, text
from tests.support.tasks import CorpusOfTasks, DagRun
from tests.support.training import assert_changes_lead_to_the_live_corpus

stage = partial(scenes.stage, pinned=True)


def assert_recovers(scene, url, options=None):
    corpus = Corpus(url, options)
    status = corpus.status()
    order = [release.name for release in in_order(scene.before, status.newest_wins)]
    live = scene.before if [release.name for release in status.releases] == order else scene.after
    is_excluding = any(not one.lifted and one.kind != "block" for one in status.exclusions)
    assert_removals_match(corpus, live, (scene.excluded_before + scene.excluded_after) * is_excluding)
    assert_markers_are_true(published(url, options))
    scene.run(corpus)
    corpus.gc(abandoned_after=0)
    assert_matches_oracle(Corpus(url, options), scene.after, options, scene.excluded_after)
    assert corpus.check().problems == []
    assert corpus.session().store.walk("work") == []
    erased = set(map(text, scene.erased))
    assert scenes.pinned_texts(corpus, options) == [one for one in scene.pinned_texts if one not in erased]
    with tempfile.TemporaryDirectory() as output:
        assert_changes_lead_to_the_live_corpus(corpus, "pinned", scene.pinned_ids, Path(output), options)


def copies(tmp_path, every=1):
    """Point numbers, each with a fresh copy of the staged corpus."""
    for point in points(every):
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        yield point, str(shutil.copytree(tmp_path / "corpus", tmp_path / "copy"))


def run_with(faults, scene, url, options=None, way=Corpus):
    with pytest.MonkeyPatch.context() as patch, suppress(OSError, Crash):
        faults.install(patch)
        scene.run(way(url, options))
    return faults.has_fired


@pytest.mark.parametrize(
    ("name", "how"),
    [
        *((name, "crash") for name in scenes.NAMES + scenes.SET_UP),
        *((name, "error") for name in scenes.NAMES if name not in ("ingest on top", "reorder", "lift")),
        ("ingest", "full"),
        ("withdraw", "full"),
    ],
)
def test_a_fault_before_or_after_every_change(name, how, tmp_path):
    scene = stage(name, tmp_path / "corpus", tmp_path)
    every = 1 if how == "crash" and name in ("ingest", "withdraw") else 5 if name in scenes.SET_UP else 3
    for point, url in copies(tmp_path, every=every):
        if not run_with(Faults(point, how), scene, url):
            break
        assert_recovers(scene, url)
    assert point >= 10


@pytest.mark.parametrize("name", ["ingest", "withdraw", "compact", "exclude"])
def test_a_crash_in_any_task(name, tmp_path):
    scene = stage(name, tmp_path / "corpus", tmp_path)
    # A run of tasks makes many more changes, and most are receipts.
    for point, url in copies(tmp_path, every=9):
        if not run_with(Faults(point, "crash"), scene, url, way=CorpusOfTasks):
            break
        assert_recovers(scene, url)
    assert point >= 5


@pytest.mark.parametrize("name", ["withdraw", "ingest on top"])
def test_a_task_that_met_a_fault_is_retried(name, tmp_path, monkeypatch):
    scene, task = stage(name, tmp_path / "corpus", tmp_path), DagRun.task

    def with_one_retry(run, name):
        try:
            task(run, name)
        except OSError:
            task(run, name)

    monkeypatch.setattr(DagRun, "task", with_one_retry)
    for point, url in copies(tmp_path, every=11):
        if not run_with(Faults(point), scene, url, way=CorpusOfTasks):
            break
        assert_matches_oracle(Corpus(url), scene.after)
    assert point >= 10


@pytest.mark.parametrize("point", range(3, 40, 6))
def test_a_fault_on_object_storage(point, s3, tmp_path):
    url = s3.new_url()
    scene = stage("withdraw", url, tmp_path, s3.options)
    assert run_with(Faults(point, "crash" if point % 4 == 1 else "error"), scene, url, s3.options)
    assert_recovers(scene, url, s3.options)


@pytest.mark.parametrize("name", ["ingest", "withdraw"])
def test_the_next_writer_finishes_a_publish_without_the_inputs(name, tmp_path):
    scene = stage(name, tmp_path / "corpus", tmp_path)
    later = make_release(tmp_path / "later", "later", [text(1), text(8), text(99)])
    for point, url in copies(tmp_path, every=3):
        if not run_with(Faults(point, "crash"), scene, url):
            break
        if [r.name for r in Corpus(url).status().releases] == [r.name for r in scene.after]:
            hidden = [r.folder.rename(r.folder.with_suffix(".gone")) for r in scene.after]
            later.ingest(Corpus(url))
            assert_matches_oracle(Corpus(url), [*scene.after, later])
            for folder in hidden:
                folder.rename(folder.with_suffix(""))


def killed_runs(name, folder):
    """Runs in a process of its own, which forks one victim for each point."""
    scene = stage(name, folder / "corpus", folder)
    scene.run(Corpus(shutil.copytree(folder / "corpus", folder / "warm")))
    for point, url in copies(folder, every=3):
        if (child := os.fork()) == 0:
            run_with(Faults(point, "kill"), scene, url)
            os._exit(0)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
            return print(point)
        assert_recovers(scene, url)
    return None


@pytest.mark.parametrize("name", ["ingest", "withdraw", "compact", "gc"])
def test_kill_9_at_every_change(name, tmp_path):
    code = f"import sys, pathlib, {__name__} as t; t.killed_runs(sys.argv[1], pathlib.Path(sys.argv[2]))"
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", code, name, tmp_path], cwd=root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 10


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("name", ["ingest", "withdraw", "compact", "gc"])
def test_a_disk_that_really_fills(name, small_disk, tmp_path):
    scene = stage(name, tmp_path / "corpus", tmp_path)
    url, filler, failures = small_disk / "corpus", small_disk / "filler", 0
    for spare in range(0, 40 * 4096, 3 * 4096):
        shutil.rmtree(url, ignore_errors=True)
        shutil.copytree(tmp_path / "corpus", url)
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - spare))
        try:
            scene.run(Corpus(url))
        except OSError as error:
            failures += "No space left" in str(error)
        filler.unlink()
        assert_recovers(scene, str(url))
    assert bool(failures) == (name != "gc")


def test_gc_frees_a_disk_that_a_killed_job_has_filled(small_disk, tmp_path):
    scene = stage("ingest", small_disk / "corpus", tmp_path)
    url = str(small_disk / "corpus")
    assert run_with(Faults(14, "crash"), scene, url)
    with suppress(OSError), open(small_disk / "filler", "wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass
    assert shutil.disk_usage(small_disk).free == 0

    assert Corpus(url).gc(abandoned_after=0).objects

    assert shutil.disk_usage(small_disk).free
    (small_disk / "filler").unlink()
    assert_recovers(scene, url)
