"""Takes a release out, or takes it down, in one commit."""

from contextlib import suppress
from typing import Literal

from msgspec.structs import asdict, replace

from puffer_core.errors import ConflictError, DamageError, SupersededError
from puffer_core.index.manifest import Manifest, Release, Withdrawal
from puffer_core.operations.upkeep import require_release
from puffer_core.options import WithdrawOptions, locations
from puffer_core.results import Restoration, WithdrawReport
from puffer_core.stages.attempt import Attempt, Budget, restarting
from puffer_core.stages.revision.revise import Reviser
from puffer_core.stages.settle import settle, settle_unfinished
from puffer_core.stages.site import Site, new_commit

Outcome = Literal["withdrawn", "blocked", "unchanged", "dry_run"]


def withdraw(site: Site, options: WithdrawOptions) -> WithdrawReport:
    budget = Budget.of(options)
    # A preview starts its run too, so that an approval holds for the release that was previewed.
    started = site.run_start(options.run_id)

    def run() -> WithdrawReport:
        with Attempt.begin(site, budget).running() as attempt:
            report = _Withdrawing(attempt, options, started).commit()
            if not options.dry_run:
                settle(site, options.release, budget)
                settle_unfinished(site, budget)
            return report

    return restarting(run)


class _Withdrawing:
    def __init__(self, attempt: Attempt, options: WithdrawOptions, started: int) -> None:
        self._attempt, self._site, self._options, self._started = attempt, attempt.site, options, started
        self._reviser = Reviser(attempt, options.restore, locations(options.inputs_at), options.dry_run)
        self._report: WithdrawReport

    def commit(self) -> WithdrawReport:
        self._attempt.commit(self._change)
        return replace(self._report, manifest_version=self._site.log.head().version)

    def _change(self, head: Manifest) -> Manifest | None:
        options, attempt = self._options, self._attempt
        if not options.dry_run:
            # Restoring from a reserve reads the published files.
            settle_unfinished(self._site, attempt.budget)
        if done := self._done_already(head):
            self._report = self._describe("unchanged", done.release, Restoration())
            return None
        release = require_release(head, options.release)
        if release.commit > self._started:
            raise SupersededError(
                f"Release {release.name!r} was ingested after this run started, so it stays."
            )
        # Of a live release, a withdrawal on record can only be its block.
        if any(w.release.commit == release.commit and w.by.version > self._started for w in head.withdrawals):
            raise SupersededError(
                f"Release {release.name!r} was blocked after this run started, so it stays."
            )
        if release.blocked and not options.unblock:
            raise ConflictError(
                f"Release {release.name!r} is blocked. To let its copies back in, pass --unblock."
            )

        details = {"release": release.name, "run_id": options.run_id, "reason": options.reason}
        commit = new_commit(head, "block" if options.block else "withdraw", attempt.id, **details)
        target = head.withdrawing(release, commit)
        if options.block:
            emptied = attempt.save(self._site.record(release.record).without_files())
            target = replace(target, releases=head.releases, merged=head.merged)
            target = target.having(replace(release, record=emptied, blocked=True, owed=0))
        else:
            target = self._reviser.revised(target, [r for r in target.releases if r.commit > release.commit])
        outcome: Outcome = "dry_run" if options.dry_run else "blocked" if options.block else "withdrawn"
        self._report = self._describe(outcome, release, self._reviser.restoration)
        return None if options.dry_run else target.after(commit)

    def _done_already(self, head: Manifest) -> Withdrawal | None:
        options, live = self._options, head.find(self._options.release)
        earlier = [w for w in head.withdrawals if w.release.name == options.release]
        if own := [w for w in earlier if options.run_id and w.by.run_id == options.run_id]:
            return own[-1]
        if live is None and earlier and options.block and earlier[-1].by.version <= self._started:
            raise ConflictError(
                f"Release {options.release!r} has been withdrawn, so its keys are gone and it cannot be "
                "blocked. Ingest it again with --no-publish to keep later copies out."
            )
        if live is None and earlier and options.block:
            raise SupersededError(f"Release {options.release!r} was withdrawn before it could be blocked.")
        return earlier[-1] if earlier and (live is None or (live.blocked and options.block)) else None

    def _describe(self, outcome: Outcome, release: Release, restoration: Restoration) -> WithdrawReport:
        files = 0
        if outcome != "unchanged":
            with suppress(DamageError):
                files = sum(file.published is not None for file in self._site.record(release.record).files)
        return WithdrawReport(
            **asdict(restoration),
            release=release.name,
            outcome=outcome,
            commit=release.commit,
            documents=release.documents,
            kept=release.kept if release.has_files else 0,
            files_deleted=files,
            manifest_version=0,
            reason=self._options.reason,
            run_id=self._options.run_id,
        )
