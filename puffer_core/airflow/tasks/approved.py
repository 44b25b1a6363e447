"""The tasks of a change that waits for a person: a withdrawal, an exclusion, or the lifting of one."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import msgspec
from airflow.providers.standard.operators.hitl import request_input
from airflow.sdk import Param, task
from airflow.sdk.exceptions import AirflowSkipException
from msgspec.structs import replace

from puffer_core import summaries
from puffer_core.airflow.config import Config
from puffer_core.airflow.runs import Run, as_markdown, engine_errors, log, log_lines
from puffer_core.airflow.scheduling import placement
from puffer_core.airflow.tasks.stages import Json, stage_tasks, ticket_from
from puffer_core.errors import ConflictError, InputError
from puffer_core.execution import driver, scheduled
from puffer_core.operations.exclude import Exclude, Lift
from puffer_core.operations.withdraw import Withdraw
from puffer_core.options import ExcludeOptions, LiftOptions, WithdrawOptions, names
from puffer_core.results import ExcludeReport, LiftReport, WithdrawReport
from puffer_core.stages.pipelines import RECONCILE

APPROVAL = {
    "ask": Param(True, "Wait until a person approves the preview.", type="boolean", title="Ask first")
}
LIFTING = {"lift": Param(False, "End the exclusion of this name instead.", type="boolean", title="Lift")}
APPROVE, REJECT = "Approve", "Reject"

Action = Literal["withdraw", "exclude"]


class _Request(NamedTuple):
    """What a run's form asks for."""

    title: str
    operation_type: Callable[..., driver.Operation[Any]]
    options_type: type[Any]
    report_type: type[Any]
    lines: Callable[[Any], Iterable[str]]

    @classmethod
    def of(cls, run: Run, action: Action) -> "_Request":
        if action == "exclude" and run.params["lift"]:
            return cls(
                f"Lift {run.params['name']} in {run.name}",
                Lift,
                LiftOptions,
                LiftReport,
                summaries.lift_lines,
            )
        if action == "exclude":
            title = f"Exclude {run.params['name']} from {run.name}"
            return cls(title, Exclude, ExcludeOptions, ExcludeReport, summaries.exclude_lines)
        options = run.options(WithdrawOptions)
        releases = ", ".join(names(options.release) + names(options.matching))
        title = f"Block {releases} in {run.name}" if options.block else f"Withdraw {releases} from {run.name}"
        return cls(
            title,
            Withdraw,
            WithdrawOptions,
            WithdrawReport,
            lambda report: summaries.withdraw_lines(report, options.block),
        )

    def operation(self, run: Run, dry_run: bool = False) -> driver.Operation[Any]:
        options = run.options(self.options_type, dry_run=dry_run or run.params["dry_run"], run_id=run.id)
        return self.operation_type(run.corpus.session(), options)

    def reported(self, operation: driver.Operation[Any], report: Any) -> Json:
        log_lines(self.lines(report))
        session = operation.session
        plain: Json = replace(
            report, seconds=report.seconds | session.monitor.seconds, traffic=session.traffic
        ).to_dict()
        return plain


def approved_change(config: Config, action: Action) -> Any:
    """Returns the task that commits. It is called `action`, and its XCom is the run's report."""
    placed = placement(config, "withdraw")
    previewed: Any = preview.override(**placed)(action)
    ticket: Any = plan.override(**placed)(action)
    report = commit.override(task_id=action, **placed)(action, ticket)
    approve(action, previewed) >> ticket
    stage_tasks(config, RECONCILE, ticket, placed_as="withdraw") >> report
    return report


@task(multiple_outputs=False)
@engine_errors
def preview(action: Action) -> Json:
    """Says what would go and what would come back. The run then holds only for what it previewed."""
    request = _Request.of(run := Run(), action)
    run.begin(request.title)
    operation = request.operation(run, dry_run=True)
    report = request.reported(operation, driver.run(operation))
    if not run.params["dry_run"]:
        if report.get("missing_inputs"):
            raise InputError("Restoring needs the inputs listed above. Set inputs_at, or turn restore off.")
        if (
            (report.get("receipt") or report).get("needs_confirming")
            and report["outcome"] != "unchanged"
            and not run.params["confirm"]
        ):
            raise ConflictError("This would erase a large share of the corpus. Turn confirm on to go ahead.")
    return report


@task
@engine_errors
def approve(action: Action, previewed: Json) -> None:
    """Skips the change unless it is approved. It holds no worker while it waits."""
    request = _Request.of(run := Run(), action)
    report = msgspec.convert(previewed, request.report_type)
    if run.params["dry_run"]:
        raise AirflowSkipException("This is a dry run. The preview task has its report.")
    if run.params["ask"] and report.outcome != "unchanged":
        lines = [*request.lines(report), f"Reason: {report.reason or 'none given'}"]
        answer = request_input(
            subject=f"{request.title}?", body=as_markdown(lines), options=[APPROVE, REJECT]
        )
        log.info("%s: %s", answer["responded_by_user"], answer["chosen_options"])
        if answer["chosen_options"] != [APPROVE]:
            raise AirflowSkipException("It was rejected.")


@task(multiple_outputs=False)
@engine_errors
def plan(action: Action) -> Json:
    """Finds where the change starts, and sizes the stages."""
    request = _Request.of(run := Run(), action)
    return scheduled.plan(request.operation(run), run.config.min_tasks).to_dict()


@task(multiple_outputs=False)
@engine_errors
def commit(action: Action, ticket: Json) -> Json:
    """Makes the change in one commit, and brings the published files into line with it."""
    request = _Request.of(run := Run(), action)
    operation = request.operation(run)
    report = scheduled.commit(operation, ticket_from(ticket))
    scheduled.publish(operation, ticket_from(ticket))
    return request.reported(operation, report)
