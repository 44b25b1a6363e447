"""The last word on a run that failed, even if the task that failed could say nothing."""

from typing import Any

from airflow.sdk import TriggerRule, get_current_context, task

from puffer_core.airflow.endings import Refusal
from puffer_core.airflow.notes import note_as_it_stands
from puffer_core.airflow.runs import log


@task(trigger_rule=TriggerRule.ONE_FAILED)
def explain_failure() -> None:
    """Puts the cause in the run's note."""
    context: Any = get_current_context()
    for failure in (failures := note_as_it_stands()):
        log.error("%s", failure)
    if failures and len(context["dag"].leaves) == 1:
        raise Refusal(1)  # Airflow takes a run's state from its last tasks
