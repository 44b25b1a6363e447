"""The tasks that look after a corpus."""

from airflow.sdk import TriggerRule, task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core import summaries
from puffer_core.airflow.runs import Run, engine_errors, log_lines
from puffer_core.airflow.tasks.stages import Json
from puffer_core.errors import DamageError
from puffer_core.options import GcOptions, RepairOptions


@task(multiple_outputs=False)
@engine_errors
def repair(corpus: str) -> Json:
    """What it cannot repair holds up no other task: `check` fails the run for it."""
    run = _run_on(corpus)
    options = run.options(RepairOptions, quality_function=run.scorer)
    report = run.corpus.repair(**vars(options))
    log_lines(summaries.repair_lines(report))
    return report.to_dict()


# Compaction, which comes before it, is skipped unless a tier is full.
@task(multiple_outputs=False, trigger_rule=TriggerRule.NONE_FAILED)
@engine_errors
def gc(corpus: str) -> Json:
    run = _run_on(corpus)
    report = run.corpus.gc(**run.keywords(GcOptions))
    log_lines(summaries.gc_lines(report))
    return report.to_dict()


@task(multiple_outputs=False)
@engine_errors
def check(corpus: str) -> Json:
    report = _run_on(corpus).corpus.check()
    log_lines(summaries.check_lines(report))
    if not report.ok:
        raise DamageError(f"Corpus {corpus} has {summaries.counted(len(report.problems), 'problem')}.")
    return report.to_dict()


def _run_on(corpus: str) -> Run:
    run = Run(corpus)
    if run.params["corpus"] not in (None, corpus):
        raise AirflowSkipException(f"This run is for {run.params['corpus']} only.")
    if not run.corpus.exists():
        raise AirflowSkipException(f"Nothing has been ingested into {corpus} yet.")
    return run
