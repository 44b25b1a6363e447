"""Explains a failed run in its note, even if the task was killed before it could do so itself."""

from typing import Any

from airflow.sdk import TriggerRule, get_current_context, task

from puffer_core.airflow.errors import FinalFailure
from puffer_core.airflow.notes import rebuild_note
from puffer_core.airflow.runs import log


@task(trigger_rule=TriggerRule.ONE_FAILED)
def explain_failure() -> None:
    """Puts the cause in the run's note."""
    context: Any = get_current_context()
    for failure in (failures := rebuild_note()):
        log.error("%s", failure)
    if failures and len(context["dag"].leaves) == 1:
        raise FinalFailure(1)  # Airflow takes a run's state from its last tasks
