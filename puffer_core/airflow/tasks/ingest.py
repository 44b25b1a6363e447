"""The tasks of an ingest that do not fan out."""

from typing import TYPE_CHECKING

import msgspec
from airflow.sdk import task
from msgspec.structs import replace

from puffer_core import summaries
from puffer_core.airflow.landing import SEEN, require_as_seen
from puffer_core.airflow.runs import Run, engine_errors, log, log_lines
from puffer_core.airflow.tasks.stages import Json, ticket_from
from puffer_core.errors import SupersededError
from puffer_core.execution import scheduled
from puffer_core.operations.ingest_report import ingest_report
from puffer_core.options import IngestOptions
from puffer_core.results import IngestReport
from puffer_core.version import __version__

if TYPE_CHECKING:
    from puffer_core.operations.ingest import Ingest


@task(multiple_outputs=False)
@engine_errors
def plan() -> Json:
    """Pins the input files, and sizes the stages."""
    run = Run()
    run.begin(f"Ingest {run.params['release']} into {run.name}")
    ingest = _ingest(run)
    if seen := (run.dag_run.conf or {}).get(SEEN):
        require_as_seen(ingest.session, run.config, ingest.options.release, run.id, seen)
    ticket, head = scheduled.plan(ingest, run.config.min_tasks), ingest.session.log.find_head()
    sizes = [file.source.size for file in ingest.listing.files]
    files = summaries.counted(len(sizes), "file")
    log.info("%s: %s, %.1f MB. Tasks: %s", ingest.options.release, files, sum(sizes) / 1e6, ticket.tasks)
    return ticket.to_dict() | {
        "rule": msgspec.to_builtins(head.settings.rule) if head else None,
        "release": ingest.options.release,
        "run_id": run.id,
        "files": len(sizes),
        "input_bytes": sum(sizes),
        "created": ingest.is_new_corpus,
        "needs_gpu": run.keywords(IngestOptions).get("device") == "gpu",
        "code_version": __version__,
    }


@task(multiple_outputs=False)
@engine_errors
def commit(ticket: Json) -> Json:
    """Adds the release to the manifest."""
    run = Run()
    ingest = _ingest(run)
    report = scheduled.commit(ingest, ticket_from(ticket))
    if report.outcome == "unchanged" and report.run_id == run.id:  # an earlier try of this task did it
        has_replaced = any(w.by.run_id == run.id for w in ingest.session.log.seen().withdrawals)
        report = replace(report, outcome="replaced" if has_replaced else "ingested")
    log.info("%s: %s, at manifest version %d.", report.release, report.outcome, report.manifest_version)
    return replace(report, created=ticket["created"], traffic=ingest.session.traffic).to_dict()


@task(multiple_outputs=False)
@engine_errors
def publish(ticket: Json, committed: Json) -> Json:
    """Moves the kept rows into place. Its XCom is the run's report."""
    ingest, report = _ingest(Run()), msgspec.convert(committed, IngestReport)
    if not ingest.dry_run:
        session = ingest.session
        scheduled.publish(ingest, ticket_from(ticket))
        release = (head := session.log.seen()).find(report.release)
        if release is None or release.commit != report.commit or release.blocked:
            raise SupersededError(
                f"Release {report.release!r} was withdrawn or replaced after this run committed it."
            )
        kept = {"restoration": report.restoration, "displaced": report.displaced, "created": report.created}
        current = ingest_report(session, head, release, report.outcome)
        report = replace(current, **kept, traffic=report.traffic.plus(session.traffic))
    log_lines(summaries.ingest_lines(report))
    return report.to_dict()


def _ingest(run: Run) -> "Ingest":
    from puffer_core.operations.ingest import Ingest

    options = run.options(IngestOptions, run_id=run.id, quality_function=run.scorer)
    return Ingest(run.corpus.session(), options, run.corpus.expected)
