"""Adds a release to a corpus. The methods here stand in the order in which the driver calls them."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from puffer_core.catalog.inputs import has_content, reading
from puffer_core.catalog.manifest import Commit, Manifest, Release
from puffer_core.catalog.paths import FOLDERS
from puffer_core.catalog.records import Reading, ReleaseRecord
from puffer_core.documents.columns import Columns
from puffer_core.documents.discover import Listing, find_inputs
from puffer_core.documents.files import open_documents
from puffer_core.errors import ConflictError, InputError, UsageError, VoidedError
from puffer_core.execution.budget import Budget
from puffer_core.execution.job import Job
from puffer_core.execution.processes import are_tiny
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.operations.admission import Request, admit, order_settings
from puffer_core.operations.creation import ExpectedSettings, ensure_corpus
from puffer_core.operations.ingest_report import ingest_report
from puffer_core.operations.publish import Folder
from puffer_core.operations.reconcile import Change, revisions_of
from puffer_core.options import AddOptions, IngestOptions, KeysOptions, Scorer, locations
from puffer_core.results import IngestReport, Restoration
from puffer_core.rule import Rule
from puffer_core.stages.change import ChangeJob
from puffer_core.stages.jobs import IngestJob
from puffer_core.stages.plan import IngestPlan, cut_slices
from puffer_core.storage.locations import is_local


class Add(Change[IngestReport]):
    """Adds a release to the corpus, or replaces one. A subclass says where its documents come from."""

    job_type = IngestJob
    listing: Listing
    reading: Reading
    keys: Iterable[Any] | None = None
    is_new_corpus = False
    show: Callable[[Manifest], None] | None = None  # called with the manifest that a dry run would commit

    def __init__(self, session: Session, options: AddOptions, expected: ExpectedSettings) -> None:
        super().__init__(session, Budget.of(options))
        self.options, self.expected = options, expected
        self.take(options)

    def prepare(self) -> None:
        self.is_new_corpus = ensure_corpus(self.session, self.expected)
        super().prepare()

    @cached_property
    def _request(self) -> Request:
        options = self.options
        started = self.session.run_start(None if self.dry_run else options.run_id)
        return Request(options, self.reading, started)

    def resolve_existing(self, head: Manifest, job: ChangeJob[Any] | None) -> IngestReport | None:
        if same := admit(self.session, head, self._request, lambda other: self._has_same_content(other, job)):
            return ingest_report(self.session, head, same, "unchanged")
        if self.reading.publish and not self.dry_run:
            self._refuse_foreign_files(head, self._signed(job).files if job else self.listing.files)
        return None

    def plan(self, transaction: Transaction, head: Manifest, slots: int) -> Job[Any]:
        self.budget = self._budget_for(head.settings.rule, transaction.is_shared)
        # Replacing a release can leave documents without a witness, so an ingest starts as any change does.
        start = self.reconciling(transaction, head, {}, [head])
        plan = IngestPlan(
            **{name: getattr(start.plan, name) for name in start.plan.__struct_fields__},
            release=self.options.release,
            reading=self.reading,
            files=self.listing.files,
            skipped=self.listing.skipped,
            # One thread decodes about as fast as two sign.
            slices=cut_slices(self.listing.files, max(slots, self.budget.threads // 2)),
            run_id=self.options.run_id,
        )
        job = IngestJob(transaction, plan, head.version, self.budget)
        job.scratch, job.keys = start.scratch, self.keys
        return job

    def _budget_for(self, rule: Rule, is_shared: bool) -> Budget:
        budget, sources = self.budget, [file.source for file in self.listing.files]
        sizes = [one.size for one in sources]
        are_local = self.session.store.concurrency == 1 and all(is_local(one.url) for one in sources)
        if are_local and are_tiny(sizes) and rule.shingle != "token":
            budget = replace(budget, workers=1)
        writes_here = self.reading.publish and not self.dry_run and not is_shared
        return budget.holding_inputs(sum(sizes)) if writes_here else budget

    def catch_up(self, head: Manifest, job: ChangeJob[Any]) -> Job[Any] | None:
        name = self.options.release
        if order_settings(self.options, head.find(name)).against != job.plan.target.require(name).against:
            raise VoidedError(f"Release {name!r} was withdrawn while it was being replaced. Ingest it again.")
        return super().catch_up(head, job)

    def describe(self, head: Manifest, attempt: str) -> Commit:
        name = self.options.release
        kind = "replace" if head.find(name) else "ingest"
        return head.next_commit(kind, attempt, release=name, run_id=self.options.run_id)  # type: ignore[arg-type]

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        options, old = self.options, head.find(self.options.release)
        entry = Release(
            name=options.release,
            id=commit.id,
            commit=commit.version,
            ranked=self.reading.ranked,
            publishes=self.reading.publish,
            protected=options.protect,
            run_id=options.run_id,
            **order_settings(options, old)._asdict(),
        )
        return (head.withdrawing(old, commit) if old else head).with_release(entry)

    def outcome(
        self, head: Manifest, result: Manifest, effect: Restoration, job: ChangeJob[Any]
    ) -> IngestReport:
        replaces, release = head.find(self.options.release), result.require(self.options.release)
        if self.show:
            self.show(result)
        outcome = "dry_run" if self.dry_run else "replaced" if replaces else "ingested"
        report = ingest_report(self.session, result, release, outcome)  # type: ignore[arg-type]
        version = result.version if not self.dry_run else 0 if self.is_new_corpus else head.version
        return replace(
            report,
            restoration=effect if replaces or effect.displaced or effect.restored else None,
            displaced=effect.displaced,
            manifest_version=version,
            created=self.is_new_corpus and not self.dry_run,
        )

    def publish(self) -> None:
        release = self.session.log.seen().find(self.options.release)
        self.names = [release.name] if release and release.publishes else []
        super().publish()

    def _signed(self, job: ChangeJob[Any]) -> ReleaseRecord:
        return self.session.record(next(one.record for one in revisions_of(job).values() if not one.origin))

    def _has_same_content(self, other: ReleaseRecord, job: ChangeJob[Any] | None) -> bool | None:
        """None while it cannot be known."""
        if job:
            return other.input_digest == self._signed(job).input_digest
        if self.keys is not None:
            return None
        files = self.listing.files
        return [file.path for file in files] == [file.path for file in other.files] and all(
            has_content(self.session.sources, new.source, old)
            for new, old in zip(files, other.files, strict=True)
        )

    def _refuse_foreign_files(self, head: Manifest, files: Iterable[Any]) -> None:
        name, session = self.options.release, self.session
        paths = [file.path for file in files]
        # The first look takes one request, and nearly always finds nothing. The second reads the marker too,
        # since the files may be those of another writer that is publishing.
        if Folder(session, head, name, None).foreign(paths) and (
            foreign := Folder.read(session, head, name).foreign(paths)
        ):
            if session.log.head().version != head.version:
                # `Session.on_head` catches this, and looks again at the newer manifest.
                raise InputError("Another writer has committed.")
            raise ConflictError(
                f"{session.store.url}/data/{name}/{foreign[0]} was not written by PUFFER, and this release "
                "would overwrite it. Move it away, or choose another name."
            )


class Ingest(Add):
    """A release of files."""

    options: IngestOptions

    def __init__(self, session: Session, options: IngestOptions, expected: ExpectedSettings) -> None:
        super().__init__(session, options, expected)
        self.scorer = options.quality_function
        columns = Columns.from_options(options)
        self.reading = Reading(columns, options.bad_rows, options.publish, name_of(self.scorer))

    @cached_property
    def listing(self) -> Listing:  # type: ignore[override]
        sources = self.session.sources
        listing = find_inputs(sources, locations(self.options.inputs))
        own = tuple(f"{sources.resolve(self.session.store.url)}/{name}/" for name in FOLDERS)
        for file in listing.files:
            if sources.resolve(file.source.url).startswith(own):
                raise InputError(f"The input {file.source.url!r} lies inside the corpus. Keep the two apart.")
        return listing

    def prepare(self) -> None:
        files, sources = self.listing.files, self.session.sources
        if not self.session.log.exists():
            # Try the first file now, so that a wrong column does not leave a corpus with its rule fixed.
            path, source = files[0].path, files[0].source
            with reading(source), open_documents(lambda: sources.open(source.url), path) as opened:
                opened.require(self.reading.columns)
        # A published file that is lost can be written again from where the inputs are now.
        folders = {
            file.source.url.removesuffix(file.path) for file in files if file.source.url.endswith(file.path)
        }
        self.inputs_at = [*self.inputs_at, *sorted(folders)]
        super().prepare()


class IngestKeys(Add):
    """A release of band keys that were computed elsewhere."""

    listing, reading = Listing([], []), Reading(publish=False)

    def __init__(self, session: Session, options: KeysOptions, expected: ExpectedSettings) -> None:
        super().__init__(session, options, expected)
        self.keys = [options.keys] if isinstance(options.keys, np.ndarray) else options.keys
        self.can_restart = isinstance(self.keys, list)  # an iterator cannot be read a second time

    def prepare(self) -> None:
        head = self.session.log.find_head()
        if (head.settings.rule if head else self.expected.rule or Rule()).verifies:
            raise UsageError(
                "Keys alone cannot be verified. Make the corpus with a rule that does not verify, such as "
                "Rule.preset('puffer')."
            )
        super().prepare()


def name_of(scorer: Scorer | None) -> str | None:
    if scorer is None:
        return None
    named = scorer if hasattr(scorer, "__qualname__") else type(scorer)
    return f"{named.__module__}:{named.__qualname__}"
