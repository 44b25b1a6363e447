"""Sample releases through the real ingest DAG, on an embedded Airflow."""

import secrets
from collections.abc import Callable
from pathlib import Path

from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.config import CONFIG_NAME, load_config
from puffer_core.airflow.embedded import EmbeddedAirflow
from puffer_core.airflow.sample import write_samples
from puffer_core.corpus import Corpus
from puffer_core.errors import UsageError
from puffer_core.storage.locations import normalise

CORPUS = "sample"
_CONFIG = f"""\
poll_seconds = 5
maintenance_schedule = ""

# A folder in landing/ is ingested once it holds a _SUCCESS file.
[corpora.{CORPUS}]
url = "corpus"
landing = "landing"
"""


def prepare_samples(home: Path) -> list[str]:
    """Gives `home` a config file and sample releases, unless it is set up for other corpora."""
    config = home / CONFIG_NAME
    if not config.exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        config.write_text(_CONFIG)
    corpus = load_config(config).corpora.get(CORPUS)
    is_ours = corpus and (corpus.url, corpus.landing) == tuple(map(normalise, _places(home)))
    return write_samples(home / "landing") if is_ours else []


def run_demo(home: Path, say: Callable[[str], None]) -> Corpus:
    """Ingests all the sample releases but the last, which is left for the user."""
    if not (releases := prepare_samples(home)):
        raise UsageError(f"{home / CONFIG_NAME} is not the demo's. Choose another folder with --home.")
    say("Starting Airflow. The first run also compiles the kernels, which takes a minute or so.")
    with EmbeddedAirflow(home) as airflow:
        for release in releases[:-1]:
            run_id = f"{CORPUS}:{release}:{secrets.token_hex(3)}"
            run = airflow.client.trigger(INGEST_DAG, run_id, corpus=CORPUS, release=release)
            if run.wait() != "success":
                raise UsageError(f"Run {run.id} failed. Its logs are under {airflow.home / 'logs'}.")
            say(f"{INGEST_DAG}: {release} {run.result('publish')['outcome']}.")
    return Corpus(_places(home)[0])


def _places(home: Path) -> tuple[Path, Path]:
    return home / "corpus", home / "landing"
