"""Mends what `check` finds, from the corpus where it can and otherwise from the inputs."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from puffer_core.documents.discover import InputFile
from puffer_core.errors import DamageError, InputError, PufferError, UsageError
from puffer_core.index.layout import segment_path
from puffer_core.index.manifest import Manifest
from puffer_core.operations.check import check
from puffer_core.operations.upkeep import compact, require_release
from puffer_core.options import RepairOptions, Scorer, locations
from puffer_core.results import Problem, RepairReport
from puffer_core.stages.attempt import Attempt, Budget, restarting
from puffer_core.stages.dedup import level_0
from puffer_core.stages.ingest_job import IngestJob
from puffer_core.stages.plan import IngestPlan, cut_slices, name_of
from puffer_core.stages.release.inputs import locate
from puffer_core.stages.revision.revise import Reviser, missing_inputs_message
from puffer_core.stages.settle import rewrite_files, settle, settle_unfinished
from puffer_core.stages.site import Site, new_commit
from puffer_core.stages.write import written_record


def repair(open_site: Callable[[], Site], options: RepairOptions) -> RepairReport:
    """`open_site` gives a site that remembers nothing."""
    site, budget, moved_to = open_site(), Budget.of(options), locations(options.inputs_at)
    before = check(site)
    settle_unfinished(site, budget)
    obstacles = []

    def attempt(mend: Callable[..., object], *arguments: object) -> None:
        try:
            mend(site, *arguments)
        except PufferError as error:
            obstacles.append(str(error))

    def releases_with(kind: str) -> list[str]:
        return list(dict.fromkeys(p.release for p in before.problems if p.kind == kind and p.release))

    _drop_merged(site, [problem for problem in before.problems if problem.kind == "merged"])
    for name in releases_with("release"):
        attempt(_rebuild, name, budget, moved_to, options.quality_function)
    for name in releases_with("published"):
        attempt(settle, name, budget, moved_to, True)
    for name in releases_with("owed"):
        attempt(_pay, name, budget, moved_to)
    attempt(compact, budget)

    after = check(open_site()) if before.problems else before
    return RepairReport(
        ok=after.ok,
        repaired=[problem for problem in before.problems if problem not in after.problems],
        problems=after.problems,
        obstacles=obstacles,
        manifest_version=site.log.head().version,
        traffic=site.traffic,
    )


def _drop_merged(site: Site, problems: list[Problem]) -> None:
    """Their releases' own segments stand in, and compaction merges those again."""

    def change(head: Manifest) -> Manifest | None:
        sound = tuple(
            ref for ref in head.merged if not any(p.path.startswith(f"index/{ref.id}/") for p in problems)
        )
        return None if sound == head.merged else replace(head, merged=sound).after(new_commit(head, "repair"))

    site.commit(change)


def _pay(site: Site, name: str, budget: Budget, moved_to: Sequence[str]) -> None:
    record = site.record(require_release(site.log.head(), name).record)
    if owing := {file.path for file in record.files if file.owed}:
        rewrite_files(site, name, owing, budget, moved_to)


def _rebuild(site: Site, name: str, budget: Budget, moved_to: Sequence[str], scorer: Scorer | None) -> None:
    """Ingest a release's inputs again, into its old place in the order."""
    release = require_release(site.log.head(), name)
    try:
        old = site.record(release.record)
    except DamageError as error:
        raise DamageError(
            f"The record of release {name!r}, which lists its inputs, is lost. Restore it from a backup, or "
            "withdraw the release and ingest it again."
        ) from error
    if old.files[0].source is None:
        raise UsageError(
            f"Release {name!r} came as keys, which are not kept. Withdraw it and ingest it again."
        )
    if old.reading.quality_function not in (None, name_of(scorer)):
        raise UsageError(
            f"To rebuild release {name!r}, pass quality_function {old.reading.quality_function}."
        )
    found = [(file, locate(site.sources, name, file, moved_to)) for file in old.files]
    if missing := [file.source.url for file, source in found if file.source and not source]:
        raise InputError(missing_inputs_message(missing))
    files = [InputFile(file.path, source) for file, source in found if source]
    plan = IngestPlan(
        release=name, reading=old.reading, files=files, slices=cut_slices(files, 1), rebuilds=release.commit
    )

    def run() -> None:
        with Attempt.begin(site, budget).running() as attempt:
            job = IngestJob(attempt, plan, scorer)
            record = replace(written_record(job), skipped=old.skipped, run_id=old.run_id)
            if record.input_digest != old.input_digest:
                raise InputError(f"The inputs of release {name!r} changed while it was being rebuilt.")
            record_id = attempt.save(record)
            site.shelf.put(segment_path(attempt.id), level_0(job))

            def change(head: Manifest) -> Manifest | None:
                live = head.find(name)
                if live is None or (live.commit, live.blocked) != (release.commit, release.blocked):
                    return None
                entry = record.counted_in(replace(live, record=record_id, rebuilt=attempt.id))
                target = Reviser(attempt, moved_to=moved_to).revised(head.having(entry), [entry])
                return target.republishing(name, live.record).after(
                    new_commit(head, "repair", attempt.id, release=name)
                )

            attempt.commit(change)
            settle(site, name, budget, moved_to)

    restarting(run)
