"""The Python API. Heavy modules are imported by the methods that need them, so that `status` starts fast."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from msgspec.structs import replace

from puffer_core.index.manifest import Manifest
from puffer_core.index.tiers import due_merges
from puffer_core.operations import upkeep
from puffer_core.operations.creation import Wanted, ensure_corpus, require_settings
from puffer_core.operations.gc import collect
from puffer_core.options import (
    ChangeOptions,
    CompactOptions,
    ExplainOptions,
    GcOptions,
    IngestOptions,
    KeysOptions,
    Location,
    RepairOptions,
    ReportOptions,
    Runner,
    WithdrawOptions,
    parse_size,
)
from puffer_core.results import (
    CheckReport,
    CompactReport,
    GcReport,
    IngestReport,
    RepairReport,
    Status,
    WithdrawReport,
)
from puffer_core.rule import Rule
from puffer_core.stages.attempt import Budget
from puffer_core.stages.publish import is_published
from puffer_core.stages.release.records import ReleaseRecord
from puffer_core.stages.site import Address, Progress, Site
from puffer_core.storage import Sources, StorageOptions

if TYPE_CHECKING:
    import pyarrow.dataset

    from puffer_core.reports.results import CorpusReport, Explanation

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options")
Result = TypeVar("Result")
Change = TypeVar("Change", IngestReport, WithdrawReport)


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

    `rule`, `keep_removed` and `fanout` are fixed then; naming others for an existing corpus is an error.
    Inputs are read with `input_storage_options`, or else with `storage_options`.
    `progress` is called with a stage's name, how much is done, and the total if it is known.
    """

    def __init__(
        self,
        url: Location,
        storage_options: StorageOptions | None = None,
        *,
        rule: Rule | None = None,
        keep_removed: bool | None = None,
        fanout: int | None = None,
        input_storage_options: StorageOptions | None = None,
        cache_dir: Location | None = None,
        cache_size: str | int = "10GB",
        progress: Progress | None = None,
    ) -> None:
        self.url = Sources.normalise(url)
        self.wanted = Wanted(rule, keep_removed, fanout)
        inputs = storage_options if input_storage_options is None else input_storage_options
        cache = Sources.normalise(cache_dir) if cache_dir else None
        self._address = Address(self.url, storage_options, inputs, cache, parse_size(cache_size))
        self._shelf, self._progress = self._address.open(), progress
        if self.wanted != Wanted() and (head := (site := self.site()).log.find_head()):
            require_settings(site, head, self.wanted)

    def __repr__(self) -> str:
        return f"Corpus({self.url!r})"

    def site(self) -> Site:
        """For interfaces that call the stages themselves. Not part of the stable API."""
        return Site(self._address, self._shelf, self._progress)

    def create(self) -> bool:
        """Make the corpus unless it exists, and say whether this call did."""
        return ensure_corpus(self.site(), self.wanted)

    def exists(self) -> bool:
        return self.site().log.exists()

    @property
    def rule(self) -> Rule:
        head = self.site().log.find_head()
        return head.settings.rule if head else self.wanted.rule or Rule()

    @_taking(IngestOptions)
    def ingest(self, options: IngestOptions) -> IngestReport:
        """Deduplicate a release against itself and all before it, and publish the rows that it keeps."""
        from puffer_core.operations.ingest import ingest

        site = self.site()
        return self._compacted(site, ingest(site, options, self.wanted), options, options.runner)

    @_taking(KeysOptions)
    def ingest_keys(self, options: KeysOptions) -> IngestReport:
        """Take in band keys computed elsewhere: (documents, bands) uint64, or an iterable of such batches."""
        from puffer_core.operations.ingest import ingest_keys

        site = self.site()
        return self._compacted(site, ingest_keys(site, options, self.wanted), options)

    @_taking(WithdrawOptions)
    def withdraw(self, options: WithdrawOptions) -> WithdrawReport:
        """Take a release out as if it had never come, and bring back what later releases lost to it."""
        from puffer_core.operations.withdraw import withdraw

        site = self.site()
        return self._compacted(site, withdraw(site, options), options)

    def removals(self, release: str) -> "pyarrow.dataset.Dataset":
        """One row for each removed document, with its witness."""
        import pyarrow.dataset

        from puffer_core.stages.release.removals import schema_of

        site = self.site()

        def open_lists(head: Manifest) -> "pyarrow.dataset.Dataset":
            record = site.record(upkeep.require_release(head, release).record)
            blobs = [chunk.removals for chunk in record.chunks if chunk.removals]
            # Arrow reads these itself, and would not notice a flipped bit.
            for blob, is_intact in zip(blobs, site.store.each(site.store.holds, blobs), strict=True):
                if not is_intact:
                    raise site.store.damaged(blob.path, "is missing or damaged")
            system, paths = site.store.arrow_files([blob.path for blob in blobs])
            return pyarrow.dataset.dataset(paths, schema_of(head.settings.rule, record), "parquet", system)

        return site.on_head(open_lists)

    @_taking(ExplainOptions)
    def explain(self, options: ExplainOptions) -> "Explanation":
        """Why a document was kept or removed, or what a text matches."""
        from puffer_core.reports.explain import explain

        return explain(self.site(), options)

    @_taking(ReportOptions)
    def report(self, options: ReportOptions) -> "CorpusReport":
        """What was removed and why, in figures and samples; with `output`, also as one HTML file."""
        from puffer_core.reports.report import report

        return report(self.site(), options)

    def provenance(self, release: str) -> ReleaseRecord:
        """A release's stored record: each input with its digest, the device, the code version and the run."""
        site = self.site()
        return site.on_head(lambda head: site.record(upkeep.require_release(head, release).record))

    def status(self, *, full_history: bool = False) -> Status:
        site = self.site()

        def describe(head: Manifest) -> Status:
            return Status(
                corpus=self.url,
                manifest_version=head.version,
                rule=head.settings.rule,
                keep_removed=head.settings.keep_removed,
                fanout=head.settings.fanout,
                documents=sum(release.documents for release in head.releases),
                kept=sum(release.kept for release in head.releases if release.has_files),
                owed=sum(release.owed for release in head.releases),
                releases=list(head.releases),
                withdrawals=list(head.withdrawals),
                segments=head.segments,
                compaction_due=bool(due_merges(head)),
                unpublished=[u.release for u in head.unpublished if not is_published(site, head, u.release)],
                history=site.log.history() if full_history else list(head.commits),
            )

        return site.on_head(describe)

    def protect(self, release: str) -> None:
        """Keep a release's segment out of compaction, so that withdrawing it splits nothing."""
        upkeep.protect(self.site(), release, True)

    def unprotect(self, release: str) -> None:
        upkeep.protect(self.site(), release, False)

    @_taking(CompactOptions)
    def compact(self, options: CompactOptions) -> CompactReport:
        """Merge the segments of every full tier. Ingest and withdraw do this themselves."""
        site = self.site()
        before = len(site.log.head().segments)
        merges = upkeep.compact(site, Budget.of(options), options.everything, options.runner)
        head = site.log.head()
        return CompactReport(
            merges=merges,
            segments_before=before,
            segments_after=len(head.segments),
            manifest_version=head.version,
            traffic=site.traffic,
        )

    def check(self) -> CheckReport:
        """Verify every checksum, and that the manifest, segments, removals and published files agree."""
        from puffer_core.operations.check import check

        return check(self._uncached_site())

    @_taking(RepairOptions)
    def repair(self, options: RepairOptions) -> RepairReport:
        """Finish whatever is unfinished, and rebuild whatever is damaged."""
        from puffer_core.operations.repair import repair

        return repair(self._uncached_site, options)

    @_taking(GcOptions)
    def gc(self, options: GcOptions) -> GcReport:
        """Free superseded and abandoned objects, and all that is left of withdrawn releases."""
        site = self._uncached_site()
        return replace(collect(site, options), traffic=site.traffic)

    def _uncached_site(self) -> Site:
        return Site(replace(self._address, cache_dir=None), progress=self._progress)

    @staticmethod
    def _compacted(
        site: Site, report: Change, options: ChangeOptions, runner: Runner | None = None
    ) -> Change:
        if not options.dry_run:
            merges = upkeep.compact(site, Budget.of(options), runner=runner)
            report = replace(report, merges=merges, manifest_version=site.log.seen().version)
        return replace(report, seconds=report.seconds | site.seconds, traffic=site.traffic)
