"""What a dry run of an ingest leaves for a person: the release's removal list, and its report."""

import pyarrow.parquet as pq

from puffer_core.catalog.manifest import Manifest
from puffer_core.catalog.removals import schema_of
from puffer_core.catalog.tables import read_table
from puffer_core.execution.session import Session
from puffer_core.options import ReportOptions
from puffer_core.reports.audit import audit
from puffer_core.reports.html import render
from puffer_core.reports.ledger import Ledger
from puffer_core.reports.output import output_store
from puffer_core.reports.overview import overview


def write_dry_run(session: Session, location: str, name: str, result: Manifest) -> None:
    """`result` is the manifest that the ingest would commit."""
    output, record = output_store(session, location), session.record(result.require(name).record)
    schema = schema_of(result.settings.rule, record)
    with (
        output.writer("removals.parquet") as sink,
        pq.ParquetWriter(sink, schema, compression="zstd") as writer,
    ):
        for blob in filter(None, (chunk.removals for chunk in record.chunks)):
            writer.write_table(read_table(session.store, blob, schema.names).cast(schema))
    audited = audit(Ledger(session, result), ReportOptions(release=name))
    output.put("report.html", render("report.html", overview=overview(session, result, name), audit=audited))
