"""Releases through `puffer_ingest` beside `puffer ingest`, on a folder and on S3: result and added time.

    python -m benchmarks.dag CORPUS

CORPUS has a folder for each release. It also times how soon the watcher starts a release that has landed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import median

from benchmarks.common import parser_with, releases_in
from puffer_core import Corpus
from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.client import wait_until
from puffer_core.airflow.embedded import EmbeddedAirflow
from puffer_core.airflow.sample import write_samples
from puffer_core.cli.terminal import table
from puffer_core.threads import usable_cores
from tests.support.oracle import published
from tests.support.s3 import S3, s3_server

POLL_SECONDS = 5
CONFIG = """
poll_seconds = {poll}
maintenance_schedule = ""

[corpora]
folder = {{ url = "by-dag", landing = {releases}, watch = false }}
bucket = {{ url = "{bucket}", landing = {releases}, watch = false, connection = "store" }}
watched = {{ url = "watched", landing = "landing" }}
"""


def connection_to(s3: S3) -> dict[str, str]:
    fields = {
        "conn_type": "aws",
        "login": s3.key,
        "password": s3.secret,
        "extra": {"endpoint_url": s3.endpoint},
    }
    return {"AIRFLOW_CONN_STORE": json.dumps(fields)}


def require_same(one: str, other: str, s3: S3) -> None:
    """Every removal with its witness, and every byte of every published file."""

    def contents(url: str) -> object:
        corpus = Corpus(url, s3.options)
        removals = [(r.name, corpus.removals(r.name).to_table()) for r in corpus.status().releases]
        return removals, published(url, s3.options if "://" in url else None)

    if contents(one) != contents(other):
        sys.exit(f"{one} and {other} differ.")


def by_command(url: str, release: Path, s3: S3) -> float:
    command = [sys.executable, "-m", "puffer_core", "ingest", url, str(release), "--release", release.name]
    keys = {"AWS_ACCESS_KEY_ID": s3.key, "AWS_SECRET_ACCESS_KEY": s3.secret, "AWS_ENDPOINT_URL": s3.endpoint}
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | keys, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def by_dag(airflow: EmbeddedAirflow, corpus: str, release: Path) -> float:
    """From the request to the end of the run."""
    start = time.time()
    run = airflow.client.trigger(INGEST_DAG, corpus=corpus, release=release.name)
    if run.wait() != "success":
        sys.exit(f"The run of {release.name} failed.")
    return datetime.fromisoformat(run.details()["end_date"]).timestamp() - start


def watcher_delay(airflow: EmbeddedAirflow, name: str) -> float:
    """From writing the marker to the start of the release's run."""
    (airflow.home / "landing" / name / "_SUCCESS").touch()
    start = time.time()
    (run,) = wait_until(name, lambda: [r for r in airflow.client.runs(INGEST_DAG) if f":{name}:" in r.id])
    run.wait()
    return datetime.fromisoformat(run.details()["start_date"]).timestamp() - start


def main() -> None:
    folder = parser_with(__doc__, "corpus").parse_args().corpus.absolute()
    releases = releases_in(folder)
    with tempfile.TemporaryDirectory() as scratch, s3_server(Path(scratch, "s3")) as s3:
        home, bucket = Path(scratch), s3.new_url()
        settings = {"poll": POLL_SECONDS, "releases": json.dumps(str(folder)), "bucket": bucket}
        (home / "puffer.toml").write_text(CONFIG.format(**settings))
        places = {"folder": (f"{home}/by-dag", f"{home}/by-command"), "bucket": (bucket, s3.new_url())}
        rows: list[list[str | int]] = []
        with EmbeddedAirflow(home, environment=connection_to(s3)) as airflow:
            for release in releases[:2]:  # compiles the kernels
                by_command(f"{home}/warm", release, s3)
            for name, (dag_url, command_url) in places.items():
                pairs = [(by_command(command_url, one, s3), by_dag(airflow, name, one)) for one in releases]
                require_same(dag_url, command_url, s3)
                added, status = (
                    [dag - command for command, dag in pairs],
                    Corpus(dag_url, s3.options).status(),
                )
                seconds = [*map(median, zip(*pairs, strict=True)), median(added), max(added)]
                rows.append([name, status.documents, status.kept, *(f"{one:.1f} s" for one in seconds)])
            delays = [watcher_delay(airflow, name) for name in write_samples(home / "landing", 4, 100)]
    server = "MinIO" if s3.is_minio else "moto"
    print(f"{usable_cores()} cores, load {os.getloadavg()[1]:.1f}, S3 by {server}.")
    print(f"The DAG and the command gave the same removals and files. Medians of {len(releases)} releases:")
    print(*table(["corpus", "documents", "kept", "command", "DAG", "added", "most added"], rows), sep="\n")
    print(f"Polling every {POLL_SECONDS} s, runs began after {min(delays):.1f} to {max(delays):.1f} s.")


if __name__ == "__main__":
    main()
