"""Any task of any run can be cleared at any time. These call the steps as the DAGs do, with no scheduler."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from puffer_core import Corpus, UsageError
from puffer_core.errors import SupersededError
from puffer_core.operations import steps
from puffer_core.options import CompactOptions, IngestOptions, WithdrawOptions
from puffer_core.signatures import open_signer
from tests.support.oracle import assert_matches_oracle
from tests.support.scenes import overlapping

STAGES = ["sign", "dedup_internal", "screen_history", "write"]
TASKS = ["plan", *STAGES, "commit", "publish"]


class IngestRun:
    def __init__(self, corpus, release, **options):
        self.corpus, self.options = (
            corpus,
            IngestOptions(release.folder, release=release.name, run_id="run", **options),
        )

    def run(self, tasks):
        """A task that is skipped skips those after it."""
        with suppress(SupersededError):
            for task in tasks:
                self.task(task)
        return self

    def task(self, name):
        site, options, wanted = self.corpus.site(), self.options, self.corpus.wanted
        if name == "plan":
            steps.begin_step(site, options.run_id)
            self.ticket = steps.plan_step(site, options, wanted)
        elif name == "commit":
            self.report = steps.commit_step(site, self.ticket, options, wanted)
        elif name == "publish":
            self.report = steps.publish_step(site, self.ticket, self.report, options)
        else:
            steps.stage_step(site, self.ticket, name, 0, 1)


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path / "corpus", fanout=2)


@pytest.fixture
def releases(tmp_path):
    return [overlapping(tmp_path, name, 2 * at) for at, name in enumerate("abca")]


@pytest.mark.parametrize("later", ["releases", "withdrawal", "replacement", "withdrawal and gc"])
@pytest.mark.parametrize("done", [1, 3, 5, 6, 7], ids=lambda done: f"stopped after {TASKS[done - 1]}")
def test_clearing_any_task_of_an_ingest_undoes_nothing(corpus, releases, done, later):
    a, b, c, new_a = releases
    run = IngestRun(corpus, a, replace=True).run(TASKS[:done])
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
        run.run(TASKS[first:])
        run.run(TASKS[first : first + 1])

    assert corpus.status().manifest_version == version
    assert_matches_oracle(corpus, {"releases": [a, b, c], "replacement": [b, c, new_a]}.get(later, [b, c]))
    assert corpus.check().ok


@pytest.mark.parametrize("collected", [False, True])
@pytest.mark.parametrize("done", range(1, 7))
def test_a_half_finished_run_finishes_after_later_releases(corpus, releases, done, collected):
    a, b, c, _ = releases
    run = IngestRun(corpus, a).run(TASKS[:done])
    b.ingest(corpus)
    c.ingest(corpus)
    if collected:
        corpus.gc(abandoned_after=0)

    run.run(TASKS[done:])

    assert run.report.outcome == "ingested"
    assert_matches_oracle(corpus, [a, b, c] if "commit" in TASKS[:done] else [b, c, a])


def test_a_run_that_first_failed_before_there_was_a_corpus_brings_nothing_back(corpus, releases):
    asked_at = datetime.now(UTC) - timedelta(minutes=1)
    releases[0].ingest(corpus)
    corpus.withdraw("a")

    steps.begin_step(corpus.site(), "run", asked_at)

    with pytest.raises(SupersededError):
        IngestRun(corpus, releases[0]).task("plan")


def test_a_repeated_run_that_was_asked_for_after_a_withdrawal_may_ingest(corpus, releases):
    releases[0].ingest(corpus)
    corpus.withdraw("a")

    steps.begin_step(corpus.site(), "run", datetime.now(UTC))
    IngestRun(corpus, releases[0]).run(TASKS)

    assert_matches_oracle(corpus, releases[:1])


@pytest.mark.parametrize("exists", [False, True])
def test_a_dry_run_reports_and_changes_nothing(corpus, releases, exists):
    if exists:
        releases[0].ingest(corpus)

    report = IngestRun(corpus, releases[1], dry_run=True).run(TASKS).report

    assert (report.outcome, report.kept) == ("dry_run", 2 if exists else 5)
    assert corpus.exists() == exists
    assert not exists or corpus.status().manifest_version == 2


def test_an_approval_holds_only_for_the_release_that_was_previewed(corpus, releases):
    a, _, _, new_a = releases
    a.ingest(corpus)
    steps.withdraw_step(corpus.site(), WithdrawOptions("a", run_id="run", dry_run=True))
    new_a.ingest(corpus, replace=True)

    with pytest.raises(SupersededError):
        steps.withdraw_step(corpus.site(), WithdrawOptions("a", run_id="run"))
    assert_matches_oracle(corpus, [new_a])


def test_a_compaction_that_a_withdrawal_overtook_commits_nothing(tmp_path, releases):
    corpus = Corpus(tmp_path / "corpus")
    for release in releases[:3]:
        release.ingest(corpus)
    ticket = steps.plan_compaction_step(corpus.site(), CompactOptions(everything=True))
    steps.stage_step(corpus.site(), ticket, "compact", 0, 1)
    corpus.withdraw("a")

    assert [steps.commit_compaction_step(corpus.site(), ticket) for _ in range(2)] == [0, 0]
    assert_matches_oracle(corpus, releases[1:3])


def test_only_signing_insists_on_a_gpu(corpus, releases):
    if open_signer(corpus.rule, "auto").device != "cpu":
        pytest.skip("This machine has a GPU.")
    run = IngestRun(corpus, releases[0], device="gpu").run(["plan"])

    with pytest.raises(UsageError, match="GPU"):
        run.task("sign")
    run.run(TASKS[2:])
    assert_matches_oracle(corpus, releases[:1])
