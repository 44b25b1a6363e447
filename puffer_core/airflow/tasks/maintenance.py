"""The tasks of puffer_maintain."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from airflow.sdk import TriggerRule, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core import summaries
from puffer_core.airflow.config import load_config
from puffer_core.airflow.errors import FinalFailure, handles_errors, skip_tasks
from puffer_core.airflow.notes import note_start, rebuild_note, task_states
from puffer_core.airflow.runs import Run, log_lines, record_outcome
from puffer_core.airflow.tasks.follow_up import changed_releases, emit_event
from puffer_core.airflow.tasks.stages import Json
from puffer_core.errors import DamageError
from puffer_core.options import GcOptions, RepairOptions
from puffer_core.results import CheckReport, GcReport, RepairReport

_MOST_NAMED = 3


@task(multiple_outputs=False)
@handles_errors
def repair(corpus: str) -> Json:
    """It succeeds even if problems remain, so that the other tasks run. `check` then fails the run."""
    note_start()
    run = _run_on(corpus)
    options = run.options(RepairOptions, quality_function=run.scorer)
    report = run.corpus.repair(**vars(options))
    log_lines(summaries.repair_lines(report))
    changed = sorted(_rewritten(report) | _rewritten_by_earlier_tries(run))
    if not changed:
        skip_tasks([f"{corpus}.announce"])
    return report.to_dict() | {"changed_releases": changed}


@task
@handles_errors
def announce(corpus: str, repaired: Json) -> None:
    """Emits the Asset event of `corpus`, if `repair` wrote published files."""
    if not (changed := repaired["changed_releases"]):
        raise AirflowSkipException("No published file was repaired.")
    emit_event(Run(corpus), "repair", repaired["manifest_version"], changed, {})


# Compaction, which comes before it, is skipped unless a tier is full.
@task(multiple_outputs=False, trigger_rule=TriggerRule.NONE_FAILED)
@handles_errors
def gc(corpus: str) -> Json:
    run = _run_on(corpus)
    report = run.corpus.gc(**run.keywords(GcOptions))
    log_lines(summaries.gc_lines(report))
    return report.to_dict()


@task(multiple_outputs=False)
@handles_errors
def check(corpus: str) -> Json:
    report = _run_on(corpus).corpus.check()
    *problems, verdict = summaries.check_lines(report)
    log_lines(problems)
    if not report.ok:
        count = summaries.counted(len(problems), "problem")
        raise DamageError(
            f"Repair has left {count} in {corpus}: {summaries.first_of(problems, _MOST_NAMED)}."
        )
    log_lines([verdict])
    return report.to_dict()


@task(trigger_rule=TriggerRule.ALL_DONE)
def summarise() -> None:
    """Puts every corpus's outcome in the run's note."""
    context: Any = get_current_context()
    chosen = context["params"]["corpus"]
    names = [chosen] if chosen else load_config().corpora
    record_outcome(lines := [f"{name}: {' '.join(_outcome(context['ti'], name))}" for name in names])
    if rebuild_note(lines):
        raise FinalFailure(1)  # Airflow takes a run's state from its last task


def _outcome(own: Any, corpus: str) -> Iterator[str]:
    repaired, merges, collected, checked = (
        own.xcom_pull(f"{corpus}.{name}") for name in ("repair", "commit_compaction", "gc", "check")
    )
    if repaired is None:
        is_new = task_states()[f"{corpus}.repair"] == "skipped"
        yield "Nothing has been ingested yet." if is_new else "Its repair did not finish."
    elif problems := repaired["repaired"]:
        yield f"Repaired {summaries.counted(len(problems), 'problem')}."
    if merges:
        yield f"Committed {summaries.counted(merges, 'merge')}."
    if collected:
        yield from summaries.gc_lines(msgspec.convert(collected, GcReport))
    if checked:
        yield from summaries.check_lines(msgspec.convert(checked, CheckReport))


def _rewritten(report: RepairReport) -> set[str]:
    """The releases whose published files it changed."""
    kinds = ("published", "owed", "excluded")
    return {one.release for one in report.repaired if one.kind in kinds and one.release}


def _rewritten_by_earlier_tries(run: Run) -> set[str]:
    """A try that failed may have repaired some releases. They are sound now, so no report names them."""
    if run.context["ti"].try_number == 1:
        return set()
    started = run.dag_run.run_after.replace(microsecond=0)  # a commit's time is in whole seconds
    repairs = (one for one in run.corpus.session().log.history() if one.kind == "repair")
    recent = (one for one in repairs if datetime.fromisoformat(one.time) >= started)
    return {name for commit in recent for name in changed_releases(run, commit)}


def _run_on(corpus: str) -> Run:
    """Skips the task unless this run covers `corpus` and that exists."""
    run = Run(corpus)
    if run.params["corpus"] not in (None, corpus):
        raise AirflowSkipException(f"This run is for {run.params['corpus']} only.")
    if not run.corpus.exists():
        raise AirflowSkipException(f"Nothing has been ingested into {corpus} yet.")
    return run
