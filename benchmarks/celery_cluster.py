"""Ingests and withdraws on two Celery workers that share only S3, kills one, and compares with threads.

    python -m benchmarks.celery_cluster [--documents 140000] [--tasks 4]

Needs apache-airflow[celery,postgres] and celery<5.7; and initdb, postgres, redis-server and minio on PATH.
Every server listens on loopback only, and ends with this command.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import parser_with
from benchmarks.embedded import connection_to
from benchmarks.results import contents
from puffer_core import Corpus
from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.client import DagRun, wait_until
from puffer_core.airflow.embedded import EmbeddedAirflow
from puffer_core.airflow.processes import Process, end_processes
from puffer_core.airflow.sample import write_samples
from tests.support.s3 import free_port, s3_server

CONFIG = """
retry_seconds = 1
maintenance_schedule = ""

[corpora.web]
url = "{bucket}/corpus"
landing = "{bucket}/landing"
connection = "store"
watch = false
fanout = 2
min_tasks = {tasks}
"""


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"{name} is not on the PATH.")


@contextmanager
def server(command: list[str], port: int, folder: Path, user: str | None = None) -> Iterator[None]:
    def answers() -> bool:
        if process.poll() is not None:
            sys.exit(f"{command[0]} exited.")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process = subprocess.Popen(
        command, cwd=folder, user=user, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    )
    try:
        wait_until(command[0], answers, 60)
        yield
    finally:
        end_processes([process])


@contextmanager
def postgres() -> Iterator[str]:
    port, password = free_port(), secrets.token_hex(12)
    user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        create = [program("initdb"), "-D", "db", "-U", "airflow", "-E", "UTF8", "-A", "scram-sha-256"]
        subprocess.run([*create, "--pwfile=password"], cwd=folder, user=user, check=True, capture_output=True)
        serve = [program("postgres"), "-D", "db", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with server(serve, port, Path(folder), user):
            yield f"postgresql://airflow:{password}@127.0.0.1:{port}/postgres"


@contextmanager
def redis(folder: Path) -> Iterator[str]:
    port, password = free_port(), secrets.token_hex(12)
    (folder / "redis.conf").write_text(f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n')
    with server([program("redis-server"), "redis.conf"], port, folder):
        yield f"redis://:{password}@127.0.0.1:{port}/0"


def start_worker(airflow: EmbeddedAirflow, name: str) -> Process:
    identity = ["--celery-hostname", name, "--pid", str(airflow.home / f"{name}.pid")]
    return airflow.serve(["celery", "worker", "--skip-serve-logs", "--concurrency", "1", *identity])


def kill_while_signing(airflow: EmbeddedAirflow, run: DagRun, worker: Process) -> None:
    """Each worker takes one task at a time, so when two are running, one is this worker's."""

    def both_are_signing() -> bool:
        return sum((task["task_id"], task["state"]) == ("sign", "running") for task in run.tasks()) == 2

    wait_until("both workers to be signing", both_are_signing)
    airflow.kill(worker)


def describe(run: DagRun) -> str:
    tasks = [task for task in run.tasks() if task["state"] == "success"]
    counts = Counter(task["task_id"] for task in tasks)
    retried = [f"{task['task_id']}[{task['map_index']}]" for task in tasks if task["try_number"] > 1]
    shape = ", ".join(f"{count} {stage}" for stage, count in counts.items() if count > 1)
    return f"{run.id}: {shape}. Retried: {', '.join(retried) or 'none'}."


def withdraw(airflow: EmbeddedAirflow, name: str) -> None:
    run = airflow.client.trigger("puffer_withdraw", corpus="web", release=name, ask=False)
    if run.wait() != "success":
        sys.exit(f"Withdrawing {name} failed.")
    shares = [task for task in run.tasks() if task["task_id"] in ("rescreen", "verify", "write")]
    if not any(
        one is not other and one["start_date"] <= other["start_date"] < one["end_date"]
        for one in shares
        for other in shares
    ):
        sys.exit("No two tasks of the withdrawal ran at once, so one worker may have done it all.")
    print(describe(run), flush=True)


def require_same(celery: Corpus, threads: Corpus, options: dict) -> None:
    if contents(celery.url, options) != contents(threads.url):
        sys.exit("Celery and threads gave different removals or files.")
    if not celery.check().ok:
        sys.exit("The corpus fails its check.")


def main() -> None:
    parser = parser_with(__doc__)
    parser.add_argument("--documents", type=int, default=140_000, help="in each of two releases")
    parser.add_argument("--tasks", type=int, default=4, help="for each stage")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        s3_server(Path(scratch, "s3")) as s3,
        postgres() as database,
        redis(Path(scratch)) as broker,
    ):
        home, bucket = Path(scratch), s3.new_url()
        names = write_samples(home / "samples", 2, given.documents, files=4 * given.tasks)
        s3.fs.put(str(home / "samples"), f"{bucket}/landing", recursive=True)
        threads = Corpus(home / "by-threads", fanout=2)
        for name in names:
            threads.ingest(home / "samples" / name, release=name)
        (home / "puffer.toml").write_text(CONFIG.format(bucket=bucket, tasks=given.tasks))
        environment = connection_to(s3) | {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database,
            "AIRFLOW__CELERY__BROKER_URL": broker,
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",
            # The killed worker may also have taken a task that it never started.
            "AIRFLOW__SCHEDULER__TASK_QUEUED_TIMEOUT": "120",
        }
        with EmbeddedAirflow(home, environment=environment) as airflow:
            _, doomed = start_worker(airflow, "first"), start_worker(airflow, "second")
            for name in names:
                run = airflow.client.trigger(INGEST_DAG, name, corpus="web", release=name)
                if name == names[-1]:
                    kill_while_signing(airflow, run, doomed)
                    print("Killed one worker, with the task that it was running.")
                if run.wait() != "success":
                    sys.exit(f"The run of {name} failed.")
                print(describe(run), flush=True)
            if all(task["try_number"] <= 1 for task in run.tasks()):
                sys.exit("The worker died between two tasks, which shows nothing. Run with more --documents.")
            require_same(Corpus(f"{bucket}/corpus", s3.options), threads, s3.options)
            start_worker(airflow, "third")
            withdraw(airflow, names[0])
            threads.withdraw(names[0])
            require_same(Corpus(f"{bucket}/corpus", s3.options), threads, s3.options)
        status = threads.status()
    print(
        f"Celery and threads gave the same removals and files: {status.kept:,} of {status.documents:,} kept."
    )


if __name__ == "__main__":
    main()
