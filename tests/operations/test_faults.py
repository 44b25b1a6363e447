"""A failure at any write or delete leaves the old state or the new one, and a rerun converges."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from puffer_core import Corpus
from tests.support import scenes
from tests.support.faults import Crash, Faults
from tests.support.oracle import (
    assert_markers_are_true,
    assert_matches_oracle,
    assert_removals_match,
    published,
)
from tests.support.releases import make_release, text


def assert_recovers(scene, url, options=None):
    corpus = Corpus(url, options)
    names = [release.name for release in corpus.status().releases]
    assert_removals_match(corpus, scene.before if names == [r.name for r in scene.before] else scene.after)
    assert_markers_are_true(published(url, options))
    scene.run(corpus)
    corpus.gc(abandoned_after=0)
    assert_matches_oracle(Corpus(url, options), scene.after, options)
    assert corpus.check().problems == []
    assert corpus.site().store.walk("work") == []


def copies(tmp_path):
    """Point numbers, each with a fresh copy of the staged corpus."""
    for point in itertools.count():
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        yield point, str(shutil.copytree(tmp_path / "corpus", tmp_path / "copy"))


def run_with(faults, scene, url, options=None):
    with pytest.MonkeyPatch.context() as patch, suppress(OSError, Crash):
        faults.install(patch)
        scene.run(Corpus(url, options))
    return faults.has_fired


@pytest.mark.parametrize(
    ("name", "how"),
    [*itertools.product(scenes.NAMES, ["error", "crash"]), ("ingest", "full"), ("withdraw", "full")],
)
def test_a_fault_before_or_after_every_change(name, how, tmp_path):
    scene = scenes.stage(name, tmp_path / "corpus", tmp_path)
    for point, url in copies(tmp_path):
        if not run_with(Faults(point, how), scene, url):
            break
        assert_recovers(scene, url)
    assert point >= 10


@pytest.mark.parametrize("point", range(3, 40, 6))
def test_a_fault_on_object_storage(point, s3, tmp_path):
    url = s3.new_url()
    scene = scenes.stage("withdraw", url, tmp_path, s3.options)
    assert run_with(Faults(point, "crash" if point % 4 == 1 else "error"), scene, url, s3.options)
    assert_recovers(scene, url, s3.options)


@pytest.mark.parametrize("name", ["ingest", "withdraw"])
def test_the_next_writer_finishes_a_publish_without_the_inputs(name, tmp_path):
    scene = scenes.stage(name, tmp_path / "corpus", tmp_path)
    later = make_release(tmp_path / "later", "later", [text(1), text(8), text(99)])
    for point, url in copies(tmp_path):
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
    scene = scenes.stage(name, folder / "corpus", folder)
    scene.run(Corpus(shutil.copytree(folder / "corpus", folder / "warm")))
    for point, url in copies(folder):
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
    scene = scenes.stage(name, tmp_path / "corpus", tmp_path)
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
    assert failures
