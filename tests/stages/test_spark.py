"""Spark executors, each a process of its own, give what threads give."""

import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from puffer_core import Corpus, InputError, SparkRunner
from puffer_core.sizes import SIZES
from tests.support.oracle import assert_matches_oracle
from tests.support.releases import Texts, make_release, text

pytestmark = [
    pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java"),
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]
ON_LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    import pyspark
    from pyspark.sql import SparkSession

    # It logs when its connections are collected, which may be after pytest has closed the streams.
    logging.getLogger("py4j").setLevel(logging.WARNING)
    # A local cluster keeps its executors' files in Spark's home.
    home = tmp_path_factory.mktemp("spark")
    for entry in Path(pyspark.__file__).parent.iterdir():
        (home / entry.name).symlink_to(entry)
    settings = ON_LOOPBACK | {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"}
    settings |= {"PYSPARK_PYTHON": sys.executable, "PYTHONPATH": str(Path(__file__).parents[2])}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        builder = SparkSession.builder.master("local-cluster[2,1,1024]").config("spark.ui.enabled", "false")
        with builder.config("spark.executor.memory", "512m").getOrCreate() as spark:
            yield SparkRunner(spark)


class Twice:
    """Runs each task twice at once, as speculation does."""

    def __init__(self, runner):
        self.runner, self.slots, self.threads = runner, runner.slots, runner.threads

    def map(self, task, count):
        return self.runner.map(lambda number: task(number // 2), 2 * count)[::2]


def test_executors_that_share_only_the_store_equal_the_oracle(runner, s3, tmp_path, monkeypatch):
    monkeypatch.setattr(SIZES, "slice_bytes", 1)
    texts, corpus = Texts(1), Corpus(s3.new_url(), s3.options, fanout=2)
    releases = [texts.release(tmp_path, f"r{at}", ranked=at == 1) for at in range(2)]
    reports = [releases[0].ingest(corpus, runner=runner), releases[1].ingest(corpus, runner=Twice(runner))]
    assert [report.merges for report in reports] == [0, 1]
    corpus.gc()
    assert_matches_oracle(corpus, releases, s3.options)


def test_an_executor_killed_midway_changes_nothing(runner, tmp_path, monkeypatch):
    monkeypatch.setattr(SIZES, "slice_bytes", 1)
    killed = tmp_path / "killed"

    def score_or_die(texts):
        import psutil

        try:
            killed.touch(exist_ok=False)
        except FileExistsError:
            return [0.0] * len(texts)
        next(parent for parent in psutil.Process().parents() if parent.name() == "java").kill()
        return os.kill(os.getpid(), signal.SIGKILL)

    files = {f"{at}.parquet": [text(seed) for seed in range(at, at + 5)] for at in range(4)}
    release, corpus = make_release(tmp_path, "r", files), Corpus(tmp_path / "corpus")
    assert release.ingest(corpus, runner=runner, quality_function=score_or_die).kept == 8
    assert killed.exists()
    assert_matches_oracle(corpus, [release])


def test_a_mistake_comes_back_as_its_own_message(runner, tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    corpus.create()
    with pytest.raises(InputError, match="has no text column 'body'"):
        make_release(tmp_path, "r", ["a"]).ingest(corpus, runner=runner, text_column="body")


def test_the_command_starts_its_own_session(tmp_path):
    release = Texts(2).release(tmp_path, "r")
    command = ["-m", "puffer_core", "ingest", tmp_path / "corpus", release.folder, "--release", "r"]
    settings = {"PYSPARK_SUBMIT_ARGS": "--master local[1] --conf spark.ui.enabled=false pyspark-shell"}
    subprocess.run(
        [sys.executable, *command, "--runner", "spark"], env=os.environ | ON_LOOPBACK | settings, check=True
    )
    assert_matches_oracle(Corpus(tmp_path / "corpus"), [release])
