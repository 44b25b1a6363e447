"""Reports in words, for the terminal and for task logs."""

from collections.abc import Iterator, Sequence

from puffer_core.results import (
    CheckReport,
    CompactReport,
    GcReport,
    IngestReport,
    Problem,
    RepairReport,
    Restoration,
    WithdrawReport,
)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_of(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def ingest_lines(report: IngestReport) -> Iterator[str]:
    if report.created:
        yield f"Created a new corpus. Its rule: {report.rule.describe()}."
    yield {
        "ingested": f"Ingested {report.release} (version {report.commit}, on {report.device}).",
        "replaced": f"Replaced {report.release} (version {report.commit}, on {report.device}).",
        "unchanged": f"{report.release} was already ingested. Its counts now:",
        "dry_run": f"Dry run of {report.release}: nothing was changed.",
    }[report.outcome]
    counts = {
        "documents": report.documents,
        "kept": report.kept,
        "removed, within the release": report.removed_internal,
        "removed, by earlier releases": report.removed_historical,
    } | ({"quarantined": report.quarantined} if report.quarantined else {})
    for name, count in counts.items():
        yield f"  {name:<29}{count:>13,}  {count / max(1, report.documents):6.1%}"
    if report.empty:
        yield f"{counted(report.empty, 'document')} had no text, and stayed."
    if report.crowded_keys:
        yield f"{counted(report.crowded_keys, 'key')} passed the bucket limit: pairs may be missed."
    if report.skipped:
        yield f"Passed over: {first_of(report.skipped, 5)}."
    yield from (f"Bad rows: {url}" for url in report.quarantine_files)
    if report.restoration:
        yield from _restoration_lines(report.restoration, report.outcome == "dry_run")
    if report.output:
        yield f"Kept rows: {report.output}"
    elif report.outcome != "dry_run":
        yield "Nothing was published. Later releases lose documents that match one of these as a whole."
        yield "Earlier releases are not filtered, and neither are passages quoted inside longer documents."


def withdraw_lines(report: WithdrawReport, block: bool) -> Iterator[str]:
    """`block` is what was asked for, which the outcome of a dry run does not show."""
    action = "blocking" if block else "withdrawing"
    files = f"{counted(report.files_deleted, 'file')} with {counted(report.kept, 'kept document')}"
    yield {
        "withdrawn": f"Withdrew {report.release}, and deleted {files}.",
        "blocked": f"Blocked {report.release}, and deleted {files}. Its keys stay, and keep copies out.",
        "unchanged": f"{report.release} had already been taken out.",
        "dry_run": f"Dry run: {action} {report.release} would delete {files}.",
    }[report.outcome]
    if report.outcome == "dry_run" and block:
        yield "Its keys would stay, and keep copies out. Nothing would come back."
    elif report.outcome in ("withdrawn", "dry_run"):
        yield from _restoration_lines(report, report.outcome == "dry_run")


def _restoration_lines(restoration: Restoration, is_dry: bool) -> Iterator[str]:
    come, stay = ("would come", "would stay") if is_dry else ("came", "stayed")
    files = counted(restoration.files_rewritten, "file")
    yield f"{counted(restoration.restored, 'later document')} {come} back, in {files}."
    yield from (f"  {name}: {count:,}" for name, count in restoration.restored_by_release.items())
    if restoration.rewitnessed:
        yield f"{counted(restoration.rewitnessed, 'later document')} {stay} removed, with another witness."
    if restoration.owed:
        yield f"Owed to the published files: {counted(restoration.owed, 'row')}. `puffer repair` writes them."
    if restoration.missing_inputs:
        yield "These inputs are needed, and are gone or changed (see --inputs-at and --no-restore):"
        yield from (f"  {url}" for url in restoration.missing_inputs)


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
    yield f"{freed} {counted(report.objects, 'object')}, {report.bytes / 1e6:,.1f} MB."
    if report.running_jobs:
        yield f"Left what {counted(report.running_jobs, 'unfinished job')} may need (see --abandoned-after)."


def _problem_line(problem: Problem) -> str:
    return f"{problem.path} {problem.problem}" + (f" (release {problem.release})" if problem.release else "")
