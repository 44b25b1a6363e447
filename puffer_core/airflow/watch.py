"""Waits in the triggerer, holding no worker, until a corpus has a release to ingest."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from itertools import chain
from typing import Any

from airflow.sdk import BaseOperator, Context, Variable
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from puffer_core.airflow import INGEST_DAG
from puffer_core.airflow.config import Config, load_config
from puffer_core.airflow.connections import open_corpus
from puffer_core.airflow.errors import handles_errors
from puffer_core.airflow.forms import form
from puffer_core.airflow.landing import late_arrivals, new_releases
from puffer_core.airflow.runs import record_outcome
from puffer_core.errors import PufferError
from puffer_core.options import IngestOptions

TOLERATED_FAULTS = 10  # polls in a row, before the task fails
BUSY_SECONDS = 2  # between looks at an ingest in progress, so that a backfill does not wait for polls


class IngestRuns:
    """What Airflow knows of the ingests that the watcher has started."""

    def remember(self, corpus: str, run_id: str) -> None:
        Variable.set(f"puffer_watch.{corpus}", run_id, "The last ingest that puffer_watch started.")

    def is_ingesting(self, corpus: str) -> bool:
        run_id = Variable.get(f"puffer_watch.{corpus}", None)
        return bool(run_id) and self.exists(run_id, ["queued", "running"])

    def exists(self, run_id: str, states: list[str] | None = None) -> bool:
        return RuntimeTaskInstance.get_dr_count(INGEST_DAG, run_ids=[run_id], states=states) > 0


class WaitForRelease(BaseOperator):
    """Defers until a release is ready. Its XCom has the `run_id` and `conf` of the ingest to start."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(multiple_outputs=True, **arguments)

    def execute(self, context: Context) -> None:
        record_outcome([f"Waiting for a release of {', '.join(load_config().watched) or 'no corpus'}."])
        self.defer(trigger=LandingTrigger(), method_name="execute_complete")

    @handles_errors
    def execute_complete(self, context: Context, event: dict[str, Any]) -> dict[str, Any]:
        if "error" in event:
            raise PufferError(event["error"])
        corpus, release = event["conf"]["corpus"], event["conf"]["release"]
        IngestRuns().remember(corpus, event["run_id"])
        record_outcome([f"Found {release} for {corpus}. Its run of {INGEST_DAG} is {event['run_id']}."])
        # “Edit config and trigger” offers only the fields that a run's conf has.
        fields = form(load_config(), IngestOptions)
        conf = {name: event["conf"].get(name, field.value) for name, field in fields.items()}
        return event | {"conf": conf}


class LandingTrigger(BaseTrigger):
    """Polls the landing folders, and fires when one has a release to ingest.

    It passes over a corpus whose last ingest is still running, so releases commit in the order found.
    """

    def __init__(self, runs: IngestRuns | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._runs = runs or IngestRuns()
        self._next_poll: dict[str, float] = {}
        self._next_late_look: dict[str, float] = {}
        self._faults: Counter[str] = Counter()

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            config = await asyncio.to_thread(load_config)
            if event := await sync_to_async(self.look, thread_sensitive=False)(config):
                yield TriggerEvent(event)
                return
            await asyncio.sleep(min(BUSY_SECONDS, config.poll_seconds / 2))

    def look(self, config: Config) -> dict[str, Any] | None:
        """One poll. Returns the run to start, or an `error`, or None if there is nothing to do."""
        for name in config.watched:
            if time.monotonic() < self._next_poll.get(name, 0) or self._runs.is_ingesting(name):
                continue
            self._next_poll[name] = time.monotonic() + config.poll_seconds
            try:
                if event := self._next_run(config, name):
                    return event
                del self._faults[name]
            except (PufferError, OSError) as error:
                self.log.warning("Cannot watch %s: %s", name, error)
                self._faults[name] += 1
                if self._faults[name] >= TOLERATED_FAULTS:
                    return {"error": f"Cannot watch {name}: {error}"}
        return None

    def _next_run(self, config: Config, name: str) -> dict[str, Any] | None:
        corpus = config.corpus(name)
        session = open_corpus(corpus).session()
        arrivals = new_releases(session, corpus)
        if time.monotonic() >= self._next_late_look.get(name, 0):
            self._next_late_look[name] = time.monotonic() + config.late_file_seconds
            arrivals = chain(
                arrivals, late_arrivals(session, corpus, corpus.quiet_seconds or config.poll_seconds)
            )
        for arrival in arrivals:
            if not self._runs.exists(arrival.run_id(name)):
                conf = {"corpus": name, "release": arrival.release}
                return {"run_id": arrival.run_id(name), "conf": conf}
        return None
