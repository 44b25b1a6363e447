"""A run's note: what the run is for, then its outcome, then the cause of any failure.

A task cannot read the note, and in Airflow 3.3 cannot write it. So each task also pushes its part as an XCom,
from which a later task can rebuild the whole.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from airflow.sdk import get_current_context

from puffer_core.airflow.titles import run_title
from puffer_core.airflow.wording import as_markdown, in_airflow_terms

OUTCOME, FAILURE = "outcome", "failure"  # the keys of those XComs
MOST_CHARACTERS = 1000  # Airflow's limit

_MOST_IN_TITLE = 200
_MOST_FAILURES = 3
_CUT = "… The log has the rest."


def note_start() -> None:
    _write()


def note_outcome(lines: Iterable[str]) -> None:
    _task().xcom_push(OUTCOME, outcome := "\n".join(lines))
    _write(outcome)


def note_failure(cause: str) -> None:
    own = _task()
    own.xcom_push(FAILURE, failure := f"Failed in {own.task_id}. {cause}")
    _write(_latest_outcome(task_states()), failure)


def rebuild_note(outcome: Sequence[str] = ()) -> list[str]:
    """Writes the note from the tasks that have ended. Returns the causes of those that failed."""
    states = task_states()
    failures = list(map(_cause, sorted(name for name in states if states[name] == "failed")[:_MOST_FAILURES]))
    _write("\n".join(outcome) or _latest_outcome(states), "\n".join(failures))
    return failures


def note_text(title: str, outcome: str, failure: str) -> str:
    """A run's page shows only the first line until it is opened, so the outcome starts on that line."""
    start = f"**{as_markdown([' '.join(title[:_MOST_IN_TITLE].split())])}**"
    end = _fitted(failure, MOST_CHARACTERS - len(start) - 1)
    rest = _fitted(outcome, MOST_CHARACTERS - len(start + end) - 1) + end
    return f"{start} — {rest.lstrip()}" if rest else start


def _fitted(text: str, room: int) -> str:
    """As Markdown of at most `room` characters. It is cut between words, to leave no code span open."""
    markdown = f"\n\n{as_markdown(map(in_airflow_terms, text.splitlines()))}".rstrip()
    if len(markdown) <= room:
        return markdown
    return re.sub(r"\S*\Z", "", markdown[: room - len(_CUT)]) + _CUT if room > 2 * len(_CUT) else ""


def _write(outcome: str = "", failure: str = "") -> None:
    own, title = _task(), run_title(_task().dag_id, get_current_context()["params"])
    if title and hasattr(own, "update_dagrun_note"):
        own.update_dagrun_note(note_text(title, outcome, failure))


def _task() -> Any:
    return get_current_context()["ti"]


def task_states() -> dict[str, str]:
    """The state of each task of this run. An instance of a mapped task has the key TASK_INDEX."""
    own = _task()
    return dict(own.get_task_states(own.dag_id, run_ids=[own.run_id])[own.run_id])


def _latest_outcome(states: dict[str, str]) -> str:
    own = _task()
    in_order: Sequence[Any] = own.task.dag.topological_sort()
    ended = (one.task_id for one in reversed(in_order) if states.get(one.task_id) in ("success", "skipped"))
    return next(filter(None, (own.xcom_pull(name, key=OUTCOME, map_indexes=-1) for name in ended)), "")


def _cause(instance: str) -> str:
    """Why a task failed, given its key in `task_states`."""
    own = _task()
    name, _, index = (instance, "", "-1") if instance in own.task.dag.task_dict else instance.rpartition("_")
    silent = f"Failed in {name}. If its log gives no cause, it was stopped or it lost its worker."
    return str(own.xcom_pull(name, key=FAILURE, map_indexes=int(index)) or silent)
