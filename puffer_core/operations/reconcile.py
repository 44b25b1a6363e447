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
from puffer_core.options import ChangeOptions, CommitOptions, locations
from puffer_core.results import Restoration

if TYPE_CHECKING:
    from puffer_core.stages.change import ChangeJob, Revision

_MOST_LISTED = 20


class Change(Operation[Outcome]):
    """An operation that changes the releases or exclusions, and then every fate and file that depends on it.

    A subclass gives the commit (`describe`), the manifest it wants (`target`) and its report (`outcome`).
    The stages are imported only when there is work, so that a command with none starts fast.
    """

    names: Sequence[
        str
    ] = ()  # releases that it fails without publishing; others are published if they can be
    restore = True
    inputs_at: Sequence[str] = ()

    def take(self, options: CommitOptions) -> None:
        """Adopt the options that all changes have."""
        self.dry_run = options.dry_run
        if isinstance(options, ChangeOptions):
            self.restore = options.restore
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
    ) -> Outcome:
        """The report of the change from `head` to `result`, which had `effect` on the stored releases."""

    def concluded(
        self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]"
    ) -> Manifest:
        """`result`, with anything added that is known only once the stages have run, such as a receipt."""
        return result

    def files_to_rewrite(self, head: Manifest) -> dict[int, set[int]]:
        """By commit, the numbers of files to write again though no fate changes."""
        return {}

    def prepare(self) -> None:
        if not self.dry_run:
            publish_pending(self.session, self.budget)

    def plan(self, transaction: Transaction, head: Manifest, slots: int) -> Job[Any]:
        return self.reconciling(transaction, head, {}, [head])

    def catch_up(self, head: Manifest, job: "ChangeJob[Any]") -> Job[Any] | None:
        """Keeps the revised records that the other writers' commits left valid, and works out the rest."""
        if head.version == job.base.version:
            return None
        revisions, committed = revisions_of(job), {release.record for release in head.releases}

        def holds(revision: "Revision") -> bool:
            # A new release had counted on a commit number that another writer took. Witnesses name it.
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
        """A job that brings all fates up to date with the target.

        It starts from how the target differs from the `consistent` manifests, whose fates are known to be
        right. After a lost race, `after` is the earlier job, and `carried` the revisions kept from it.
        """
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
        """The target, with each revised release's new record and counts."""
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
    """Equal for two manifests unless a commit between them could have changed a fate."""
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
        """Nothing: `publish_pending` runs this operation, so calling it here would never end."""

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
    """Publish whatever has been committed and not yet published. A release that fails holds up no other."""
    head = session.log.seen()
    for entry in head.unpublished:
        with suppress(InputError, DamageError):
            release = head.find(entry.release)
            # A marker is written last, so a right one means that the folder is done. A withdrawn release
            # has no marker, and its folder must be looked at.
            if entry in session.published or (
                release and release.has_files and is_published(session, head, release.name)
            ):
                session.published.add(entry)
            else:
                publish_whole(session, budget, entry.release)
