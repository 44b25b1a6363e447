"""Takes releases out, or takes them down, in one commit."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from puffer_core.catalog.manifest import (
    Commit,
    Manifest,
    Release,
    Withdrawal,
    block_of,
    exclusion_number,
    matches,
)
from puffer_core.errors import ConflictError, DamageError, SupersededError, UsageError
from puffer_core.execution.session import Session
from puffer_core.operations.erase import erase, finish_snapshots
from puffer_core.operations.receipts import receipt_of, with_receipt
from puffer_core.operations.requested import RequestedChange
from puffer_core.options import WithdrawOptions, names
from puffer_core.results import Restoration, WithdrawReport

if TYPE_CHECKING:
    from puffer_core.stages.change import ChangeJob


class Withdraw(RequestedChange[WithdrawOptions, WithdrawReport]):
    """Takes releases out of the manifest. With `block` they stay in it, as the texts of an exclusion."""

    def __init__(self, session: Session, options: WithdrawOptions) -> None:
        super().__init__(session, options)
        self.done = "blocked" if options.block else "withdrawn"
        self.names = names([*names(options.release), *self._matching(session.log.at(self.started))])

    def prepare(self) -> None:
        super().prepare()
        # A block that crashed before it reached the snapshots can be finished only while it is live.
        if self.options.unblock and not self.dry_run:
            finish_snapshots(self.session, self.budget)

    def resolve_existing(self, head: Manifest, job: Any) -> WithdrawReport | None:
        if not (due := self._due(head)):
            return self.unchanged(head)
        for release in due:
            if release.commit > self.started:
                raise SupersededError(
                    f"Release {release.name!r} was ingested after this run started, so it stays."
                )
            if release.blocked and head.block_of(release).by.version > self.started:
                raise SupersededError(
                    f"Release {release.name!r} was blocked after this run started, so it stays."
                )
            if release.blocked and not (self.options.unblock or self.options.block):
                raise ConflictError(
                    f"Release {release.name!r} is blocked. To let its copies back in, pass --unblock."
                )
        return None

    def describe(self, head: Manifest, attempt: str) -> Commit:
        due = ", ".join(release.name for release in self._due(head))
        return head.next_commit(
            "block" if self.options.block else "withdraw", attempt, release=due, **self.origin
        )

    def target(self, head: Manifest, commit: Commit) -> Manifest:
        target = head
        for release in self._due(head):
            # Its block ends: either it is unblocked, or a block of format 1 gives way to a full one.
            if release.blocked:
                target = target.with_exclusion(replace(head.block_of(release), lifted=commit))
            if not self.options.block:
                target = target.withdrawing(release, commit)
                continue
            # The withdrawal is recorded and the files go, but the keys stay in the index.
            taken_down = target.withdrawing(release, commit)
            target = replace(taken_down, releases=target.releases, merged=target.merged)
            target = target.with_release(replace(release, blocked=True))
            target = target.with_exclusion(
                block_of(release, commit, exclusion_number(f"{commit.id}/{release.commit}"))
            )
        return target

    def concluded(
        self, head: Manifest, result: Manifest, effect: Restoration, job: "ChangeJob[Any]"
    ) -> Manifest:
        if not self.options.block:
            return result
        return with_receipt(job, head, result, effect, is_confirmed=self.options.confirm or self.dry_run)

    def publish(self) -> None:
        super().publish()
        if self.options.block:
            erase(self.session, self.budget)

    def _matching(self, manifest: Manifest) -> list[str]:
        found = []
        for glob in names(self.options.matching):
            live = [release.name for release in manifest.releases if matches(release.name, glob)]
            # If only withdrawn releases match, this is a repeat of the command, and no mistake.
            gone = [w.release.name for w in manifest.withdrawals if matches(w.release.name, glob)]
            if not (live or gone):
                raise UsageError(f"No release's name matches {glob!r}.")
            found += live or gone
        return found

    def _due(self, head: Manifest) -> list[Release]:
        return [head.require(name) for name in self.names if not self._done_already(head, name)]

    def _done_already(self, head: Manifest, name: str) -> Withdrawal | None:
        """The withdrawal that has already done to `name` what is asked, if there is one."""
        options, live = self.options, head.find(name)
        earlier = [w for w in head.withdrawals if w.release.name == name]
        if own := [w for w in earlier if options.run_id and w.by.run_id == options.run_id]:
            return own[-1]
        if live is None and earlier and options.block and earlier[-1].by.version <= self.started:
            raise ConflictError(
                f"Release {name!r} has been withdrawn, so its keys are gone and it cannot be blocked. "
                "To keep its copies out, give its files to `puffer exclude --copies-of`."
            )
        if live is None and earlier and options.block:
            raise SupersededError(f"Release {name!r} was withdrawn before it could be blocked.")
        is_blocked = live and live.blocked and options.block and head.block_of(live).is_applied
        return earlier[-1] if earlier and (live is None or is_blocked) else None

    def report(self, head: Manifest, result: Manifest, effect: Restoration, **ending: Any) -> WithdrawReport:
        due, files = self._due(head), 0
        for release in due:
            # A release with a damaged record can still be withdrawn.
            with suppress(DamageError):
                files += sum(file.published is not None for file in self.session.record(release.record).files)
        releases = due or [one.release for name in self.names if (one := self._done_already(head, name))]
        blocks = [one for one in result.live_exclusions if one.release == releases[0].commit]
        return WithdrawReport(
            **(asdict(effect) | self.origin | ending),
            release=", ".join(release.name for release in releases),
            releases=[release.name for release in releases],
            commit=releases[0].commit,
            documents=sum(release.documents for release in releases),
            kept=sum(release.kept for release in releases if release.has_files),
            files_deleted=files,
            receipt=receipt_of(self.session, blocks[0]) if blocks else None,
        )
