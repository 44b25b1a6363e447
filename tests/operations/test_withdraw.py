"""Withdrawing, blocking and collecting, as a user sees them."""

import dataclasses
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from puffer_core import ConflictError, Corpus, InputError, UsageError
from puffer_core.errors import SupersededError, VoidedError
from puffer_core.execution import driver
from puffer_core.index.runs import index_keys
from puffer_core.operations import reconcile
from puffer_core.results import Restoration
from puffer_core.signatures import open_signer
from puffer_core.stages.jobs import IngestJob
from tests.support.faults import Crash
from tests.support.oracle import assert_markers_are_true, assert_matches_oracle, published
from tests.support.releases import make_release, text
from tests.support.snapshots import snapshot
from tests.support.tasks import DagRun

ONLY_IN_A = text(0)


@pytest.fixture
def releases(tmp_path):
    """Without a: text 1 returns to b/gains and text 2 to c/gains, and c's text 1 gets b for a witness."""
    files = {
        "a": {"one.parquet": [0, 1], "sub/two.parquet": [2]},
        "b": {"gains.parquet": [3, 1, 4], "same.parquet": [5, 5]},
        "c": {"gains.parquet": [2, 6], "same.parquet": [1, 7]},
    }
    return [
        make_release(tmp_path / "landing", name, {path: list(map(text, s)) for path, s in seeds.items()})
        for name, seeds in files.items()
    ]


def filled(url, releases, **settings):
    corpus = Corpus(url, fanout=2, **settings)
    for release in releases:
        release.ingest(corpus, run_id=f"ingest {release.name}")
    return corpus


@pytest.fixture
def corpus(tmp_path, releases):
    return filled(tmp_path / "corpus", releases)


def unpublished(release):
    return dataclasses.replace(release, publishes=False)


def restoration_of(report):
    return {name: getattr(report, name) for name in Restoration.__struct_fields__}


def test_a_withdrawal_needs_only_the_inputs_of_files_that_gain_rows(corpus, releases):
    a, b, c = releases
    shutil.rmtree(a.folder)
    for release in (b, c):
        (release.folder / "same.parquet").unlink()
    report = corpus.withdraw("a")
    assert (report.outcome, report.documents, report.kept, report.files_deleted) == ("withdrawn", 3, 3, 2)
    assert (report.restored, report.rewitnessed, report.files_rewritten) == (2, 1, 2)
    assert report.restored_by_release == {"b": 1, "c": 1}
    assert_matches_oracle(corpus, [b, c])


def test_files_that_gain_no_row_are_not_touched(corpus):
    before = snapshot(f"{corpus.url}/data")
    corpus.withdraw("a")
    after = snapshot(f"{corpus.url}/data")
    assert {path for path in after if after[path] == before[path]} == {"b/same.parquet", "c/same.parquet"}


def test_only_the_files_that_the_release_published_are_deleted(corpus, releases, tmp_path):
    make_release(tmp_path, "a2", [text(8)]).ingest(corpus)
    data = Path(corpus.url, "data")
    (data / "a/sub/notes.txt").write_text("mine")
    neighbour, inputs = snapshot(data / "a2"), snapshot(tmp_path / "landing")
    corpus.withdraw("a")
    corpus.gc(abandoned_after=0)
    assert list(snapshot(data / "a")) == ["sub/notes.txt"]
    assert (snapshot(data / "a2"), snapshot(tmp_path / "landing")) == (neighbour, inputs)


def test_split_segments_are_merged_again(corpus):
    assert [segment.level for segment in corpus.status().segments] == [1, 0]
    assert corpus.withdraw("a").merges == 1
    assert [segment.level for segment in corpus.status().segments] == [1]


def test_a_protected_release_stands_alone_until_that_is_undone(corpus):
    a = corpus.status().releases[0]
    corpus.protect("a")
    corpus.compact(everything=True)
    assert [len(segment.commits) for segment in corpus.status().segments] == [1, 2]
    assert corpus.status().segments[0].commits == (a.commit,)
    corpus.unprotect("a")
    corpus.compact(everything=True)
    assert len(corpus.status().segments) == 1


def test_a_second_withdrawal_changes_nothing_and_an_unknown_name_is_an_error(corpus):
    corpus.withdraw("a")
    before = snapshot(corpus.url)
    assert corpus.withdraw("a").outcome == "unchanged"
    with pytest.raises(UsageError, match=r"no release 'z'.*'b', 'c'"):
        corpus.withdraw("z")
    with pytest.raises(UsageError, match="'a' has been withdrawn"):
        corpus.removals("a")
    assert snapshot(corpus.url) == before


def test_a_withdrawn_release_may_come_again_at_the_end(corpus, releases):
    a, b, c = releases
    corpus.withdraw("a")
    assert a.ingest(corpus).kept == 1
    assert_matches_oracle(corpus, [b, c, a])


@pytest.mark.parametrize("options", [{}, {"restore": False}, {"block": True}], ids=str)
def test_a_dry_run_changes_nothing_and_foretells_the_real_run(corpus, options):
    before = snapshot(corpus.url)
    dry = corpus.withdraw("a", dry_run=True, **options)
    assert snapshot(corpus.url) == before
    real = corpus.withdraw("a", **options)
    assert (dry.outcome, dry.files_deleted, dry.kept) == ("dry_run", real.files_deleted, real.kept)
    assert restoration_of(dry) == restoration_of(real)


def test_history_says_when_why_and_by_which_run(corpus):
    report = corpus.withdraw("a", reason="licence ended", run_id="takedown 7")
    for _ in range(12):
        corpus.protect("b")
        corpus.unprotect("b")
    status = Corpus(corpus.url).status(full_history=True)
    (withdrawal,) = status.withdrawals
    by = withdrawal.by
    assert (by.kind, by.release, by.reason, by.run_id) == ("withdraw", "a", "licence ended", "takedown 7")
    assert (report.reason, report.run_id) == (by.reason, by.run_id)
    assert status.history[0].time <= by.time <= status.history[-1].time
    assert status.history[by.version - 1] == by
    assert [commit.version for commit in status.history] == list(range(1, status.manifest_version + 1))
    assert [commit.release for commit in status.history if commit.kind == "ingest"] == ["a", "b", "c"]


class TestBlocking:
    def test_its_files_go_and_no_copy_comes_back_or_gets_in(self, corpus, releases, tmp_path):
        a, b, c = releases
        shutil.rmtree(tmp_path / "landing")
        others = snapshot(f"{corpus.url}/data/b")
        report = corpus.withdraw("a", block=True)
        assert (report.outcome, report.files_deleted, report.restored) == ("blocked", 2, 0)
        corpus.compact(everything=True)
        corpus.gc(abandoned_after=0)
        d = make_release(tmp_path, "d", [ONLY_IN_A])
        assert d.ingest(corpus).kept == 0
        assert_matches_oracle(corpus, [unpublished(a), b, c, d])
        assert snapshot(f"{corpus.url}/data/b") == others
        assert corpus.check().ok

    def test_withdrawing_an_earlier_release_brings_back_no_copy(self, corpus, releases):
        _, b, c = releases
        corpus.withdraw("b", block=True)
        corpus.withdraw("a")
        assert_matches_oracle(corpus, [unpublished(b), c])

    def test_its_reserve_and_its_bad_rows_go_at_once(self, tmp_path):
        corpus = Corpus(tmp_path / "corpus", keep_removed=True)
        make_release(tmp_path, "a", ["seen before"]).ingest(corpus)
        (tmp_path / "b.jsonl").write_text('{"text": "seen before"}\n{"text": "private"}\n{"text": "private\n')
        corpus.ingest(tmp_path / "b.jsonl", release="b", bad_rows="quarantine")

        def holders():
            return [path for path, (data, *_) in snapshot(corpus.url).items() if b'{"text": "' in data]

        assert len(holders()) == 3
        corpus.withdraw("b", block=True)
        assert holders() == []

    def test_only_unblock_undoes_it(self, corpus, releases):
        a, b, c = releases
        corpus.withdraw("a", block=True)
        assert corpus.withdraw("a", block=True).outcome == "unchanged"
        for undo in (
            lambda: corpus.withdraw("a"),
            lambda: a.ingest(corpus),
            lambda: a.ingest(corpus, replace=True),
            lambda: a.ingest(corpus, run_id="ingest a"),
        ):
            with pytest.raises(ConflictError, match=r"--unblock|withdrawn or replaced"):
                undo()
        assert corpus.repair().ok
        assert_matches_oracle(corpus, [unpublished(a), b, c])
        assert corpus.withdraw("a", unblock=True).restored == 2
        assert_matches_oracle(corpus, [b, c])

    def test_a_withdrawn_release_has_no_keys_to_block_with(self, corpus):
        corpus.withdraw("a")
        with pytest.raises(ConflictError, match="--copies-of"):
            corpus.withdraw("a", block=True)


class TestLostInputs:
    @pytest.fixture
    def lost(self, corpus, releases, tmp_path):
        """One input is gone and one is changed. Both are in the archive as they were."""
        shutil.copytree(tmp_path / "landing", tmp_path / "archive")
        gone, changed = (release.folder / "gains.parquet" for release in releases[1:])
        gone.unlink()
        pq.write_table(pq.read_table(changed).take([1, 0]), changed)
        return [str(gone), str(changed)]

    def test_they_stop_a_withdrawal_before_any_change_and_are_listed(self, corpus, lost):
        before = snapshot(corpus.url)
        with pytest.raises(InputError, match=r"(?s)Nothing was changed.*--inputs-at.*--no-restore") as caught:
            corpus.withdraw("a")
        assert all(url in str(caught.value) for url in lost)
        assert "same.parquet" not in str(caught.value)
        assert corpus.withdraw("a", dry_run=True).missing_inputs == lost
        assert snapshot(corpus.url) == before

    def test_they_stop_a_replacement_too(self, corpus, lost, tmp_path):
        before = snapshot(corpus.url)
        with pytest.raises(InputError, match="gone or changed"):
            make_release(tmp_path, "a", [text(9)]).ingest(corpus, replace=True)
        assert snapshot(corpus.url) == before

    @pytest.mark.parametrize("layout", ["their parent", "each folder", "by release name"])
    def test_the_user_can_say_where_they_moved(self, corpus, releases, lost, tmp_path, layout):
        archive = tmp_path / "archive"
        folders = [archive / release.folder.name for release in releases]
        if layout == "by release name":
            for release, folder in zip(releases, folders, strict=True):
                folder.rename(archive / release.name)
        corpus.withdraw("a", inputs_at=folders if layout == "each folder" else archive)
        assert_matches_oracle(corpus, releases[1:])

    def test_without_restoring_rows_are_owed_until_repair(self, corpus, releases, lost, tmp_path):
        before = published(corpus.url)
        report = corpus.withdraw("a", restore=False)
        assert (report.restored, report.owed, report.files_rewritten) == (2, 2, 0)
        assert [release.owed for release in corpus.status().releases] == [1, 1]
        files = published(corpus.url)
        assert_markers_are_true(files)
        assert files["b/gains.parquet"] == before["b/gains.parquet"]
        assert {problem.kind for problem in corpus.check().problems} == {"owed"}

        stuck = corpus.repair()
        assert (stuck.ok, corpus.status().owed) == (False, 2)
        assert all(url in "".join(stuck.obstacles) for url in lost)
        corpus.gc(abandoned_after=0)
        assert corpus.repair(inputs_at=tmp_path / "archive").ok
        assert corpus.status().owed == 0
        assert_matches_oracle(corpus, releases[1:])

    def test_owed_rows_keep_later_copies_out(self, corpus, lost, tmp_path):
        corpus.withdraw("a", restore=False)
        assert make_release(tmp_path, "d", [text(2), ONLY_IN_A]).ingest(corpus).removed_historical == 1

    @pytest.mark.parametrize("restore", [True, False])
    def test_a_corpus_that_keeps_removed_rows_needs_none(self, releases, tmp_path, restore):
        corpus = filled(tmp_path / "corpus", releases, keep_removed=True)
        shutil.rmtree(tmp_path / "landing")
        for gone in (1, 2):
            corpus.withdraw(releases[gone - 1].name, restore=restore)
            corpus.gc(abandoned_after=0)
            assert restore or corpus.repair().ok
            assert_matches_oracle(corpus, releases[gone:])


class TestAnEvaluationSet:
    @pytest.fixture
    def exam(self, corpus, tmp_path):
        exam = unpublished(make_release(tmp_path, "exam", [ONLY_IN_A, text(8)]))
        assert exam.ingest(corpus).output is None
        return exam

    def test_it_filters_later_releases_by_whole_documents_and_no_earlier_one(
        self, corpus, releases, exam, tmp_path
    ):
        later = make_release(tmp_path, "d", [text(8), f"{text(9, 400)} {text(8)}"])
        assert later.ingest(corpus).kept == 1
        assert_matches_oracle(corpus, [*releases, exam, later])

    @pytest.mark.parametrize("publish", [True, False])
    def test_replacing_it_is_refused(self, corpus, exam, tmp_path, publish):
        newer = make_release(tmp_path, "exam", [text(9)])
        with pytest.raises(ConflictError, match="would publish what it kept out"):
            corpus.ingest(newer.folder, release="exam", publish=publish, replace=True)
        assert exam.ingest(corpus).outcome == "unchanged"

    def test_its_inputs_are_never_needed_again(self, corpus, releases, exam):
        shutil.rmtree(exam.folder)
        corpus.withdraw("a")
        assert_matches_oracle(corpus, [*releases[1:], exam])


class TestAnOldRun:
    @pytest.fixture
    def newer(self, tmp_path):
        return make_release(tmp_path, "a", [text(9)])

    def test_it_commits_once(self, corpus, releases):
        version = corpus.status().manifest_version
        again = releases[0].ingest(corpus, run_id="ingest a")
        assert (again.outcome, again.manifest_version) == ("unchanged", version)

    def test_it_brings_back_no_withdrawn_release(self, corpus, releases):
        corpus.withdraw("a")
        corpus.gc(abandoned_after=0)
        with pytest.raises(SupersededError, match="Start a new run"):
            releases[0].ingest(corpus, run_id="ingest a")
        assert_matches_oracle(corpus, releases[1:])

    def test_it_does_not_undo_a_replacement(self, corpus, releases, newer):
        newer.ingest(corpus, replace=True)
        with pytest.raises(SupersededError):
            releases[0].ingest(corpus, run_id="ingest a", replace=True)
        assert_matches_oracle(corpus, [*releases[1:], newer])

    def test_one_that_failed_replaces_nothing_newer(self, corpus, releases, tmp_path):
        stale, fresh = (make_release(tmp_path, "d", [text(seed)]) for seed in (8, 9))
        with pytest.raises(InputError):
            stale.ingest(corpus, run_id="old", replace=True, text_column="body")
        fresh.ingest(corpus)
        with pytest.raises(SupersededError, match="not replaced"):
            stale.ingest(corpus, run_id="old", replace=True)
        assert_matches_oracle(corpus, [*releases, fresh])

    def test_it_withdraws_nothing_newer(self, corpus, releases, newer):
        corpus.withdraw("a", run_id="old")
        newer.ingest(corpus)
        assert corpus.withdraw("a", run_id="old").outcome == "unchanged"
        assert_matches_oracle(corpus, [*releases[1:], newer])

    @pytest.mark.parametrize("block", [False, True])
    def test_an_approval_holds_only_for_the_release_that_was_previewed(self, corpus, releases, newer, block):
        corpus.withdraw("a", run_id="old", dry_run=True, block=block)
        newer.ingest(corpus, replace=True)
        with pytest.raises(SupersededError, match="so it stays"):
            corpus.withdraw("a", run_id="old", block=block)
        assert_matches_oracle(corpus, [*releases[1:], newer])

    def test_it_does_not_lift_a_newer_block(self, corpus, releases):
        corpus.withdraw("a", run_id="old", dry_run=True, unblock=True)
        corpus.withdraw("a", block=True)
        with pytest.raises(SupersededError, match="blocked after this run started"):
            corpus.withdraw("a", run_id="old", unblock=True)
        assert_matches_oracle(corpus, [unpublished(releases[0]), *releases[1:]])


class TestCollecting:
    def test_a_dry_run_frees_nothing_and_foretells_the_real_run(self, corpus):
        corpus.withdraw("a")
        before = snapshot(corpus.url)
        dry = corpus.gc(dry_run=True)
        assert snapshot(corpus.url) == before
        real = corpus.gc()
        freed = [len(before[path][0]) for path in before.keys() - snapshot(corpus.url).keys()]
        assert (dry.objects, dry.bytes) == (real.objects, real.bytes) == (len(freed), sum(freed))
        assert freed
        assert corpus.gc().objects == 0

    @pytest.mark.parametrize("crashes", [False, True])
    def test_no_key_and_no_file_of_a_withdrawn_release_is_left(self, corpus, releases, crashes, monkeypatch):
        keys, signatures = open_signer(corpus.rule, "cpu").sign(pa.array([ONLY_IN_A]))
        traces = [key.tobytes() for key in index_keys(corpus.rule, keys, signatures)] + [signatures.tobytes()]
        attempt, record = (
            corpus.status().releases[0].id,
            f"releases/{corpus.status().releases[0].record}.json",
        )

        def left():
            files = snapshot(corpus.url)
            stored = b"".join(data for data, *_ in files.values())
            paths = [
                path for path in files.keys() - {record} if attempt in path or path.startswith("data/a/")
            ]
            return sum(trace in stored for trace in traces), bool(paths)

        def crash(*_):
            raise Crash

        assert left() == (len(traces), True)
        if crashes:
            with monkeypatch.context() as patch:
                patch.setattr(reconcile, "publish_whole", crash)
                with pytest.raises(Crash):
                    corpus.withdraw("a")
            assert Path(corpus.url, "data/a/one.parquet").exists()
        else:
            corpus.withdraw("a")
        corpus.gc()
        assert left() == (0, False)
        assert_matches_oracle(corpus, releases[1:])

    @pytest.fixture
    def staged(self, corpus, tmp_path):
        """A release whose stages have all run as tasks, and which has yet to commit."""
        release = make_release(tmp_path, "d", [ONLY_IN_A, text(3), text(9)])
        return release, DagRun.ingest(corpus, release.folder, release="d", run_id="slow").until_commit()

    def test_a_running_job_keeps_what_it_needs(self, corpus, releases, staged):
        release, run = staged
        corpus.withdraw("a")
        assert corpus.gc().running_jobs == 1
        run.finish()
        assert corpus.status().releases[-1].id == run.ticket.attempt
        assert_matches_oracle(corpus, [*releases[1:], release])

    def test_a_voided_attempt_cannot_commit_and_starts_again(self, corpus, releases, staged):
        release, run = staged
        session = corpus.session()
        stalled = IngestJob.resume(session, run.ticket.attempt)
        reconcile.revisions_of(stalled)
        assert corpus.gc(abandoned_after=0).running_jobs == 0
        with pytest.raises(VoidedError):
            driver.commit(run.make(session), stalled)
        assert_matches_oracle(corpus, releases)
        run.finish()
        assert corpus.status().releases[-1].id != run.ticket.attempt
        assert_matches_oracle(corpus, [*releases, release])
        assert corpus.check().ok
