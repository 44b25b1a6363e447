"""The tasks of a withdrawal."""

from dataclasses import replace

import msgspec
from airflow.providers.standard.operators.hitl import request_input
from airflow.sdk import Param, task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core import summaries
from puffer_core.airflow.runs import Run, as_markdown, engine_errors, log, log_lines
from puffer_core.airflow.tasks.stages import Json
from puffer_core.errors import InputError
from puffer_core.options import WithdrawOptions
from puffer_core.results import WithdrawReport

APPROVAL = {
    "ask": Param(True, "Wait until a person approves the preview.", type="boolean", title="Ask first")
}
APPROVE, REJECT = "Approve", "Reject"


@task(multiple_outputs=False)
@engine_errors
def preview() -> Json:
    """Says what would go and what would come back. The run then holds for this release only."""
    run = Run()
    run.begin(_title(run))
    report = _withdraw(run, dry_run=True)
    if report.missing_inputs and run.params["restore"] and not run.params["dry_run"]:
        raise InputError("Restoring needs the inputs listed above. Set inputs_at, or turn restore off.")
    return report.to_dict()


@task
@engine_errors
def approve(previewed: Json) -> None:
    """Skips the withdrawal unless it is approved. It holds no worker while it waits."""
    run, report = Run(), msgspec.convert(previewed, WithdrawReport)
    if run.params["dry_run"]:
        raise AirflowSkipException("This is a dry run. The preview task has its report.")
    if run.params["ask"] and report.outcome != "unchanged":
        lines = [
            *summaries.withdraw_lines(report, run.params["block"]),
            f"Reason: {report.reason or 'none given'}",
        ]
        answer = request_input(subject=f"{_title(run)}?", body=as_markdown(lines), options=[APPROVE, REJECT])
        log.info("%s: %s", answer["responded_by_user"], answer["chosen_options"])
        if answer["chosen_options"] != [APPROVE]:
            raise AirflowSkipException("The withdrawal was rejected.")


@task(multiple_outputs=False)
@engine_errors
def withdraw() -> Json:
    """Takes the release out in one commit, and restores what later releases lost to it."""
    run = Run()
    return _withdraw(run, dry_run=run.params["dry_run"]).to_dict()


def _withdraw(run: Run, dry_run: bool) -> WithdrawReport:
    from puffer_core.operations.steps import withdraw_step

    options = replace(WithdrawOptions(**run.keywords(WithdrawOptions)), dry_run=dry_run, run_id=run.id)
    report = withdraw_step(run.corpus.site(), options)
    log_lines(summaries.withdraw_lines(report, options.block))
    return report


def _title(run: Run) -> str:
    action = "Block {} in {}" if run.params["block"] else "Withdraw {} from {}"
    return action.format(run.params["release"], run.name)
