"""The Python API. Heavy modules are imported by the methods that need them, so that `status` starts fast."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from msgspec.structs import replace

from puffer_core.catalog.manifest import Manifest
from puffer_core.catalog.records import ReleaseRecord
from puffer_core.catalog.snapshots import ListedFile, live_files, snapshot_files
from puffer_core.execution import driver
from puffer_core.execution.budget import Budget
from puffer_core.execution.monitor import Progress
from puffer_core.execution.session import Address, Session
from puffer_core.index.tiers import due_merges
from puffer_core.operations.compact import compact, protect
from puffer_core.operations.creation import ExpectedSettings, ensure_corpus, require_settings
from puffer_core.operations.exclude import Exclude, Lift
from puffer_core.operations.gc import collect
from puffer_core.operations.publish import is_published
from puffer_core.operations.receipts import receipt_of
from puffer_core.operations.reorder import Reorder
from puffer_core.operations.snapshot import describe_snapshot, take_snapshot
from puffer_core.operations.withdraw import Withdraw
from puffer_core.options import (
    ChangesOptions,
    CompactOptions,
    ExcludeOptions,
    ExplainOptions,
    GcOptions,
    IngestOptions,
    KeysOptions,
    LabelsOptions,
    LiftOptions,
    Location,
    ReorderOptions,
    RepairOptions,
    ReportOptions,
    Runner,
    SnapshotOptions,
    WithdrawOptions,
    parse_size,
)
from puffer_core.results import (
    CheckReport,
    CompactReport,
    ExcludeReport,
    GcReport,
    IngestReport,
    LiftReport,
    ReorderReport,
    RepairReport,
    SnapshotReport,
    Status,
    WithdrawReport,
)
from puffer_core.rule import Rule
from puffer_core.signatures import open_signer
from puffer_core.storage import Sources, StorageOptions

if TYPE_CHECKING:
    import pyarrow.dataset

    from puffer_core.reports.results import Changes, CorpusReport, Explanation, LabelsReport

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options")
Result = TypeVar("Result")
Change = TypeVar("Change", IngestReport, WithdrawReport, ReorderReport, ExcludeReport, LiftReport)


def _taking(
    kind: Callable[Keywords, Options],
) -> Callable[[Callable[["Corpus", Options], Result]], Callable[Concatenate["Corpus", Keywords], Result]]:
    """Give a method the arguments of an options class, where they are defined."""

    def decorate(
        method: Callable[["Corpus", Options], Result],
    ) -> Callable[Concatenate["Corpus", Keywords], Result]:
        @functools.wraps(method)
        def call(self: "Corpus", /, *args: Keywords.args, **keywords: Keywords.kwargs) -> Result:
            return method(self, kind(*args, **keywords))

        own = inspect.signature(method)
        parameters = [own.parameters["self"], *inspect.signature(kind).parameters.values()]
        vars(call)["__signature__"] = own.replace(parameters=parameters)
        return call

    return decorate


class Corpus:
    """A corpus at a path or an fsspec URL. `create`, or the first ingest, makes it.

    `rule`, `keep_removed`, `fanout` and `newest_wins` are fixed then; naming others later is an error.
    `storage_options` go to fsspec. Inputs are read with `input_storage_options`, or else with those.
    `cache_dir` is a local folder that keeps up to `cache_size` of a remote index.
    `progress` is called with a stage's name, how much is done, and the total or else `None`.

    Two keywords recur in the methods. `runner` shares the stages among processes or machines, where
    `None` keeps them on threads. `run_id` names a scheduler's run, which then commits at most once.
    """

    def __init__(
        self,
        url: Location,
        storage_options: StorageOptions | None = None,
        *,
        rule: Rule | None = None,
        keep_removed: bool | None = None,
        fanout: int | None = None,
        newest_wins: bool | None = None,
        input_storage_options: StorageOptions | None = None,
        cache_dir: Location | None = None,
        cache_size: str | int = "10GB",
        progress: Progress | None = None,
    ) -> None:
        self.url = Sources.normalise(url)
        self.expected = ExpectedSettings(rule, keep_removed, fanout, newest_wins)
        inputs = storage_options if input_storage_options is None else input_storage_options
        cache = Sources.normalise(cache_dir) if cache_dir else None
        self._address = Address(self.url, storage_options, inputs, cache, parse_size(cache_size))
        self._metadata, self._progress = self._address.open(), progress
        if self.expected != ExpectedSettings() and (head := (session := self.session()).log.find_head()):
            require_settings(session, head, self.expected)

    def __repr__(self) -> str:
        return f"Corpus({self.url!r})"

    def session(self) -> Session:
        """For interfaces that call the stages themselves. Not part of the stable API."""
        return Session(self._address, self._metadata, self._progress)

    def create(self) -> bool:
        """Make the corpus unless it exists, and say whether this call did."""
        return ensure_corpus(self.session(), self.expected)

    def exists(self) -> bool:
        """Whether the corpus has been created."""
        return self.session().log.exists()

    @property
    def rule(self) -> Rule:
        """The rule in force, or the one that the corpus will be created with."""
        head = self.session().log.find_head()
        return head.settings.rule if head else self.expected.rule or Rule()

    @_taking(IngestOptions)
    def ingest(self, options: IngestOptions) -> IngestReport:
        """Deduplicate a release against itself and all before it, and publish the rows that it keeps.

        `quality_function` scores a list of texts, in place of `quality_column`. With `dry_run`, `output` is
        a new folder for the removal list and a report.
        """
        from puffer_core.operations.ingest import Ingest

        if options.device == "gpu" and not options.runner:
            open_signer(Rule(), options.device)  # fails before anything is created
        ingest = Ingest(session := self.session(), options, self.expected)
        if options.output:
            from puffer_core.reports.dry_run import write_dry_run
            from puffer_core.reports.output import require_unused

            output = require_unused(session, os.fspath(options.output))
            ingest.show = functools.partial(write_dry_run, session, output, options.release)
        return _changed(ingest, options.runner)

    @_taking(KeysOptions)
    def ingest_keys(self, options: KeysOptions) -> IngestReport:
        """Take in band `keys` computed elsewhere: (documents, bands) uint64, or an iterable of those."""
        from puffer_core.operations.ingest import IngestKeys

        return _changed(IngestKeys(self.session(), options, self.expected))

    @_taking(WithdrawOptions)
    def withdraw(self, options: WithdrawOptions) -> WithdrawReport:
        """Take a release out as if it had never come, and bring back what later releases lost to it."""
        return _changed(Withdraw(self.session(), options), options.runner)

    @_taking(ReorderOptions)
    def reorder(self, options: ReorderOptions) -> ReorderReport:
        """Give releases another priority, as if they had come with it."""
        return _changed(Reorder(self.session(), options), options.runner)

    @_taking(ExcludeOptions)
    def exclude(self, options: ExcludeOptions) -> ExcludeReport:
        """Hold rows out of every release, past and future: for a takedown, an opt-out or a benchmark."""
        return _changed(Exclude(self.session(), options), options.runner)

    @_taking(LiftOptions)
    def lift(self, options: LiftOptions) -> LiftReport:
        """End an exclusion, and bring back the rows that nothing else holds out."""
        return _changed(Lift(self.session(), options), options.runner)

    @_taking(SnapshotOptions)
    def snapshot(self, options: SnapshotOptions) -> SnapshotReport:
        """Pin the published files under a name, at URLs that only an erasure ever changes."""
        return take_snapshot(self.session(), options)

    def files(self, snapshot: str | None = None) -> list[str]:
        """The URLs of the files that hold kept rows, live or of a `snapshot`, in the order of the corpus."""
        return [f"{self.url}/{file.blob.path}" for file in self._listed(self.session(), snapshot)]

    def dataset(self, snapshot: str | None = None) -> "pyarrow.dataset.Dataset":
        """The kept rows of Parquet and Arrow files, live or of a `snapshot`, as one table.

        It has every column of any file, and `release`.
        """
        from puffer_core.reports.dataset import dataset_of

        session = self.session()
        return dataset_of(session.store, self._listed(session, snapshot))

    @_taking(ChangesOptions)
    def changes(self, options: ChangesOptions) -> "Changes":
        """The files that are new, changed or gone since a snapshot; with `output`, also their documents."""
        from puffer_core.reports.changes import changes

        return changes(self.session(), options)

    @_taking(LabelsOptions)
    def labels(self, options: LabelsOptions) -> "LabelsReport":
        """Write every input row's fate, kept copy and cluster size."""
        from puffer_core.reports.labels import Labels

        return driver.run(Labels(self.session(), options), options.runner)

    def removals(self, release: str) -> "pyarrow.dataset.Dataset":
        """One row for each removed document of a `release`, with its witness."""
        import pyarrow.dataset

        from puffer_core.catalog.removals import schema_of

        session = self.session()

        def open_lists(head: Manifest) -> "pyarrow.dataset.Dataset":
            record = session.record(head.require(release).record)
            blobs = [chunk.removals for chunk in record.chunks if chunk.removals]
            # Arrow reads these itself, and would not notice a flipped bit.
            for blob, is_intact in zip(blobs, session.store.each(session.store.holds, blobs), strict=True):
                if not is_intact:
                    raise session.store.damaged(blob.path, "is missing or damaged")
            system, paths = session.store.arrow_files([blob.path for blob in blobs])
            return pyarrow.dataset.dataset(paths, schema_of(head.settings.rule, record), "parquet", system)

        return session.on_head(open_lists)

    @_taking(ExplainOptions)
    def explain(self, options: ExplainOptions) -> "Explanation":
        """Why a document was kept or removed, or what a text matches."""
        from puffer_core.reports.explain import explain

        return explain(self.session(), options)

    @_taking(ReportOptions)
    def report(self, options: ReportOptions) -> "CorpusReport":
        """What was removed and why, in figures and samples; with `output`, also as one HTML file."""
        from puffer_core.reports.report import report

        return report(self.session(), options)

    def provenance(self, release: str) -> ReleaseRecord:
        """The record of a `release`: its inputs' digests, the device, the code version and the run."""
        session = self.session()
        return session.on_head(lambda head: session.record(head.require(release).record))

    def status(self, *, full_history: bool = False) -> Status:
        """The releases, exclusions and snapshots, and the last commits, or all with `full_history`."""
        session = self.session()

        def describe(head: Manifest) -> Status:
            pending = [entry.release for entry in head.unpublished]
            return Status(
                corpus=self.url,
                manifest_version=head.version,
                rule=head.settings.rule,
                keep_removed=head.settings.keep_removed,
                fanout=head.settings.fanout,
                newest_wins=head.settings.newest_wins,
                documents=sum(release.documents for release in head.releases),
                kept=sum(release.kept for release in head.releases if release.has_files),
                excluded=sum(release.excluded for release in head.releases),
                exclusions=session.store.each(functools.partial(receipt_of, session), head.exclusions),
                owed=sum(release.owed for release in head.releases),
                releases=head.in_order,
                withdrawals=list(head.withdrawals),
                snapshots=[describe_snapshot(session, one) for one in head.snapshots],
                segments=head.segments,
                compaction_due=bool(due_merges(head)),
                unpublished=[name for name in pending if not is_published(session, head, name)],
                history=session.log.history() if full_history else list(head.commits),
            )

        return session.on_head(describe)

    def protect(self, release: str) -> None:
        """Keep the segment of a `release` out of compaction, so that withdrawing it splits nothing."""
        protect(self.session(), release, True)

    def unprotect(self, release: str) -> None:
        """Let the segment of a `release` be merged again."""
        protect(self.session(), release, False)

    @_taking(CompactOptions)
    def compact(self, options: CompactOptions) -> CompactReport:
        """Merge the segments of every full tier. Ingest and withdraw do this themselves."""
        session = self.session()
        before = len(session.log.head().segments)
        merges = compact(session, Budget.of(options), options.everything, options.runner)
        head = session.log.head()
        return CompactReport(
            merges=merges,
            segments_before=before,
            segments_after=len(head.segments),
            manifest_version=head.version,
            traffic=session.traffic,
        )

    def check(self) -> CheckReport:
        """Verify every checksum, and that the manifest, segments, removals and published files agree."""
        from puffer_core.operations.check import check

        return check(self.uncached_session())

    @_taking(RepairOptions)
    def repair(self, options: RepairOptions) -> RepairReport:
        """Finish whatever is unfinished, and rebuild whatever is damaged.

        A release that was ingested with a `quality_function` is rebuilt only with the same one.
        """
        from puffer_core.operations.repair import repair

        return repair(self.uncached_session, options)

    @_taking(GcOptions)
    def gc(self, options: GcOptions) -> GcReport:
        """Free superseded and abandoned objects, and all that is left of withdrawn releases."""
        session = self.uncached_session()
        return replace(collect(session, options), traffic=session.traffic)

    @staticmethod
    def _listed(session: Session, snapshot: str | None) -> list[ListedFile]:
        def listed(head: Manifest) -> list[ListedFile]:
            if snapshot is None:
                return live_files(session.metadata, head)
            return snapshot_files(session.metadata, head.require_snapshot(snapshot))

        return session.on_head(listed)

    def uncached_session(self) -> Session:
        """One that reads everything from the store. Not part of the stable API."""
        return Session(replace(self._address, cache_dir=None), progress=self._progress)


def _changed(operation: driver.Operation[Change], runner: Runner | None = None) -> Change:
    """Carry out a change, and then any compaction that is due."""
    session, report = operation.session, driver.run(operation, runner)
    if not operation.dry_run:
        merges = compact(session, operation.budget, runner=runner)
        report = replace(report, merges=merges, manifest_version=session.log.seen().version)
    return replace(report, seconds=report.seconds | session.monitor.seconds, traffic=session.traffic)
