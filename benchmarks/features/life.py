"""The life of a corpus: every operation once, in the same order through any interface."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow.parquet as pq

from benchmarks.common import Timing, scratch
from benchmarks.features.inputs import RELEASES, Input
from benchmarks.features.session import Session
from benchmarks.results import contents
from puffer_core import Corpus

NAMES = [f"r{number}" for number in range(1, RELEASES + 1)]
WITHDRAWN = NAMES[1]
# The fields of each operation's report that no interface or store may change.
COMPARED = {
    "ingest": ["documents", "kept", "removed_internal", "removed_historical"],
    "status": ["documents", "kept"],
    "explain": ["found"],
    "withdraw": ["restored", "rewitnessed", "files_rewritten"],
    "compact": ["merges", "segments_after"],
    "check": ["ok", "problems"],
}


class Life(NamedTuple):
    session: Session
    wanted: Input
    place: object
    inputs: str
    url: str

    def operations(self, interface) -> Iterator[tuple[str, Timing]]:
        """Each is done when it is asked for, so the caller can look at the corpus in between."""
        source = f"{type(interface).__name__} on {self.place.name}"

        def run(name: str, operation: str, *arguments: str, **options: object) -> Timing:
            self.place.prepare(self.inputs, self.url)
            took = interface.run(operation, *arguments, **options)
            if took.result and operation in COMPARED:
                outcome = {field: took.result[field] for field in COMPARED[operation]}
                self.session.require_same(f"{name} of {self.wanted}", source, outcome)
            return took

        def compare_contents(when: str) -> None:
            self.session.require_same(f"{self.wanted} {when}", source, contents(self.url, self.place.options))

        ingests = [run(f"ingest {name}", "ingest", f"{self.inputs}/{name}", release=name) for name in NAMES]
        compare_contents("after ingest")
        yield "ingest", Timing(sum(one.seconds for one in ingests), sum(one.processor for one in ingests))
        document, text = self._subject()
        yield "status", run("status", "status")
        yield "explain an id", run("explain an id", "explain", id=document)
        yield "explain a text", run("explain a text", "explain", text=text)
        with scratch() as folder:
            yield "report", run("report", "report", output=str(folder / "report.html"))
        yield "withdraw", run("withdraw", "withdraw", WITHDRAWN)
        yield "compact", run("compact", "compact", everything=True)
        yield "gc", run("gc", "gc")
        yield "check", (checked := run("check", "check"))
        if not checked.result["ok"]:
            raise SystemExit(f"{source}, {self.wanted}: check found {checked.result['problems']}.")
        compare_contents("at the end")

    def _subject(self) -> tuple[str, str]:
        """The id of the last document to be removed, or with none the first document; and its text.

        Found without `explain`, whose first use is yet to be timed.
        """
        corpus = Corpus(self.url, self.place.options)
        removed = [(name, row) for name in NAMES for row in corpus.removals(name).to_table()[-1:].to_pylist()]
        name, row = removed[-1] if removed else (NAMES[0], {"file": "part-00000.parquet", "row": 0})
        table = pq.read_table(self.session.folder(self.wanted) / name / row["file"], columns=["id", "text"])
        document, text = (column[row["row"]].as_py() for column in table.columns)
        return document, text


@contextmanager
def new_life(session: Session, wanted: Input, place) -> Iterator[Life]:
    with place.fresh() as url:
        yield Life(session, wanted, place, place.holding(session.folder(wanted)), url)
