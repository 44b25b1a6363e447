"""What the form of a withdrawal, an exclusion or a reordering asks for, and how its reports read."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from puffer_core import summaries
from puffer_core.airflow.runs import Run
from puffer_core.airflow.tasks.stages import Json
from puffer_core.airflow.titles import run_title
from puffer_core.execution.driver import Operation
from puffer_core.operations.exclude import Exclude, Lift
from puffer_core.operations.reorder import Reorder
from puffer_core.operations.withdraw import Withdraw
from puffer_core.options import ExcludeOptions, LiftOptions, ReorderOptions, WithdrawOptions
from puffer_core.results import ExcludeReport, LiftReport, ReorderReport, WithdrawReport

Action = Literal["withdraw", "exclude", "reorder"]

# The figures of a report that an approval is about. A rise in one that takes rows out needs a new approval.
_TAKEN = {
    "kept": "kept documents deleted",
    "excluded": "kept documents excluded",
    "displaced": "kept documents that give way to a copy",
}
_FIGURES = _TAKEN | {"restored": "documents that come back"}


class ChangeRequest(NamedTuple):
    """The change that this run's form asks for: its operation, and how to describe its report."""

    run: Run
    operation_type: Callable[..., Operation[Any]]
    options_type: type[Any]
    report_type: type[Any]
    lines: Callable[[Any], Iterable[str]]

    @classmethod
    def of(cls, action: Action) -> "ChangeRequest":
        form = (run := Run()).params
        if action == "reorder":
            lines = partial(summaries.reorder_lines, restore=form["restore"])
            return cls(run, Reorder, ReorderOptions, ReorderReport, lines)
        if action == "exclude" and form["lift"]:
            lines = partial(summaries.lift_lines, restore=form["restore"])
            return cls(run, Lift, LiftOptions, LiftReport, lines)
        if action == "exclude":
            return cls(run, Exclude, ExcludeOptions, ExcludeReport, summaries.exclude_lines)
        flags = {name: form[name] for name in ("block", "unblock", "restore")}
        return cls(run, Withdraw, WithdrawOptions, WithdrawReport, partial(summaries.withdraw_lines, **flags))

    @property
    def title(self) -> str:
        return run_title(self.run.dag_run.dag_id, self.run.params) or "Go ahead"

    def operation(self, dry_run: bool = False) -> Operation[Any]:
        run = self.run
        options = run.options(self.options_type, dry_run=dry_run or run.params["dry_run"], run_id=run.id)
        return self.operation_type(run.corpus.session(), options)

    def report(self, plain: Json) -> Any:
        return msgspec.convert(plain, self.report_type)

    def proposal(self, report: Any) -> Iterator[str]:
        """What the change would do, for a person who is to approve it. It does not say “dry run”."""
        if isinstance(report, WithdrawReport):
            yield f"This deletes {summaries.deleted_files(report)}, of {report.release}."
        _, *effects = self.lines(replace(report, outcome="dry_run"))
        yield from (line for line in effects if line != summaries.NEEDS_CONFIRMING)
        yield f"Reason: {report.reason or 'none given'}"


def takes_more(approved: Json, now: Json) -> bool:
    return any(now.get(name, 0) > approved.get(name, 0) for name in _TAKEN)


def differences(approved: Json, now: Json) -> list[str]:
    return [
        f"  {words}: {now[name]:,}, where {approved[name]:,} were approved"
        for name, words in _FIGURES.items()
        if now.get(name) != approved.get(name)
    ]
