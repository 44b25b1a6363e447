"""The quick half of a report: the figures that the manifest and the releases' records hold."""

from collections import Counter
from functools import partial

from puffer_core.catalog.manifest import OWN_RELEASE, Commit, Manifest
from puffer_core.execution.session import Session
from puffer_core.operations.receipts import receipt_of
from puffer_core.operations.snapshot import describe_snapshot
from puffer_core.reports.results import Overview, Repeats, Tier
from puffer_core.reports.withdrawn import gone, require_live

CURVE_STEPS = 100


def overview(
    session: Session, head: Manifest, name: str | None = None, full_history: bool = True
) -> Overview:
    """Of the whole corpus, or of the release `name`."""
    rule, live = head.settings.rule, {release.commit: release for release in head.releases}
    releases = head.in_order if name is None else [require_live(head, name)]
    records = session.store.each(lambda release: session.record(release.record), releases)
    repeats: Counter[tuple[int, int]] = Counter()
    for release, record in zip(releases, records, strict=True):
        for chunk in record.chunks:
            for commit, count in chunk.witnesses.items():
                repeats[release.commit, release.commit if commit == OWN_RELEASE else commit] += count
    tiers: dict[int, list[int]] = {}
    for segment in head.segments:
        tiers.setdefault(segment.level, []).append(sum(live[commit].documents for commit in segment.commits))
    history = session.log.history() if full_history else head.commits
    receipts = session.store.each(partial(receipt_of, session), head.exclusions)
    return Overview(
        corpus=session.address.url,
        manifest_version=head.version,
        rule=rule,
        measure=rule.measure,
        release=name,
        documents=sum(release.documents for release in releases),
        kept=sum(release.kept for release in releases if release.has_files),
        removed_internal=sum(release.removed_internal for release in releases),
        removed_historical=sum(release.removed_historical for release in releases),
        excluded=sum(release.excluded for release in releases),
        exclusions=[receipt for receipt in receipts if not receipt.lifted],
        lifted=[receipt for receipt in receipts if receipt.lifted],
        withdrawals=[one for one in gone(head) if name in (None, one.release.name)],
        snapshots=[describe_snapshot(session, snapshot) for snapshot in head.snapshots],
        newest_wins=head.settings.newest_wins,
        quarantined=sum(record.quarantined for record in records),
        empty=sum(record.empty for record in records),
        crowded_keys=sum(record.crowded_keys for record in records),
        releases=releases,
        repeats=[
            Repeats(release=live[later].name, witness_release=live[earlier].name, removed=count)
            for (later, earlier), count in sorted(repeats.items())
        ],
        match_chance={at / CURVE_STEPS: rule.match_chance(at / CURVE_STEPS) for at in range(CURVE_STEPS + 1)},
        tiers=[Tier(level=level, segments=sizes) for level, sizes in sorted(tiers.items())],
        seconds={record.name: record.seconds for record in records},
        history=[c for c in history if c.version <= head.version and (name is None or _concerns(c, name))],
    )


def _concerns(commit: Commit, release: str) -> bool:
    """A commit that changes several releases records their names joined by commas."""
    if commit.kind in ("withdraw", "block", "reorder"):
        return f", {release}, " in f", {commit.release}, "
    return commit.release == release
