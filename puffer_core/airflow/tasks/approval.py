"""The tasks of a change that waits for a person: a withdrawal, an exclusion, a lifting or a reordering."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.sdk import Param, task
from msgspec.structs import replace

from puffer_core.airflow.config import Config
from puffer_core.airflow.errors import handles_errors, nothing_changed
from puffer_core.airflow.runs import log_lines, record_outcome
from puffer_core.airflow.scheduling import placement
from puffer_core.airflow.tasks.asking import Answer, AskingOperator, Question
from puffer_core.airflow.tasks.follow_up import commits_since_start, skip_needless_follow_up
from puffer_core.airflow.tasks.requests import Action, ChangeRequest, differences, takes_more
from puffer_core.airflow.tasks.stages import Json, Share, push_plan, stage_tasks, ticket_from
from puffer_core.airflow.wording import unchanged
from puffer_core.errors import ConflictError, InputError, SupersededError
from puffer_core.execution import driver, scheduled
from puffer_core.stages.pipelines import RECONCILE

APPROVAL = {
    "ask": Param(True, "Wait until a person approves the preview.", type="boolean", title="Ask first")
}
LIFTING = {"lift": Param(False, "End the exclusion of this name instead.", type="boolean", title="Lift")}


def approved_change(config: Config, action: Action) -> Any:
    """Adds the tasks from the preview to the commit. Returns the last, whose id is `action`."""
    placed = placement(config, "withdraw")

    def committing(**arguments: Any) -> Any:
        return AskingOperator(task_id=action, function=commit, arguments=arguments, **placed).output

    previewed = {"action": action, "previewed": preview.override(**placed)(action)}
    planned: Any = plan.override(**placed)(action)
    AskingOperator(task_id="approve", function=approve, arguments=previewed) >> planned
    return stage_tasks(config, RECONCILE, planned, committing, placed_as="withdraw", action=action)


@task(multiple_outputs=False)
@handles_errors
def preview(action: Action) -> Json:
    """Says what would go and what would come back. An approval holds only for this preview."""
    request = ChangeRequest.of(action)
    request.run.begin()
    form, operation = request.run.params, request.operation(dry_run=True)
    with _failing_if_overtaken(request):
        report = driver.run(operation)
    is_proposal = not form["dry_run"] and report.outcome != "unchanged"
    log_lines(request.proposal(report) if is_proposal else request.lines(report))
    plain = _measured(operation, report)
    if is_proposal and (missing := plain.get("missing_inputs")):
        raise InputError(
            f"Restoring needs inputs that are gone or changed, such as {missing[0]!r}. "
            "Say where they are in “Inputs at”, or turn “Restore” off."
        )
    if is_proposal and (plain.get("receipt") or plain).get("needs_confirming") and not form["confirm"]:
        raise ConflictError(
            f"This would erase {plain['excluded']:,} kept documents, a large share of the corpus. "
            "Turn on “Confirm” to go ahead."
        )
    return plain


@handles_errors
def approve(action: Action, previewed: Json, answer: Answer | None) -> Json | None:
    """Skips the change unless it is approved. Its XCom says who approved what."""
    request = ChangeRequest.of(action)
    report = request.report(previewed)
    if request.run.params["dry_run"]:
        raise nothing_changed(*request.lines(report))
    if not request.run.params["ask"] or report.outcome == "unchanged":
        return None
    if answer is None:
        raise Question(f"{request.title}?", list(request.proposal(report)), previewed)
    if not answer.is_yes:
        raise nothing_changed(f"{answer.by} rejected it.")
    record_outcome([f"Approved by {answer.by}."])
    return answer._asdict()


@task(multiple_outputs=False)
@handles_errors
def plan(action: Action) -> list[Share]:
    """Finds where the change starts, and sizes the stages."""
    request = ChangeRequest.of(action)
    with _failing_if_overtaken(request):
        return push_plan(scheduled.plan(request.operation(), request.run.config.min_tasks), action)


@handles_errors
def commit(action: Action, ticket: Json, answer: Answer | None) -> Json:
    """Makes the change in one commit, and publishes it. If it has grown since its approval, it asks again."""
    request, planned = ChangeRequest.of(action), ticket_from(ticket)
    operation = request.operation()
    if answer and not answer.is_yes:
        scheduled.abandon(operation.session, planned)
        raise nothing_changed(f"It would now take out more than was approved, and {answer.by} rejected that.")
    first = request.run.context["ti"].xcom_pull("approve")
    approval = answer or (Answer(**first) if first else None)

    def ask_if_grown(_: object, report: Any) -> None:
        if approval and takes_more(approval.shown, now := report.to_dict()):
            lines = ["The corpus has changed, and this would now take out more than was approved."]
            lines += [*differences(approval.shown, now), *request.proposal(report)]
            raise Question(f"{request.title}, though it now takes out more?", lines, now)

    operation.before_commit = ask_if_grown
    with _failing_if_overtaken(request):
        report = scheduled.commit_once(operation, planned, request.report_type)
    scheduled.publish(operation, planned)
    record_outcome(_outcome(request, report, approval))
    skip_needless_follow_up(request.run)
    return _measured(operation, report)


@contextmanager
def _failing_if_overtaken(request: ChangeRequest) -> Iterator[None]:
    """Fails a run that a later commit overtook, since a takedown that did not happen must not be green.

    If the run did make its change and was then cleared, it is skipped as usual.
    """
    try:
        yield
    except SupersededError as error:
        if any(one.run_id == request.run.id for one in commits_since_start(request.run)):
            raise
        raise ConflictError(f"Nothing changed. {error} Start a new run if it is still wanted.") from None


def _outcome(request: ChangeRequest, report: Any, approval: Answer | None) -> list[str]:
    headline, *details = request.lines(report)
    if report.outcome == "unchanged":
        return [unchanged(headline)]
    if approval is None:
        return [headline, *details]
    changes = differences(approval.shown, report.to_dict())
    since = " The corpus changed after the preview:" if changes else ""
    return [headline, *details, f"Approved by {approval.by}.{since}", *changes]


def _measured(operation: driver.Operation[Any], report: Any) -> Json:
    """The report as an XCom, with this task's times and traffic."""
    session = operation.session
    seconds = report.seconds | session.monitor.seconds
    plain: Json = replace(report, seconds=seconds, traffic=session.traffic).to_dict()
    return plain
