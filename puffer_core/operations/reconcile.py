"""What every change to the list of releases shares: bringing all fates and files up to date with it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from puffer_core.catalog.manifest import Commit, Manifest
from puffer_core.catalog.paths import data_path
from puffer_core.errors import DamageError, InputError
from puffer_core.execution import driver
from puffer_core.execution.budget import Budget
from puffer_core.execution.driver import Operation, Outcome
from puffer_core.execution.job import Job
from puffer_core.execution.session import Session
from puffer_core.execution.transaction import Transaction
from puffer_core.operations.publish import is_published, publish
from puffer_core.options import ChangeOptions, locations
from puffer_core.results import Restoration

if TYPE_CHECKING:
    from puffer_core.stages.change import ChangeJob, Revision

_MOST_LISTED = 20


class Change(Operation[Outcome]):
    """A subclass says what the releases are to be, and this makes the rest of the corpus follow.

    The stages are imported only when there is work, so that a command with none starts fast.
    """

    names: Sequence[str] = ()  # the releases whose folders it answers for
    restore = True
    inputs_at: Sequence[str] = ()

    def take(self, options: ChangeOptions) -> None:
        self.dry_run, self.restore = options.dry_run, options.restore
        self.inputs_at = [self.session.sources.normalise(place) for place in locations(options.inputs_at)]

    @property
    def job_type(self) -> type[Job[Any]]:
        from puffer_core.stages.jobs import ReconcileJob

        return ReconcileJob

    @abstractmethod
    def describe(self, head: Manifest, attempt: str) -> Commit:
        """The commit that would follow `head`."""

    @abstractmethod
    def target(self, head: Manifest, commit: Commit) -> Manifest:
        """`head` with the change made, but with no release yet revised."""

    @abstractmethod
    def outcome(
        self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]"
    ) -> Outcome: ...

    def concluded(
        self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]"
    ) -> Manifest:
        """The last word on the manifest that is about to be committed."""
        return result

    def files_to_rewrite(self, head: Manifest) -> dict[int, set[int]]:
        return {}

    def prepare(self) -> None:
        if not self.dry_run:
            publish_pending(self.session, self.budget)

    def plan(self, transaction: Transaction, head: Manifest, slots: int) -> Job[Any]:
        return self.reconciling(transaction, head, {}, [head])

    def catch_up(self, head: Manifest, job: "ChangeJob[Any]") -> Job[Any] | None:
        if head.version == job.base.version:
            return None
        revisions, committed = revisions_of(job), {release.record for release in head.releases}

        def holds(revision: "Revision") -> bool:
            # The commit that a new release was to have has gone to another, so no witness can keep it.
            chunks = self.session.record(revision.record).chunks
            is_renumbered = any(job.base.version + 1 in chunk.witnesses for chunk in chunks)
            return revision.origin in committed and not revision.effect.missing_inputs and not is_renumbered

        kept = {id: one for id, one in revisions.items() if not one.origin or holds(one)}
        self._require_inputs([url for one in kept.values() for url in one.effect.missing_inputs])
        if len(kept) == len(revisions) and _fates_depend_on(head) == _fates_depend_on(job.base):
            return None
        ours = self._revised(job.base, self.describe(job.base, job.transaction.id), revisions)
        return self.reconciling(job.transaction, head, kept, [head, ours], after=job)

    def apply(self, head: Manifest, job: "ChangeJob[Any]") -> tuple[Manifest | None, Outcome]:
        commit, revisions, effect = self.describe(head, job.transaction.id), revisions_of(job), Restoration()
        for revision in revisions.values():
            if revision.origin:
                effect = effect.plus(revision.effect)
        if not self.dry_run:
            self._require_inputs([url for one in revisions.values() for url in one.effect.missing_inputs])
        result = self._revised(head, commit, revisions).with_commit(commit)
        effect = replace(effect, owed=sum(release.owed for release in result.releases))
        result = self.concluded(head, result, effect, job)
        return result, self.outcome(head, result, effect, job)

    def publish(self) -> None:
        for name in self.names:
            publish_whole(self.session, self.budget, name, self.inputs_at)
        publish_pending(self.session, self.budget)

    def reconciling(
        self,
        transaction: Transaction,
        head: Manifest,
        carried: dict[str, "Revision"],
        consistent: list[Manifest],
        after: "ChangeJob[Any] | None" = None,
    ) -> "ChangeJob[Any]":
        """A job that starts where the target differs from the manifests in which its fates were right."""
        from puffer_core.stages.change import ChangePlan
        from puffer_core.stages.differences import with_start
        from puffer_core.stages.jobs import ReconcileJob
        from puffer_core.stages.revisions import findings_of

        plan = ChangePlan(
            target=self._revised(head, self.describe(head, transaction.id), carried),
            carried=carried,
            findings=findings_of(after) if after else {},
            rewrite=self.files_to_rewrite(head),
            restore=self.restore,
            inputs_at=list(self.inputs_at),
            dry_run=self.dry_run,
        )
        job = ReconcileJob(transaction, plan, head.version, self.budget, head.version if after else 0)
        job.plan = with_start(job, consistent)
        return job

    def _revised(self, head: Manifest, commit: Commit, revisions: Mapping[str, "Revision"]) -> Manifest:
        target = self.target(head, commit)
        revised = [(release, revisions[release.id]) for release in target.releases if release.id in revisions]
        for release, revision in revised:
            if revision.effect.files_rewritten:
                target = target.republishing(release.name, release.record or None)
        return target.with_release(
            *(
                self.session.record(new.record).counted_in(replace(old, record=new.record))
                for old, new in revised
            )
        )

    def _require_inputs(self, missing: list[str]) -> None:
        if missing:
            raise missing_inputs(missing, can_defer=not isinstance(self, Rewrite))


def revisions_of(job: "ChangeJob[Any]") -> dict[str, "Revision"]:
    from puffer_core.stages.revisions import save_revisions

    return job.once(save_revisions)


def _fates_depend_on(manifest: Manifest) -> object:
    return [(r.commit, r.record, r.priority) for r in manifest.releases], manifest.exclusions


def missing_inputs(urls: list[str], can_defer: bool = False) -> InputError:
    lines = [
        "Nothing was changed, because documents must be read again from inputs that are gone or changed:"
    ]
    lines += [f"  {url!r}" for url in urls[:_MOST_LISTED]]
    if len(urls) > _MOST_LISTED:
        lines.append(f"  and {len(urls) - _MOST_LISTED} more, which a dry run lists")
    lines.append(
        "Say where they moved with --inputs-at" + (", or go ahead with --no-restore." if can_defer else ".")
    )
    return InputError("\n".join(lines))


class Rewrite(Change[bool]):
    """Writes files of a release anew, with every row that it keeps."""

    def __init__(
        self, session: Session, budget: Budget, name: str, paths: set[str], inputs_at: Sequence[str]
    ) -> None:
        super().__init__(session, budget)
        self._name, self._paths, self.inputs_at = name, paths, inputs_at

    def prepare(self) -> None:
        """It is itself part of publishing what is pending."""

    def resolve_existing(self, head: Manifest, job: Any) -> bool | None:
        release = head.find(self._name)
        return None if release and release.has_files else False

    def describe(self, head: Manifest, attempt: str) -> Commit:
        return head.next_commit("repair", attempt, release=self._name)

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        return head

    def files_to_rewrite(self, head: Manifest) -> dict[int, set[int]]:
        release = head.require(self._name)
        files = self.session.record(release.record).files
        return {release.commit: {number for number, file in enumerate(files) if file.path in self._paths}}

    def outcome(self, head: Manifest, result: Manifest, effect: Restoration, job: Any) -> bool:
        return True

    def publish(self) -> None:
        if lost := publish(self.session, self._name):
            raise self.session.store.damaged(data_path(self._name, lost[0]), "is missing or damaged")


def publish_whole(
    session: Session, budget: Budget, name: str, inputs_at: Sequence[str] = (), distrust: bool = False
) -> None:
    """Publish a release, and write again any file that turns out to be lost."""
    with session.monitor.timed("publish"):
        lost = publish(session, name, distrust)
    if lost:
        driver.run(Rewrite(session, budget, name, set(lost), inputs_at))


def publish_pending(session: Session, budget: Budget) -> None:
    """Finish what any writer has left. One release that cannot be finished holds up no other."""
    head = session.log.seen()
    for entry in head.unpublished:
        with suppress(InputError, DamageError):
            release = head.find(entry.release)
            # A marker is written last, so it vouches for all the rest. A withdrawal leaves no such sign.
            if entry in session.published or (
                release and release.has_files and is_published(session, head, release.name)
            ):
                session.published.add(entry)
            else:
                publish_whole(session, budget, entry.release)
