"""Decides whether an error fails, retries or skips a task, and puts the cause in the log and the note."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from airflow.sdk import RetryDecision, RetryPolicy, get_current_context
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import AirflowSkipException
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import SkipDownstreamTasks

from puffer_core.airflow.notes import note_failure, rebuild_note
from puffer_core.airflow.runs import log, log_lines, record_outcome
from puffer_core.airflow.wording import in_airflow_terms, unchanged
from puffer_core.errors import PufferError, SupersededError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class FinalFailure(SystemExit):
    """Fails a task with no retry. It is a `SystemExit` because Airflow logs a traceback for anything else."""


class RetryUnlessFinal(RetryPolicy):
    """The usual retries, except after a `FinalFailure`."""

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        return RetryDecision.fail() if isinstance(exception, FinalFailure) else RetryDecision.default()


def handles_errors(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorates a task. A user's mistake fails it, an obsolete run skips it, and all else is retried."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        context: Any = get_current_context()
        task = context["ti"]
        if context["dag_run"].clear_number and task.try_number > 1 and task.map_index <= 0:
            rebuild_note()  # the task was cleared, so drop what it said last time
        try:
            return function(*args, **keywords)
        except SupersededError as error:
            raise nothing_changed(str(error)) from None
        except AirflowSkipException as skip:
            log_lines(skip.args)  # Airflow logs the reason only in a collapsed group
            raise
        except PufferError as error:
            raise failure(in_airflow_terms(str(error))) from None
        except Exception as error:
            if task.try_number > task.max_tries:
                note_failure(str(redact(f"No retry is left. {type(error).__name__}: {error}")))
            raise

    return call


def failure(message: str) -> FinalFailure:
    """Logs and notes `message`, and returns the exception to raise."""
    for line in message.splitlines():
        log.error("%s", line)
    note_failure(str(redact(message)))
    return FinalFailure(1)


def nothing_changed(*reasons: str) -> AirflowSkipException:
    """Records why the run changed nothing, and returns the exception that skips the rest of it."""
    lines = [unchanged(reasons[0]), *reasons[1:]]
    record_outcome(lines)
    return AirflowSkipException()


def skip_tasks(task_ids: list[str]) -> None:
    """Unlike a branch operator, it can skip any later task, and the caller keeps its own return value."""
    if task_ids:
        task_runner.SUPERVISOR_COMMS.send(SkipDownstreamTasks(tasks=list(task_ids)))
