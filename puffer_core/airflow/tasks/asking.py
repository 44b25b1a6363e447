"""A task that may stop to ask a person. It holds no worker while it waits."""

from collections.abc import Callable
from typing import Any, NamedTuple

from airflow.providers.standard.operators.hitl import HITLOperator
from airflow.providers.standard.version_compat import AIRFLOW_V_3_4_PLUS
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import CreateHITLDetailPayload

from puffer_core.airflow.errors import failure
from puffer_core.airflow.notes import note_outcome
from puffer_core.airflow.runs import log, log_lines
from puffer_core.airflow.tasks.stages import Json
from puffer_core.airflow.wording import as_markdown, in_airflow_terms

APPROVE, REJECT = "Approve", "Reject"
_SHOWN = "shown"  # the key of an XCom


class Question(BaseException):
    """Raised to ask a person. It is no `Exception`, so that nothing treats it as a failure."""

    def __init__(self, subject: str, lines: list[str], shown: Json) -> None:
        self.subject, self.lines, self.shown = subject, lines, shown


class Answer(NamedTuple):
    """A person's reply to a `Question`."""

    is_yes: bool
    by: str
    shown: Json  # the report that the question was about


class AskingOperator(HITLOperator):
    """Calls `function`. If that raises a `Question`, it is called again later with the `answer`."""

    template_fields = ("arguments",)

    def __init__(self, *, function: Callable[..., Any], arguments: Json, **settings: Any) -> None:
        super().__init__(subject="", options=[APPROVE, REJECT], doc=function.__doc__, **settings)
        self.function, self.arguments = function, arguments

    def execute(self, context: Any) -> Any:
        return self._call(context, None)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> Any:
        response = super().execute_complete(context, event)
        (choice,), person = response["chosen_options"], response["responded_by_user"]["name"]
        log.info("%s chose: %s", person, choice)
        return self._call(
            context, Answer(choice == APPROVE, person, context["ti"].xcom_pull(self.task_id, key=_SHOWN))
        )

    def _call(self, context: Any, answer: Answer | None) -> Any:
        try:
            return self.function(answer=answer, **self.arguments)
        except Question as question:
            self.subject, self.body = question.subject, as_markdown(map(in_airflow_terms, question.lines))
            if not (AIRFLOW_V_3_4_PLUS or self._can_show_question(context)):
                raise failure(
                    "This needs a new approval, and Airflow 3.3 would show the task's earlier question. "
                    "Nothing changed. Start a new run."
                ) from None
            log_lines([question.subject, *question.lines])
            context["ti"].xcom_push(_SHOWN, question.shown)
            note_outcome([f"Nothing has changed yet. The task {self.task_id} is waiting for approval."])
        return super().execute(context)

    def _can_show_question(self, context: Any) -> bool:
        """Airflow 3.3 keeps a task's first question, whatever it is asked to show later."""
        wanted = CreateHITLDetailPayload(
            ti_id=context["ti"].id,
            options=self.options,
            subject=self.subject,
            body=self.body,
            params={},
            assigned_users=[],
        )
        stored: Any = task_runner.SUPERVISOR_COMMS.send(wanted)
        return bool(stored.body == self.body)
