"""One embedded Airflow for all tests. Forms list the corpora when a DAG is parsed, so each is named here."""

import json
import re
import shutil
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from puffer_core import Corpus
from puffer_core.airflow.client import DagRun, wait_until
from puffer_core.airflow.config import load_config
from puffer_core.airflow.embedded import EmbeddedAirflow

HAS_NOTES = not version("apache-airflow-core").startswith("3.3.")

CONFIG = """
poll_seconds = 2
late_file_seconds = 2
retry_seconds = 1
retries = 2
maintenance_schedule = ""
queues = {{ sign = "gpu" }}
pools = {{ sign = "signing", compact = "merging" }}

[corpora.ingested]
url = "corpora/ingested"
landing = "landing/ingested"
watch = false
fanout = 2
min_tasks = 2
quality_function = "tests.support.scoring:longest_first"
rule = {{ shingle = "word", bucket_limit = "none" }}

[corpora.withdrawn]
url = "corpora/withdrawn"
landing = "landing/withdrawn"
watch = false

[corpora.excluded]
url = "corpora/excluded"
landing = "landing/excluded"
watch = false
min_tasks = 2

[corpora.faulty]
url = "{bucket}/faulty"
landing = "{bucket}/faulty-landing"
connection = "faulty_store"
watch = false

[corpora.maintained]
url = "corpora/maintained"
fanout = 2

[corpora.page]
url = "{bucket}/page"
connection = "corpus_store"

[corpora.watched]
url = "{bucket}/corpus"
landing = "{bucket}/landing"
connection = "corpus_store"
landing_connection = "landing_store"
"""

CONSUMER = """
from airflow.sdk import DAG, task

from puffer_core.airflow.assets import corpus_asset

with DAG("consumer", schedule=[corpus_asset("watched")]):

    @task
    def read(triggering_asset_events):
        (events,) = triggering_asset_events.values()
        extras = sorted((event.extra for event in events), key=lambda extra: extra["version"])
        return [f"{extra['action']} {extra['release']}" for extra in extras]

    read()
"""


class Airflow(EmbeddedAirflow):
    def __init__(self, home, s3, proxy):
        """The corpus `faulty` reaches `s3` through `proxy`, and waits out no fault by itself."""
        (home / "dags").mkdir()
        (home / "dags" / "consumer.py").write_text(CONSUMER)
        (home / "puffer.toml").write_text(CONFIG.format(bucket=s3.new_url()))
        connections = {
            "CORPUS_STORE": {"conn_type": "aws", "login": s3.key, "password": s3.secret}
            | {"extra": {"endpoint_url": s3.endpoint}},
            "LANDING_STORE": {"conn_type": "generic", "extra": {"storage_options": s3.options}},
            "FAULTY_STORE": {"conn_type": "aws", "login": s3.key, "password": s3.secret}
            | {
                "extra": {
                    "endpoint_url": proxy.options["endpoint_url"],
                    "storage_options": {"outage_seconds": 0},
                }
            },
        }
        environment = {f"AIRFLOW_CONN_{name}": json.dumps(value) for name, value in connections.items()}
        environment |= {"PYTHONPATH": str(Path(__file__).parents[2]), "AWS_EC2_METADATA_DISABLED": "true"}
        # The DAGs do not change, and parsing them again takes time from the tests.
        environment["AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL"] = "3600"
        # So each must load the first time, however slow the machine.
        environment["AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT"] = "600"
        environment["AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT"] = "600"
        users = "admin:admin,reader:viewer,guest:"  # guest has no role
        environment["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS"] = users
        super().__init__(home, environment=environment)
        self.s3, self.proxy, self.corpora = s3, proxy, load_config(self.config).corpora

    def start(self):
        super().start()
        self.client.scheduler_log = self.home / "logs" / "scheduler.log"
        # It would miss an event that came before it was parsed.
        wait_until("the consumer", lambda: self.client.listing("dags", "dags", dag_id_pattern="consumer"))

    @contextmanager
    def stopped(self):
        """It runs again afterwards, whatever happens, since later tests share it."""
        try:
            self.stop()
            yield
        finally:
            self.start()

    @contextmanager
    def holding(self, pool):
        """No task of `pool` starts meanwhile."""

        def resize(slots):
            body = {"pool": pool, "slots": slots, "include_deferred": False}
            self.client.call("PATCH", f"pools/{pool}", body)

        resize(0)
        try:
            yield
        finally:
            resize(1)

    def corpus(self, name):
        """A configured corpus, opened directly."""
        config = self.corpora[name]
        return Corpus(config.url, self.s3.options, rule=config.wanted_rule, fanout=config.fanout)

    def emptied(self, name):
        """A local corpus and its landing folder, without what other tests left there."""
        config = self.corpora[name]
        for folder in (config.url, config.landing):
            shutil.rmtree(folder, ignore_errors=True)
        return self.corpus(name), Path(config.landing)

    def events(self, run: DagRun):
        """The extras of the Asset events that a run emitted."""
        query = {"source_dag_id": run.dag_id, "source_run_id": run.id}
        return [event["extra"] for event in self.client.listing("assets/events", "asset_events", **query)]

    def logged(self, run: DagRun, task_id):
        """The records of every try of the task, so far."""
        folder = self.home / f"logs/dag_id={run.dag_id}/run_id={run.id}/task_id={task_id}"
        files = sorted(folder.rglob("*.log"))
        return [json.loads(line) for file in files for line in file.read_bytes().split(b"\n")[:-1]]

    def assert_logs(self, run: DagRun, task_id, words):
        """A task's log may still be written after its state is."""
        wait_until(
            f"{words!r} in the log of {task_id}",
            lambda: any(words in record["event"] for record in self.logged(run, task_id)),
        )


def states(run: DagRun):
    """Of each task; for a mapped one, of its last instance."""
    return {task["task_id"]: task["state"] for task in run.tasks()}


def outcome(run: DagRun, task_id, key="outcome"):
    """What the task said of the run. Where Airflow has notes, the run's must end with it."""
    path = f"{run.path}/taskInstances/{task_id}/xcomEntries/{key}"
    said = run.client.call("GET", path, map_index=-1)["value"]
    if HAS_NOTES:
        shown = re.sub(r"\\(.)|`|^- ", r"\1", run.details()["note"], flags=re.MULTILINE)
        assert " ".join(shown.split()).endswith(" ".join(said.split()))
    return said


def question(run: DagRun, task_id="approve"):
    wait_until("the question", lambda: states(run).get(task_id) == "awaiting_input")
    return run.client.call("GET", f"{run.path}/taskInstances/{task_id}/-1/hitlDetails")


def answer(run: DagRun, option, task_id="approve"):
    """Airflow retries a task that is answered before its scheduler has seen the worker end."""
    question(run, task_id)
    (attempt,) = (task["try_number"] for task in run.tasks() if task["task_id"] == task_id)
    wait_until("the worker to end", lambda: is_parked(run.client.scheduler_log, run, task_id, attempt))
    body = {"chosen_options": [option], "params_input": {}}
    run.client.call("PATCH", f"{run.path}/taskInstances/{task_id}/-1/hitlDetails", body)


def is_parked(log, run: DagRun, task_id, attempt):
    ended = re.escape(f"TaskInstance Finished: dag_id={run.dag_id}, task_id={task_id}, run_id={run.id},")
    return re.search(rf"{ended}.* state=awaiting_input,.* try_number={attempt},", log.read_text())


def clear(run: DagRun, *task_ids, downstream=True):
    body = {"dag_run_id": run.id, "task_ids": task_ids, "include_downstream": downstream}
    body |= {"dry_run": False, "only_failed": False}
    run.client.call("POST", f"dags/{run.dag_id}/clearTaskInstances", body)
