"""How a task ends other than by success, and how its log and the run's note come to say why."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from airflow.sdk import RetryDecision, RetryPolicy, get_current_context
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import AirflowSkipException
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import SkipDownstreamTasks

from puffer_core.airflow.notes import note_as_it_stands, note_failure
from puffer_core.airflow.runs import conclude, log, log_lines
from puffer_core.airflow.wording import for_forms, unchanged
from puffer_core.errors import PufferError, SupersededError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Refusal(SystemExit):
    """A failure whose message says it all. Airflow logs a traceback for any other kind of exception."""


class RetryUnlessRefused(RetryPolicy):
    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        return RetryDecision.fail() if isinstance(exception, Refusal) else RetryDecision.default()


def explained(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A mistake fails the task at once, and an obsolete run skips it. Airflow retries anything else."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        context: Any = get_current_context()
        task = context["ti"]
        if context["dag_run"].clear_number and task.try_number > 1 and task.map_index <= 0:
            note_as_it_stands()  # without this task's earlier failure or outcome
        try:
            return function(*args, **keywords)
        except SupersededError as error:
            raise nothing_changed(str(error)) from None
        except AirflowSkipException as skip:
            log_lines(skip.args)  # Airflow's own line is in a folded group
            raise
        except PufferError as error:
            raise failure(for_forms(str(error))) from None
        except Exception as error:
            if task.try_number > task.max_tries:
                note_failure(str(redact(f"No retry is left. {type(error).__name__}: {error}")))
            raise

    return call


def failure(message: str) -> Refusal:
    for line in message.splitlines():
        log.error("%s", line)
    note_failure(str(redact(message)))
    return Refusal(1)


def nothing_changed(*reasons: str) -> AirflowSkipException:
    """Ends a run that is to do no more."""
    lines = [unchanged(reasons[0]), *reasons[1:]]
    conclude(lines)
    return AirflowSkipException()


def skip_tasks(task_ids: list[str]) -> None:
    """Unlike a branch operator, it reaches any later task, and leaves this one its return value."""
    if task_ids:
        task_runner.SUPERVISOR_COMMS.send(SkipDownstreamTasks(tasks=list(task_ids)))
