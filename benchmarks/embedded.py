"""An embedded Airflow with one corpus, for the benchmarks that time its DAGs and pages."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from puffer_core.airflow.embedded import EmbeddedAirflow
from tests.support.s3 import S3

CORPUS = "timed"
POLL_SECONDS = 5


def connection_to(s3: S3) -> dict[str, str]:
    """The environment that defines the Connection `store`."""
    fields = {"conn_type": "aws", "login": s3.key, "password": s3.secret}
    return {"AIRFLOW_CONN_STORE": json.dumps(fields | {"extra": {"endpoint_url": s3.endpoint}})}


def airflow_for(home: Path, s3: S3 | None = None, **corpus: object) -> EmbeddedAirflow:
    """`corpus` has the settings of CORPUS in the config file."""
    corpus |= {"connection": "store"} if s3 else {}
    lines = [f"poll_seconds = {POLL_SECONDS}", 'maintenance_schedule = ""', f"[corpora.{CORPUS}]"]
    lines += [f"{name} = {json.dumps(value)}" for name, value in corpus.items()]
    home.mkdir(exist_ok=True)
    (home / "puffer.toml").write_text("\n".join(lines))
    return EmbeddedAirflow(home, environment=connection_to(s3) if s3 else None)


@contextmanager
def pages_of(airflow: EmbeddedAirflow) -> Iterator[httpx.Client]:
    """A client that is logged in, whose paths start from the Corpus page, and that raises on an error."""
    with httpx.Client(
        base_url=f"{airflow.url}/puffer/{CORPUS}/",
        headers={"Authorization": f"Bearer {airflow.client.token}"},
        event_hooks={"response": [httpx.Response.raise_for_status]},
        timeout=600,
        trust_env=False,
    ) as http:
        yield http
