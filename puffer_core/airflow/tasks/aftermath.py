"""What follows a change: an Asset event, and compaction if a tier is full."""

from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core.airflow.assets import asset_at, corpus_asset
from puffer_core.airflow.config import Config
from puffer_core.airflow.endings import explained, skip_tasks
from puffer_core.airflow.runs import Run
from puffer_core.airflow.tasks.compaction import compaction
from puffer_core.airflow.tasks.failures import explain_failure
from puffer_core.airflow.tasks.stages import Json
from puffer_core.catalog.manifest import Commit
from puffer_core.index.tiers import due_merges

_NOT_PROVENANCE = {"skipped", "quarantine_files", "missing_inputs", "seconds", "traffic", "merges"}
_NOT_PROVENANCE |= {"inputs_holding_text", "contamination", "receipt"}
_COMPACTION = ["plan_compaction", "compact", "commit_compaction"]


def aftermath(config: Config, report: Any) -> None:
    """`report` is from a task that ends in `skip_needless_aftermath`."""
    # It takes no worker, and is there for the sensors and copied DAGs that name it.
    report >> EmptyOperator(task_id="choose_next") >> compaction(config)[0]
    report >> explain_failure()
    # Outlets are fixed when a DAG is parsed, so each corpus has a task of its own to announce it.
    for name, corpus in config.corpora.items():
        inlets = [asset_at(corpus.landing)] if corpus.landing else []
        announce.override(task_id=f"announce_{name}", inlets=inlets, outlets=[corpus_asset(corpus)])(
            name, report
        )


def skip_needless_aftermath(run: Run) -> None:
    """Each of those tasks would skip itself, but only after it had cost a start."""
    head = None if run.params["dry_run"] else run.corpus.session().log.find_head()
    needless = {name for name in run.context["task"].downstream_task_ids if name.startswith("announce_")}
    if head and own_commit(run):
        needless.remove(f"announce_{run.name}")
    skip_tasks(sorted(needless) + ([] if head and due_merges(head) else _COMPACTION))


@task
@explained
def announce(corpus: str, report: Json) -> None:
    run = Run()
    if corpus != run.name or run.params["dry_run"] or (commit := own_commit(run)) is None:
        raise AirflowSkipException(f"No change that this run made to {corpus} still stands.")
    pending = run.corpus.session().log.at(commit.version).unpublished
    changed = sorted(entry.release for entry in pending if entry.since == commit.version)
    provenance = {name: value for name, value in report.items() if name not in _NOT_PROVENANCE}
    emit_event(run, commit.kind, commit.version, changed, provenance)


def emit_event(run: Run, action: str, version: int, changed: list[str], details: Json) -> None:
    """Every event has `release` and `kept`. Where the report has none, they are of the changed releases."""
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
