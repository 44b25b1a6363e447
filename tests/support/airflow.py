"""One embedded Airflow for all tests. Forms list the corpora when a DAG is parsed, so each is named here."""

import json
from contextlib import contextmanager
from pathlib import Path

from puffer_core import Corpus
from puffer_core.airflow.client import DagRun, wait_until
from puffer_core.airflow.config import load_config
from puffer_core.airflow.embedded import EmbeddedAirflow

CONFIG = """
poll_seconds = 2
late_file_seconds = 2
retry_seconds = 1
retries = 2
maintenance_schedule = ""
queues = {{ sign = "gpu" }}
pools = {{ sign = "signing", write = "writing" }}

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
    def __init__(self, home, s3):
        (home / "dags").mkdir()
        (home / "dags" / "consumer.py").write_text(CONSUMER)
        (home / "puffer.toml").write_text(CONFIG.format(bucket=s3.new_url()))
        connections = {
            "CORPUS_STORE": {"conn_type": "aws", "login": s3.key, "password": s3.secret}
            | {"extra": {"endpoint_url": s3.endpoint}},
            "LANDING_STORE": {"conn_type": "generic", "extra": {"storage_options": s3.options}},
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
        self.s3, self.corpora = s3, load_config(self.config).corpora

    def start(self):
        super().start()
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

    def events(self, run: DagRun):
        """The extras of the Asset events that a run emitted."""
        query = {"source_dag_id": run.dag_id, "source_run_id": run.id}
        return [event["extra"] for event in self.client.listing("assets/events", "asset_events", **query)]

    def assert_logs(self, run: DagRun, task_id, words):
        """In any try of the task. Its log may still be written after its state is."""
        folder = self.home / f"logs/dag_id={run.dag_id}/run_id={run.id}/task_id={task_id}"

        def is_logged():
            whole = [line for file in folder.rglob("*.log") for line in file.read_bytes().split(b"\n")[:-1]]
            return any(words in json.loads(line)["event"] for line in whole)

        wait_until(f"{words!r} in {folder}", is_logged)


def states(run: DagRun):
    """Of each task; for a mapped one, of its last instance."""
    return {task["task_id"]: task["state"] for task in run.tasks()}


def clear(run: DagRun, *task_ids, downstream=True):
    body = {"dag_run_id": run.id, "task_ids": task_ids, "include_downstream": downstream}
    body |= {"dry_run": False, "only_failed": False}
    run.client.call("POST", f"dags/{run.dag_id}/clearTaskInstances", body)
