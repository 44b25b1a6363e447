"""What follows an ingest or a withdrawal: an Asset event, and compaction if a tier is full."""

from typing import Any

from airflow.sdk import task
from airflow.sdk.exceptions import AirflowSkipException

from puffer_core.airflow.assets import asset_at, corpus_asset
from puffer_core.airflow.config import Config
from puffer_core.airflow.runs import Run, engine_errors
from puffer_core.airflow.tasks.compaction import compaction
from puffer_core.airflow.tasks.stages import Json
from puffer_core.index.manifest import Commit
from puffer_core.index.tiers import due_merges

_NOT_PROVENANCE = ("skipped", "quarantine_files", "missing_inputs", "seconds", "traffic", "merges")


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
    head = None if run.params["dry_run"] else run.corpus.site().log.find_head()
    wanted = {f"announce_{run.name}": head and _own_commit(run), "plan_compaction": head and due_merges(head)}
    return [task_id for task_id, is_wanted in wanted.items() if is_wanted]


@task
@engine_errors
def announce(report: Json) -> None:
    run = Run()
    if (commit := _own_commit(run)) is None:
        raise AirflowSkipException("A later commit has changed this release.")
    provenance = {name: value for name, value in report.items() if name not in _NOT_PROVENANCE}
    event = run.context["outlet_events"][corpus_asset(run.config)]
    event.extra = provenance | {"corpus": run.name, "action": commit.kind, "version": commit.version}


def _own_commit(run: Run) -> Commit | None:
    """The commit that last added or took out the run's release, if this run made it."""
    log, name = run.corpus.site().log, run.params["release"]
    head = log.head()
    commits = [withdrawal.by for withdrawal in head.withdrawals if withdrawal.release.name == name]
    if live := head.find(name):
        commits.append(log.at(live.commit).commits[-1])
    latest = max(commits, key=lambda commit: commit.version, default=None)
    return latest if latest and latest.run_id == run.id else None
