"""The tasks of an ingest before and after its stages."""

from typing import TYPE_CHECKING

import msgspec
from airflow.sdk import task
from msgspec.structs import replace

from puffer_core import summaries
from puffer_core.airflow.errors import handles_errors
from puffer_core.airflow.landing import fingerprint_in, require_as_seen
from puffer_core.airflow.runs import Run, log, record_outcome
from puffer_core.airflow.tasks.follow_up import skip_needless_follow_up
from puffer_core.airflow.tasks.stages import Json, Share, push_plan, ticket_from
from puffer_core.airflow.wording import unchanged
from puffer_core.documents.discover import WILDCARD
from puffer_core.errors import InputError, SupersededError
from puffer_core.execution import scheduled
from puffer_core.operations.ingest_report import ingest_report
from puffer_core.options import IngestOptions, locations
from puffer_core.results import IngestReport
from puffer_core.version import __version__

if TYPE_CHECKING:
    from puffer_core.operations.ingest import Ingest


@task(multiple_outputs=False)
@handles_errors
def plan() -> list[Share]:
    """Pins the input files, and sizes the stages."""
    run = Run()
    run.begin()
    ingest, release = _ingest(run), run.params["release"]
    if seen := fingerprint_in(run.dag_run.run_id, run.name, release):
        require_as_seen(ingest.session, run.config, release, run.id, seen)
    if WILDCARD.search(release) and not any(run.params["inputs"] or ()):
        (folder,), sources = locations(ingest.options.inputs), ingest.session.sources
        if not (sources.stat(folder) or sources.walk(folder)):
            raise InputError(f"There is no folder {folder!r}. A name is no glob: put a glob in “Inputs”.")
    ticket, head = scheduled.plan(ingest, run.config.min_tasks), ingest.session.log.find_head()
    sizes = [file.source.size for file in ingest.listing.files]
    files = summaries.counted(len(sizes), "file")
    log.info("%s: %s, %s. Tasks: %s", release, files, summaries.megabytes(sum(sizes)), ticket.tasks)
    about = {
        "rule": msgspec.to_builtins(head.settings.rule) if head else None,
        "release": release,
        "run_id": run.id,
        "files": len(sizes),
        "input_bytes": sum(sizes),
        "created": ingest.is_new_corpus,
        "needs_gpu": run.keywords(IngestOptions).get("device") == "gpu",
        "code_version": __version__,
    }
    return push_plan(ticket, "commit", about)


@task(multiple_outputs=False)
@handles_errors
def commit(ticket: Json) -> Json:
    """Adds the release to the manifest. In a small run it first does the stages that were skipped."""
    ingest = _ingest(Run())
    report = scheduled.commit_once(ingest, ticket_from(ticket), IngestReport)
    log.info("%s: %s, at manifest version %d.", report.release, report.outcome, report.manifest_version)
    created = ticket["created"] and report.outcome != "unchanged"
    return replace(report, created=created, traffic=ingest.session.traffic).to_dict()


@task(multiple_outputs=False)
@handles_errors
def publish(ticket: Json, committed: Json) -> Json:
    """Moves the kept rows into place. Its XCom is the run's report."""
    ingest, report = _ingest(run := Run()), msgspec.convert(committed, IngestReport)
    if not ingest.dry_run:
        session = ingest.session
        was_cleared = run.dag_run.clear_number and run.context["ti"].try_number > 1
        if was_cleared and scheduled.has_ended(session, ticket_from(ticket)):
            report = replace(report, outcome="unchanged", restoration=None, displaced=0, created=False)
        scheduled.publish(ingest, ticket_from(ticket))
        release = (head := session.log.seen()).find(report.release)
        if release is None or release.commit != report.commit or release.blocked:
            raise SupersededError(
                f"Release {report.release!r} was withdrawn or replaced after this run committed it."
            )
        from_commit = {
            "restoration": report.restoration,
            "displaced": report.displaced,
            "created": report.created,
        }
        current = ingest_report(session, head, release, report.outcome)
        report = replace(current, **from_commit, traffic=report.traffic.plus(session.traffic))
    lines = list(summaries.ingest_lines(report, ingest.restore))
    record_outcome([unchanged(lines[0]), *lines[1:]] if report.outcome in ("unchanged", "dry_run") else lines)
    skip_needless_follow_up(run)
    return report.to_dict()


def _ingest(run: Run) -> "Ingest":
    from puffer_core.operations.ingest import Ingest

    options = run.options(IngestOptions, run_id=run.id, quality_function=run.scorer)
    return Ingest(run.corpus.session(), options, run.corpus.expected)
