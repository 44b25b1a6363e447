"""The tasks of an ingest that do not fan out."""

import msgspec
from airflow.sdk import task

from puffer_core import summaries
from puffer_core.airflow.landing import SEEN, require_as_seen
from puffer_core.airflow.runs import Run, engine_errors, log, log_lines
from puffer_core.airflow.tasks.stages import Json, ticket_from
from puffer_core.options import IngestOptions
from puffer_core.results import IngestReport


@task(multiple_outputs=False)
@engine_errors
def plan() -> Json:
    """Pins the input files, and sizes the stages."""
    from puffer_core.operations.steps import plan_step

    run = Run()
    run.begin(f"Ingest {run.params['release']} into {run.name}")
    options, site = _options(run), run.corpus.site()
    if seen := (run.dag_run.conf or {}).get(SEEN):
        require_as_seen(site, run.config, options.release, run.id, seen)
    ticket = plan_step(site, options, run.corpus.wanted, run.config.min_tasks)
    files = summaries.counted(ticket.files, "file")
    log.info("%s: %s, %.1f MB. Tasks: %s", options.release, files, ticket.input_bytes / 1e6, ticket.tasks)
    return ticket.to_dict()


@task(multiple_outputs=False)
@engine_errors
def commit(ticket: Json) -> Json:
    """Adds the release to the manifest."""
    from puffer_core.operations.steps import commit_step

    run = Run()
    report = commit_step(run.corpus.site(), ticket_from(ticket), _options(run), run.corpus.wanted)
    log.info("%s: %s, at manifest version %d.", report.release, report.outcome, report.manifest_version)
    return report.to_dict()


@task(multiple_outputs=False)
@engine_errors
def publish(ticket: Json, committed: Json) -> Json:
    """Moves the kept rows into place. Its XCom is the run's report."""
    from puffer_core.operations.steps import publish_step

    run, report = Run(), msgspec.convert(committed, IngestReport)
    report = publish_step(run.corpus.site(), ticket_from(ticket), report, _options(run))
    log_lines(summaries.ingest_lines(report))
    return report.to_dict()


def _options(run: Run) -> IngestOptions:
    return IngestOptions(**run.keywords(IngestOptions), run_id=run.id, quality_function=run.scorer)
