"""What follows a change: an Asset event, and compaction if a tier is full."""

from typing import Any

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core.airflow.assets import asset_at, corpus_asset
from puffer_core.airflow.config import Config
from puffer_core.airflow.runs import Run, engine_errors
from puffer_core.airflow.tasks.compaction import compaction
from puffer_core.airflow.tasks.stages import Json
from puffer_core.catalog.manifest import Commit
from puffer_core.index.tiers import due_merges

_NOT_PROVENANCE = {"skipped", "quarantine_files", "missing_inputs", "seconds", "traffic", "merges"}
_NOT_PROVENANCE |= {"inputs_holding_text", "contamination", "receipt"}


def aftermath(config: Config, report: Any) -> None:
    """Outlets are fixed when a DAG is parsed, so each corpus has a task of its own to announce it."""
    branch = choose_next()
    report >> branch >> compaction(config)[0]
    for name, corpus in config.corpora.items():
        inlets = [asset_at(corpus.landing)] if corpus.landing else []
        declared = announce.override(
            task_id=f"announce_{name}", inlets=inlets, outlets=[corpus_asset(corpus)]
        )
        branch >> declared(report)


@task.branch
@engine_errors
def choose_next() -> list[str]:
    run = Run()
    head = None if run.params["dry_run"] else run.corpus.session().log.find_head()
    wanted = {f"announce_{run.name}": head and _own_commit(run), "plan_compaction": head and due_merges(head)}
    return [task_id for task_id, is_wanted in wanted.items() if is_wanted]


@task
@engine_errors
def announce(report: Json) -> None:
    run = Run()
    if (commit := _own_commit(run)) is None:
        raise AirflowSkipException("A later commit has changed what this run did.")
    provenance: Json = {name: value for name, value in report.items() if name not in _NOT_PROVENANCE}
    event = run.context["outlet_events"][corpus_asset(run.config)]
    pending = run.corpus.session().log.at(commit.version).unpublished
    changed: Any = sorted(entry.release for entry in pending if entry.since == commit.version)
    event.extra = provenance | {
        "corpus": run.name,
        "action": commit.kind,
        "version": commit.version,
        "changed_releases": changed,
    }


def _own_commit(run: Run) -> Commit | None:
    """The commit that this run made, unless a later one has changed the same release or exclusion."""
    log = run.corpus.session().log
    head = log.head()
    if ours := [
        release.commit for release in head.releases if release.run_id == run.id and not release.blocked
    ]:
        return log.at(ours[0]).commits[-1]
    live = {release.name for release in head.releases if not release.blocked}
    by_release = {w.release.name: w.by for w in head.withdrawals if w.release.name not in live}
    by_exclusion = {exclusion.name: exclusion.lifted or exclusion.by for exclusion in head.exclusions}
    return next((one for one in (*by_release.values(), *by_exclusion.values()) if one.run_id == run.id), None)
