"""How soon the watcher starts a release that has landed.

python -m benchmarks.watcher
"""

import time
from datetime import datetime

from benchmarks.common import scratch
from benchmarks.embedded import POLL_SECONDS, airflow_for
from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.client import wait_until
from puffer_core.airflow.embedded import EmbeddedAirflow
from puffer_core.airflow.sample import write_samples


def delay(airflow: EmbeddedAirflow, name: str) -> float:
    """From writing the marker to the start of the release's run."""
    (airflow.home / "landing" / name / "_SUCCESS").touch()
    start = time.time()
    (run,) = wait_until(name, lambda: [r for r in airflow.client.runs(INGEST_DAG) if f":{name}:" in r.id])
    run.wait()
    return datetime.fromisoformat(run.details()["start_date"]).timestamp() - start


def main() -> None:
    with scratch() as home:
        names = write_samples(home / "landing", 5, 100)
        with airflow_for(home, url="corpus", landing="landing") as airflow:
            # The first also waits for the watcher itself to start.
            _, *delays = (delay(airflow, name) for name in names)
    print(f"Polling every {POLL_SECONDS} s, runs began after {min(delays):.1f} to {max(delays):.1f} s.")


if __name__ == "__main__":
    main()
