"""A corpus through Airflow: its DAGs, and its pages for the operations that have no DAG."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from math import nan

from benchmarks.common import Timing, scratch, timed
from benchmarks.embedded import CORPUS, airflow_for, pages_of
from benchmarks.features.life import Life
from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.client import DagRun, wait_until

IDLE_TASKS = 10
OWN_DAGS = f"""
from airflow.sdk import DAG, chain, task

from puffer_core.airflow.snapshots import snapshot_files, take_snapshot

with DAG("snapshot"):
    take_snapshot("{CORPUS}", "{{{{ dag_run.conf.name }}}}")

with DAG("changes"):
    snapshot_files("{CORPUS}", "{{{{ dag_run.conf.until }}}}", "{{{{ dag_run.conf.since }}}}")

with DAG("idle"):
    chain(*(task(lambda: None, task_id=f"nothing_{{number}}")() for number in range({IDLE_TASKS})))
"""
COMPACTION = ("plan_compaction", "compact", "commit_compaction")


def _moment(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _took_a_worker(task: dict) -> bool:
    return task["state"] == "success" and task["operator"] != "EmptyOperator"


class Dags:
    """`idle_seconds` is how long the last operation's tasks, or its page, would take to do nothing."""

    def __init__(self, airflow, pages) -> None:
        self._client, self._pages = airflow.client, pages
        wait_until("the idle DAG", lambda: self._client.listing("dags", "dags", dag_id_pattern="idle"))
        self._run("idle")  # the workers' first tasks are slower
        self._task_seconds = self._run("idle")[1] / IDLE_TASKS
        self._page("explain")  # the API server imports the plugin's modules
        self._page_seconds = self._page("explain").seconds

    def run(self, operation: str, *arguments: str, **options: object) -> Timing | None:
        """None if there is neither a DAG nor a page for it."""
        match operation:
            case "ingest":
                return self._whole(INGEST_DAG, "publish", inputs=list(arguments), **options)
            case "withdraw" | "reorder":
                return self._whole(f"puffer_{operation}", operation, release=arguments, ask=False, **options)
            case "exclude":
                listed = {options["name"]: [options[options["name"]]]}  # each is named after its kind
                return self._whole("puffer_exclude", "exclude", ask=False, **options | listed)
            case "lift":
                return self._whole("puffer_exclude", "exclude", name=arguments[0], lift=True, ask=False)
            case "snapshot":
                return self._whole("snapshot", None, name=arguments[0])
            case "changes" | "labels":
                return None if "output" in options else self._whole("changes", None, **options)
            case "compact":
                self._maintenance, _ = self._run("puffer_maintain", corpus=CORPUS, **options)
                return self._part(*COMPACTION)
            case "gc" | "check":  # they ran with the compaction
                return self._part(operation)._replace(
                    result=self._maintenance.result(f"{CORPUS}.{operation}")
                )
        self.idle_seconds = self._page_seconds
        if "text" in options:
            return self._page("explain", "POST", data=options)
        if operation == "explain":
            return self._page("explain", params=options)
        return self._page({"status": "", "report": "sample"}[operation])

    def _run(self, dag_id: str, **conf: object) -> tuple[DagRun, float]:
        """With the seconds from the request to the end of the run."""
        start, run = time.time(), self._client.trigger(dag_id, **conf)
        if run.wait() != "success":
            failed = [task["task_id"] for task in run.tasks() if task["state"] == "failed"]
            raise SystemExit(f"{dag_id} failed in {', '.join(failed)}.")
        return run, _moment(run.details()["end_date"]) - start

    def _whole(self, dag_id: str, reporter: str | None, **conf: object) -> Timing:
        run, seconds = self._run(dag_id, corpus=CORPUS, **conf)
        steps = len({task["task_id"] for task in run.tasks() if _took_a_worker(task)})
        self.idle_seconds = steps * self._task_seconds
        return Timing(seconds, nan, reporter and run.result(reporter))

    def _part(self, *steps: str) -> Timing:
        """From the end of the task before these steps to the end of their last."""
        ran = [task for task in self._maintenance.tasks() if _took_a_worker(task)]
        own = [task for task in ran if task["task_id"].removeprefix(f"{CORPUS}.") in steps]
        first = min(_moment(task["start_date"]) for task in own)
        before = max(end for task in ran if (end := _moment(task["end_date"])) <= first)
        self.idle_seconds = len(own) * self._task_seconds
        return Timing(max(_moment(task["end_date"]) for task in own) - before, nan)

    def _page(self, path: str, method: str = "GET", **request: object) -> Timing:
        return Timing(timed(self._pages.request, method, path, **request).seconds, nan)


@contextmanager
def dags_on(life: Life) -> Iterator[Dags]:
    with scratch() as home:
        (home / "dags").mkdir()
        (home / "dags" / "own.py").write_text(OWN_DAGS)
        folders = {"url": life.url, "landing": life.inputs, "other_inputs": [life.additions]}
        embedded = airflow_for(home, life.place.s3, **folders, watch=False)
        with embedded as airflow, pages_of(airflow) as pages:
            yield Dags(airflow, pages)
