"""What a task knows of its DAG run."""

import functools
import logging
import time
from collections.abc import Iterable
from typing import Any, TypeVar

from airflow.sdk import get_current_context

from puffer_core.airflow.config import load_config
from puffer_core.airflow.connections import open_corpus
from puffer_core.airflow.forms import keywords_from_form
from puffer_core.airflow.notes import note_outcome, note_start
from puffer_core.airflow.wording import in_airflow_terms
from puffer_core.corpus import Corpus
from puffer_core.execution import scheduled
from puffer_core.execution.heap import share_heaps
from puffer_core.execution.monitor import Progress
from puffer_core.options import Scorer, load_scorer

Options = TypeVar("Options")

PROGRESS_SECONDS = 10

log = logging.getLogger("airflow.task.puffer")


class Run:
    """The running task's DAG run. Its corpus is the one chosen in the form, unless `name` is given."""

    def __init__(self, name: str | None = None) -> None:
        share_heaps()  # a task has its process to itself
        self.context = get_current_context()
        self.params, self.dag_run = self.context["params"], self.context["dag_run"]
        self.name: str = name or self.params["corpus"]
        self.config = load_config().corpus(self.name)

    @property
    def id(self) -> str:
        """The id that the corpus records. It has the run's time, since Airflow's ids can be used again."""
        return f"{self.dag_run.dag_id}/{self.dag_run.run_id}@{self.dag_run.run_after.isoformat()}"

    @functools.cached_property
    def corpus(self) -> Corpus:
        return open_corpus(self.config, _logged_progress())

    @property
    def scorer(self) -> Scorer | None:
        return load_scorer(self.config.quality_function)

    def keywords(self, kind: type[Any]) -> dict[str, Any]:
        return keywords_from_form(kind, self.params, self.config)

    def options(self, kind: type[Options], **fixed: Any) -> Options:
        """From the form and the config file. `gpu` becomes `auto`, since only `sign` runs on GPU workers."""
        keywords = self.keywords(kind) | fixed
        return kind(**keywords | ({"device": "auto"} if keywords.get("device") == "gpu" else {}))

    def begin(self) -> None:
        """For a run's first task: start the note, and record which commits came before the run."""
        note_start()
        is_repeat = self.context["ti"].try_number > 1 or self.dag_run.clear_number
        scheduled.begin_run(self.corpus.session(), self.id, self.dag_run.run_after if is_repeat else None)


def record_outcome(lines: Iterable[str]) -> None:
    """Say how the run came out, in the task's log and in the run's note."""
    log_lines(lines := list(lines))
    note_outcome(map(in_airflow_terms, lines))


def log_lines(lines: Iterable[str]) -> None:
    for line in lines:
        log.info("%s", in_airflow_terms(line))


def _logged_progress() -> Progress:
    next_line: dict[str, float] = {}

    def show(stage: str, done: int, total: int | None) -> None:
        if done and (done == total or time.monotonic() >= next_line.get(stage, 0)):
            next_line[stage] = time.monotonic() + PROGRESS_SECONDS
            log.info("%s: %s%s", stage, f"{done:,}", f" of {total:,}" if total else "")

    return show
