"""What follows a change: an Asset event, and compaction if a tier is full."""

from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core.airflow.assets import asset_at, corpus_asset
from puffer_core.airflow.config import Config
from puffer_core.airflow.errors import handles_errors, skip_tasks
from puffer_core.airflow.runs import Run
from puffer_core.airflow.tasks.compaction import compaction
from puffer_core.airflow.tasks.failures import explain_failure
from puffer_core.airflow.tasks.stages import Json
from puffer_core.catalog.manifest import Commit
from puffer_core.index.tiers import due_merges

# Fields of a report that are too long or too incidental for an event.
_NOT_IN_EVENTS = {"skipped", "quarantine_files", "missing_inputs", "seconds", "traffic", "merges"}
_NOT_IN_EVENTS |= {"inputs_holding_text", "contamination", "receipt"}
_COMPACTION = ["plan_compaction", "compact", "commit_compaction"]


def follow_up(config: Config, report: Any) -> None:
    """Adds those tasks after `report`, the output of a task that calls `skip_needless_follow_up`."""
    # choose_next does nothing and takes no worker. It stays because users' sensors may name it.
    report >> EmptyOperator(task_id="choose_next") >> compaction(config)[0]
    report >> explain_failure()
    # Outlets are fixed when a DAG is parsed, so each corpus has a task of its own to announce it.
    for name, corpus in config.corpora.items():
        inlets = [asset_at(corpus.landing)] if corpus.landing else []
        announce.override(task_id=f"announce_{name}", inlets=inlets, outlets=[corpus_asset(corpus)])(
            name, report
        )


def skip_needless_follow_up(run: Run) -> None:
    """Skips the tasks that have nothing to do. Each would skip itself, but starting one takes time."""
    head = None if run.params["dry_run"] else run.corpus.session().log.find_head()
    needless = {name for name in run.context["task"].downstream_task_ids if name.startswith("announce_")}
    if head and own_commit(run):
        needless.discard(f"announce_{run.name}")
    skip_tasks(sorted(needless) + ([] if head and due_merges(head) else _COMPACTION))


@task
@handles_errors
def announce(corpus: str, report: Json) -> None:
    """Emits the Asset event of `corpus`, if this run changed it."""
    run = Run()
    if corpus != run.name or run.params["dry_run"] or (commit := own_commit(run)) is None:
        raise AirflowSkipException(f"No change that this run made to {corpus} still stands.")
    provenance = {name: value for name, value in report.items() if name not in _NOT_IN_EVENTS}
    emit_event(run, commit.kind, commit.version, changed_releases(run, commit), provenance)


def changed_releases(run: Run, commit: Commit) -> list[str]:
    """The releases whose published files `commit` changed."""
    pending = run.corpus.session().log.at(commit.version).unpublished
    return sorted(entry.release for entry in pending if entry.since == commit.version)


def emit_event(run: Run, action: str, version: int, changed: list[str], details: Json) -> None:
    """Unless `details` has them, the event's `release` and `kept` are those of the `changed` releases."""
    releases = run.corpus.session().log.at(version).releases
    kept = sum(one.kept for one in releases if one.name in changed and one.has_files)
    extra: Json = {"release": ", ".join(changed), "kept": kept, "run_id": run.id} | details
    extra |= {"corpus": run.name, "action": action, "version": version, "changed_releases": changed}
    run.context["outlet_events"][corpus_asset(run.config)].extra = extra


def own_commit(run: Run) -> Commit | None:
    """The commit that this run made, unless a later one has changed the same release or exclusion."""
    session = run.corpus.session()
    head = session.log.head()
    if ours := [
        release.commit for release in head.releases if release.run_id == run.id and not release.blocked
    ]:
        return session.log.at(ours[0]).commits[-1]
    live = {release.name for release in head.releases if not release.blocked}
    by_release = {w.release.name: w.by for w in head.withdrawals if w.release.name not in live}
    by_exclusion = {exclusion.name: exclusion.lifted or exclusion.by for exclusion in head.exclusions}
    reorders = {one.release: one for one in commits_since_start(run) if one.kind == "reorder"}
    standing = (*by_release.values(), *by_exclusion.values(), *reorders.values())
    return next((one for one in standing if one.run_id == run.id), None)


def commits_since_start(run: Run) -> list[Commit]:
    session = run.corpus.session()
    return session.log.history(after=session.run_start(run.id))
