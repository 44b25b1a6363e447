"""The commands that hand a corpus to training."""

from collections.abc import Iterator
from typing import Any

from puffer_core.cli.app import CommandResult, OpenCorpus, command
from puffer_core.cli.runners import RUNNER, choosing_runner
from puffer_core.options import ChangesOptions, LabelsOptions, Option, SnapshotOptions
from puffer_core.reports.results import Changes
from puffer_core.results import Report
from puffer_core.summaries import counted, snapshot_lines


class Files(Report, frozen=True, kw_only=True):
    """What `puffer files --json` prints."""

    files: list[str]


@command(SnapshotOptions, ["name"])
def snapshot(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """Pin the published files under a name. Later changes leave their URLs alone."""
    report = open_corpus().snapshot(**options)
    return CommandResult(report, snapshot_lines(report))


@command(more=[Option("snapshot", str, None, "List this snapshot, and not the live corpus.")])
def files(open_corpus: OpenCorpus, snapshot: str | None) -> CommandResult:
    """List the files that hold kept rows, one URL a line."""
    urls = open_corpus().files(snapshot)
    return CommandResult(Files(files=urls), urls)


@command(ChangesOptions)
def changes(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """List what is new, changed or gone since a snapshot."""
    report = open_corpus().changes(**options)
    return CommandResult(report, _changes_lines(report))


@command(LabelsOptions, more=[RUNNER])
def labels(open_corpus: OpenCorpus, **options: Any) -> CommandResult:
    """Write every input row's fate, kept copy and cluster size."""
    with choosing_runner(options) as given:
        report = open_corpus().labels(**given)
    documents, files = counted(report.documents, "document"), counted(report.files, "file")
    lines = [f"Labelled {documents}, in {files}: {report.output}"]
    return CommandResult(
        report, lines + [f"  {fate:<12}{count:>15,}" for fate, count in report.fates.items() if count]
    )


def _changes_lines(report: Changes) -> Iterator[str]:
    for kind, listed in (("new", report.new), ("changed", report.changed), ("gone", report.gone)):
        yield from (f"{kind:<8}{file.url}" for file in listed)
    new, changed, gone = map(len, (report.new, report.changed, report.gone))
    yield f"Since {report.since}: {new:,} new, {changed:,} changed, {gone:,} gone."
    if report.documents is not None:
        counts = ", ".join(f"{count:,} {why}" for why, count in report.documents.items() if count)
        yield f"Documents: {counts or 'none'}. They are listed in {report.output}"
