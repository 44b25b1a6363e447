"""The whole report, from one version of a corpus."""

from pathlib import Path

from puffer_core.catalog.manifest import Manifest
from puffer_core.errors import UsageError
from puffer_core.execution.session import Session
from puffer_core.options import ReportOptions
from puffer_core.reports.audit import audit
from puffer_core.reports.html import render
from puffer_core.reports.ledger import Ledger
from puffer_core.reports.overview import overview
from puffer_core.reports.results import CorpusReport


def report(session: Session, options: ReportOptions) -> CorpusReport:
    def gather(head: Manifest) -> CorpusReport:
        figures = overview(session, head, options.release)
        return CorpusReport(overview=figures, audit=audit(Ledger(session, head), options))

    output = None if options.output is None else Path(options.output).expanduser()
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise UsageError(f"Cannot write {options.output!s}: name a file in a local folder that exists.")
    result = session.on_head(gather)
    if output:
        output.write_bytes(render("report.html", overview=result.overview, audit=result.audit))
    return result
