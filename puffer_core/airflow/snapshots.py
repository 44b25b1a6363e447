"""Tasks for your own DAGs, which pin a configured corpus and pass its files on."""

from airflow.sdk import task

from puffer_core.airflow.errors import RetryUnlessFinal, handles_errors
from puffer_core.airflow.runs import Run, log_lines
from puffer_core.summaries import snapshot_lines


@task(retry_policy=RetryUnlessFinal())
@handles_errors
def take_snapshot(corpus: str, name: str, matching: list[str] | None = None) -> str:
    """Returns `name`. A retried or cleared run keeps the snapshot that it first took."""
    run = Run(corpus)
    log_lines(snapshot_lines(run.corpus.snapshot(name, matching=matching or (), run_id=run.id)))
    return name


@task(retry_policy=RetryUnlessFinal())
@handles_errors
def snapshot_files(corpus: str, name: str, since: str | None = None) -> list[str]:
    """The URLs of a snapshot's files: with `since`, only of those that are new or changed since that one."""
    opened = Run(corpus).corpus
    if not since:
        return opened.files(name)
    changes = opened.changes(since=since, until=name)
    return [file.url for file in (*changes.new, *changes.changed)]
