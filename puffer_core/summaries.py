"""Reports in words, for the terminal and for task logs."""

from collections.abc import Iterator, Sequence
from typing import Any

from puffer_core.results import (
    CheckReport,
    CompactReport,
    ExcludeReport,
    GcReport,
    IngestReport,
    LiftReport,
    Problem,
    Receipt,
    ReorderReport,
    RepairReport,
    Restoration,
    SnapshotReport,
    WithdrawReport,
)

NEEDS_CONFIRMING = "That is so much of the corpus that it needs --confirm."
_MOST_SHOWN = 10


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_of(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"


def ingest_lines(report: IngestReport, restore: bool = True) -> Iterator[str]:
    if report.created:
        yield f"Created a new corpus. Its rule: {report.rule.describe()}."
    if report.outcome == "dry_run" and not report.manifest_version:
        yield f"There is no corpus there yet. This tried an empty one. Its rule: {report.rule.describe()}."
    yield {
        "ingested": f"Ingested {report.release} (version {report.commit}, on {report.device}).",
        "replaced": f"Replaced {report.release} (version {report.commit}, on {report.device}).",
        "unchanged": f"{report.release} was already ingested. Its counts now:",
        "dry_run": f"Dry run of {report.release}: nothing was changed.",
    }[report.outcome]
    counts = {
        "documents": report.documents,
        "kept" if report.publishes else "unique, and not published": report.kept,
        "removed, within the release": report.removed_internal,
        "removed, by earlier releases": report.removed_historical,
    } | {name: count for name in ("excluded", "quarantined") if (count := getattr(report, name))}
    for name, count in counts.items():
        yield f"  {name:<29}{count:>13,}  {count / max(1, report.documents):6.1%}"
    if report.outcome == "dry_run" and report.overlap:
        yield "Already in:"
        for name, count in report.overlap.items():
            yield f"  {name:<29}{count:>13,}  {count / report.documents:6.1%}"
    if report.empty:
        yield f"{counted(report.empty, 'document')} had no text, and stayed."
    if report.crowded_keys:
        yield f"{counted(report.crowded_keys, 'key')} passed the bucket limit: pairs may be missed."
    if witness := report.common_witness:
        yield (
            f"{witness.removed:,} documents that differ were all lost to one: row {witness.row:,} of "
            f"{witness.file} in {witness.release}. If they only share a long header or template, strip that."
        )
    if report.skipped:
        yield f"Passed over: {first_of(report.skipped, 5)}."
    yield from (f"Bad rows: {url}" for url in report.quarantine_files)
    if report.restoration:
        yield from _restoration_lines(
            report.restoration, report.outcome == "dry_run", restore, report.outcome == "replaced"
        )
    if report.output:
        yield f"Kept rows: {report.output}"
    elif report.outcome != "dry_run":
        yield "Nothing was published. Later releases lose documents that match one of these as a whole."
        yield "`puffer labels` marks its duplicates. For an evaluation set, use `puffer exclude --passages`."


def withdraw_lines(
    report: WithdrawReport, block: bool, unblock: bool = False, restore: bool = True
) -> Iterator[str]:
    """The flags are what was asked for, which the report does not show."""
    action, files = "blocking" if block else "withdrawing", deleted_files(report)
    yield {
        "withdrawn": f"Withdrew {report.release}, and deleted {files}.",
        "blocked": f"Blocked {report.release}, and deleted {files}.",
        "unchanged": f"{report.release} had already been taken out.",
        "dry_run": f"Dry run: {action} {report.release} would delete {files}.",
    }[report.outcome]
    if block and report.receipt and report.outcome != "unchanged":
        yield f"Its keys {'would stay' if report.outcome == 'dry_run' else 'stay'}, and keep copies out."
        yield from receipt_lines(report.receipt, report.outcome == "dry_run")
    elif report.outcome in ("withdrawn", "dry_run"):
        is_dry = report.outcome == "dry_run"
        if unblock:
            ends, come = ("would end", "would come") if is_dry else ("has ended", "come")
            yield f"Any block on it {ends}: copies of its documents {come} back, and new ones get in."
        noun = "document" if unblock else "later document"
        yield from _restoration_lines(report, is_dry, restore, noun=noun)


def deleted_files(report: WithdrawReport) -> str:
    return f"{counted(report.files_deleted, 'file')} with {counted(report.kept, 'kept document')}"


def exclude_lines(report: ExcludeReport) -> Iterator[str]:
    yield {
        "excluded": f"Excluded {report.name} (version {report.commit}, {report.time}).",
        "unchanged": f"{report.name} was already excluded (version {report.commit}, {report.time}).",
        "dry_run": f"Dry run of excluding {report.name}: nothing was changed.",
    }[report.outcome]
    yield from receipt_lines(report, report.outcome == "dry_run")


def receipt_lines(receipt: Receipt, is_dry: bool = False) -> Iterator[str]:
    verb = ("held out" if receipt.kind == "passages" else "erased") if not is_dry else "would go"
    taken, files = counted(receipt.excluded, "kept document"), counted(receipt.files_rewritten, "file")
    yield f"{taken} {verb}, with {files} to rewrite." if is_dry else f"{taken} {verb}, and {files} rewritten."
    yield from (f"  {name}: {count:,}" for name, count in receipt.excluded_by_release.items())
    if audit := receipt.contamination:
        yield f"Found {audit.items_found:,} of {counted(receipt.entries, 'item')}."
        for item in audit.found[:_MOST_SHOWN]:
            documents = counted(item.documents, "document")
            yield f"  {item_name(item)}: {documents}, in {first_of(item.releases, 3)}"
        if audit.items_too_short:
            yield f"Too short to judge: {counted(audit.items_too_short, 'item')}, which --json lists."
    elif receipt.entries:
        yield f"{receipt.entries_unmatched:,} of its {receipt.entries:,} entries matched nothing."
    if receipt.files_without_column:
        yield f"No row was caught in {counted(receipt.files_without_column, 'file')} without that column."
    if receipt.inputs_holding_text and receipt.kind != "passages":
        yield "These inputs still hold the text, and are not PUFFER's to delete:"
        yield from (f"  {url}" for url in receipt.inputs_holding_text[:_MOST_SHOWN])
        if more := len(receipt.inputs_holding_text[_MOST_SHOWN:]):
            yield f"  and {more:,} more, which --json lists"
    if receipt.needs_confirming and is_dry:
        yield NEEDS_CONFIRMING


def item_name(item: Any) -> str:
    """Where an item of a benchmark lies. `item` is an `ItemFound` or a `Contained`."""
    return f"{item.file}, row {item.row}, {item.column}" + (f" ({item.id})" if item.id else "")


def lift_lines(report: LiftReport, restore: bool = True) -> Iterator[str]:
    yield {
        "lifted": f"Lifted {report.name}.",
        "unchanged": f"{report.name} had already been lifted.",
        "dry_run": f"Dry run of lifting {report.name}: nothing was changed.",
    }[report.outcome]
    if report.outcome != "unchanged":
        yield from _restoration_lines(report, report.outcome == "dry_run", restore, noun="document")


def reorder_lines(report: ReorderReport, restore: bool = True) -> Iterator[str]:
    moved = f"{first_of(report.releases, 5)} priority {report.priority}"
    yield {
        "reordered": f"Gave {moved}.",
        "unchanged": f"The order already gives {moved}.",
        "dry_run": f"Dry run of giving {moved}: nothing was changed.",
    }[report.outcome]
    yield f"The order: {first_of(report.order, 20)}."
    if report.outcome != "unchanged":
        yield from _restoration_lines(report, report.outcome == "dry_run", restore, False, "document")


def _restoration_lines(
    restoration: Restoration,
    is_dry: bool,
    restore: bool,
    is_expected: bool = True,
    noun: str = "later document",
) -> Iterator[str]:
    """What came back in other releases. That none did is said only if `is_expected`."""
    come, stay = ("would come", "would stay") if is_dry else ("came", "stayed")
    files = counted(restoration.files_rewritten, "file")
    if restoration.restored and restoration.owed and not restore:
        stop, written = ("would stop", "would be") if is_dry else ("stopped", "was")
        yield f"{counted(restoration.restored, noun)} {stop} being left out, but none {written} written back."
    elif restoration.restored or is_expected:
        yield f"{counted(restoration.restored, noun)} {come} back, in {files}."
    yield from (f"  {name}: {count:,}" for name, count in restoration.restored_by_release.items())
    if restoration.displaced:
        give = "would give" if is_dry else "gave"
        yield f"{counted(restoration.displaced, 'kept document')} {give} way to a copy that comes first."
        yield from (f"  {name}: {count:,}" for name, count in restoration.displaced_by_release.items())
    if restoration.rewitnessed:
        yield f"{counted(restoration.rewitnessed, 'later document')} {stay} removed, with another witness."
    if restoration.owed:
        yield f"Owed to the published files: {counted(restoration.owed, 'row')}. `puffer repair` writes them."
    if restoration.missing_inputs:
        yield "These inputs are needed, and are gone or changed (see --inputs-at and --no-restore):"
        yield from (f"  {url}" for url in restoration.missing_inputs)


def snapshot_lines(report: SnapshotReport) -> Iterator[str]:
    size = f"{counted(report.rows, 'row')} in {counted(report.files, 'file')}, {megabytes(report.bytes)}"
    yield {
        "taken": f"Took snapshot {report.name} (version {report.commit}): {size}.",
        "deleted": f"Deleted snapshot {report.name}. `puffer gc` frees its files.",
        "unchanged": f"Snapshot {report.name} was already taken (version {report.commit}): {size}.",
        "dry_run": f"Dry run: nothing was changed. Snapshot {report.name}: {size}.",
    }[report.outcome]


def compact_lines(report: CompactReport) -> Iterator[str]:
    if report.merges:
        yield f"Merged {report.segments_before} segments into {report.segments_after}."
    else:
        yield f"Nothing to merge: {counted(report.segments_after, 'segment')}."


def check_lines(report: CheckReport) -> Iterator[str]:
    yield from map(_problem_line, report.problems)
    found = (
        "all is sound" if report.ok else f"{counted(len(report.problems), 'problem')}. Run `puffer repair`"
    )
    yield f"Checked {counted(report.objects, 'object')} at version {report.manifest_version}: {found}."


def repair_lines(report: RepairReport) -> Iterator[str]:
    yield from (f"Repaired: {problem.path}" for problem in report.repaired)
    yield from (f"Not repaired: {_problem_line(problem)}" for problem in report.problems)
    yield from (line for obstacle in report.obstacles for line in obstacle.split("\n"))
    if report.ok:
        yield "All is sound."


def gc_lines(report: GcReport) -> Iterator[str]:
    freed = "Would free" if report.dry_run else "Freed"
    yield f"{freed} {counted(report.objects, 'object')}, {megabytes(report.bytes)}."
    if report.running_jobs:
        yield f"Left what {counted(report.running_jobs, 'unfinished job')} may need (see --abandoned-after)."


def _problem_line(problem: Problem) -> str:
    return f"{problem.path} {problem.problem}" + (f" (release {problem.release})" if problem.release else "")
