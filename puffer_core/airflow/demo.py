"""Three crawls, a release of a higher priority and a benchmark, through the DAGs of an embedded Airflow."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.client import DagRun
from puffer_core.airflow.config import CONFIG_NAME, load_config
from puffer_core.airflow.embedded import EmbeddedAirflow
from puffer_core.airflow.sample import write_benchmark, write_curated, write_samples
from puffer_core.corpus import Corpus
from puffer_core.errors import UsageError
from puffer_core.storage.locations import normalise

CORPUS = "sample"
# What the forms are given. One more sample release, crawl-04, is left for the user.
INGESTS: list[dict[str, Any]] = [
    {"release": "crawl-01"},
    {"release": "crawl-02"},
    {"release": "crawl-03"},
    {"release": "curated", "priority": 10},
]
EXCLUSION: dict[str, Any] = {"name": "quiz", "passages": ["_lists/quiz.jsonl"], "text_column": ["question"]}
_CONFIG = f"""\
poll_seconds = 5
maintenance_schedule = ""

# A folder in landing/ is ingested once it holds a _SUCCESS file.
[corpora.{CORPUS}]
url = "corpus"
landing = "landing"
"""


def prepare_samples(home: Path) -> bool:
    """Gives `home` a config file and the samples. Returns False if it is set up for other corpora."""
    config = home / CONFIG_NAME
    if not config.exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        config.write_text(_CONFIG)
    corpus = load_config(config).corpora.get(CORPUS)
    if not corpus or (corpus.url, corpus.landing) != tuple(map(normalise, _places(home))):
        return False
    _, landing = _places(home)
    write_samples(landing)
    write_curated(landing / "curated", landing / "crawl-01")
    write_benchmark(landing / EXCLUSION["passages"][0])
    return True


def run_demo(home: Path, say: Callable[[str], None]) -> Corpus:
    if not prepare_samples(home):
        raise UsageError(f"{home / CONFIG_NAME} is not the demo's. Choose another folder with --home.")
    say("Starting Airflow. That takes a minute or so the first time.")
    with EmbeddedAirflow(home) as airflow:
        for form in INGESTS:
            report = _run(airflow, INGEST_DAG, form["release"], form).result("publish")
            say(f"{INGEST_DAG}: {form['release']} {report['outcome']}.")
            if "priority" in form and (displaced := report["displaced"]):
                say(f"  Its priority is {form['priority']}, so {displaced:,} crawled copies gave way to it.")
        run = _run(airflow, "puffer_exclude", EXCLUSION["name"], EXCLUSION | {"ask": False})
        report = run.result("exclude")
        say(f"puffer_exclude: {report['name']} {report['outcome']}.")
        say(f"  {report['excluded']:,} documents quote a question of that benchmark, and are held out.")
    return Corpus(_places(home)[0])


def _run(airflow: EmbeddedAirflow, dag_id: str, name: str, form: dict[str, Any]) -> DagRun:
    run = airflow.client.trigger(dag_id, f"{CORPUS}:{name}:{secrets.token_hex(3)}", corpus=CORPUS, **form)
    if run.wait() != "success":
        raise UsageError(f"Run {run.id} failed. Its logs are under {airflow.home / 'logs'}.")
    return run


def _places(home: Path) -> tuple[Path, Path]:
    return home / "corpus", home / "landing"
