"""The commands that show what was removed and why."""

import sys
from collections.abc import Iterator
from typing import Any

from puffer_core.cli.app import CommandResult, OpenCorpus, command
from puffer_core.options import ExplainOptions, Option, ReportOptions
from puffer_core.reports.results import CorpusReport, Diff, Document, Explanation, Match, Trace
from puffer_core.reports.wording import fate_of, no_match, percent, similarity
from puffer_core.summaries import counted, item_name

DEFAULT_OUTPUT = "puffer-report.html"

_OUTPUT = Option(
    "output", str, None, f"The HTML file to write. By default {DEFAULT_OUTPUT}, or with --json none."
)


@command(ExplainOptions)
def explain(open_corpus: OpenCorpus, text: str | None, **options: Any) -> CommandResult:
    """Show why a document was kept or removed, or what matches a text. `--text -` reads stdin."""
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    found = open_corpus().explain(**options, text=text)
    return CommandResult(found, _explanation_lines(found))


@command(ReportOptions, more=[_OUTPUT])
def report(open_corpus: OpenCorpus, output: str | None, json: bool, **options: Any) -> CommandResult:
    """Write what was removed and why as one HTML file."""
    output = output or (None if json else DEFAULT_OUTPUT)
    made = open_corpus().report(**options, output=output)
    return CommandResult(made, [*_report_lines(made), f"Wrote {output}."])


def _report_lines(report: CorpusReport) -> Iterator[str]:
    overview, values = report.overview, report.audit.similarities
    share = percent(overview.removed, overview.documents)
    yield f"Removed {overview.removed:,} of {counted(overview.documents, 'document')} ({share})."
    if overview.rule.chains:
        yield f"Removals whose witness was itself removed: {report.audit.chained:,}."
    if (lowest := report.audit.lowest_estimate) is not None:
        yield f"Lowest similarity of all removals, as their signatures estimate it: {percent(lowest)}."
    if values:
        yield (
            f"Exact {overview.measure} similarity to the witness, in a sample of {len(values):,}: "
            f"lowest {similarity(values[0])}, median {similarity(values[len(values) // 2])}."
        )


def _explanation_lines(found: Explanation) -> Iterator[str]:
    blocks = [_trace_lines(trace, found.measure) for trace in found.documents]
    blocks += [_match_lines("Match", match, found.measure, "your text") for match in found.matches]
    for number, block in enumerate(blocks):
        yield from ["", *block] if number else block
    if not blocks:
        yield no_match(found)
    if found.nearest:
        yield from _match_lines("Nearest", found.nearest, found.measure, "your text")
    if found.found > len(blocks):
        yield from ["", f"and {found.found - len(blocks):,} more (see --limit and --release)"]


def _trace_lines(trace: Trace, measure: str) -> Iterator[str]:
    yield f"Document: {_described(trace.document)}"
    if trace.document.note or trace.document.text or not (trace.witness and trace.witness.diff):
        yield _excerpt(trace.document)
    for item in trace.document.contains:
        yield f"It contains {percent(item.share)} of an item of {item.exclusion}: {item_name(item)}"
        yield f"  {' '.join(item.passage.split())}"
    if trace.witness:
        yield from _match_lines("Witness", trace.witness, measure, "document")
    if trace.chain:
        yield "The witness was itself removed. On to the copy that was kept:"
    for link in trace.chain:
        if trace.omitted and link is trace.chain[-1]:
            yield f"  ({trace.omitted:,} more)"
        exact = (
            "" if link.similarity is None else f"; {measure} {similarity(link.similarity)} with the document"
        )
        yield f"  {_described(link.document)}{exact}"


def _match_lines(role: str, match: Match, measure: str, other: str) -> Iterator[str]:
    yield f"{role}: {_described(match.document)}"
    if match.similarity is not None:
        yield f"  Exact {measure} similarity: {similarity(match.similarity)}"
    if match.estimate is not None:
        yield f"  Estimated from the signatures: {percent(match.estimate)}"
    if match.diff and match.diff.changes:
        yield f"  {counted(match.diff.changes, 'change')}, as [-{role.lower()}-]{{+{other}+}}:"
        yield from _diff_lines(match.diff)
        yield from [f"  The whole {role.lower()}:", _excerpt(match.document)] if match.document.text else ()
    else:
        yield from ["  No word differs."] if match.diff and match.diff.complete else ()
        yield _excerpt(match.document)


def _diff_lines(diff: Diff) -> Iterator[str]:
    for passage in diff.passages:
        line = "    ... " if passage.skipped else "    "
        for edit in passage.edits:
            if not edit.changed:
                line += max(edit.before, edit.after, key=len)  # they may differ in a closing space
                continue
            line += f"[-{edit.before.rstrip()}-]" if edit.before else ""
            line += f"{{+{edit.after.rstrip()}+}}" if edit.after else ""
            line += " " * (edit.after or edit.before).endswith(" ")
        yield line.rstrip()
    if not diff.complete:
        yield "    The rest is not shown."


def _described(document: Document) -> str:
    place = f"release {document.release}, {document.file}, row {document.row}"
    return f"{place if document.id is None else f'{document.id} ({place})'}, {fate_of(document)}"


def _excerpt(document: Document) -> str:
    excerpt = document.text or document.excerpt or ""
    more = "..." * ((document.characters or 0) > len(excerpt))
    return "  " + (document.note or " ".join(excerpt.split()) + more or "It has no text.")
