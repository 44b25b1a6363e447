"""Any task of any run can be cleared at any time. These run the tasks as the DAGs do, with no scheduler."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from puffer_core import Corpus
from puffer_core.errors import DamageError, SupersededError, VoidedError
from puffer_core.execution import scheduled
from puffer_core.execution.transaction import Transaction
from puffer_core.stages.pipelines import INGEST
from tests.support.oracle import assert_matches_oracle
from tests.support.rules import shrink
from tests.support.scenes import overlapping
from tests.support.tasks import DagRun

TASKS = ["plan", *(step.name for step in INGEST), "commit", "publish"]


def ingest_run(corpus, release, **options):
    return DagRun.ingest(corpus, release.folder, release=release.name, run_id="run", **options)


def run_tasks(run, tasks):
    """A task that is skipped skips those after it."""
    with suppress(SupersededError):
        for task in tasks:
            run.task(task)
    return run


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus", fanout=2)


@pytest.fixture
def releases(tmp_path):
    return [overlapping(tmp_path, name, 2 * at) for at, name in enumerate("abca")]


@pytest.mark.parametrize("later", ["releases", "withdrawal", "replacement", "withdrawal and gc"])
@pytest.mark.parametrize("done", [1, 3, 6, 8, 9, 10], ids=lambda done: f"stopped after {TASKS[done - 1]}")
def test_clearing_any_task_of_an_ingest_undoes_nothing(corpus, releases, done, later):
    a, b, c, new_a = releases
    run = run_tasks(ingest_run(corpus, a, replace=True), TASKS[:done])
    for release in (a, b, c):
        release.ingest(corpus)
    if later == "replacement":
        new_a.ingest(corpus, replace=True)
    elif later != "releases":
        corpus.withdraw("a")
    if later.endswith("gc"):
        corpus.gc(abandoned_after=0)
    version = corpus.status().manifest_version

    for first in reversed(range(min(done + 1, len(TASKS)))):
        run_tasks(run, TASKS[first:])
        run_tasks(run, TASKS[first : first + 1])

    assert corpus.status().manifest_version == version
    assert_matches_oracle(corpus, {"releases": [a, b, c], "replacement": [b, c, new_a]}.get(later, [b, c]))
    assert corpus.check().ok


@pytest.mark.parametrize("collected", [False, True])
@pytest.mark.parametrize("done", range(1, len(TASKS)))
def test_a_half_finished_run_finishes_after_later_releases(corpus, releases, done, collected):
    a, b, c, _ = releases
    run = run_tasks(ingest_run(corpus, a), TASKS[:done])
    b.ingest(corpus)
    c.ingest(corpus)
    if collected:
        corpus.gc(abandoned_after=0)

    run_tasks(run, TASKS[done:])

    assert run.report.outcome == "ingested"
    assert_matches_oracle(corpus, [a, b, c] if "commit" in TASKS[:done] else [b, c, a])


def test_a_run_that_first_failed_before_there_was_a_corpus_brings_nothing_back(corpus, releases):
    asked_at = datetime.now(UTC) - timedelta(minutes=1)
    releases[0].ingest(corpus)
    corpus.withdraw("a")

    scheduled.begin_run(corpus.session(), "run", asked_at)

    with pytest.raises(SupersededError):
        ingest_run(corpus, releases[0]).task("plan")


def test_a_repeated_run_that_was_asked_for_after_a_withdrawal_may_ingest(corpus, releases):
    releases[0].ingest(corpus)
    corpus.withdraw("a")

    scheduled.begin_run(corpus.session(), "run", datetime.now(UTC))
    run_tasks(ingest_run(corpus, releases[0]), TASKS)

    assert_matches_oracle(corpus, releases[:1])


@pytest.mark.parametrize("exists", [False, True])
def test_a_dry_run_reports_and_changes_nothing(corpus, releases, exists):
    if exists:
        releases[0].ingest(corpus)

    report = run_tasks(ingest_run(corpus, releases[1], dry_run=True), TASKS).report

    assert (report.outcome, report.kept) == ("dry_run", 2 if exists else 5)
    assert corpus.exists() == exists
    assert not exists or corpus.status().manifest_version == 2


def test_an_approval_holds_only_for_the_release_that_was_previewed(corpus, releases):
    a, _, _, new_a = releases
    a.ingest(corpus)
    corpus.withdraw("a", run_id="run", dry_run=True)
    new_a.ingest(corpus, replace=True)

    with pytest.raises(SupersededError):
        DagRun.withdraw(corpus, "a", run_id="run").whole()
    assert_matches_oracle(corpus, [new_a])


def test_a_compaction_that_a_withdrawal_overtook_commits_nothing(tmp_path, releases):
    corpus = Corpus(tmp_path / "corpus")
    for release in releases[:3]:
        release.ingest(corpus)
    run = DagRun.compact(corpus, everything=True).until_commit()
    corpus.withdraw("a")

    assert run.finish() == 0
    assert_matches_oracle(corpus, releases[1:3])


def test_a_stage_whose_inputs_are_missing_raises_and_runs_no_other(corpus, releases):
    run = run_tasks(ingest_run(corpus, releases[0]), ["plan"])
    with pytest.raises(DamageError, match=r"sign-0\.json is missing"):
        run.task("dedup_internal")
    assert corpus.session().store.walk("index") == []


def test_a_large_run_that_gc_voided_is_not_redone_in_its_commit_task(corpus, releases, monkeypatch):
    shrink(monkeypatch, 100)
    run = ingest_run(corpus, releases[0], min_tasks=2).until_commit()
    corpus.gc(abandoned_after=0)
    with pytest.raises(VoidedError, match="Clear this run from its first task"):
        run.task("commit")
    assert corpus.status().releases == []

    assert run_tasks(run, TASKS).report.outcome == "ingested"
    assert_matches_oracle(corpus, releases[:1])


@pytest.mark.parametrize("collected", [False, True])
def test_the_commit_of_a_small_run_does_the_folded_stages(corpus, releases, collected):
    a, b, *_ = releases
    a.ingest(corpus)
    run = run_tasks(ingest_run(corpus, b), ["plan", "sign"])
    run.ticket = replace(run.ticket, folded=tuple(TASKS[2:-2]))
    if collected:
        corpus.gc(abandoned_after=0)

    assert run.finish().kept == 2
    assert (corpus.status().releases[-1].id == run.ticket.attempt) != collected
    assert_matches_oracle(corpus, [a, b])


def test_a_commit_that_is_retried_gives_its_first_report_until_the_run_has_published(corpus, releases):
    for release in releases[:2]:
        release.ingest(corpus)
    run = DagRun.withdraw(corpus, "a", run_id="run").until_commit()
    first = run_tasks(run, ["commit"]).report

    assert (first.outcome, first.restored) == ("withdrawn", 3)
    assert run.finish() == first
    assert run.finish().outcome == "unchanged"


def test_a_report_that_was_saved_for_a_commit_that_never_landed_does_not_count(corpus, releases, monkeypatch):
    a, b, *_ = releases
    run = ingest_run(corpus, b).until_commit()
    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "commit", Mock(side_effect=OSError))
        with pytest.raises(OSError):  # noqa: PT011
            run.task("commit")
    a.ingest(corpus)

    assert run.finish().kept == 2
    assert_matches_oracle(corpus, [a, b])


@pytest.mark.parametrize("later", ["moved back", "moved elsewhere", "replaced"])
def test_an_old_reordering_undoes_nothing(corpus, releases, later):
    releases[0].ingest(corpus)
    corpus.reorder("a", priority=1, run_id="run", dry_run=later != "moved back")
    if later == "replaced":
        releases[3].ingest(corpus, replace=True)
    else:
        corpus.reorder("a", priority=0 if later == "moved back" else 2)

    with pytest.raises(SupersededError, match="ingested or moved after this run started"):
        corpus.reorder("a", priority=1, run_id="run")
    assert corpus.reorder("a", priority=1, run_id="new run").outcome == "reordered"
